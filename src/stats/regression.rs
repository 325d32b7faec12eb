//! The gate's question: did a change make these very cases worse, by more than a tolerance?
//!
//! The cases are given, not sampled, so only the model's chance is unknown and repeats settle it.
//! A loss is proven when both of these hold:
//!
//! 1. Its 95% interval lies wholly beyond the tolerance.
//! 2. It would be rare if no case's pass rate had changed. Each case's outputs could then be dealt
//!    to the two versions at random, and Chernoff's bound (1952) on that permutation test needs no
//!    large sample. This is what holds the false alarms, and the bound's slack pays for looking
//!    several times.

use serde::Serialize;

use super::paired::{CaseScores, Paired, paired};
use super::tally::{Estimate, Grid, Tally};

/// The loss, in points, that is allowed unless the user says otherwise.
pub const DEFAULT_TOLERANCE: f64 = 5.0;

const Z_95: f64 = 1.96;
/// Repeats stop once a loss this far beyond the tolerance is ruled out, and none beyond it shows.
const POINTS_WORTH_REPEATS: f64 = 10.0;
/// Repeats stop after about this many outputs of a version, but not before 4 or after 16 passes.
const MAX_OUTPUTS: usize = 480;
/// With more outputs of a case than this, their sum is as good as normal.
const MAX_DEALT_EXACTLY: usize = 64;

/// One version's results.
#[derive(Clone, Copy)]
pub struct Outputs<'a> {
    /// `[case][check]`.
    pub grid: &'a Grid,
    /// For each case, how many checks each of its outputs passed. Where that is missing, an
    /// output's checks are taken to have passed and failed together, which proves the least.
    pub passes: &'a [Vec<usize>],
}

/// What counts as a regression.
#[derive(Clone, Copy)]
pub struct Bar {
    /// The loss that is allowed, in points.
    pub tolerance: f64,
    /// The chance of a false alarm that this one comparison may have.
    pub false_alarms: f64,
}

/// What the results so far show.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Its interval is for these cases, not for others like them.
    #[serde(flatten)]
    pub paired: Paired,
    /// A loss beyond the tolerance is proven.
    pub is_regression: bool,
    /// More repeats are not worth their price.
    #[serde(skip)]
    pub is_settled: bool,
    /// The cases that scored lower, the largest fall first.
    #[serde(skip)]
    pub worse_cases: Vec<WorseCase>,
}

/// A case that scored lower after the change.
#[derive(Clone, Copy, Debug)]
pub struct WorseCase {
    /// Its place in the grid.
    pub case: usize,
    /// Its score before.
    pub before: f64,
    /// Its score after.
    pub after: f64,
}

/// How many passes there should be in all after the next look, or `None` if there is to be none.
pub fn next_look(passes: usize, first_passes: usize, cases: usize) -> Option<usize> {
    let usual = MAX_OUTPUTS.div_ceil(cases.max(1)).clamp(4, 16);
    (passes < usual.max(4 * first_passes)).then_some(2 * passes)
}

/// `None` if no case has results for both versions.
pub fn compare(before: Outputs, after: Outputs, bar: Bar) -> Option<Change> {
    let mut result = paired(before.grid, after.grid)?;
    let mut cases = Vec::new();
    let mut worse_cases = Vec::new();
    let mut checks = 0.0;
    for case in 0..before.grid.len().min(after.grid.len()) {
        let scores = CaseScores::of(&before.grid[case], &after.grid[case]);
        if scores.checks == 0.0 {
            continue;
        }
        checks += scores.checks;
        cases.push(CaseOutputs {
            before: before.of_case(case),
            after: after.of_case(case),
            checks: scores.checks,
        });
        if scores.after < scores.before - 1e-9 {
            worse_cases.push(WorseCase {
                case,
                before: 100.0 * scores.before / scores.checks,
                after: 100.0 * scores.after / scores.checks,
            });
        }
    }
    worse_cases.sort_by(|a, b| (a.after - a.before).total_cmp(&(b.after - b.before)));

    // Outputs that never varied may do so yet: allow for one of each version that does.
    let seen: f64 = cases.iter().map(CaseOutputs::variance).sum();
    let unseen = cases.iter().map(CaseOutputs::variance_of_one_flip);
    let variance = seen.max(unseen.sum::<f64>() / cases.len() as f64);
    let reach = Z_95 * 100.0 * variance.sqrt() / checks;
    let gain = result.gain.value;
    result.gain = Estimate {
        value: gain,
        low: (gain - reach).max(-100.0),
        high: (gain + reach).min(100.0),
    };

    let is_regression =
        result.gain.high < -bar.tolerance && is_rarer_than(&cases, bar.false_alarms);
    let is_harmless =
        gain >= -bar.tolerance - 1e-9 && result.gain.low > -bar.tolerance - POINTS_WORTH_REPEATS;
    Some(Change {
        paired: result,
        is_regression,
        is_settled: is_regression || is_harmless,
        worse_cases,
    })
}

impl Outputs<'_> {
    /// Sorted, so that the order in which replies arrived changes no digit.
    fn of_case(&self, case: usize) -> Vec<f64> {
        let row = &self.grid[case];
        let runs = row.iter().map(Tally::runs).max().unwrap_or(0);
        let mut passes = match self.passes.get(case) {
            Some(passes) if passes.len() == runs => passes.clone(),
            _ => (0..runs)
                .map(|output| row.iter().filter(|cell| cell.passed > output).count())
                .collect(),
        };
        passes.sort_unstable();
        passes.into_iter().map(|count| count as f64).collect()
    }
}

/// The checks that each output of one case passed.
struct CaseOutputs {
    before: Vec<f64>,
    after: Vec<f64>,
    checks: f64,
}

impl CaseOutputs {
    fn both(&self) -> Vec<f64> {
        [&self.before[..], &self.after[..]].concat()
    }

    /// What moving one passed check from before to after adds to the difference of the means.
    fn step(&self) -> f64 {
        1.0 / self.before.len() as f64 + 1.0 / self.after.len() as f64
    }

    /// Of the difference of the means. One output shows no spread, so both versions' stands in.
    fn variance(&self) -> f64 {
        if self.before.len() < 2 || self.after.len() < 2 {
            return sample_variance(&self.both()) * self.step();
        }
        let of_mean = |outputs: &[f64]| sample_variance(outputs) / outputs.len() as f64;
        of_mean(&self.before) + of_mean(&self.after)
    }

    fn variance_of_one_flip(&self) -> f64 {
        // The version with more outputs shows best how steady the model is.
        let outputs = self.before.len().max(self.after.len());
        2.0 * (self.checks / outputs as f64).powi(2)
    }

    /// `ln E[exp(t (d - D))]`, where `d` is the difference of the means that was seen, and `D` the
    /// one after dealing the outputs at random.
    fn cumulant(&self, t: f64) -> f64 {
        let both = self.both();
        let spread = sample_variance(&both);
        if spread == 0.0 {
            return 0.0;
        }
        if both.len() > MAX_DEALT_EXACTLY {
            let seen = mean(&self.after) - mean(&self.before);
            return t * seen + t * t * spread * self.step() / 2.0;
        }
        let rate = t * self.step();
        let exponents: Vec<f64> = both.iter().map(|passes| -rate * passes).collect();
        rate * self.after.iter().sum::<f64>() + log_mean_over_hands(&exponents, self.after.len())
    }
}

/// Whether a loss like this one has a lower chance than `limit` where nothing changed. Every `t`
/// gives a true bound, and the bound is convex in it.
fn is_rarer_than(cases: &[CaseOutputs], limit: f64) -> bool {
    let mut best = f64::INFINITY;
    for step in -40..=48 {
        let t = 2_f64.powf(f64::from(step) / 4.0);
        let log_bound: f64 = cases.iter().map(|case| case.cumulant(t)).sum();
        if log_bound <= limit.ln() {
            return true;
        }
        if log_bound > best + 1e-9 {
            break;
        }
        best = log_bound;
    }
    false
}

/// The logarithm of the mean, over every hand of `size` of the exponents, of `exp` of their sum.
fn log_mean_over_hands(exponents: &[f64], size: usize) -> f64 {
    // `sums[k]` is the logarithm of the total over hands of `k` of the exponents so far.
    let mut sums = vec![f64::NEG_INFINITY; size + 1];
    sums[0] = 0.0;
    for (taken, exponent) in exponents.iter().enumerate() {
        for k in (1..=size.min(taken + 1)).rev() {
            let with_it = sums[k - 1] + exponent;
            let larger = with_it.max(sums[k]);
            sums[k] = larger + ((with_it - larger).exp() + (sums[k] - larger).exp()).ln();
        }
    }
    sums[size] - statrs::function::factorial::ln_binomial(exponents.len() as u64, size as u64)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn sample_variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    let squares = values.iter().map(|value| (value - mean).powi(2));
    squares.sum::<f64>() / (values.len() - 1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_exact_where_the_versions_never_overlap() {
        // One hand in 70 gives all four passes to the first version.
        let case = CaseOutputs {
            before: vec![1.0; 4],
            after: vec![0.0; 4],
            checks: 1.0,
        };
        let cases = [case];
        assert!(is_rarer_than(&cases, 1.0 / 69.9));
        assert!(!is_rarer_than(&cases, 1.0 / 70.1));
    }

    #[test]
    fn the_mean_over_hands_is_that_of_listing_them() {
        let listed = ((1.0 + 2.0_f64).exp() + (1.0 - 4.0_f64).exp() + (2.0 - 4.0_f64).exp()) / 3.0;
        assert!((log_mean_over_hands(&[1.0, 2.0, -4.0], 2) - listed.ln()).abs() < 1e-12);
    }

    #[test]
    fn small_suites_get_more_passes() {
        let last = |first: usize, cases: usize| {
            std::iter::successors(Some(first), |&passes| next_look(passes, first, cases)).last()
        };
        assert_eq!(
            [last(1, 20), last(1, 60), last(1, 500)],
            [16, 8, 4].map(Some)
        );
        assert_eq!(last(50, 20), Some(200));
    }
}
