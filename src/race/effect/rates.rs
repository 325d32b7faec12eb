//! How often a cell fails, as a distribution over a few fixed rates.

use std::array::from_fn;

pub const LEVELS: usize = 8;
/// The failure rate at each level.
pub const RATES: [f64; LEVELS] = [0.005, 0.03, 0.1, 0.2, 0.35, 0.55, 0.78, 0.98];
/// Favors no rate, which is what no results say.
pub const UNIFORM: RateDistribution = [1.0; LEVELS];
/// Keeps a long streak from rounding a probability to zero, from which nothing recovers.
pub const MIN_PROBABILITY: f64 = 1e-60;

/// A weight for each failure rate.
pub type RateDistribution = [f64; LEVELS];

/// The probability of one result at each rate.
pub fn likelihood(passed: bool) -> RateDistribution {
    RATES.map(|rate| if passed { 1.0 - rate } else { rate })
}

pub fn dot(a: &RateDistribution, b: &RateDistribution) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add(a: &RateDistribution, b: &RateDistribution) -> RateDistribution {
    from_fn(|level| a[level] + b[level])
}

/// Joins two independent pieces of evidence.
pub fn multiply(a: &RateDistribution, b: &RateDistribution) -> RateDistribution {
    normalize(from_fn(|level| a[level] * b[level]))
}

/// Takes the evidence `b` back out of `a`.
pub fn divide(a: &RateDistribution, b: &RateDistribution) -> RateDistribution {
    normalize(from_fn(|level| a[level] / b[level]))
}

/// Scales the weights so that they sum to 1.
pub fn normalize(weights: RateDistribution) -> RateDistribution {
    let scale = 1.0 / weights.iter().sum::<f64>();
    weights.map(|weight| (weight * scale).max(MIN_PROBABILITY))
}

/// `Σ weights[i] · rows[i]`
pub fn weighted_sum<const N: usize>(
    rows: &[RateDistribution; N],
    weights: &[f64; N],
) -> RateDistribution {
    let mut sum = [0.0; LEVELS];
    for (row, weight) in rows.iter().zip(weights) {
        for (sum, value) in sum.iter_mut().zip(row) {
            *sum += weight * value;
        }
    }
    sum
}
