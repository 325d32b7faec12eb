//! What one race has shown about its edit's effect on one check.

use std::array::from_fn;

use crate::race::effect::{
    self, CellContext, EditFactor, Effects, RATES, RateDistribution, UNIFORM, multiply,
};
use crate::race::record::Exposure;

/// Keeps a result that is all but certain from looking informative through a division by nearly 0.
const MIN_RESULT_VARIANCE: f64 = 0.03;

pub struct RacedCheck {
    pub exposure: Exposure,
    /// The probability of each effect, given the race's results so far.
    pub posterior: Effects,
    /// The points that each effect would gain.
    pub gains: Effects,
    pub cells: Vec<RacedCell>,
    pub is_pooled: bool,
}

pub struct RacedCell {
    /// The proposer saw this cell fail.
    pub is_shown: bool,
    /// The likelihood of its results in this race, if it has any.
    pub seen: Option<RateDistribution>,
    /// The probability that its next result is a failure, under each effect.
    p_failure: Effects,
}

impl RacedCell {
    /// `belief` is the cell's rate in the current skill.
    pub fn new(belief: &RateDistribution, context: CellContext) -> Self {
        Self {
            is_shown: context.is_shown,
            seen: None,
            p_failure: EditFactor::new(belief, context, &RATES).fit,
        }
    }
}

impl RacedCheck {
    /// Counts one result of the edited skill. `belief` is the cell's rate in the current skill.
    pub fn observe(&mut self, cell_index: usize, belief: &RateDistribution, passed: bool) {
        let cell = &mut self.cells[cell_index];
        let p_result = effect::map(&cell.p_failure, |p| if passed { 1.0 - p } else { p });
        self.posterior = effect::update(&self.posterior, &p_result);

        let seen = multiply(&cell.seen.unwrap_or(UNIFORM), &effect::likelihood(passed));
        cell.seen = Some(seen);

        // P(a failure next | the results) = P(the results, then a failure) / P(the results)
        let context = CellContext {
            is_shown: cell.is_shown,
            is_pooled: self.is_pooled,
        };
        let seen_then_failure = from_fn(|level| seen[level] * RATES[level]);
        let p_seen = EditFactor::new(belief, context, &seen).fit;
        let p_seen_then_failure = EditFactor::new(belief, context, &seen_then_failure).fit;
        cell.p_failure = effect::zip(&p_seen_then_failure, &p_seen, |both, seen| both / seen);
    }

    pub fn expected_gain(&self) -> f64 {
        effect::mean(&self.posterior, &self.gains)
    }

    /// The variance of the gain that one more result of this cell would explain:
    /// `Cov(failure, gain)² / Var(failure)`.
    pub fn explained_variance(&self, cell_index: usize) -> f64 {
        let cell = &self.cells[cell_index];
        let mean_failure = effect::mean(&self.posterior, &cell.p_failure);
        let mean_gain = self.expected_gain();
        let products = effect::zip(&cell.p_failure, &self.gains, |failure, gain| {
            (failure - mean_failure) * (gain - mean_gain)
        });
        let covariance = effect::mean(&self.posterior, &products);
        let variance = mean_failure * (1.0 - mean_failure);
        covariance.powi(2) / variance.max(MIN_RESULT_VARIANCE)
    }
}
