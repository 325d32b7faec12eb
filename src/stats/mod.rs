//! Scores, intervals and agreement. The case, not the check, is the unit: one output's checks fail together.

mod paired;
pub mod regression;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub use paired::{Paired, paired, paired_in_groups};

/// A value with its 95% interval, in points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

/// Checks passed, of those that gave a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// How many passed.
    pub passed: usize,
    /// How many passed or failed.
    pub total: usize,
    /// How many gave no result.
    pub errors: usize,
}

/// Above this share of errors, what is left may not be a fair sample.
const MAX_ERRORS: f64 = 0.1;

impl Tally {
    /// Counts a pass, a failure, or `None` for an error.
    pub fn add(&mut self, result: Option<bool>) {
        self.passed += usize::from(result == Some(true));
        self.total += usize::from(result.is_some());
        self.errors += usize::from(result.is_none());
    }

    /// How often the check was run, with a result or without.
    pub fn runs(&self) -> usize {
        self.total + self.errors
    }

    /// The score, if anything gave a result.
    pub fn pct(&self) -> Option<f64> {
        (self.total > 0).then(|| 100.0 * self.passed as f64 / self.total as f64)
    }

    /// Whether there are results, and few enough errors beside them.
    pub fn is_trustworthy(&self) -> bool {
        self.total > 0 && self.errors as f64 <= MAX_ERRORS * (self.total + self.errors) as f64
    }
}

impl FromIterator<Option<bool>> for Tally {
    fn from_iter<I: IntoIterator<Item = Option<bool>>>(results: I) -> Self {
        let mut tally = Self::default();
        results.into_iter().for_each(|result| tally.add(result));
        tally
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            passed: a.passed + b.passed,
            total: a.total + b.total,
            errors: a.errors + b.errors,
        })
    }
}

/// The results of one version: `[case][check]`, summed over repeats.
pub type Grid = Vec<Vec<Tally>>;

/// All of a grid's results.
pub fn total(grid: &Grid) -> Tally {
    grid.iter().flatten().copied().sum()
}

/// Both grids' results together.
pub fn pooled(first: &Grid, second: &Grid) -> Grid {
    let add = |(a, b): (&Vec<Tally>, &Vec<Tally>)| {
        (0..a.len().max(b.len()))
            .map(|check| a.get(check).into_iter().chain(b.get(check)).copied().sum())
            .collect()
    };
    first.iter().zip(second).map(add).collect()
}

/// One row for each group of near-duplicates, where `groups[case]` is the first case of its group.
pub fn grouped(grid: &Grid, groups: &[usize]) -> Grid {
    let mut rows = vec![Vec::new(); grid.len()];
    for (row, &group) in grid.iter().zip(groups) {
        rows[group].extend(row);
    }
    rows
}

/// The share of checks passed, with a Wilson interval on the effective sample size (Korn and Graubard, 1998).
pub fn score(grid: &Grid) -> Option<Estimate> {
    let cases = grid
        .iter()
        .map(|case| case.iter().copied().sum::<Tally>())
        .filter(|case| case.total > 0);
    let cases: Vec<(f64, f64)> = cases
        .map(|case| (case.passed as f64, case.total as f64))
        .collect();
    let (rate, variance) = ratio(&cases)?;
    if cases.len() < 2 {
        return Some(Estimate {
            value: 100.0 * rate,
            low: 0.0,
            high: 100.0,
        });
    }
    let (fewest, most) = (cases.len() as f64, total(grid).total as f64);
    let size = if variance > 0.0 {
        (rate * (1.0 - rate) / variance).clamp(1.0, most)
    } else {
        fewest
    };
    Some(wilson(rate, size, t_quantile(0.975, cases.len())))
}

/// The Wilson interval for `hits` in independent `tries`.
pub fn proportion(hits: usize, tries: usize) -> Option<Estimate> {
    (tries > 0).then(|| {
        wilson(
            hits as f64 / tries as f64,
            tries as f64,
            1.959_963_984_540_054,
        )
    })
}

fn wilson(rate: f64, size: f64, quantile: f64) -> Estimate {
    let pull = quantile.powi(2) / size;
    let centre = (rate + pull / 2.0) / (1.0 + pull);
    let reach = (pull * rate * (1.0 - rate) + pull.powi(2) / 4.0).sqrt() / (1.0 + pull);
    Estimate {
        value: 100.0 * rate,
        low: 100.0 * (centre - reach).clamp(0.0, rate),
        high: 100.0 * (centre + reach).clamp(rate, 1.0),
    }
}

/// The gain, in points, that a paired test on `cases` cases would call real about half the time, if a version
/// scores like `grid` and each case is run `repeats` times. Half of the spread is taken to be chance.
pub fn detectable_gain(grid: &Grid, cases: usize, repeats: usize) -> f64 {
    let scores: Vec<f64> = grid
        .iter()
        .filter_map(|case| case.iter().copied().sum::<Tally>().pct())
        .collect();
    let spread = ratio(&scores.iter().map(|&score| (score, 1.0)).collect::<Vec<_>>())
        .map_or(0.0, |(_, of_mean)| of_mean * scores.len() as f64);
    // What repeats averaged out of the cases' scores is still there in a single output.
    let averaged = |case: &Vec<Tally>| {
        case.iter()
            .filter_map(Tally::pct)
            .map(|pct| pct * (100.0 - pct) / (case.len() as f64).powi(2))
            .sum::<f64>()
    };
    let spread = spread + grid.iter().map(averaged).sum::<f64>() / scores.len().max(1) as f64;
    // Cases that all score alike today will not all gain alike, and the more there is to gain, the more they can differ.
    let headroom = 100.0 - total(grid).pct().unwrap_or(0.0);
    let variance = ((spread / 4.0).max(headroom.powi(2) / 16.0).max(25.0)
        + spread / repeats.max(1) as f64)
        / cases as f64;
    if cases < 2 {
        return 100.0;
    }
    // However alike the cases gain, the gain must outweigh a loss on those that were not seen.
    let unseen = paired::unseen_share(cases as f64);
    let past_the_unseen = 100.0 * unseen / (1.0 - unseen);
    let past_the_noise = t_quantile(0.975, cases) * variance.sqrt();
    past_the_noise.max(past_the_unseen).min(100.0)
}

/// Cohen's kappa of two raters. `None` if both always say the same one thing.
pub fn kappa(pairs: &[(bool, bool)]) -> Option<f64> {
    let share = |of: fn(&&(bool, bool)) -> bool| {
        pairs.iter().filter(of).count() as f64 / pairs.len() as f64
    };
    let (first, second) = (share(|pair| pair.0), share(|pair| pair.1));
    let chance = first * second + (1.0 - first) * (1.0 - second);
    (chance < 1.0).then(|| (share(|pair| pair.0 == pair.1) - chance) / (1.0 - chance))
}

/// Kendall's tau-b. `None` if either side is all ties.
pub fn rank_agreement(pairs: &[(f64, f64)]) -> Option<f64> {
    let order = |a: f64, b: f64| {
        if (a - b).abs() < 1e-9 {
            0.0
        } else {
            (a - b).signum()
        }
    };
    let (mut together, mut first, mut second) = (0.0, 0.0, 0.0);
    for (at, a) in pairs.iter().enumerate() {
        for b in &pairs[at + 1..] {
            let (x, y) = (order(a.0, b.0), order(a.1, b.1));
            (together, first, second) = (together + x * y, first + x * x, second + y * y);
        }
    }
    (first * second > 0.0).then(|| together / f64::sqrt(first * second))
}

/// The ratio of the sums of `(amount, weight)` over cases, and its variance by linearization (Cochran, 1977).
fn ratio(cases: &[(f64, f64)]) -> Option<(f64, f64)> {
    let (count, weight) = (
        cases.len() as f64,
        cases.iter().map(|case| case.1).sum::<f64>(),
    );
    let ratio = cases.iter().map(|case| case.0).sum::<f64>() / weight;
    let residuals: f64 = cases
        .iter()
        .map(|case| (case.0 - ratio * case.1).powi(2))
        .sum();
    (weight > 0.0).then(|| {
        (
            ratio,
            residuals * count / (count - 1.0).max(1.0) / weight.powi(2),
        )
    })
}

fn t_quantile(level: f64, cases: usize) -> f64 {
    StudentsT::new(0.0, 1.0, cases as f64 - 1.0)
        .map_or(f64::INFINITY, |student| student.inverse_cdf(level))
}
