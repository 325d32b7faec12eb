//! The report of `eval`.

use super::numbers::{change, pct, score};
use super::page::Page;
use crate::gate::{Gate, Scored};
use crate::stats::{Estimate, Paired};
use crate::text::{self, plural, usd};

const MAX_CASES_SHOWN: usize = 5;
const MAX_WORSE_CASES_SHOWN: usize = 20;
const MAX_REASON_BYTES: usize = 240;
const MAX_LEFT_OUT_SHOWN: usize = 10;

pub fn page(skills: &[Scored], without_suite: &[String], gate: &Gate, spent_usd: f64) -> Page {
    let mut page = Page::default();
    for skill in skills {
        add_skill(&mut page, skill, gate);
    }
    page.list("Not tested, for lack of a suite", without_suite);
    let count = plural(skills.len(), "skill");
    page.heading(format!("{count}, {} spent", usd(spent_usd)));
    page
}

fn add_skill(page: &mut Page, skill: &Scored, gate: &Gate) {
    page.title(format!("{}: {}", skill.name, headline(skill)));
    for line in findings(skill, gate) {
        page.text(line);
    }
    for failure in &skill.failures {
        page.text(format!("FAILED: {failure}."));
    }
    if let Some(error) = &skill.error {
        page.text(format!("NO RESULT: {error}"));
    }
    if skill.has_passed_gates {
        page.text("PASSED.");
    }
    let checks = skill.checks.iter().map(|check| {
        let tally = check.tally;
        [
            check.name.clone(),
            pct(tally.pct()),
            tally.total.to_string(),
        ]
    });
    page.table("", ["check", "passed", "of"], checks);

    let worse = worse_cases(skill);
    let title = format!("{} scored lower", plural(worse.len(), "case"));
    page.list(&title, worse.iter().take(MAX_WORSE_CASES_SHOWN));

    let results = &skill.results;
    let reasons = results.reasons.iter().map(|(&case, why)| {
        let why = text::one_line(&why.replace('\n', "; "), MAX_REASON_BYTES);
        format!("{}: {why}", results.case_ids[case])
    });
    let title = format!("{} fell short, among them", plural(reasons.len(), "case"));
    page.list(&title, reasons.take(MAX_CASES_SHOWN));

    let title = format!(
        "{} left out of the suite",
        plural(skill.left_out.len(), "thing")
    );
    page.list(&title, skill.left_out.iter().take(MAX_LEFT_OUT_SHOWN));
}

fn headline(skill: &Scored) -> String {
    match (skill.pct, skill.low, skill.high, &skill.error) {
        (Some(value), Some(low), Some(high), None) => score(Estimate { value, low, high }),
        _ => "no result".into(),
    }
}

/// What was measured, a sentence each.
pub(super) fn findings(skill: &Scored, gate: &Gate) -> Vec<String> {
    let tally = skill.tally;
    if tally.runs() == 0 {
        return Vec::new();
    }
    let mut lines = vec![format!(
        "{} of {} checks passed, with {}.",
        tally.passed,
        tally.total,
        plural(tally.errors, "error")
    )];
    let hindrances = skill.results.now.hindrances();
    lines.extend(hindrances.iter().map(|line| format!("Note: {line}.")));
    if let Some(revision) = &gate.against
        && skill.results.halt.is_none()
    {
        lines.extend(against(skill, revision, gate.tolerance));
    }
    if let Some(result) = &skill.without_skill {
        lines.push(format!("Against no skill: {}.", change(result)));
        lines.extend(errors(result, "no skill"));
    }
    lines
}

fn against(skill: &Scored, revision: &str, tolerance: f64) -> Vec<String> {
    if skill.results.is_same {
        return vec![format!(
            "The model is given the same skill as at {revision}."
        )];
    }
    if skill.results.earlier.is_none() {
        return vec![format!("The skill is new since {revision}.")];
    }
    let Some(against) = &skill.against else {
        return Vec::new();
    };
    let mut lines = vec![format!("Against {revision}: {}.", change(&against.paired))];
    lines.extend(errors(&against.paired, revision));
    let loss = -against.paired.gain.value;
    if skill.has_passed_gates && loss > 0.0 {
        lines.push(if loss <= tolerance + 1e-9 {
            format!("That loss is within the tolerance of {tolerance}.")
        } else {
            format!("The repeats do not prove a loss of over {tolerance}; --repeats adds more.")
        });
    }
    lines
}

fn errors(result: &Paired, other: &str) -> Option<String> {
    if result.errors_before + result.errors_after == 0 {
        return None;
    }
    Some(format!(
        "It has {}, and {other} has {}. Those that only one has count as its failures.",
        plural(result.errors_after, "error"),
        result.errors_before
    ))
}

pub(super) fn worse_cases(skill: &Scored) -> Vec<String> {
    let cases = skill
        .against
        .iter()
        .flat_map(|against| &against.worse_cases);
    cases
        .map(|case| {
            format!(
                "{}: from {:.0}% to {:.0}%",
                case.id, case.before, case.after
            )
        })
        .collect()
}
