//! Shares a budget, counted in rollouts, between the baseline, the races and the final test.

use serde::{Deserialize, Serialize};

/// The share of the budget that is set aside for the final test.
const FINAL_SHARE: f64 = 0.11;
/// Evidence about a case pays only if the races come back to it, so a large suite is sampled.
const POOL_SHARE: f64 = 0.15;
/// The baseline goes round the pool again only while it stays within this share of the budget.
const BASELINE_SHARE: f64 = 0.05;
const MAX_BASELINE_PASSES: usize = 3;
/// A round is this times the square root of the budget. Longer rounds overshoot the point at which
/// a race could have ended, and shorter ones leave a slow provider idle.
const ROUND_FACTOR: f64 = 0.33;
/// The calls that a provider gets at once by default.
const MAX_ROUND: usize = 16;
const MIN_IN_POOL: f64 = 14.0;
const MAX_IN_POOL: f64 = 200.0;
/// The final test runs the first version and the last.
const VERSIONS_IN_FINAL: f64 = 2.0;
const MIN_IN_FINAL: usize = 4;
const MAX_IN_FINAL: usize = 1000;
/// Repeats beyond this many rollouts of each version hardly narrow the interval.
const MAX_REPEATED: usize = 120;
const MAX_REPEATS: usize = 10;
/// The rollouts of an iteration, where they are what runs out first.
const USUAL_ITERATION: f64 = 15.0;
const MAX_PLENTY: f64 = 3.0;
/// A budget that pays for fewer races than this is too small to start on.
const MIN_RACES: f64 = 3.0;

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

    /// The test that follows a search of `searched` rollouts, if `left` more can be paid for. After a
    /// short search the money stays unspent: two passes over the cases show nearly all that more would.
    pub fn after(searched: f64, left: f64, cases: usize, repeats: bool) -> Self {
        let two_passes = 2.0 * VERSIONS_IN_FINAL * cases as f64;
        Self::within(left.min(two_passes.max(searched / 4.0)), cases, repeats)
    }
}

/// What a run sets out to do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SampleBudget {
    /// How many training cases the races use.
    pub pool: usize,
    /// The baseline's rollouts, going round the pool.
    pub baseline: usize,
    /// The edit's outputs in a round, unless the user has set that or this is fewer than usual.
    #[serde(default)]
    pub round: usize,
    /// What is set aside from the start.
    pub final_test: FinalTest,
}

impl SampleBudget {
    /// By how much a race may lower its bars, if each iteration that is left can have `allowance`
    /// rollouts. That is above 1 where the iterations would run out before the rollouts do.
    pub(super) fn plenty(allowance: f64) -> f64 {
        (allowance / USUAL_ITERATION).clamp(1.0, MAX_PLENTY)
    }

    /// The mean rollouts of an iteration in the simulation, with rounds of this size. Harm to other
    /// checks takes more than two short rounds to rule out, if their results vary.
    pub fn race_length(round: f64, allowance: f64, repeats: bool, checks: usize) -> f64 {
        let length = match (repeats, checks) {
            (false, _) => 1.65 * round,
            (true, ..=1) => 2.1 * round,
            (true, _) => f64::max(2.1 * round, 17.0),
        };
        length * Self::plenty(allowance).powf(0.6)
    }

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
            round: ((rollouts.sqrt() * ROUND_FACTOR).round() as usize).min(MAX_ROUND),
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
