//! What an edit can do to one check.
//!
//! A cell is one check on one case, and fails at one of a few rates. An edit's effect on a check
//! is one kind of mend and one kind of harm. Given the effect, its cells move independently.

mod kernel;
mod rates;

use std::array::from_fn;

pub use kernel::{CellContext, FIRST_GENERAL_MEND, HARMS, Kernels, MENDS, NO_HARM, NO_MEND};
pub use rates::{
    LEVELS, RATES, RateDistribution, UNIFORM, add, divide, dot, likelihood, multiply, normalize,
};
use rates::{MIN_PROBABILITY, weighted_sum};

/// A number for each effect, as `effects[mend][harm]`.
pub type Effects = [[f64; HARMS]; MENDS];

/// One cell on both sides of an edit: what is believed before it, and what was seen after it.
pub struct EditFactor {
    kernels: &'static Kernels,
    /// For each mend: the cell's rate between the mend and the harm.
    mended: [RateDistribution; MENDS],
    /// For each harm: how likely each such rate makes what was seen.
    harmed: [RateDistribution; HARMS],
    /// How likely each effect makes what was seen:
    /// `Σ before[i] · mend[i][j] · harm[j][k] · seen_after[k]` over all levels `i`, `j` and `k`.
    pub fit: Effects,
}

impl EditFactor {
    pub fn new(
        before: &RateDistribution,
        context: CellContext,
        seen_after: &RateDistribution,
    ) -> Self {
        let kernels = Kernels::of(context);
        let mended: [RateDistribution; MENDS] = from_fn(|mend| match mend {
            NO_MEND => *before,
            _ => weighted_sum(&kernels.mends[mend], before),
        });
        let harmed: [RateDistribution; HARMS] = from_fn(|harm| match harm {
            NO_HARM => *seen_after,
            _ => kernels.harms[harm].map(|row| dot(&row, seen_after)),
        });
        let fit = from_fn(|mend| from_fn(|harm| dot(&mended[mend], &harmed[harm])));
        Self {
            kernels,
            mended,
            harmed,
            fit,
        }
    }

    /// What the cell's results after the edit say about its rate before it.
    pub fn backward(&self, posterior: &Effects) -> RateDistribution {
        let weights = self.without_this_cell(posterior);
        let mut message = [0.0; LEVELS];
        for (kernel, by_harm) in self.kernels.mends.iter().zip(&weights) {
            let after_mend = weighted_sum(&self.harmed, by_harm);
            let before_mend = kernel.map(|row| dot(&row, &after_mend));
            message = add(&message, &before_mend);
        }
        normalize(message)
    }

    /// The cell's rate after the edit, before its own results are counted.
    pub fn forward(&self, posterior: &Effects) -> RateDistribution {
        let weights = self.without_this_cell(posterior);
        let mut message = [0.0; LEVELS];
        for (harm, kernel) in self.kernels.harms.iter().enumerate() {
            let by_mend = weights.map(|row| row[harm]);
            let before_harm = weighted_sum(&self.mended, &by_mend);
            let after_harm = weighted_sum(kernel, &before_harm);
            message = add(&message, &after_harm);
        }
        normalize(message)
    }

    /// What the other cells say of each effect: `posterior / fit`. The posterior holds this cell's
    /// results too, which would otherwise come back to it and count twice.
    fn without_this_cell(&self, posterior: &Effects) -> Effects {
        zip(posterior, &self.fit, |probability, fit| probability / fit)
    }
}

/// The points that each effect would gain on new cases that are like `cells`:
/// `points · (expected failures with no effect − expected failures with this one)`.
pub fn gains(
    cells: impl Iterator<Item = RateDistribution>,
    is_pooled: bool,
    points: f64,
) -> Effects {
    let mut cells_by_level = [0.0; LEVELS];
    for cell in cells {
        cells_by_level = add(&cells_by_level, &cell);
    }
    let new_case = CellContext {
        is_shown: false,
        is_pooled,
    };
    // The rates are the likelihood of a failure, so their fit is the failures to expect.
    let failures = EditFactor::new(&cells_by_level, new_case, &RATES).fit;
    let before = failures[NO_MEND][NO_HARM];
    map(&failures, |after| points * (before - after))
}

pub fn map(effects: &Effects, change: impl Fn(f64) -> f64) -> Effects {
    effects.map(|row| row.map(&change))
}

pub fn zip(a: &Effects, b: &Effects, join: impl Fn(f64, f64) -> f64) -> Effects {
    from_fn(|mend| from_fn(|harm| join(a[mend][harm], b[mend][harm])))
}

pub fn sum(effects: &Effects) -> f64 {
    effects.as_flattened().iter().sum()
}

/// The expected value: `Σ probability · value`.
pub fn mean(probabilities: &Effects, values: &Effects) -> f64 {
    sum(&zip(probabilities, values, |p, value| p * value))
}

/// Bayes' rule: `prior · fit / Σ prior · fit`.
pub fn update(prior: &Effects, fit: &Effects) -> Effects {
    let scale = 1.0 / mean(prior, fit);
    zip(prior, fit, |p, fit| (p * fit * scale).max(MIN_PROBABILITY))
}
