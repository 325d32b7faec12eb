//! Between a run's records and the race's evidence, in which each iteration is a version.

use anyhow::Result;

use super::proposer::{CheckSummary, ShiftedCase};
use super::record::Iteration;
use super::sampler::{Phase, Sampler, Stage};
use crate::eval::{Rollout, ShownOutput};
use crate::race::{Evidence, Output, Race, Terms, VersionId};
use crate::text;

const OWN_CHECKS: &str = "each case's own checks";

/// The checks as the race knows them: those of single cases count as one.
pub fn check_names(sampler: &Sampler) -> Vec<String> {
    let shared = sampler.evaluator.suite.checks.iter();
    let mut names: Vec<String> = shared.map(|check| check.name.clone()).collect();
    let mut cases = (0..sampler.pool.len()).map(|place| sampler.case(place));
    if cases.any(|case| !case.checks.is_empty()) {
        names.push(OWN_CHECKS.into());
    }
    names
}

pub fn check_summaries(sampler: &Sampler, evidence: &Evidence) -> Vec<CheckSummary> {
    let shared = &sampler.evaluator.suite.checks;
    let mut summaries = Vec::new();
    for (name, pct) in check_names(sampler)
        .into_iter()
        .zip(evidence.estimate_by_check())
    {
        let check = shared.iter().find(|check| check.name == name);
        summaries.push(CheckSummary {
            question: check.map(|check| check.spec.describe()),
            name,
            pct: pct.round() as i64,
        });
    }
    summaries
}

/// The race's numbers for the checks that an edit names.
pub fn check_numbers(sampler: &Sampler, targets: &[String]) -> Vec<usize> {
    let names = check_names(sampler);
    let mut numbers = Vec::new();
    for target in targets {
        if let Some(number) = names.iter().position(|name| name == target) {
            numbers.push(number);
        } else if sampler
            .evaluator
            .suite
            .all_checks()
            .any(|check| check.name == *target)
        {
            numbers.push(names.len() - 1);
        }
    }
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// The evidence is a function of what is stored, so a resumed run goes on exactly as it would have.
pub fn evidence_of(sampler: &Sampler, iterations: &[Iteration], terms: Terms) -> Evidence {
    let shared = sampler.evaluator.suite.checks.len();
    let mut layout = Vec::new();
    for place in 0..sampler.pool.len() {
        let own = vec![shared; sampler.case(place).checks.len()];
        layout.push((0..shared).chain(own).collect());
    }
    let mut evidence = Evidence::new(layout, terms);
    let parents = parents(iterations);
    for iteration in iterations.iter().skip(1) {
        evidence.move_to(parents[iteration.number]);
        Race::start(&mut evidence, iteration.aim.clone());
        if iteration.is_kept() || iteration.status.is_none() {
            for &place in &iteration.examples {
                evidence.set_retired(place, true);
            }
        }
    }
    evidence.move_to(parents[iterations.len()]);
    for summary in &sampler.summaries {
        if let Some(version) = version_run_in(summary.phase, &parents) {
            evidence.observe(version, std::slice::from_ref(&summary.sample));
        }
    }
    evidence
}

/// For each iteration, and for one more, the version that was current when it began.
fn parents(iterations: &[Iteration]) -> Vec<VersionId> {
    let mut parents = Vec::new();
    let mut last_kept = 0;
    for iteration in iterations {
        parents.push(iteration.parent.unwrap_or(last_kept));
        if iteration.is_kept() {
            last_kept = iteration.number;
        }
    }
    parents.push(last_kept);
    parents
}

fn version_run_in(phase: Phase, parents: &[VersionId]) -> Option<VersionId> {
    match phase.stage {
        Stage::Baseline | Stage::Race | Stage::Sweep => Some(phase.iteration),
        Stage::Control => Some(parents[phase.iteration]),
        Stage::Confirm | Stage::Recheck => Some(parents[phase.iteration + 1]),
        Stage::Final => None,
    }
}

pub fn shown_outputs(
    sampler: &Sampler,
    evidence: &Evidence,
    outputs: &[Output],
) -> Result<Vec<ShownOutput>> {
    let mut shown = Vec::new();
    for output in outputs {
        if let Some(rollout) = sampler.lab.store.rollout::<Rollout>(output.id)? {
            let version = version_in_words(evidence, output.version);
            shown.push(ShownOutput::of(rollout, &sampler.evaluator.suite, version));
        }
    }
    Ok(shown)
}

fn version_in_words(evidence: &Evidence, version: VersionId) -> String {
    if version == evidence.current() {
        "the current version".into()
    } else if version == 0 {
        "the first version, before the kept edits".into()
    } else if evidence.kept().contains(&version) {
        format!("an earlier version, just after edit {version}")
    } else {
        format!("a version with edit {version}, which is not in the skill")
    }
}

/// What the last edit that was raced has mended and broken.
pub fn last_shifts(
    sampler: &Sampler,
    evidence: &Evidence,
    iterations: &[Iteration],
) -> Vec<ShiftedCase> {
    let Some(last) = iterations[1..].iter().rfind(|it| it.outputs > 0) else {
        return Vec::new();
    };
    let names = check_names(sampler);
    let mut cases = Vec::new();
    for shift in evidence.shifts(last.number) {
        cases.push(ShiftedCase {
            edit: last.number,
            input: text::one_line(&sampler.case(shift.case).input, 200),
            check: names[shift.check].clone(),
            is_mended: shift.is_mended,
        });
    }
    cases
}
