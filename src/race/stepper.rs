//! The one race loop. Whoever drives it runs the cases that it asks for, and reports back.

use super::evidence::{Evidence, Version};
use super::{Aim, Decision, Rule, SampleBudget, VersionId, choice};

/// The longest race, however close.
const MAX_OUTPUTS: usize = 80;
/// A promising edit with too many errors gets this many outputs to show that they were bad luck.
const MAX_OUTPUTS_WITH_ERRORS: usize = 30;
/// A deletion is dropped or passed on by its chance of a loss, after this many outputs. The caller
/// then tries it on every case.
const DELETION_OUTPUTS: usize = 20;
/// A first round on the hardest cases says little of an edit that may mend many kinds.
const LEAST_OUTPUTS_IF_BROAD: usize = 10;

/// What a race wants next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Run these, and pass the results to [`Evidence::observe`].
    Run(Round),
    /// The race is over.
    Decide(Decision),
}

/// Cases that can all be run at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// For the edited version.
    pub edited: Vec<usize>,
    /// For the current version.
    pub controls: Vec<usize>,
}

/// One edit against the current version.
pub struct Race {
    /// The version that the edit makes.
    pub version: VersionId,
}

impl Race {
    /// Adds an edit of the current version to the evidence.
    pub fn start(evidence: &mut Evidence, aim: Aim) -> Self {
        Self {
            version: evidence.add_edit(aim),
        }
    }

    /// The next step, if each iteration that is left can have `allowance` rollouts, and `room` more
    /// can be paid for at all. A first round is always asked for.
    pub fn next(&self, evidence: &Evidence, allowance: f64, room: f64) -> Step {
        let has_outputs = evidence.outputs(self.version) > 0;
        let room = room as usize;
        let mut decision = None;
        if has_outputs {
            decision = self.early_decision(evidence, allowance);
        }
        let mut edited = Vec::new();
        if decision.is_none() {
            let round = evidence.terms.round;
            edited = match evidence.terms.rule {
                Rule::Race if has_outputs => {
                    choice::next_cases(evidence, self.version, round.min(room))
                }
                Rule::Race => choice::next_cases(evidence, self.version, round),
                Rule::Classic => same_cases_as_ever(evidence),
            };
        }
        if decision == Some(Decision::Drop) {
            return Step::Decide(Decision::Drop);
        }
        let mut controls = self.controls(evidence);
        controls.truncate(room.saturating_sub(edited.len()));
        if edited.is_empty() && controls.is_empty() {
            return Step::Decide(self.decide_now(evidence));
        }
        Step::Run(Round { edited, controls })
    }

    /// The cases of a promising edit that the current version has never been run on. Without them
    /// the edit could get the credit for what the one before it did.
    fn controls(&self, evidence: &Evidence) -> Vec<usize> {
        let Version { aim, visits, .. } = &evidence.versions[self.version];
        let mut cases: Vec<usize> = visits.keys().copied().collect();
        cases.retain(|&case| evidence.visits(evidence.current(), case) == 0);
        let is_exempt = evidence.terms.rule == Rule::Classic || aim.is_deletion;
        if cases.is_empty() || is_exempt || evidence.gain(self.version).mean < 0.0 {
            return Vec::new();
        }
        cases
    }

    fn early_decision(&self, evidence: &Evidence, allowance: f64) -> Option<Decision> {
        let tally = evidence.tally(self.version);
        let outputs = evidence.outputs(self.version);
        if tally.total == 0 || evidence.terms.rule == Rule::Classic || outputs >= MAX_OUTPUTS {
            return Some(self.decide_now(evidence));
        }
        let decision = if evidence.versions[self.version].aim.is_deletion {
            let is_over =
                outputs >= DELETION_OUTPUTS || evidence.gain(self.version).loss_probability > 0.95;
            is_over.then(|| self.decide_now(evidence))?
        } else {
            self.decide_on_gain(evidence, allowance)?
        };
        let may_outgrow_errors = decision == Decision::Keep
            && !tally.is_trustworthy()
            && outputs < MAX_OUTPUTS_WITH_ERRORS;
        (!may_outgrow_errors).then_some(decision)
    }

    /// A rollout is spent here only while more is at stake than with a fresh edit. Where the
    /// iterations run out before the rollouts do, less is left to chance either way.
    fn decide_on_gain(&self, evidence: &Evidence, allowance: f64) -> Option<Decision> {
        let constants = evidence.terms.constants;
        let plenty = SampleBudget::plenty(allowance);
        let aim = &evidence.versions[self.version].aim;
        let stake = evidence.fresh_gain(aim).upside / plenty;
        let is_early = aim.is_broad && evidence.outputs(self.version) < LEAST_OUTPUTS_IF_BROAD;
        let gain = evidence.gain(self.version);
        let is_safe = gain.mean > 0.0 && gain.downside <= constants.risk_bar * stake;
        // Until the controls are in, the plain counts cannot speak.
        if is_safe && (evidence.has_mended(self.version) || !self.controls(evidence).is_empty()) {
            Some(Decision::Keep)
        } else if gain.upside < constants.drop_bar * stake && !is_early {
            Some(Decision::Drop)
        } else {
            None
        }
    }

    /// The decision when no more outputs can be had.
    pub fn decide_now(&self, evidence: &Evidence) -> Decision {
        let tally = evidence.tally(self.version);
        let is_kept = match evidence.terms.rule {
            _ if tally.total == 0 => false,
            Rule::Classic => tally.pct() > evidence.tally(evidence.current()).pct(),
            Rule::Race if evidence.versions[self.version].aim.is_deletion => {
                let needed = DELETION_OUTPUTS.min(evidence.cases().count());
                evidence.outputs(self.version) >= needed
                    && evidence.gain(self.version).loss_probability < 0.5
            }
            Rule::Race => {
                evidence.gain(self.version).mean > 0.0 && evidence.has_mended(self.version)
            }
        };
        if is_kept {
            Decision::Keep
        } else {
            Decision::Drop
        }
    }
}

/// One round that goes round the pool.
fn same_cases_as_ever(evidence: &Evidence) -> Vec<usize> {
    let cases: Vec<usize> = evidence.cases().collect();
    let terms = evidence.terms;
    let size = if terms.repeats {
        terms.round
    } else {
        terms.round.min(cases.len())
    };
    cases.into_iter().cycle().take(size).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::{Sample, Terms};

    fn samples(
        cases: impl IntoIterator<Item = usize>,
        result: impl Fn(usize) -> Option<bool>,
    ) -> Vec<Sample> {
        let sample = |case| Sample {
            id: 0,
            case,
            results: vec![result(case)],
        };
        cases.into_iter().map(sample).collect()
    }

    /// Races an edit against a skill that passes the even ones of 20 cases. Returns the cases run.
    fn race(
        result: fn(usize) -> Option<bool>,
        repeats: bool,
        budget: usize,
    ) -> (Decision, Vec<usize>) {
        let mut evidence = Evidence::new(vec![vec![0]; 20], Terms::new(Rule::Race, 5, repeats));
        evidence.observe(0, &samples(0..20, |case| Some(case % 2 == 0)));
        let race = Race::start(&mut evidence, Aim::default());
        let mut run = Vec::new();
        loop {
            match race.next(&evidence, 20.0, budget as f64 - run.len() as f64) {
                Step::Decide(decision) => return (decision, run),
                Step::Run(round) => {
                    run.extend(&round.edited);
                    evidence.observe(race.version, &samples(round.edited, result));
                }
            }
        }
    }

    #[test]
    fn a_mend_is_kept_and_an_idle_edit_or_a_harmful_one_is_dropped() {
        for repeats in [true, false] {
            assert_eq!(race(|_| Some(true), repeats, 100).0, Decision::Keep);
            assert_eq!(
                race(|case| Some(case % 2 == 0), repeats, 100).0,
                Decision::Drop
            );
            assert_eq!(race(|_| Some(false), repeats, 100).0, Decision::Drop);
        }
    }

    #[test]
    fn a_round_has_cases_that_fail_and_cases_that_pass() {
        let (_, run) = race(|_| Some(true), true, 5);
        assert_eq!(run.iter().filter(|case| *case % 2 == 1).count(), 4);
    }

    #[test]
    fn one_round_that_mends_nothing_ends_a_narrow_edit_but_not_a_broad_one() {
        for is_broad in [false, true] {
            let mut evidence = Evidence::new(vec![vec![0]; 20], Terms::new(Rule::Race, 5, false));
            evidence.observe(0, &samples(0..20, |case| Some(case > 9)));
            let race = Race::start(
                &mut evidence,
                Aim {
                    is_broad,
                    ..Aim::default()
                },
            );
            evidence.observe(race.version, &samples(6..11, |_| Some(false)));
            let is_dropped = race.next(&evidence, 15.0, 100.0) == Step::Decide(Decision::Drop);
            assert_eq!(is_dropped, !is_broad);
        }
    }

    #[test]
    fn a_round_of_errors_ends_it() {
        let (decision, run) = race(|_| None, true, 100);
        assert_eq!(decision, Decision::Drop);
        assert_eq!(run.len(), 5);
    }

    #[test]
    fn it_keeps_to_its_room_and_without_repeats_runs_no_case_twice() {
        let close = |case| Some(case % 4 < 2);
        assert!(race(close, true, 7).1.len() <= 7);
        let mut run = race(close, false, 100).1;
        let count = run.len();
        run.sort_unstable();
        run.dedup();
        assert_eq!(run.len(), count);
    }
}
