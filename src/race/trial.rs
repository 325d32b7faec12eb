//! One edit's race: which cases to run next, and when to stop.

mod check;

use super::effect::{self, CellContext};
use super::record::Exposure;
use super::{Aim, Decision, Evidence, GainPosterior, Pace, Rule, Sample};
use crate::stats::Tally;
use check::{RacedCell, RacedCheck};

// The bars are shares of the stake, so they scale with the suite and with the proposer's record.
/// An edit is dropped once its upside is below this.
const DROP_BAR: f64 = 0.7;
/// An edit is kept once its mean gain is above `KEEP_BAR` and its downside is below `RISK_BAR`.
const KEEP_BAR: f64 = 0.9;
const RISK_BAR: f64 = 0.35;
/// The mean gain that is enough when no more samples can be had, if a gain is also likely.
const LAST_CALL_BAR: f64 = 0.65;
const LAST_CALL_MIN_P_GAIN: f64 = 0.5;

// A deletion needs only to do no harm, so it is judged by the probability of a loss.
const DELETION_KEEP_P_LOSS: f64 = 0.05;
const DELETION_DROP_P_LOSS: f64 = 0.8;
const DELETION_LAST_CALL_P_LOSS: f64 = 0.25;

/// With more rollouts than this for each iteration left, the race spends them on being surer.
const USUAL_ROLLOUTS: f64 = 15.0;
const MAX_PLENTY: f64 = 3.0;
/// The longest race at the usual pace.
const MAX_ROLLOUTS: f64 = 50.0;
const MIN_TO_KEEP: usize = 10;
const MIN_TO_DELETE: usize = 20;
/// A proposal that costs this many rollouts halves the bar for dropping an edit.
const DEAR_PROPOSAL: f64 = 30.0;

/// An addition must earn a point for this many tokens.
const TOKENS_A_POINT: f64 = 250.0;
/// How often an edit mends another check than the one it names.
const STRAY: f64 = 0.2;
/// Each check counts as shown this many more times, since an edit may mend one that was not.
const PRIOR_SHOWN: f64 = 0.3;
/// Each run of a case in this race leaves its next run this share of its worth.
const REPEAT_WORTH: f64 = 0.7;
/// How strongly the race prefers cases that the whole run has seldom used.
const NOVELTY: f64 = 0.65;

/// An edit, and its results so far.
pub struct Trial {
    pub(super) checks: Vec<RacedCheck>,
    pub(super) samples: Vec<Sample>,
    /// What its tokens cost, in points: `added tokens / TOKENS_A_POINT`.
    pub(super) price: f64,
    rule: Rule,
    is_deletion: bool,
    is_on_all_cases: bool,
    /// The upside of a fresh edit, in points: `E[max(gain, 0)]` before any result, with no price.
    /// Dropping this edit buys a try at another one like that, so every bar is a share of it.
    stake: f64,
    /// How often each case has been run in this race.
    visits: Vec<i32>,
}

struct RankedCase {
    case: usize,
    visits: i32,
    worth: f64,
}

impl Trial {
    /// Starts a race against the current skill.
    pub fn new(evidence: &Evidence, rule: Rule, aim: Aim) -> Self {
        let shown = evidence.failed_cells(&aim.shown);
        let checks: Vec<RacedCheck> = (0..evidence.lineages.len())
            .map(|check| start_check(evidence, &aim, &shown, check))
            .collect();
        let stake = posterior_of(&checks, 0.0).upside;
        Self {
            checks,
            samples: Vec::new(),
            price: aim.tokens.max(0) as f64 / TOKENS_A_POINT,
            rule,
            is_deletion: aim.is_deletion,
            is_on_all_cases: aim.is_on_all_cases,
            stake,
            visits: vec![0; evidence.cells.len()],
        }
    }

    /// Up to `size` cases whose results would say the most about the edit's gain. Without
    /// `repeats`, as at temperature 0, no case is run twice, and the round may be empty.
    pub fn next_round(&self, evidence: &Evidence, size: usize, repeats: bool) -> Vec<usize> {
        let mut open = Vec::new();
        for case in evidence.cases() {
            let visits = self.visits[case];
            if repeats || visits == 0 {
                open.push(RankedCase {
                    case,
                    visits,
                    worth: self.worth_of(evidence, case),
                });
            }
        }
        match self.rule {
            Rule::Classic => {}
            // What a deletion breaks could be anywhere, so every case is run before any is twice.
            Rule::Race if self.is_deletion => {
                open.sort_by(|a, b| a.visits.cmp(&b.visits).then(b.worth.total_cmp(&a.worth)));
            }
            Rule::Race => open.sort_by(|a, b| b.worth.total_cmp(&a.worth)),
        }
        let size = if repeats { size } else { size.min(open.len()) };
        let cases = open.iter().map(|ranked| ranked.case);
        cases.cycle().take(size).collect()
    }

    /// The variance of the gain that one more result on this case would explain, times
    /// `REPEAT_WORTH^(its runs in this race) / (1 + its runs before this race)^NOVELTY`.
    fn worth_of(&self, evidence: &Evidence, case: usize) -> f64 {
        let explained: f64 = evidence.cells[case]
            .iter()
            .map(|&(check, cell)| self.checks[check].explained_variance(cell))
            .sum();
        let repeat_discount = REPEAT_WORTH.powi(self.visits[case]);
        let familiarity = (1.0 + evidence.visits[case] as f64).powf(NOVELTY);
        repeat_discount / familiarity * explained
    }

    /// Counts results of the edited skill.
    pub fn observe(&mut self, evidence: &Evidence, samples: &[Sample]) {
        for sample in samples {
            self.visits[sample.case] += 1;
            let cells = &evidence.cells[sample.case];
            for (&(check, cell), &result) in cells.iter().zip(&sample.results) {
                if let Some(passed) = result {
                    self.checks[check].observe(cell, &evidence.beliefs[check][cell], passed);
                }
            }
            self.samples.push(sample.clone());
        }
    }

    /// The decision, or `None` while another round is worth its price.
    pub fn decide(&self, evidence: &Evidence, pace: Pace) -> Option<Decision> {
        // How many times the usual rollouts the search can afford for each iteration.
        let plenty = (pace.per_iteration / USUAL_ROLLOUTS).clamp(1.0, MAX_PLENTY);
        let is_out_of_rollouts = self.samples.len() as f64 >= MAX_ROLLOUTS * plenty.sqrt();
        if self.rule == Rule::Classic || is_out_of_rollouts {
            Some(self.decide_now(evidence))
        } else if self.is_deletion {
            self.decide_on_deletion()
        } else {
            self.decide_on_gain(plenty, pace.proposal)
        }
    }

    fn decide_on_deletion(&self) -> Option<Decision> {
        let p_loss = self.gain_posterior().loss_probability;
        if self.samples.len() >= MIN_TO_DELETE && p_loss < DELETION_KEEP_P_LOSS {
            Some(Decision::Keep)
        } else if p_loss > DELETION_DROP_P_LOSS {
            Some(Decision::Drop)
        } else {
            None
        }
    }

    fn decide_on_gain(&self, plenty: f64, proposal_cost: f64) -> Option<Decision> {
        let posterior = self.gain_posterior();
        // The more rollouts there are to spare, the less is left to chance either way.
        let tolerance = self.stake / plenty;
        let is_safe = posterior.downside < RISK_BAR * tolerance;
        let is_good = posterior.mean > KEEP_BAR * self.stake;
        if self.samples.len() >= MIN_TO_KEEP && is_safe && is_good {
            return Some(Decision::Keep);
        }
        // The dearer the next proposal, the more patience this one deserves.
        let patience = 1.0 + proposal_cost / DEAR_PROPOSAL;
        if posterior.upside < DROP_BAR * tolerance / patience {
            return Some(Decision::Drop);
        }
        None
    }

    /// The decision when no more samples can be had.
    pub fn decide_now(&self, evidence: &Evidence) -> Decision {
        let posterior = self.gain_posterior();
        let scored_higher = self.tally().pct() > evidence.own_tally().pct();
        let ran_each_case_once = evidence.cases().all(|case| self.visits[case] == 1);
        let keep = match self.rule {
            Rule::Classic => scored_higher,
            Rule::Race if self.is_deletion => {
                let needed = MIN_TO_DELETE.min(evidence.cases().count());
                self.samples.len() >= needed
                    && posterior.loss_probability < DELETION_LAST_CALL_P_LOSS
            }
            // With no other case and no other run to be had, the score is all there is to go by.
            Rule::Race if self.is_on_all_cases && ran_each_case_once => {
                scored_higher && posterior.mean > 0.0
            }
            Rule::Race => {
                posterior.mean > LAST_CALL_BAR * self.stake
                    && posterior.gain_probability > LAST_CALL_MIN_P_GAIN
            }
        };
        if keep { Decision::Keep } else { Decision::Drop }
    }

    /// What the edit is believed to be worth, after the price of its tokens.
    pub fn gain_posterior(&self) -> GainPosterior {
        posterior_of(&self.checks, self.price)
    }

    /// Each check's expected gain, in points of the whole score.
    pub fn gain_by_check(&self) -> Vec<f64> {
        self.checks.iter().map(RacedCheck::expected_gain).collect()
    }

    /// The edited skill's outputs so far.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The checks that they passed.
    pub fn tally(&self) -> Tally {
        self.samples
            .iter()
            .flat_map(|sample| sample.results.iter().copied())
            .collect()
    }
}

fn posterior_of(checks: &[RacedCheck], price: f64) -> GainPosterior {
    let effects = checks.iter().map(|check| (&check.posterior, &check.gains));
    GainPosterior::of(effects, price)
}

/// `shown` holds the failures that the proposer saw, each as (check, cell).
fn start_check(
    evidence: &Evidence,
    aim: &Aim,
    shown: &[(usize, usize)],
    check: usize,
) -> RacedCheck {
    let beliefs = &evidence.beliefs[check];
    let is_pooled = evidence.lineages[check].is_pooled;
    let mut cells = Vec::with_capacity(beliefs.len());
    for (cell, belief) in beliefs.iter().enumerate() {
        let context = CellContext {
            is_shown: shown.contains(&(check, cell)),
            is_pooled,
        };
        cells.push(RacedCell::new(belief, context));
    }
    let exposure = exposure_of(aim, shown, check, evidence.lineages.len());
    RacedCheck {
        exposure,
        posterior: evidence.record.prior(exposure),
        gains: effect::gains(beliefs.iter().copied(), is_pooled, evidence.cell_points),
        cells,
        is_pooled,
    }
}

/// An edit most likely mends a check that it names, or else one whose failures were shown. It is
/// as likely to harm one check as another.
fn exposure_of(aim: &Aim, shown: &[(usize, usize)], check: usize, checks: usize) -> Exposure {
    let times_shown = shown.iter().filter(|&&(of, _)| of == check).count();
    let share_of_shown =
        (PRIOR_SHOWN + times_shown as f64) / (PRIOR_SHOWN * checks as f64 + shown.len() as f64);
    let to_mend = if aim.targets.is_empty() {
        share_of_shown
    } else {
        let share_of_named = f64::from(aim.targets.contains(&check)) / aim.targets.len() as f64;
        STRAY * share_of_shown + (1.0 - STRAY) * share_of_named
    };
    Exposure {
        to_mend,
        to_memorize: if aim.is_on_all_cases { 0.0 } else { to_mend },
        to_harm: 1.0 / checks as f64,
        is_deletion: aim.is_deletion,
    }
}

impl Evidence {
    /// Counts a finished race. A kept edit becomes the current skill.
    pub fn conclude(&mut self, trial: Trial, is_kept: bool) {
        for (check, raced) in trial.checks.iter().enumerate() {
            let cells = raced.cells.iter().map(|cell| (cell.is_shown, cell.seen));
            self.lineages[check].add(raced.exposure, raced.posterior, cells, is_kept);
            for (times, cell) in self.times_shown[check].iter_mut().zip(&raced.cells) {
                *times += i32::from(cell.is_shown);
            }
        }
        self.add_race(&trial.samples, trial.price, is_kept);
    }
}
