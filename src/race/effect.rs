//! What an edit can do to one check. A cell is one check on one case; it fails at one of a few rates.

use std::array::from_fn;
use std::sync::LazyLock;

pub const LEVELS: usize = 8;
pub const RATES: RateDistribution = [0.005, 0.03, 0.1, 0.2, 0.35, 0.55, 0.78, 0.98];
pub const EVEN: RateDistribution = [1.0; LEVELS];
/// A weight for each failure rate.
pub type RateDistribution = [f64; LEVELS];

/// Mends nothing, only the cases that were shown, one kind of case, most cases, or the whole check.
pub const MENDS: usize = 5;
/// Harms nothing, one kind of case, or most cases.
pub const HARMS: usize = 3;
/// A number for each pair of a mend and a harm.
pub type Effects = [[f64; HARMS]; MENDS];

const NARROW_REACH: f64 = 0.4;
const WIDE_REACH: f64 = 0.89;
/// A cell that fails less than this is mostly noise, which a narrow mend seldom touches.
const FLAWED_RATE: f64 = 0.4;
/// A cell that always fails often has several causes, and an edit removes one.
const STUBBORN: f64 = 0.25;
const FAILURE_LEFT: [f64; 3] = [0.11, 0.32, 0.585];
const HARM_REACH: [f64; HARMS] = [0.0, 0.2, 0.9];
const HARM_RISKS: [[f64; 3]; HARMS] = [[0.0; 3], [0.45, 0.7, 0.95], [0.2, 0.35, 0.7]];

/// Pooled cells are different checks, so one edit reaches this share of what it would of a single check's.
const POOLED_REACH: f64 = 0.5;

/// How exposed a cell is to an edit.
#[derive(Clone, Copy)]
pub struct Standing {
    pub is_shown: bool,
    pub is_pooled: bool,
}

/// `shift[from][to]`: the chance that a cell moves from one rate to another.
type Shift = [RateDistribution; LEVELS];

static MEND_SHIFTS: LazyLock<[[[Shift; MENDS]; 2]; 2]> = LazyLock::new(|| {
    [1.0, POOLED_REACH].map(|spread| [false, true].map(|shown| mend_shifts(shown, spread)))
});
static HARM_SHIFTS: LazyLock<[[Shift; HARMS]; 2]> =
    LazyLock::new(|| [1.0, POOLED_REACH].map(harm_shifts));

fn harm_shifts(spread: f64) -> [Shift; HARMS] {
    from_fn(|harm| {
        shift(
            |_| spread * HARM_REACH[harm],
            |rate| HARM_RISKS[harm].map(|risk| rate + (1.0 - rate) * risk),
        )
    })
}

fn mend_shifts(shown: bool, spread: f64) -> [Shift; MENDS] {
    let yields = |rate: f64| if rate > 0.9 { STUBBORN } else { 1.0 };
    let lowered = |rate: f64| FAILURE_LEFT.map(|left| rate * left);
    [
        shift(|_| 0.0, lowered),
        shift(|_| if shown { NARROW_REACH } else { 0.0 }, |_| [0.0; 3]),
        shift(
            |rate| {
                NARROW_REACH
                    * if shown { 1.0 } else { spread }
                    * yields(rate)
                    * (rate / FLAWED_RATE).min(1.0)
            },
            lowered,
        ),
        shift(
            |rate| WIDE_REACH * if shown { 1.0 } else { spread } * yields(rate),
            lowered,
        ),
        shift(|_| 0.97, |rate| [0.0, 0.0, 0.1 * rate]),
    ]
}

/// Moves a share `reach` of cells to one of three new rates, each split between its two nearest levels.
fn shift(reach: impl Fn(f64) -> f64, moved: impl Fn(f64) -> [f64; 3]) -> Shift {
    from_fn(|from| {
        let (mut to, reach) = ([0.0; LEVELS], reach(RATES[from]));
        to[from] = 1.0 - reach;
        for rate in moved(RATES[from]) {
            let upper = RATES
                .partition_point(|&level| level < rate)
                .clamp(1, LEVELS - 1);
            let near =
                ((rate - RATES[upper - 1]) / (RATES[upper] - RATES[upper - 1])).clamp(0.0, 1.0);
            to[upper] += reach * near / 3.0;
            to[upper - 1] += reach * (1.0 - near) / 3.0;
        }
        to
    })
}

/// One cell on both sides of an edit: what is believed before it, and what was seen after it.
pub struct EditFactor {
    mends: &'static [Shift; MENDS],
    harms: &'static [Shift; HARMS],
    mended: [RateDistribution; MENDS],
    harmed: [RateDistribution; HARMS],
    /// How likely each effect makes what was seen.
    pub fit: Effects,
}

impl EditFactor {
    pub fn new(
        before: &RateDistribution,
        standing: Standing,
        seen_after: &RateDistribution,
    ) -> Self {
        let (mends, harms) = (
            &MEND_SHIFTS[usize::from(standing.is_pooled)][usize::from(standing.is_shown)],
            &HARM_SHIFTS[usize::from(standing.is_pooled)],
        );
        let mended: [RateDistribution; MENDS] = from_fn(|mend| {
            if mend == 0 {
                *before
            } else {
                blend(&mends[mend], before)
            }
        });
        let harmed: [RateDistribution; HARMS] = from_fn(|harm| {
            if harm == 0 {
                *seen_after
            } else {
                harms[harm].map(|to| dot(&to, seen_after))
            }
        });
        Self {
            mends,
            harms,
            mended,
            harmed,
            fit: from_fn(|mend| from_fn(|harm| dot(&mended[mend], &harmed[harm]))),
        }
    }

    /// What the cell's results after the edit say about its rate before, given the odds of each effect.
    pub fn backward(&self, odds: &Effects) -> RateDistribution {
        let through = |mend: usize| {
            let after = blend(
                &self.harmed,
                &from_fn(|harm| odds[mend][harm] / self.fit[mend][harm]),
            );
            self.mends[mend].map(|to| dot(&to, &after))
        };
        normalize(blend(&from_fn::<_, MENDS, _>(through), &[1.0; MENDS]))
    }

    /// The cell's rate after the edit, before its own results are counted.
    pub fn forward(&self, odds: &Effects) -> RateDistribution {
        let through = |harm: usize| {
            blend(
                &self.harms[harm],
                &blend(
                    &self.mended,
                    &from_fn(|mend| odds[mend][harm] / self.fit[mend][harm]),
                ),
            )
        };
        normalize(blend(&from_fn::<_, HARMS, _>(through), &[1.0; HARMS]))
    }
}

/// The points that each effect would gain on new cases that are like `cells`, each of which is worth `points`.
pub fn gains(
    cells: impl Iterator<Item = RateDistribution>,
    is_pooled: bool,
    points: f64,
) -> Effects {
    let sum = cells.fold([0.0; LEVELS], |sum, cell| {
        from_fn(|level| sum[level] + cell[level])
    });
    let failures = EditFactor::new(
        &sum,
        Standing {
            is_shown: false,
            is_pooled,
        },
        &RATES,
    )
    .fit;
    map(&failures, |failures_after| {
        points * (failures[0][0] - failures_after)
    })
}

/// The chance of one result at each rate.
pub fn likelihood(passed: bool) -> RateDistribution {
    RATES.map(|rate| if passed { 1.0 - rate } else { rate })
}

fn blend<const N: usize>(rows: &[RateDistribution; N], weights: &[f64; N]) -> RateDistribution {
    let mut sum = [0.0; LEVELS];
    for (row, weight) in rows.iter().zip(weights) {
        sum = from_fn(|level| sum[level] + weight * row[level]);
    }
    sum
}

pub fn dot(a: &RateDistribution, b: &RateDistribution) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn multiply(a: &RateDistribution, b: &RateDistribution) -> RateDistribution {
    normalize(from_fn(|level| a[level] * b[level]))
}

pub fn divide(a: &RateDistribution, b: &RateDistribution) -> RateDistribution {
    normalize(from_fn(|level| a[level] / b[level]))
}

/// The floor keeps a long streak from rounding a rate's odds to zero, from which nothing recovers.
pub fn normalize(odds: RateDistribution) -> RateDistribution {
    let scale = 1.0 / odds.iter().sum::<f64>();
    odds.map(|weight| (weight * scale).max(1e-60))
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

pub fn mean(odds: &Effects, values: &Effects) -> f64 {
    sum(&zip(odds, values, |odds, value| odds * value))
}

/// The odds of each effect after one more piece of evidence.
pub fn update(odds: &Effects, fit: &Effects) -> Effects {
    let scale = 1.0 / mean(odds, fit);
    zip(odds, fit, |odds, fit| (odds * fit * scale).max(1e-60))
}
