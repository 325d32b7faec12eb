//! Shares a budget, counted in rollouts, between the baseline, the races and the final test.

use serde::{Deserialize, Serialize};

/// The share of the budget that is set aside for the final test.
const FINAL_SHARE: f64 = 0.14;
/// Evidence about a case pays only if the races come back to it, so a large suite is sampled.
const POOL_SHARE: f64 = 0.1;
/// The baseline goes round the pool again only while it stays within this share of the budget.
const BASELINE_SHARE: f64 = 0.05;
const MAX_BASELINE_PASSES: usize = 3;
const MIN_IN_POOL: f64 = 14.0;
const MAX_IN_POOL: f64 = 200.0;
/// The final test runs the first version and the last.
const VERSIONS_IN_FINAL: f64 = 2.0;
const MIN_IN_FINAL: usize = 4;
const MAX_IN_FINAL: usize = 1000;
/// Repeats beyond this many rollouts of each version hardly narrow the interval.
const MAX_REPEATED: usize = 120;
const MAX_REPEATS: usize = 10;
/// A budget that pays for fewer races than this is too small to start on.
const MIN_RACES: f64 = 5.0;

/// The size of the test of the first and the last version.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FinalTest {
    /// How many cases it uses.
    pub cases: usize,
    /// How often each version is run, going round those cases.
    pub rollouts: usize,
}

impl FinalTest {
    /// The largest useful test on up to `cases` cases that `rollouts` pay for.
    pub fn within(rollouts: f64, cases: usize, repeats: bool) -> Self {
        let per_version = ((rollouts / VERSIONS_IN_FINAL) as usize).max(MIN_IN_FINAL);
        let cases = cases.min(per_version).min(MAX_IN_FINAL);
        let rollouts = if repeats {
            let useful = MAX_REPEATED.min(cases * MAX_REPEATS);
            per_version.min(useful).max(cases)
        } else {
            cases
        };
        Self { cases, rollouts }
    }
}

/// What a run sets out to do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SampleBudget {
    /// How many training cases the races use.
    pub pool: usize,
    /// The baseline's rollouts, going round the pool.
    pub baseline: usize,
    /// What is set aside from the start.
    pub final_test: FinalTest,
}

impl SampleBudget {
    /// For `rollouts` in all, with `train` cases to race on and `test` cases for the final test.
    pub fn new(rollouts: f64, train: usize, test: usize, repeats: bool) -> Self {
        let affordable_pool = (rollouts * POOL_SHARE).clamp(MIN_IN_POOL, MAX_IN_POOL) as usize;
        let pool = train.min(affordable_pool);
        let passes = if repeats {
            let affordable_passes = (rollouts * BASELINE_SHARE) as usize / pool.max(1);
            affordable_passes.clamp(1, MAX_BASELINE_PASSES)
        } else {
            1
        };
        Self {
            pool,
            baseline: pool * passes,
            final_test: FinalTest::within(rollouts * FINAL_SHARE, test, repeats),
        }
    }

    /// The fewest rollouts that pay for a baseline, a few races of one `round` each, and the
    /// final test.
    pub fn fewest_rollouts(train: usize, round: usize, proposal: f64) -> f64 {
        let baseline = MIN_IN_POOL.min(train as f64);
        let races = MIN_RACES * (round as f64 + proposal);
        let final_test = VERSIONS_IN_FINAL * MIN_IN_FINAL as f64;
        baseline + races + final_test
    }
}
