//! Reports of a run, and of a series of `try`.

use serde_json::json;

use super::{Page, pct};
use crate::formats::json::plain;
use crate::optimize::manual::Standing;
use crate::optimize::{Iteration, RunReport};
use crate::text;
use crate::text::plural;
use crate::text::usd;

pub fn story(story: &RunReport, with_every_diff: bool) -> Page {
    let mut page = opening(story);
    let row = |tried: &Iteration| {
        [
            tried.number.to_string(),
            tried.status_name(),
            pct(tried.tally.pct()),
            pct(tried.current_pct),
            tried.hypothesis.clone(),
            tried.reason.clone(),
        ]
    };
    page.table(
        "Edits, on training cases",
        [
            "#",
            "status",
            "score",
            "before (estimated)",
            "hypothesis",
            "why",
        ],
        story.edits.iter().map(row),
    );
    page.list("Lessons", &story.lessons)
        .diff("Diff", &story.diff);
    for tried in story.edits.iter().filter(|_| with_every_diff) {
        page.diff(
            &format!("Iteration {} ({})", tried.number, tried.status_name()),
            &tried.diff,
        );
    }
    page.list("Notes", &story.notes);
    if let Some(command) = &story.merge_command {
        page.heading("Next")
            .command("Take the result with:", command);
    }
    page
}

pub fn cost(story: &RunReport) -> String {
    let roles: Vec<String> = story
        .spend
        .iter()
        .map(|(role, spend)| {
            format!(
                "{role} {} in {}",
                usd(spend.usd),
                plural(spend.calls as usize, "call")
            )
        })
        .collect();
    format!("{} ({})", usd(story.spent_usd), roles.join(", "))
}

fn opening(story: &RunReport) -> Page {
    let mut page = Page::default();
    page.title(format!(
        "{}: {}",
        story.name,
        story
            .verdict
            .map_or("unfinished".into(), |verdict| plain(&json!(verdict)))
    ))
    .text(&story.summary);
    let stop = story
        .stop
        .map(|stop| format!(" Stop: {}.", plain(&json!(stop))))
        .unwrap_or_default();
    page.text(format!(
        "Kept {} of {} on {}.{stop} Cost: {}.",
        story.kept,
        plural(story.iterations, "edit"),
        story.branch,
        cost(story)
    ));
    page
}

pub fn standing(standing: &Standing) -> Page {
    let mut page = Page::default();
    page.title(format!(
        "{}: about {:.1}% on the training cases, {} spent",
        standing.name,
        standing.estimate,
        usd(standing.spent_usd)
    ));
    if let Some(tried) = &standing.tried {
        page.text(tried.line());
    }
    if !standing.file_matches {
        page.text(format!("Your file differs from the skill as kept so far, which is on {}. Take a dropped edit out before you try the next.", standing.branch));
    }
    page.table(
        "Checks",
        ["check", "passes"],
        standing
            .checks
            .iter()
            .map(|(name, score)| [name.clone(), pct(Some(*score))]),
    );
    for failure in &standing.failures {
        let shown = [
            format!("input: {}", text::one_line(&failure.input, 300)),
            format!("output: {}", text::one_line(&failure.output, 400)),
        ];
        page.list(
            &format!("Case {} fails", failure.id),
            shown.iter().chain(&failure.reasons),
        );
    }
    page
}
