//! Counts of passes, and the estimates that are made from them.

use serde::{Deserialize, Serialize};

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
        for result in results {
            tally.add(result);
        }
        tally
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        for tally in tallies {
            sum.passed += tally.passed;
            sum.total += tally.total;
            sum.errors += tally.errors;
        }
        sum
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
    let rows = first.iter().zip(second);
    rows.map(|(first, second)| pooled_row(first, second))
        .collect()
}

/// A case that one side did not run has an empty row there.
fn pooled_row(first: &[Tally], second: &[Tally]) -> Vec<Tally> {
    let mut row = Vec::new();
    for check in 0..first.len().max(second.len()) {
        let both = [first.get(check), second.get(check)];
        row.push(both.into_iter().flatten().copied().sum());
    }
    row
}

/// Each case's results on all of its checks, for the cases that have any.
pub(super) fn case_totals(grid: &Grid) -> impl Iterator<Item = Tally> {
    let totals = grid.iter().map(|case| case.iter().copied().sum::<Tally>());
    totals.filter(|case| case.total > 0)
}

/// One row for each group of near-duplicates, where `groups[case]` is the first case of its group.
pub fn grouped(grid: &Grid, groups: &[usize]) -> Grid {
    let mut rows = vec![Vec::new(); grid.len()];
    for (row, &group) in grid.iter().zip(groups) {
        rows[group].extend(row);
    }
    rows
}
