//! A deletion needs the consent of every case. A line that one case in twenty needs moves the score
//! too little for the race to notice, so each case that fails without it is asked again.

use super::record::Iteration;
use super::rollouts::Stage;
use super::search::Search;
use crate::eval::Version;
use crate::model::Halt;
use crate::race::Sample;

/// A case needs the text if a check fails this often in a row without it, and with it passes all
/// but once in as many tries. Under a coin-flip check, one case in a hundred does that by chance.
const TRIES: usize = 4;

/// What the cases say of a deletion that the race would keep.
pub enum Consent {
    Given,
    /// The case with this id needs the text.
    NeededBy(String),
    /// The limits left no room to ask them all.
    Unknown,
}

impl Search<'_> {
    pub async fn consent_to_delete(
        &mut self,
        iteration: &Iteration,
        without: &Version,
    ) -> Result<Consent, Halt> {
        let number = iteration.number;
        let tries = if self.evaluator.repeats_differ() {
            TRIES
        } else {
            1
        };
        let mut suspects: Vec<usize> = self.evidence.cases().collect();
        for wanted in 1..=tries {
            let samples = self.samples_without(number);
            let mut unasked = suspects.clone();
            unasked.retain(|&case| of_case(&samples, case).count() < wanted);
            if !self
                .roll_if_room(Stage::Sweep, number, without, &unasked)
                .await?
            {
                return Ok(Consent::Unknown);
            }
            let samples = self.samples_without(number);
            suspects.retain(|&case| !self.lost_checks(&samples, case, number).is_empty());
        }

        let with = self.evaluator.version("current", &self.text);
        let samples = self.samples_without(number);
        for case in suspects {
            let done = of_case(&self.samples(Stage::Control, number), case).count();
            let round = vec![case; tries.saturating_sub(done)];
            if !self
                .roll_if_room(Stage::Control, number, &with, &round)
                .await?
            {
                return Ok(Consent::Unknown);
            }
            let controls = self.samples(Stage::Control, number);
            for check in self.lost_checks(&samples, case, number) {
                let passes = of_case(&controls, case).filter(|s| s.results[check] == Some(true));
                if passes.count() >= (tries - 1).max(1) {
                    let id = &self.evaluator.suite.cases[self.run.train[case]].id;
                    return Ok(Consent::NeededBy(id.clone()));
                }
            }
        }
        Ok(Consent::Given)
    }

    fn samples_without(&self, iteration: usize) -> Vec<Sample> {
        let stages = [Stage::Race, Stage::Sweep];
        stages.map(|stage| self.samples(stage, iteration)).concat()
    }

    /// The checks of a case that never passed in `samples`, but did before this iteration.
    fn lost_checks(&self, samples: &[Sample], case: usize, iteration: usize) -> Vec<usize> {
        let earlier = self.earlier_samples(case, iteration);
        let checks = of_case(samples, case).next().map_or(0, |s| s.results.len());
        let mut lost = Vec::new();
        for check in 0..checks {
            let passes = |sample: &Sample| sample.results[check] == Some(true);
            let had_passed = earlier.is_empty() || earlier.iter().any(passes);
            if had_passed && !of_case(samples, case).any(passes) {
                lost.push(check);
            }
        }
        lost
    }
}

fn of_case(samples: &[Sample], case: usize) -> impl Iterator<Item = &Sample> {
    samples.iter().filter(move |sample| sample.case == case)
}
