//! The one race loop. Whoever drives it runs the cases that it asks for, and reports back.

use super::evidence::Evidence;
use super::trial::Trial;
use super::{Aim, Decision, Pace, Rule, Sample};

/// A promising edit with too many errors gets this many outputs to show that they were bad luck.
const MAX_OUTPUTS_WITH_ERRORS: usize = 30;

/// How races are run.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How an edit is judged.
    pub rule: Rule,
    /// The outputs in one round.
    pub round: usize,
    /// Whether running a case again can give another result.
    pub repeats: bool,
}

/// What a race wants next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Run the edit on these cases, and pass the results to [`Race::observe`].
    Run(Vec<usize>),
    /// The race is over.
    Decide(Decision),
}

/// One edit against the current skill.
pub struct Race {
    trial: Trial,
    terms: Terms,
}

impl Race {
    /// Starts a race against the skill that `evidence` describes.
    pub fn new(evidence: &Evidence, terms: Terms, aim: Aim) -> Self {
        Self {
            trial: Trial::new(evidence, terms.rule, aim),
            terms,
        }
    }

    /// The next step, if `room` more rollouts can be paid for. A first round is always asked for.
    pub fn next(&self, evidence: &Evidence, pace: Pace, room: f64) -> Step {
        let has_outputs = !self.trial.samples().is_empty();
        if has_outputs && let Some(decision) = self.early_decision(evidence, pace) {
            return Step::Decide(decision);
        }
        let Terms { round, repeats, .. } = self.terms;
        let cases = self.trial.next_round(evidence, round, repeats);
        if cases.is_empty() || has_outputs && room < cases.len() as f64 {
            return Step::Decide(self.decide_now(evidence));
        }
        Step::Run(cases)
    }

    fn early_decision(&self, evidence: &Evidence, pace: Pace) -> Option<Decision> {
        let tally = self.trial.tally();
        if tally.total == 0 {
            return Some(Decision::Drop);
        }
        let decision = self.trial.decide(evidence, pace)?;
        let may_outgrow_errors = decision == Decision::Keep
            && self.terms.rule == Rule::Race
            && !tally.is_trustworthy()
            && self.trial.samples().len() < MAX_OUTPUTS_WITH_ERRORS;
        (!may_outgrow_errors).then_some(decision)
    }

    /// The decision when a limit has ended the race.
    pub fn decide_now(&self, evidence: &Evidence) -> Decision {
        self.trial.decide_now(evidence)
    }

    /// Counts results of the edited skill.
    pub fn observe(&mut self, evidence: &Evidence, samples: &[Sample]) {
        self.trial.observe(evidence, samples);
    }

    /// What the results so far show.
    pub fn trial(&self) -> &Trial {
        &self.trial
    }

    /// Adds the race to the evidence. A kept edit becomes the current skill.
    pub fn finish(self, evidence: &mut Evidence, is_kept: bool) {
        // Errors alone teach nothing, not even that the proposer's edits tend to fail.
        if self.trial.tally().total > 0 {
            evidence.conclude(self.trial, is_kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACE: Pace = Pace {
        per_iteration: 20.0,
        proposal: 5.0,
    };

    fn samples(cases: impl IntoIterator<Item = usize>, result: Option<bool>) -> Vec<Sample> {
        let sample = |case| Sample {
            id: 0,
            case,
            results: vec![result],
        };
        cases.into_iter().map(sample).collect()
    }

    /// Races an edit whose every output has `result`, against a skill that always fails.
    fn race(result: Option<bool>, repeats: bool, budget: usize) -> (Decision, Vec<usize>) {
        let mut evidence = Evidence::new(vec![vec![0]; 8]);
        evidence.observe(&samples(0..8, Some(false)));
        let terms = Terms {
            rule: Rule::Race,
            round: 5,
            repeats,
        };
        let mut race = Race::new(&evidence, terms, Aim::default());
        let mut run = Vec::new();
        loop {
            match race.next(&evidence, PACE, budget as f64 - run.len() as f64) {
                Step::Decide(decision) => return (decision, run),
                Step::Run(cases) => {
                    run.extend(&cases);
                    race.observe(&evidence, &samples(cases, result));
                }
            }
        }
    }

    #[test]
    fn a_mend_is_kept_and_an_idle_edit_is_dropped() {
        assert_eq!(race(Some(true), true, 100).0, Decision::Keep);
        assert_eq!(race(Some(false), true, 100).0, Decision::Drop);
    }

    #[test]
    fn a_round_of_errors_ends_it() {
        let (decision, run) = race(None, true, 100);
        assert_eq!(decision, Decision::Drop);
        assert_eq!(run.len(), 5);
    }

    #[test]
    fn it_keeps_to_its_room_and_without_repeats_runs_no_case_twice() {
        assert_eq!(race(Some(true), true, 9).1.len(), 5);
        let mut run = race(Some(true), false, 100).1;
        run.sort_unstable();
        assert_eq!(run, [0, 1, 2, 3, 4, 5, 6, 7]);
    }
}
