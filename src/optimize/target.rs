//! Whether the current skill has reached the target. A race's own score was picked for being high,
//! and a baseline's may be luck, so the target counts only after a fresh pass.

use super::options::Bounds;
use super::record::Iteration;
use super::sampler::{Sampler, Stage, tally_of};
use crate::eval::Version;
use crate::model::Halt;
use crate::race::{Evidence, Sample};

/// The estimate leans toward the middle, so a score a little under the target is worth a look.
const NEAR_TARGET: f64 = 1.0;

/// `last` is the latest iteration.
pub async fn is_reached(
    evidence: &Evidence,
    sampler: &mut Sampler<'_>,
    current: &Version,
    last: &Iteration,
    bounds: Bounds,
) -> Result<bool, Halt> {
    let target = bounds.target;
    let phase = Stage::Confirm.of(last.number);
    let mut samples = sampler.samples(phase);
    let has_begun = !samples.is_empty();
    if !has_begun && !is_worth_a_look(evidence, last, target) {
        return Ok(false);
    }
    if !sampler.evaluator.repeats_differ() {
        // The model would only say the same again.
        let stage = if last.number == 0 {
            Stage::Baseline
        } else {
            Stage::Race
        };
        samples.extend(sampler.samples(stage.of(last.number)));
    }
    let counted = samples.len();
    let mut unasked: Vec<usize> = evidence.cases().collect();
    unasked.retain(|&case| samples.iter().all(|sample| sample.case != case));
    if !has_begun && !sampler.pacing()?.can_afford(unasked.len()) {
        return Ok(false);
    }

    for cases in unasked.chunks(sampler.evaluator.model.concurrency().max(2 * bounds.round)) {
        if best_possible(&samples, evidence, sampler) < target {
            break;
        }
        let score = Some(evidence.estimate());
        sampler.show_progress(
            "checking the target",
            last.number,
            bounds.max_iterations,
            score,
        );
        let round = sampler.sample(phase, current, cases).await?;
        samples.extend(round.results);
        if let Some(limit) = round.limit {
            return Err(Halt::Limit(limit));
        }
    }
    let tally = tally_of(&samples);
    let is_complete = samples.len() >= counted + unasked.len();
    Ok(is_complete && tally.is_trustworthy() && tally.pct() >= Some(target))
}

fn is_worth_a_look(evidence: &Evidence, last: &Iteration, target: f64) -> bool {
    let has_scored_it = evidence.tally(evidence.current()).pct() >= Some(target);
    if last.number == 0 {
        return has_scored_it;
    }
    last.is_kept() && (has_scored_it || evidence.estimate() >= target - NEAR_TARGET)
}

/// The score of one pass that began with `samples`, if all its other checks passed.
fn best_possible(samples: &[Sample], evidence: &Evidence, sampler: &Sampler) -> f64 {
    let suite = &sampler.evaluator.suite;
    let cases = evidence.cases().map(|place| sampler.case(place));
    let checks: usize = cases.map(|case| suite.checks_of(case).count()).sum();
    let tally = tally_of(samples);
    100.0 * checks.saturating_sub(tally.total - tally.passed) as f64 / checks as f64
}
