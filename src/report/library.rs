//! Reports of `lint` and `curate`.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::Page;
use crate::library::curate::{Plan, State};
use crate::library::lint::{Linted, Severity};
use crate::text::{json::plain, plural};

const DEAREST_SHOWN: usize = 5;

pub fn lint(skills: &[Linted], excluded: usize) -> Page {
    let (mut page, findings) = (Page::default(), || {
        skills
            .iter()
            .flat_map(|skill| skill.findings.iter().map(move |finding| (skill, finding)))
    });
    for (skill, finding) in findings() {
        page.text(format!(
            "{}:{}: {}[{}]: {}",
            skill.path.display(),
            finding.line,
            plain(&json!(finding.severity)),
            finding.rule,
            finding.message
        ));
    }
    let mut dearest: Vec<&Linted> = skills.iter().collect();
    dearest.sort_by_key(|skill| std::cmp::Reverse(skill.description_tokens));
    let total: usize = skills.iter().map(|skill| skill.description_tokens).sum();
    let rows = dearest.iter().take(DEAREST_SHOWN).map(|skill| {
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
    let count = |severity, noun| {
        plural(
            findings()
                .filter(|(_, finding)| finding.severity == severity)
                .count(),
            noun,
        )
    };
    page.heading(format!(
        "{}: {}, {}, {}",
        plural(skills.len(), "skill"),
        count(Severity::Error, "error"),
        count(Severity::Warning, "warning"),
        count(Severity::Note, "note")
    ));
    if excluded > 0 {
        page.text(format!("{excluded} excluded"));
    }
    page
}

/// A plan, with the counts that open its report.
#[derive(Serialize)]
pub struct Curated<'a> {
    applied: bool,
    reviewed: usize,
    merged: usize,
    archived: usize,
    pinned: usize,
    spent_usd: f64,
    #[serde(flatten)]
    plan: &'a Plan,
}

impl<'a> Curated<'a> {
    pub fn new(plan: &'a Plan, applied: bool, spent_usd: f64) -> Self {
        let moved = |is_merge: bool| {
            plan.actions
                .iter()
                .filter(|action| action.into.is_some() == is_merge)
                .map(|action| action.skills.len())
                .sum()
        };
        let pinned = plan
            .skills
            .iter()
            .filter(|skill| skill.state == State::Pinned)
            .count();
        Self {
            applied,
            reviewed: plan.skills.len(),
            merged: moved(true),
            archived: moved(false),
            pinned,
            spent_usd,
            plan,
        }
    }

    pub fn page(&self) -> Page {
        let (mut page, plan) = (Page::default(), self.plan);
        let names = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            crate::text::clip(
                &paths
                    .map(|path| path.display().to_string())
                    .collect::<Vec<_>>()
                    .join(", "),
                400,
            )
        };
        let [merged, archived] = if self.applied {
            ["merged", "archived"]
        } else {
            ["to merge", "to archive"]
        };
        page.title(format!(
            "{} reviewed, {} {merged}, {} {archived}, {} pinned",
            self.reviewed, self.merged, self.archived, self.pinned
        ));
        let action = |action: &crate::library::curate::Action| {
            let what = action.into.as_ref().map_or("archive".into(), |umbrella| {
                format!("merge into {}", umbrella.path.display())
            });
            format!(
                "{}: {what}; {}",
                names(&mut action.skills.iter().map(|skill| &skill.0)),
                action.reason
            )
        };
        page.list(
            if self.applied { "Done" } else { "Planned" },
            plan.actions.iter().map(action),
        );
        page.list(
            "Needs a person",
            plan.needs_a_person.iter().map(|proposal| {
                format!(
                    "{}: {}",
                    names(&mut proposal.skills.iter()),
                    proposal.reason
                )
            }),
        );
        page.list(
            "Alike, but distinct",
            plan.distinct.iter().map(|proposal| {
                format!(
                    "{}: {}",
                    names(&mut proposal.skills.iter()),
                    proposal.reason
                )
            }),
        );
        page.list(
            "Stale",
            plan.skills
                .iter()
                .filter(|skill| skill.state == State::Stale)
                .map(|skill| format!("{}: {}", skill.path.display(), skill.reason)),
        );
        page.list(
            "Grouped by prefix",
            plan.by_prefix
                .iter()
                .map(|(prefix, group)| format!("{prefix}: {}", names(&mut group.iter()))),
        );
        page.list(
            "Grouped by content",
            plan.by_content.iter().map(|group| names(&mut group.iter())),
        );
        if !self.applied && !plan.actions.is_empty() {
            page.heading("Nothing was changed. --apply acts.");
        }
        page
    }
}
