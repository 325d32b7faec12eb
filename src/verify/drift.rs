//! Whether a skill has become worse than it was.

use crate::eval::Rollout;
use crate::stats::regression::{self, Bar, Change, Outputs};
use crate::stats::{Grid, Tally};

/// Keeps a loss of exactly the tolerance from being pushed over it by rounding.
const ROUNDING: f64 = 1e-9;

/// Tonight's results on the checks that have a past, beside that past.
pub struct DriftTest {
    past: Grid,
    grid: Grid,
    /// For each case, how many checks each of its outputs passed.
    passes: Vec<Vec<usize>>,
    bar: Bar,
    /// Unless the skill was edited, an error that it never had before is not its doing.
    counts_errors: bool,
}

impl DriftTest {
    pub fn new(past: Grid, bar: Bar, counts_errors: bool) -> Self {
        let empty_rows = past.iter().map(|row| vec![Tally::default(); row.len()]);
        Self {
            grid: empty_rows.collect(),
            passes: vec![Vec::new(); past.len()],
            past,
            bar,
            counts_errors,
        }
    }

    pub fn observe(&mut self, rollout: &Rollout) {
        let case = rollout.case;
        let mut passes = 0;
        for (check, grade) in rollout.grades.iter().enumerate() {
            let has_past = self.past[case][check].total > 0;
            if has_past && (grade.passed.is_some() || self.counts_errors) {
                self.grid[case][check].add(grade.passed);
                passes += usize::from(grade.passed == Some(true));
            }
        }
        self.passes[case].push(passes);
    }

    pub fn change(&self) -> Option<Change> {
        let past = Outputs {
            grid: &self.past,
            passes: &[],
        };
        let now = Outputs {
            grid: &self.grid,
            passes: &self.passes,
        };
        regression::compare(past, now, self.bar)
    }

    /// Whether a loss beyond the tolerance is seen, but not proven.
    pub fn is_in_doubt(&self) -> bool {
        self.change().is_some_and(|change| {
            !change.is_regression && change.paired.gain.value < -self.bar.tolerance - ROUNDING
        })
    }
}
