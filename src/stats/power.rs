//! How small a gain a suite can prove. This is a rule of thumb for advice, and decides nothing.

use super::intervals::{Weighted, ratio, t_quantile};
use super::paired::unseen_share;
use super::tally::{Grid, Tally, case_totals, total};

/// In points: the least by which cases are taken to differ in what they gain.
const MIN_GAIN_DEVIATION: f64 = 5.0;

/// The gain, in points, that a paired test on `cases` cases would call real about half the time, if
/// a version scores like `grid` and each case is run `repeats` times.
///
/// `gain = t sqrt((variance of the cases' true gains + noise / repeats) / cases)`
pub fn detectable_gain(grid: &Grid, cases: usize, repeats: usize) -> f64 {
    if cases < 2 {
        return 100.0;
    }
    let spread = variance_of_one_output(grid);
    // Half of the spread is taken to be chance, and a difference has that noise twice.
    let noise = spread / repeats.max(1) as f64;
    // Cases that score alike today will not gain alike, least of all with much to gain.
    let headroom = 100.0 - total(grid).pct().unwrap_or(0.0);
    let between_gains = (spread / 4.0)
        .max((headroom / 4.0).powi(2))
        .max(MIN_GAIN_DEVIATION.powi(2));
    let variance = (between_gains + noise) / cases as f64;
    let past_the_noise = t_quantile(cases) * variance.sqrt();

    // However alike the cases gain, the gain must outweigh a loss on those that were not seen.
    let unseen = unseen_share(cases as f64);
    let past_the_unseen = 100.0 * unseen / (1.0 - unseen);
    past_the_noise.max(past_the_unseen).min(100.0)
}

/// The variance of the score of one output on a random case, in square points.
fn variance_of_one_output(grid: &Grid) -> f64 {
    let scores: Vec<Weighted> = case_totals(grid)
        .filter_map(|case| case.pct())
        .map(|amount| Weighted {
            amount,
            weight: 1.0,
        })
        .collect();
    let Some(mean) = ratio(&scores) else {
        return 0.0;
    };
    let count = scores.len() as f64;
    let between_cases = mean.variance * count;
    // What repeats averaged out of the cases' scores is still there in a single output.
    let within_cases = grid.iter().map(|case| variance_within(case)).sum::<f64>() / count;
    between_cases + within_cases
}

/// With the case's `k` checks taken as independent coins: `Σ p (100 - p) / k²`.
fn variance_within(case: &[Tally]) -> f64 {
    let checks = case.len() as f64;
    let rates = case.iter().filter_map(Tally::pct);
    rates.map(|pct| pct * (100.0 - pct) / checks.powi(2)).sum()
}
