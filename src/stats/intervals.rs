//! The 95% interval of one score.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::tally::{Estimate, Grid, case_totals, total};

/// The 97.5th percentile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

/// The share of checks passed, with a Wilson interval on the effective sample size (Korn and
/// Graubard, 1998): the number of independent tries that would give the same variance.
///
/// `size = rate (1 - rate) / variance`
pub fn score(grid: &Grid) -> Option<Estimate> {
    let cases: Vec<Weighted> = case_totals(grid)
        .map(|case| Weighted {
            amount: case.passed as f64,
            weight: case.total as f64,
        })
        .collect();
    let Ratio {
        value: rate,
        variance,
    } = ratio(&cases)?;
    if cases.len() < 2 {
        return Some(Estimate {
            value: 100.0 * rate,
            low: 0.0,
            high: 100.0,
        });
    }
    let size = if variance > 0.0 {
        let checks = total(grid).total as f64;
        (rate * (1.0 - rate) / variance).clamp(1.0, checks)
    } else {
        // Cases that all score alike do not show that their checks are independent.
        cases.len() as f64
    };
    Some(wilson(rate, size, t_quantile(cases.len())))
}

/// The Wilson interval for `hits` in independent `tries`.
pub fn proportion(hits: usize, tries: usize) -> Option<Estimate> {
    if tries == 0 {
        return None;
    }
    let rate = hits as f64 / tries as f64;
    Some(wilson(rate, tries as f64, NORMAL_QUANTILE))
}

/// Wilson (1927). With `k = quantile² / size`, the ends are
///
/// `(rate + k/2 ± sqrt(k rate (1 - rate) + k²/4)) / (1 + k)`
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

/// One case's part in a ratio.
pub(super) struct Weighted {
    pub amount: f64,
    pub weight: f64,
}

pub(super) struct Ratio {
    pub value: f64,
    pub variance: f64,
}

/// The ratio of the sums over `n` cases, and its variance by linearization (Cochran, 1977):
///
/// `variance = n / (n - 1) Σ (amount - ratio weight)² / (Σ weight)²`
pub(super) fn ratio(cases: &[Weighted]) -> Option<Ratio> {
    let count = cases.len() as f64;
    let weight: f64 = cases.iter().map(|case| case.weight).sum();
    if weight <= 0.0 {
        return None;
    }
    let value = cases.iter().map(|case| case.amount).sum::<f64>() / weight;
    let residuals = cases.iter().map(|case| case.amount - value * case.weight);
    let squares: f64 = residuals.map(|residual| residual.powi(2)).sum();
    let variance = squares * count / (count - 1.0).max(1.0) / weight.powi(2);
    Some(Ratio { value, variance })
}

/// The 97.5th percentile of Student's t, for a mean over this many cases.
pub(super) fn t_quantile(cases: usize) -> f64 {
    let student = StudentsT::new(0.0, 1.0, cases as f64 - 1.0);
    student.map_or(f64::INFINITY, |student| student.inverse_cdf(0.975))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_of_ten_has_the_textbook_interval() {
        let Estimate { low, high, .. } = proportion(8, 10).unwrap();
        assert_eq!(format!("{low:.1} to {high:.1}"), "49.0 to 94.3");
    }
}
