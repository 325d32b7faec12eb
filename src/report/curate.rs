//! The report of `curate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::page::Page;
use crate::library::curate::{Action, Assessment, CurationPlan, Proposal, State};
use crate::text;

const MAX_NAMES_BYTES: usize = 400;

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
    plan: &'a CurationPlan,
}

impl<'a> Curated<'a> {
    pub fn new(plan: &'a CurationPlan, applied: bool, spent_usd: f64) -> Self {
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

fn skills_in(plan: &CurationPlan, state: State) -> impl Iterator<Item = &Assessment> {
    plan.skills.iter().filter(move |skill| skill.state == state)
}

fn action_line(action: &Action) -> String {
    let what = match &action.into {
        Some(umbrella) => format!("merge into {}", umbrella.path.display()),
        None => "archive".into(),
    };
    let skills = names(action.skills.iter().map(|skill| &skill.path));
    format!("{skills}: {what}; {}", action.reason)
}

fn proposal_line(proposal: &Proposal) -> String {
    format!("{}: {}", names(&proposal.skills), proposal.reason)
}

/// One line for each reason, since a plugin may hold hundreds of skills.
fn protected_lines(plan: &CurationPlan) -> Vec<String> {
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
