//! Keeps the race's evidence in step with a run's rollouts, as they come and after a crash.

use anyhow::Result;

use super::proposer::CheckSummary;
use super::record::Iteration;
use super::sampler::{Phase, Sampler, Stage};
use crate::eval::{FailedOutput, Rollout, Version};
use crate::model::Halt;
use crate::race::{Evidence, Race, Terms};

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

/// Builds the evidence from the stored rollouts, in the order in which the search counted them.
pub fn replay(sampler: &Sampler, iterations: &[Iteration], terms: Terms) -> Evidence {
    let shared = sampler.evaluator.suite.checks.len();
    let mut layout = Vec::new();
    for place in 0..sampler.pool.len() {
        let own = vec![shared; sampler.case(place).checks.len()];
        layout.push((0..shared).chain(own).collect());
    }
    let mut evidence = Evidence::with_own_checks(layout, Some(shared));
    evidence.observe(&sampler.samples(Stage::Baseline.of(0)));
    for iteration in iterations.iter().filter(|it| it.status.is_some()) {
        if iteration.patch.is_some() {
            let race = start_race(&mut evidence, sampler, iteration, terms);
            finish_race(&mut evidence, race, iteration);
        }
        observe(&mut evidence, sampler, Stage::Confirm.of(iteration.number));
        observe(&mut evidence, sampler, Stage::Recheck.of(iteration.number));
    }
    evidence
}

fn observe(evidence: &mut Evidence, sampler: &Sampler, phase: Phase) {
    let samples = sampler.samples(phase);
    if !samples.is_empty() {
        evidence.observe(&samples);
    }
}

/// The iteration's race, with whatever has been run of it.
pub fn start_race(
    evidence: &mut Evidence,
    sampler: &Sampler,
    iteration: &Iteration,
    terms: Terms,
) -> Race {
    for &place in &iteration.examples {
        evidence.set_retired(place, true);
    }
    let mut race = Race::new(evidence, terms, iteration.aim.clone());
    race.observe(evidence, &sampler.samples(Stage::Race.of(iteration.number)));
    race
}

pub fn finish_race(evidence: &mut Evidence, race: Race, iteration: &Iteration) {
    for &place in &iteration.examples {
        evidence.set_retired(place, iteration.is_kept());
    }
    race.finish(evidence, iteration.is_kept());
}

/// Where only an older version or a dropped edit was seen to fail, asks the current skill, so that
/// its own failures can be shown. It does so once an iteration.
pub async fn recheck(
    evidence: &mut Evidence,
    sampler: &mut Sampler<'_>,
    current: &Version,
    iteration: usize,
) -> Result<(), Halt> {
    let phase = Stage::Recheck.of(iteration);
    if sampler.samples(phase).is_empty() {
        let cases = evidence.cases_to_recheck(sampler.evaluator.repeats_differ());
        sampler.sample_if_affordable(phase, current, &cases).await?;
        observe(evidence, sampler, phase);
    }
    Ok(())
}

pub fn failed_outputs(sampler: &Sampler, ids: &[i64]) -> Result<Vec<FailedOutput>> {
    let mut outputs = Vec::new();
    for &id in ids {
        if let Some(rollout) = sampler.lab.store.rollout::<Rollout>(id)? {
            outputs.push(FailedOutput::of(rollout, &sampler.evaluator.suite));
        }
    }
    Ok(outputs)
}
