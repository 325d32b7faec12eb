//! Reports of a run, and of a series of `try`.

use super::numbers::pct;
use super::page::Page;
use crate::optimize::manual::SeriesReport;
use crate::optimize::{Iteration, RunReport};
use crate::text;
use crate::text::plural;
use crate::text::usd;

pub fn page(report: &RunReport, with_every_diff: bool) -> Page {
    let mut page = opening(report);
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
        report.edits.iter().map(row),
    );
    page.list("Lessons", &report.lessons)
        .diff("Diff", &report.diff);
    for tried in report.edits.iter().filter(|_| with_every_diff) {
        page.diff(
            &format!("Iteration {} ({})", tried.number, tried.status_name()),
            &tried.diff,
        );
    }
    let log = report
        .log
        .iter()
        .map(|log| format!("Its log is {}.", log.display()));
    page.list("Notes", report.notes.iter().cloned().chain(log));
    if let Some(command) = &report.merge_command {
        page.heading("Next")
            .command("Take the result with:", command);
    }
    page
}

pub fn cost(report: &RunReport) -> String {
    let roles: Vec<String> = report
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
    format!("{} ({})", usd(report.spent_usd), roles.join(", "))
}

fn opening(report: &RunReport) -> Page {
    let mut page = Page::default();
    page.title(format!("{}: {}", report.name, report.verdict_name()));
    page.text(&report.summary);
    let stop = report
        .stop
        .map(|stop| format!(" Stop: {stop}."))
        .unwrap_or_default();
    page.text(format!(
        "Kept {} of {} on {}.{stop} Cost: {}.",
        report.kept,
        plural(report.iterations, "edit"),
        report.branch,
        cost(report)
    ));
    page
}

pub fn series(series: &SeriesReport) -> Page {
    let mut page = Page::default();
    page.title(format!(
        "{}: about {:.1}% on the training cases, {} spent",
        series.name,
        series.estimate,
        usd(series.spent_usd)
    ));
    if let Some(tried) = &series.tried {
        page.text(tried.line());
    }
    if !series.file_matches {
        page.text(format!(
            "Your file differs from the skill as kept so far, which is on {}. Take a dropped edit \
             out before you try the next.",
            series.branch
        ));
    }
    page.table(
        "Checks",
        ["check", "passes"],
        series
            .checks
            .iter()
            .map(|(name, score)| [name.clone(), pct(Some(*score))]),
    );
    for failure in &series.failures {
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
