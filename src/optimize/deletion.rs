//! A deletion needs the consent of every case. A line that one case in twenty needs moves the score
//! too little for the race to notice, so each case that fails without it is asked again.

use super::sampler::{Sampler, Stage};
use crate::eval::Version;
use crate::model::Halt;
use crate::race::Sample;

/// A case needs the text if a check fails this often in a row without it, and with it passes all
/// but once in as many tries. Under a coin-flip check, one case in a hundred does that by chance.
const TRIES: usize = 4;
const NO_ROOM: &str = "no room was left to try it on every case";

/// Why the deletion that turns `with` into `without` cannot be kept, if it cannot.
pub async fn objection(
    sampler: &mut Sampler<'_>,
    mut suspects: Vec<usize>,
    iteration: usize,
    with: &Version,
    without: &Version,
) -> Result<Option<String>, Halt> {
    let tries = if sampler.evaluator.repeats_differ() {
        TRIES
    } else {
        1
    };
    let earlier: Vec<Sample> = sampler.samples_in(0..iteration).cloned().collect();
    let sweep = Stage::Sweep.of(iteration);
    let raced = sampler.samples(Stage::Race.of(iteration));
    let mut samples = [raced.clone(), sampler.samples(sweep)].concat();
    for wanted in 1..=tries {
        let mut unasked = suspects.clone();
        unasked.retain(|&case| of_case(&samples, case).count() < wanted);
        if !sampler
            .sample_if_affordable(sweep, without, &unasked)
            .await?
        {
            return Ok(Some(NO_ROOM.into()));
        }
        samples = [raced.clone(), sampler.samples(sweep)].concat();
        suspects.retain(|&case| !lost_checks(&earlier, &samples, case).is_empty());
    }

    let control = Stage::Control.of(iteration);
    for case in suspects {
        let done = of_case(&sampler.samples(control), case).count();
        let round = vec![case; tries.saturating_sub(done)];
        if !sampler.sample_if_affordable(control, with, &round).await? {
            return Ok(Some(NO_ROOM.into()));
        }
        let controls = sampler.samples(control);
        for check in lost_checks(&earlier, &samples, case) {
            if passes(&controls, case, check) >= (tries - 1).max(1) {
                return Ok(Some(format!(
                    "case {} needs this text",
                    sampler.case(case).id
                )));
            }
        }
    }
    Ok(None)
}

/// The checks of a case that never passed in `now`, unless they never passed `earlier` either.
fn lost_checks(earlier: &[Sample], now: &[Sample], case: usize) -> Vec<usize> {
    let checks = of_case(now, case).next().map_or(0, |it| it.results.len());
    let is_new = of_case(earlier, case).next().is_none();
    let mut lost = Vec::new();
    for check in 0..checks {
        let had_passed = is_new || passes(earlier, case, check) > 0;
        if had_passed && passes(now, case, check) == 0 {
            lost.push(check);
        }
    }
    lost
}

fn passes(samples: &[Sample], case: usize, check: usize) -> usize {
    of_case(samples, case)
        .filter(|it| it.results[check] == Some(true))
        .count()
}

fn of_case(samples: &[Sample], case: usize) -> impl Iterator<Item = &Sample> {
    samples.iter().filter(move |sample| sample.case == case)
}
