//! One edit's race: which cases to run next, and when to stop.

use std::array::from_fn;

use super::effect::{self, EVEN, EditFactor, Effects, RATES, RateDistribution, Standing, multiply};
use super::record::Exposure;
use super::{Aim, Decision, Evidence, GainPosterior, Pace, Rule, Sample};
use crate::stats::Tally;

// The bars are shares of a fresh edit's upside, so they scale with the suite and with the proposer's record.
const DROP_BAR: f64 = 0.7;
const RISK_BAR: f64 = 0.35;
const KEEP_BAR: f64 = 0.9;
const LAST_CALL_BAR: f64 = 0.65;
/// With more rollouts than this for each iteration left, the race spends them on being surer.
const USUAL_ROLLOUTS: f64 = 15.0;
const MAX_ROLLOUTS: f64 = 50.0;
const MIN_TO_KEEP: usize = 10;
const MIN_TO_DELETE: usize = 20;
/// An addition must earn a point for this many tokens.
const TOKENS_A_POINT: f64 = 250.0;
/// How often an edit mends another check than the one it names.
const STRAY: f64 = 0.2;
const REPEAT_WORTH: f64 = 0.7;
const NOVELTY: f64 = 0.65;

pub(super) struct RacedCheck {
    pub exposure: Exposure,
    pub odds: Effects,
    pub cells: Vec<RacedCell>,
    gains: Effects,
}

pub(super) struct RacedCell {
    pub shown: bool,
    pub seen: Option<RateDistribution>,
    /// The chance that its next result is a failure, under each effect.
    fails: Effects,
}

/// An edit, and its results so far.
pub struct Trial {
    pub(super) checks: Vec<RacedCheck>,
    pub(super) samples: Vec<Sample>,
    pub(super) price: f64,
    rule: Rule,
    is_deletion: bool,
    is_on_all_cases: bool,
    stake: f64,
    visits: Vec<i32>,
}

impl Trial {
    /// Starts a race against the current skill.
    pub fn new(evidence: &Evidence, rule: Rule, aim: Aim) -> Self {
        let (shown, count) = (
            evidence.failed_cells(&aim.shown),
            evidence.lineages.len() as f64,
        );
        let raced = |(check, beliefs): (usize, &Vec<RateDistribution>)| {
            let of_shown = (0.3 + shown.iter().filter(|cell| cell.0 == check).count() as f64)
                / (0.3 * count + shown.len() as f64);
            let named = f64::from(aim.targets.contains(&check)) / aim.targets.len().max(1) as f64;
            let to_mend = if aim.targets.is_empty() {
                of_shown
            } else {
                STRAY * of_shown + (1.0 - STRAY) * named
            };
            let exposure = Exposure {
                to_mend,
                to_memorize: if aim.is_on_all_cases { 0.0 } else { to_mend },
                to_harm: 1.0 / count,
                is_deletion: aim.is_deletion,
            };
            let is_pooled = evidence.lineages[check].is_pooled;
            let cell = |(cell, belief): (usize, &RateDistribution)| {
                let shown = shown.contains(&(check, cell));
                RacedCell {
                    shown,
                    seen: None,
                    fails: EditFactor::new(
                        belief,
                        Standing {
                            is_shown: shown,
                            is_pooled,
                        },
                        &RATES,
                    )
                    .fit,
                }
            };
            let (odds, gains) = (
                evidence.record.prior(exposure),
                effect::gains(beliefs.iter().copied(), is_pooled, evidence.cell_points),
            );
            RacedCheck {
                exposure,
                odds,
                gains,
                cells: beliefs.iter().enumerate().map(cell).collect(),
            }
        };
        let checks: Vec<_> = evidence.beliefs.iter().enumerate().map(raced).collect();
        let stake =
            GainPosterior::of(checks.iter().map(|check| (&check.odds, &check.gains)), 0.0).upside;
        let (price, visits) = (
            aim.tokens.max(0) as f64 / TOKENS_A_POINT,
            vec![0; evidence.cells.len()],
        );
        Self {
            checks,
            samples: Vec::new(),
            price,
            rule,
            is_deletion: aim.is_deletion,
            is_on_all_cases: aim.is_on_all_cases,
            stake,
            visits,
        }
    }

    /// Up to `size` cases whose results would say the most about the edit's gain. Without `repeats`, as at
    /// temperature 0, no case is run twice, and the round may be empty.
    pub fn next_round(&self, evidence: &Evidence, size: usize, repeats: bool) -> Vec<usize> {
        let open = evidence
            .cases()
            .filter(|&case| repeats || self.visits[case] == 0);
        let mut cases: Vec<(f64, usize)> = open
            .map(|case| (self.worth_of(evidence, case), case))
            .collect();
        match self.rule {
            Rule::Classic => {}
            // What a deletion breaks could be anywhere, so it is run on every case before any twice.
            Rule::Race if self.is_deletion => cases.sort_by(|a, b| {
                self.visits[a.1]
                    .cmp(&self.visits[b.1])
                    .then(b.0.total_cmp(&a.0))
            }),
            Rule::Race => cases.sort_by(|a, b| b.0.total_cmp(&a.0)),
        }
        cases
            .iter()
            .map(|case| case.1)
            .cycle()
            .take(if repeats { size } else { size.min(cases.len()) })
            .collect()
    }

    /// The variance of the gain that one more result on this case would explain.
    fn worth_of(&self, evidence: &Evidence, case: usize) -> f64 {
        let explained = |&(check, cell): &(usize, usize)| {
            let (check, cell) = (&self.checks[check], &self.checks[check].cells[cell]);
            let (fails, gain) = (
                effect::mean(&check.odds, &cell.fails),
                effect::mean(&check.odds, &check.gains),
            );
            let covariance = effect::mean(
                &check.odds,
                &effect::zip(&cell.fails, &check.gains, |a, b| (a - fails) * (b - gain)),
            );
            covariance.powi(2) / (fails * (1.0 - fails)).max(0.03)
        };
        let freshness = REPEAT_WORTH.powi(self.visits[case])
            / (1.0 + evidence.visits[case] as f64).powf(NOVELTY);
        freshness * evidence.cells[case].iter().map(explained).sum::<f64>()
    }

    /// Counts results of the edited skill.
    pub fn observe(&mut self, evidence: &Evidence, samples: &[Sample]) {
        for sample in samples {
            self.visits[sample.case] += 1;
            for (&(check, cell), passed) in evidence.cells[sample.case].iter().zip(&sample.results)
            {
                let is_pooled = evidence.lineages[check].is_pooled;
                let (Some(passed), belief, check) = (
                    *passed,
                    &evidence.beliefs[check][cell],
                    &mut self.checks[check],
                ) else {
                    continue;
                };
                let cell = &mut check.cells[cell];
                check.odds = effect::update(
                    &check.odds,
                    &effect::map(
                        &cell.fails,
                        |fails| if passed { 1.0 - fails } else { fails },
                    ),
                );
                let seen = *cell.seen.insert(multiply(
                    &cell.seen.unwrap_or(EVEN),
                    &effect::likelihood(passed),
                ));
                let [all, failing] =
                    [seen, from_fn(|level| seen[level] * RATES[level])].map(|seen| {
                        EditFactor::new(
                            belief,
                            Standing {
                                is_shown: cell.shown,
                                is_pooled,
                            },
                            &seen,
                        )
                        .fit
                    });
                cell.fails = effect::zip(&failing, &all, |failing, all| failing / all);
            }
            self.samples.push(sample.clone());
        }
    }

    /// The decision, or `None` while another round is worth its price.
    pub fn decide(&self, evidence: &Evidence, pace: Pace) -> Option<Decision> {
        let (outlook, samples) = (self.outlook(), self.samples.len());
        let plenty = (pace.per_iteration / USUAL_ROLLOUTS).clamp(1.0, 3.0);
        if self.rule == Rule::Classic || samples as f64 >= MAX_ROLLOUTS * plenty.sqrt() {
            return Some(self.decide_now(evidence));
        }
        let stake = self.stake / plenty;
        let (keep, drop) = if self.is_deletion {
            (
                samples >= MIN_TO_DELETE && outlook.loss_odds < 0.05,
                outlook.loss_odds > 0.8,
            )
        } else {
            let is_safe = samples >= MIN_TO_KEEP && outlook.downside < RISK_BAR * stake;
            // The dearer the next proposal, the more patience this one deserves.
            let patience = 1.0 + pace.proposal / 30.0;
            (
                is_safe && outlook.mean > KEEP_BAR * self.stake,
                outlook.upside < DROP_BAR * stake / patience,
            )
        };
        keep.then_some(Decision::Keep)
            .or(drop.then_some(Decision::Drop))
    }

    /// The decision when no more samples can be had.
    pub fn decide_now(&self, evidence: &Evidence) -> Decision {
        let outlook = self.outlook();
        let keep = match self.rule {
            Rule::Classic => self.tally().pct() > evidence.own_tally().pct(),
            Rule::Race if self.is_deletion => {
                outlook.loss_odds < 0.25
                    && self.samples.len() >= MIN_TO_DELETE.min(evidence.cases().count())
            }
            // With every case run once and no more to be had, what was measured is all that there is to go by.
            Rule::Race
                if self.is_on_all_cases && evidence.cases().all(|case| self.visits[case] == 1) =>
            {
                self.tally().pct() > evidence.own_tally().pct() && outlook.mean > 0.0
            }
            Rule::Race => outlook.mean > LAST_CALL_BAR * self.stake && outlook.gain_odds > 0.5,
        };
        if keep { Decision::Keep } else { Decision::Drop }
    }

    /// What the edit is believed to be worth, after the price of its tokens.
    pub fn outlook(&self) -> GainPosterior {
        GainPosterior::of(
            self.checks.iter().map(|check| (&check.odds, &check.gains)),
            self.price,
        )
    }

    /// Each check's expected gain, in points of the whole score.
    pub fn gain_by_check(&self) -> Vec<f64> {
        self.checks
            .iter()
            .map(|check| effect::mean(&check.odds, &check.gains))
            .collect()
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
