//! The gain of one version over another on cases like these, with an interval that holds.
//!
//! A t interval fails where few cases move: twelve cases that did not change show no spread, yet
//! they cannot rule out that a fifth of all cases did. So each end of the interval allows for
//! cases that were not seen, and that would move all the way in its direction.
//!
//! The lower end, for gains `d` from -1 to 1 on `n` cases, is the smaller of:
//!
//! 1. The 2.5% quantile of the Bayesian bootstrap (Rubin, 1981) of the mean, over the cases and a
//!    part of one more at -1. With a whole extra case this is Gaffke's bound (2005), which for
//!    yes/no results is Clopper and Pearson's. The quantile is that of a beta distribution with
//!    the same range, mean and variance.
//! 2. The mean if a share `1 - 0.06^(1/n)` of all cases were at -1: a smaller share is missed by
//!    `n` cases more than 6% of the time.
//!
//! `tests/statistics.rs` checks the coverage by simulation.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF};

use super::tally::{Estimate, Grid, Tally};

/// The least weight with which every simulated world is covered 93% of the time.
const UNSEEN_CASE_WEIGHT: f64 = 0.4;
const CHANCE_TO_MISS_A_KIND: f64 = 0.06;

/// Two versions on the same cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Paired {
    /// The first version's score.
    pub before: f64,
    /// The second version's score.
    pub after: f64,
    /// Their difference.
    pub gain: Estimate,
    /// How many cases have results.
    pub cases: usize,
    /// The checks that gave an error under the first version.
    pub errors_before: usize,
    /// The checks that gave an error under the second.
    pub errors_after: usize,
}

/// One case under both versions: the sums of its checks' pass rates, and how many checks it has.
#[derive(Clone, Copy, Default)]
pub(super) struct CaseScores {
    pub before: f64,
    pub after: f64,
    pub checks: f64,
}

impl CaseScores {
    /// Errors that both versions have say nothing of either, and are left out. Those that only one
    /// has count as its failures.
    pub fn of(before: &[Tally], after: &[Tally]) -> Self {
        let mut scores = Self::default();
        for (before, after) in before.iter().zip(after) {
            if before.runs() == 0 || after.runs() == 0 || before.total + after.total == 0 {
                continue;
            }
            let error_rate = |tally: &Tally| tally.errors as f64 / tally.runs() as f64;
            let counted = 1.0 - error_rate(before).min(error_rate(after));
            scores.before += before.passed as f64 / (before.runs() as f64 * counted);
            scores.after += after.passed as f64 / (after.runs() as f64 * counted);
            scores.checks += 1.0;
        }
        scores
    }
}

/// Compares two versions, taking each case to be independent of the others.
pub fn paired(before: &Grid, after: &Grid) -> Option<Paired> {
    let each_alone: Vec<usize> = (0..before.len()).collect();
    paired_in_groups(before, after, &each_alone)
}

/// As [`paired`], where `groups[case]` is the first case of its near-duplicates. Those move
/// together, so each group counts as one piece of evidence.
pub fn paired_in_groups(before: &Grid, after: &Grid, groups: &[usize]) -> Option<Paired> {
    let mut result = Paired::default();
    let mut units = vec![CaseScores::default(); before.len()];
    for ((before, after), &group) in before.iter().zip(after).zip(groups) {
        let scores = CaseScores::of(before, after);
        units[group].before += scores.before;
        units[group].after += scores.after;
        units[group].checks += scores.checks;
        result.cases += usize::from(scores.checks > 0.0);
        result.errors_before += before.iter().map(|cell| cell.errors).sum::<usize>();
        result.errors_after += after.iter().map(|cell| cell.errors).sum::<usize>();
    }
    units.retain(|unit| unit.checks > 0.0);
    if units.is_empty() {
        return None;
    }
    let checks: f64 = units.iter().map(|unit| unit.checks).sum();
    result.before = 100.0 * units.iter().map(|unit| unit.before).sum::<f64>() / checks;
    result.after = 100.0 * units.iter().map(|unit| unit.after).sum::<f64>() / checks;
    let gains = Gains::of(&units);
    result.gain = Estimate {
        value: without_rounding_error(result.after - result.before),
        low: 100.0 * gains.lower_end(),
        high: -100.0 * gains.negated().lower_end(),
    };
    Some(result)
}

/// Equal scores that were summed in another order must not read as a loss.
fn without_rounding_error(points: f64) -> f64 {
    if points.abs() < 1e-9 { 0.0 } else { points }
}

/// The share of all cases that `cases` cases may well have missed.
pub(super) fn unseen_share(cases: f64) -> f64 {
    1.0 - CHANCE_TO_MISS_A_KIND.powf(1.0 / cases)
}

/// The cases' gains, each from -1 to 1.
struct Gains {
    /// Kish's effective number of cases: fewer than there are, if some have more checks.
    count: f64,
    mean: f64,
    variance: f64,
    least: f64,
    greatest: f64,
}

impl Gains {
    fn of(units: &[CaseScores]) -> Self {
        let gain = |unit: &CaseScores| (unit.after - unit.before) / unit.checks;
        let weight: f64 = units.iter().map(|unit| unit.checks).sum();
        let squared_weight: f64 = units.iter().map(|unit| unit.checks.powi(2)).sum();
        let mean = units.iter().map(|u| u.checks * gain(u)).sum::<f64>() / weight;
        let residuals = units.iter().map(|u| (u.checks * (gain(u) - mean)).powi(2));
        Self {
            count: weight.powi(2) / squared_weight,
            mean,
            variance: residuals.sum::<f64>() / squared_weight,
            least: units.iter().map(gain).fold(1.0, f64::min),
            greatest: units.iter().map(gain).fold(-1.0, f64::max),
        }
    }

    fn negated(&self) -> Self {
        Self {
            mean: -self.mean,
            least: -self.greatest,
            greatest: -self.least,
            ..*self
        }
    }

    fn lower_end(&self) -> f64 {
        let with_unseen = self.mean - unseen_share(self.count) * (1.0 + self.mean);
        with_unseen.min(self.bootstrap_quantile()).max(-1.0)
    }

    fn bootstrap_quantile(&self) -> f64 {
        let count = self.count + UNSEEN_CASE_WEIGHT;
        let unseen = UNSEEN_CASE_WEIGHT / count;
        let mean = self.mean - unseen * (1.0 + self.mean);
        let spread = (1.0 - unseen) * (self.variance + unseen * (1.0 + self.mean).powi(2));
        let variance_of_mean = spread / (count + 1.0);

        let range = 1.0 + self.greatest;
        let centre = (1.0 + mean) / range;
        let size = centre * (1.0 - centre) * range.powi(2) / variance_of_mean - 1.0;
        match Beta::new(centre * size, (1.0 - centre) * size) {
            Ok(beta) => range * beta.inverse_cdf(0.025) - 1.0,
            // Every case lost all that it had.
            Err(_) => -1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(results: &[Option<bool>]) -> Grid {
        let case = |&result: &Option<bool>| vec![[result].into_iter().collect()];
        results.iter().map(case).collect()
    }

    #[test]
    fn cases_that_did_not_move_leave_room_for_those_that_would() {
        let passing = grid(&[Some(true); 12]);
        let gain = paired(&passing, &passing).unwrap().gain;
        assert!((gain.low + 20.9).abs() < 0.05, "{gain:?}");
        assert_eq!(gain.high, -gain.low);
    }

    #[test]
    fn a_total_change_has_an_interval_within_the_scale() {
        let [failing, passing] = [false, true].map(|passed| grid(&[Some(passed); 12]));
        let gain = paired(&failing, &passing).unwrap().gain;
        assert!(gain.low > 55.0 && gain.high == 100.0, "{gain:?}");
    }

    #[test]
    fn many_cases_give_the_normal_interval() {
        let before = grid(&[Some(true), Some(false)].repeat(50_000));
        let after = grid(&[Some(false), Some(true)].repeat(50_000));
        let gain = paired(&before, &after).unwrap().gain;
        let reach = 196.0 / 100_000_f64.sqrt();
        assert!((gain.high - reach).abs() < 0.01, "{gain:?}");
    }

    #[test]
    fn only_errors_that_one_version_has_count_against_it() {
        let before = grid(&[Some(true), Some(true), Some(true), Some(true), None]);
        let after = grid(&[Some(true), Some(true), Some(true), None, None]);
        let result = paired(&before, &after).unwrap();
        assert_eq!([result.before, result.after], [100.0, 75.0]);
        assert_eq!([result.cases, result.errors_after], [4, 2]);
    }

    #[test]
    fn copies_of_a_case_are_one_piece_of_evidence() {
        let [failing, passing] = [false, true].map(|passed| grid(&[Some(passed); 10]));
        let of_copies = paired_in_groups(&failing, &passing, &[0, 0, 0, 0, 0, 5, 5, 5, 5, 5]);
        let of_two = paired(&failing[..2].to_vec(), &passing[..2].to_vec());
        assert_eq!(of_copies.unwrap().gain, of_two.unwrap().gain);
    }
}
