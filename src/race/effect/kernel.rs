//! How each kind of mend and harm moves a cell from one failure rate to another.

use std::array::from_fn;
use std::sync::LazyLock;

use super::rates::{LEVELS, RATES, RateDistribution};

pub const MENDS: usize = 5;
pub const HARMS: usize = 3;
/// Where `Mend::Nothing` and `Harm::Nothing` stand in `Mend::ALL` and `Harm::ALL`.
pub const NO_MEND: usize = 0;
pub const NO_HARM: usize = 0;
/// The mends from this place in `Mend::ALL` on also help cases that the proposer never saw.
pub const FIRST_GENERAL_MEND: usize = 2;

// A reach is the probability that an effect touches a given cell.
const NARROW_MEND_REACH: f64 = 0.4;
const WIDE_MEND_REACH: f64 = 0.89;
const WHOLE_MEND_REACH: f64 = 0.97;
const NARROW_HARM_REACH: f64 = 0.2;
const WIDE_HARM_REACH: f64 = 0.9;
/// Pooled cells are different checks, so an edit has only this share of its reach among them.
const POOLED_REACH: f64 = 0.5;
/// A cell that fails less than this is mostly noise, which a narrow mend seldom touches.
const FLAWED_RATE: f64 = 0.4;
/// A cell that fails more than this often has several causes, and an edit removes one. So a mend
/// has only `STUBBORN_REACH` of its reach there.
const STUBBORN_RATE: f64 = 0.9;
const STUBBORN_REACH: f64 = 0.25;

/// A touched cell moves by one of this many equally likely amounts.
const STRENGTHS: usize = 3;
// The shares of its failures that a mended cell keeps.
const FAILURE_LEFT: [f64; STRENGTHS] = [0.11, 0.32, 0.585];
const FAILURE_LEFT_BY_WHOLE_MEND: [f64; STRENGTHS] = [0.0, 0.0, 0.1];
// The shares of its passes that a harmed cell loses.
const NARROW_HARM_RISKS: [f64; STRENGTHS] = [0.45, 0.7, 0.95];
const WIDE_HARM_RISKS: [f64; STRENGTHS] = [0.2, 0.35, 0.7];

/// `kernel[from][to]` is the probability that a cell moves from one level to another.
type Kernel = [RateDistribution; LEVELS];

/// What decides how easily an edit reaches a cell.
#[derive(Clone, Copy)]
pub struct CellContext {
    /// The proposer saw this cell fail.
    pub is_shown: bool,
    /// Its lineage stands for several different checks.
    pub is_pooled: bool,
}

/// An edit first mends a cell, and then harms it.
pub struct Kernels {
    pub mends: [Kernel; MENDS],
    pub harms: [Kernel; HARMS],
}

impl Kernels {
    pub fn of(context: CellContext) -> &'static Self {
        static TABLE: LazyLock<[[Kernels; 2]; 2]> = LazyLock::new(|| {
            from_fn(|pooled| {
                from_fn(|shown| {
                    Kernels::new(CellContext {
                        is_shown: shown == 1,
                        is_pooled: pooled == 1,
                    })
                })
            })
        });
        &TABLE[usize::from(context.is_pooled)][usize::from(context.is_shown)]
    }

    fn new(context: CellContext) -> Self {
        Self {
            mends: Mend::ALL.map(|mend| mend.kernel(context)),
            harms: Harm::ALL.map(|harm| harm.kernel(context)),
        }
    }
}

#[derive(Clone, Copy)]
enum Mend {
    Nothing,
    /// Only the cases that were shown.
    Memorized,
    /// One kind of case.
    Narrow,
    /// Most cases.
    Wide,
    /// The whole check.
    Whole,
}

impl Mend {
    const ALL: [Self; MENDS] = [
        Self::Nothing,
        Self::Memorized,
        Self::Narrow,
        Self::Wide,
        Self::Whole,
    ];

    fn kernel(self, context: CellContext) -> Kernel {
        let failure_left = match self {
            Self::Nothing | Self::Narrow | Self::Wide => FAILURE_LEFT,
            Self::Memorized => [0.0; STRENGTHS],
            Self::Whole => FAILURE_LEFT_BY_WHOLE_MEND,
        };
        from_fn(|from| {
            let rate = RATES[from];
            let new_rates = failure_left.map(|left| rate * left);
            kernel_row(from, self.reach(rate, context), new_rates)
        })
    }

    fn reach(self, rate: f64, context: CellContext) -> f64 {
        // The edit was written for the cells that were shown, whichever check they belong to.
        let is_diluted = context.is_pooled && !context.is_shown;
        let spread = if is_diluted { POOLED_REACH } else { 1.0 };
        let is_stubborn = rate > STUBBORN_RATE;
        let ease = if is_stubborn { STUBBORN_REACH } else { 1.0 };
        match self {
            Self::Memorized if context.is_shown => NARROW_MEND_REACH,
            Self::Nothing | Self::Memorized => 0.0,
            Self::Narrow => NARROW_MEND_REACH * spread * ease * (rate / FLAWED_RATE).min(1.0),
            Self::Wide => WIDE_MEND_REACH * spread * ease,
            Self::Whole => WHOLE_MEND_REACH,
        }
    }
}

#[derive(Clone, Copy)]
enum Harm {
    Nothing,
    /// One kind of case.
    Narrow,
    /// Most cases.
    Wide,
}

impl Harm {
    const ALL: [Self; HARMS] = [Self::Nothing, Self::Narrow, Self::Wide];

    fn kernel(self, context: CellContext) -> Kernel {
        let spread = if context.is_pooled { POOLED_REACH } else { 1.0 };
        let reach = match self {
            Self::Nothing => 0.0,
            Self::Narrow => spread * NARROW_HARM_REACH,
            Self::Wide => spread * WIDE_HARM_REACH,
        };
        let risks = match self {
            Self::Nothing => [0.0; STRENGTHS],
            Self::Narrow => NARROW_HARM_RISKS,
            Self::Wide => WIDE_HARM_RISKS,
        };
        from_fn(|from| {
            let rate = RATES[from];
            let new_rates = risks.map(|risk| rate + (1.0 - rate) * risk);
            kernel_row(from, reach, new_rates)
        })
    }
}

/// With probability `reach`, a cell at level `from` moves to one of `new_rates`. A rate between
/// two levels is split between them in the shares that keep its mean.
fn kernel_row(from: usize, reach: f64, new_rates: [f64; STRENGTHS]) -> RateDistribution {
    let mut row = [0.0; LEVELS];
    row[from] = 1.0 - reach;
    for rate in new_rates {
        let levels_below = RATES.partition_point(|&level| level < rate);
        let upper = levels_below.clamp(1, LEVELS - 1);
        let lower = upper - 1;
        let upper_share = ((rate - RATES[lower]) / (RATES[upper] - RATES[lower])).clamp(0.0, 1.0);
        row[upper] += reach * upper_share / STRENGTHS as f64;
        row[lower] += reach * (1.0 - upper_share) / STRENGTHS as f64;
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels_of_every_context() -> Vec<&'static Kernels> {
        let mut all = Vec::new();
        for is_shown in [false, true] {
            for is_pooled in [false, true] {
                all.push(Kernels::of(CellContext {
                    is_shown,
                    is_pooled,
                }));
            }
        }
        all
    }

    #[test]
    fn every_row_holds_probabilities_that_sum_to_one() {
        for kernels in kernels_of_every_context() {
            for row in kernels.mends.iter().chain(&kernels.harms).flatten() {
                assert!(row.iter().all(|&p| p >= 0.0), "{row:?}");
                assert!((row.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{row:?}");
            }
        }
    }

    #[test]
    fn a_mend_never_raises_a_failure_rate_and_a_harm_never_lowers_one() {
        for kernels in kernels_of_every_context() {
            for from in 0..LEVELS {
                for mend in &kernels.mends {
                    assert_eq!(mend[from][from + 1..].iter().sum::<f64>(), 0.0);
                }
                for harm in &kernels.harms {
                    assert_eq!(harm[from][..from].iter().sum::<f64>(), 0.0);
                }
            }
        }
    }
}
