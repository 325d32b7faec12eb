//! Reports of `lint`, `curate` and `restore`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::Page;
use crate::formats::json::plain;
use crate::library::curate::archive::Restored;
use crate::library::curate::{Action, Entry, Plan, Proposal, State};
use crate::library::lint::{Linted, Severity};
use crate::text;
use crate::text::plural;

const MAX_LARGEST_SHOWN: usize = 5;
const MAX_NAMES_BYTES: usize = 400;

pub fn lint(skills: &[Linted], excluded: usize) -> Page {
    let mut page = Page::default();
    for skill in skills {
        for finding in &skill.findings {
            page.text(format!(
                "{}:{}: {}[{}]: {}",
                skill.path.display(),
                finding.line,
                plain(&json!(finding.severity)),
                finding.rule,
                finding.message
            ));
        }
    }
    let mut largest: Vec<&Linted> = skills.iter().collect();
    largest.sort_by_key(|skill| Reverse(skill.description_tokens));
    let total: usize = skills.iter().map(|skill| skill.description_tokens).sum();
    let rows = largest.iter().take(MAX_LARGEST_SHOWN).map(|skill| {
        [
            skill.name.clone(),
            skill.description_tokens.to_string(),
            skill.body_tokens.to_string(),
        ]
    });
    page.table(
        &format!("Descriptions take about {total} tokens of every conversation"),
        ["the largest", "always", "when loaded"],
        rows,
    );
    let mut summary = format!(
        "{}: {}, {}, {}",
        plural(skills.len(), "skill"),
        plural(findings_of(skills, Severity::Error), "error"),
        plural(findings_of(skills, Severity::Warning), "warning"),
        plural(findings_of(skills, Severity::Note), "note")
    );
    if excluded > 0 {
        summary += &format!("; {excluded} excluded");
    }
    page.heading(summary);
    page
}

fn findings_of(skills: &[Linted], severity: Severity) -> usize {
    let findings = skills.iter().flat_map(|skill| &skill.findings);
    findings.filter(|it| it.severity == severity).count()
}

/// A plan, with the counts that open its report.
#[derive(Serialize)]
pub struct Curated<'a> {
    applied: bool,
    reviewed: usize,
    merged: usize,
    archived: usize,
    pinned: usize,
    protected: usize,
    spent_usd: f64,
    #[serde(flatten)]
    plan: &'a Plan,
}

impl<'a> Curated<'a> {
    pub fn new(plan: &'a Plan, applied: bool, spent_usd: f64) -> Self {
        let mut merged = 0;
        let mut archived = 0;
        for action in &plan.actions {
            match action.into {
                Some(_) => merged += action.skills.len(),
                None => archived += action.skills.len(),
            }
        }
        Self {
            applied,
            reviewed: plan.skills.len(),
            merged,
            archived,
            pinned: skills_in(plan, State::Pinned).count(),
            protected: skills_in(plan, State::Protected).count(),
            spent_usd,
            plan,
        }
    }

    pub fn page(&self) -> Page {
        let plan = self.plan;
        let mut page = Page::default();
        page.title(self.title());
        let actions_heading = if self.applied { "Done" } else { "Planned" };
        page.list(actions_heading, plan.actions.iter().map(action_line));
        let for_a_person = plan.needs_a_person.iter().map(proposal_line);
        page.list("Needs a person", for_a_person);
        let distinct = plan.distinct.iter().map(proposal_line);
        page.list("Alike, but distinct", distinct);
        let stale = skills_in(plan, State::Stale)
            .map(|skill| format!("{}: {}", skill.path.display(), skill.reason));
        page.list("Stale", stale);
        page.list("Protected, so never moved", protected_lines(plan));
        let by_prefix = plan.by_prefix.iter();
        let by_prefix = by_prefix.map(|(prefix, group)| format!("{prefix}: {}", names(group)));
        page.list("Grouped by prefix", by_prefix);
        page.list("Grouped by content", plan.by_content.iter().map(names));
        if !self.applied && !plan.actions.is_empty() {
            page.heading("Nothing was changed. --apply acts.");
        }
        page
    }

    fn title(&self) -> String {
        let moves = if self.applied {
            format!("{} merged, {} archived", self.merged, self.archived)
        } else {
            format!("{} to merge, {} to archive", self.merged, self.archived)
        };
        format!(
            "{} reviewed, {moves}, {} pinned, {} protected",
            self.reviewed, self.pinned, self.protected
        )
    }
}

fn skills_in(plan: &Plan, state: State) -> impl Iterator<Item = &Entry> {
    plan.skills.iter().filter(move |skill| skill.state == state)
}

fn action_line(action: &Action) -> String {
    let what = match &action.into {
        Some(umbrella) => format!("merge into {}", umbrella.path.display()),
        None => "archive".into(),
    };
    let skills = names(action.skills.iter().map(|(path, _)| path));
    format!("{skills}: {what}; {}", action.reason)
}

fn proposal_line(proposal: &Proposal) -> String {
    format!("{}: {}", names(&proposal.skills), proposal.reason)
}

/// One line for each reason, since a plugin may hold hundreds of skills.
fn protected_lines(plan: &Plan) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&PathBuf>> = BTreeMap::new();
    for skill in skills_in(plan, State::Protected) {
        by_reason
            .entry(&skill.reason)
            .or_default()
            .push(&skill.path);
    }
    by_reason
        .into_iter()
        .map(|(reason, paths)| format!("{reason} ({}): {}", paths.len(), names(paths)))
        .collect()
}

fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let names: Vec<_> = paths.into_iter().map(|it| it.to_string_lossy()).collect();
    text::clip(&names.join(", "), MAX_NAMES_BYTES)
}

pub fn restored(result: &Restored) -> Page {
    let mut page = Page::default();
    let restored = result.restored.iter().map(|path| path.to_string_lossy());
    page.list("Restored", restored);
    let undone = result.undone.iter().map(|path| path.to_string_lossy());
    page.list("Archived, since its merge is undone", undone);
    page.list("Still archived", &result.left);
    if result.restored.is_empty() && result.left.is_empty() {
        page.text("There is nothing to restore.");
    }
    page
}
