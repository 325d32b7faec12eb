//! The likelihood: one check's results, as a linear mixed model with normal priors on the edits.
//!
//! ```text
//! rate(version, case) = level + ease(case) + sensitivity(case) × gain(version) + noise
//! gain(version)       = gain(parent) + effect(edit)
//! ```
//!
//! `ease` is a random effect, which is what lets versions that ran on different cases be compared.
//! `sensitivity` is `p (1 − p)` of the case's pass rate over its mean for all cases, and the noise's
//! variance is in proportion to `p (1 − p)` too. That is a logistic item response model, linearized
//! as in iteratively reweighted least squares.

use super::Constants;
use super::results::{Cell, CheckResults, smoothed_rate};

/// A pass rate could be anywhere.
const LEVEL_PRIOR: Normal = Normal {
    mean: 0.5,
    variance: 0.25,
};
/// The results that [`Constants::dispersion`] counts as.
const FIRST_DISPERSION_WEIGHT: f64 = 10.0;
/// Of all the variance. It keeps the equations solvable.
const LEAST_BETWEEN_CASES: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Normal {
    pub mean: f64,
    pub variance: f64,
}

impl Normal {
    pub fn density(self, at: f64) -> f64 {
        let exponent = -0.5 * (at - self.mean).powi(2) / self.variance;
        exponent.exp() / (std::f64::consts::TAU * self.variance).sqrt()
    }
}

/// An edit, by the places of its versions. Edit `i` makes version `i + 1`.
#[derive(Clone, Copy)]
pub struct Link {
    pub parent: usize,
    pub prior: Normal,
}

/// What is believed of one case.
#[derive(Clone, Copy, Default)]
pub struct CaseFit {
    pub sensitivity: f64,
    /// The variance of one result.
    pub noise: f64,
    pub ease: Normal,
    /// How many results one output gives.
    checks: f64,
}

impl CaseFit {
    /// The variance of the mean of `results` results. Those of one output are independent.
    pub fn noise_of(self, results: f64, constants: &Constants) -> f64 {
        let lasting = constants.lasting_noise;
        self.noise * (lasting / self.checks + (1.0 - lasting) / results)
    }
}

pub struct Regression {
    pub level: f64,
    /// For each version, over the first.
    pub gains: Vec<f64>,
    /// For each edit.
    pub effects: Vec<Normal>,
    pub cases: Vec<CaseFit>,
    /// Estimated from the residuals, for the next pass.
    pub dispersion: f64,
}

impl Regression {
    pub fn fit(
        check: &CheckResults,
        links: &[Link],
        dispersion: f64,
        constants: &Constants,
    ) -> Self {
        let results = &check.cases;
        let mut cases = case_priors(check, dispersion);
        // Unknown 0 is the level, and unknown `v` the gain of version `v`.
        let mut equations = Equations::new(links.len() + 1);
        equations.add(&[(0, 1.0)], LEVEL_PRIOR.mean, 1.0 / LEVEL_PRIOR.variance);
        for (edit, link) in links.iter().enumerate() {
            let terms = [(edit + 1, 1.0), gain_term(link.parent, -1.0)];
            equations.add(&terms, link.prior.mean, 1.0 / link.prior.variance);
        }
        for (cells, case) in results.iter().zip(&cases) {
            equations.add_case(cells, case, constants);
        }
        let solution = equations.solve();

        let level = solution.means[0];
        let mut gains = solution.means.clone();
        gains[0] = 0.0;
        let mut effects = Vec::new();
        for (edit, link) in links.iter().enumerate() {
            effects.push(Normal {
                mean: gains[edit + 1] - gains[link.parent],
                variance: solution.variance_of(&[(edit + 1, 1.0), gain_term(link.parent, -1.0)]),
            });
        }
        let mut squares = constants.dispersion * FIRST_DISPERSION_WEIGHT;
        let mut freedom = FIRST_DISPERSION_WEIGHT;
        for (cells, case) in results.iter().zip(&mut cases) {
            let residual = |cell: &Cell, case: &CaseFit| {
                cell.rate() - level - case.sensitivity * gains[cell.version]
            };
            let weights = cells.iter().map(|cell| weight(cell, case, constants));
            let precision = 1.0 / case.ease.variance + weights.sum::<f64>();
            let pull = cells
                .iter()
                .map(|cell| weight(cell, case, constants) * residual(cell, case));
            case.ease = Normal {
                mean: pull.sum::<f64>() / precision,
                variance: 1.0 / precision,
            };
            for cell in cells {
                let weight = weight(cell, case, constants);
                squares += dispersion * weight * (residual(cell, case) - case.ease.mean).powi(2);
                freedom += 1.0 - weight / precision;
            }
        }
        Self {
            level,
            gains,
            effects,
            cases,
            dispersion: squares / freedom,
        }
    }

    /// The pass rate that the model expects of a version on a case.
    pub fn predict(&self, version: usize, case: usize) -> f64 {
        let case = self.cases[case];
        (self.level + case.ease.mean + case.sensitivity * self.gains[version]).clamp(0.0, 1.0)
    }
}

/// Results of pass or fail have a known variance in all, so what is not noise lies between the cases.
fn case_priors(check: &CheckResults, dispersion: f64) -> Vec<CaseFit> {
    let results = &check.cases;
    let breadth = check.breadth();
    let coin_variance = |rate: f64| rate * (1.0 - rate);
    let variances: Vec<f64> = results
        .iter()
        .map(|cells| coin_variance(smoothed_rate(cells)))
        .collect();
    let mean_variance = variances.iter().sum::<f64>() / variances.len() as f64;
    let overall = coin_variance(smoothed_rate(results.iter().flatten()));
    let between_cases = (overall - dispersion * mean_variance).max(LEAST_BETWEEN_CASES * overall);
    let case = |(variance, checks): (&f64, &f64)| CaseFit {
        checks: checks.max(1.0),
        sensitivity: variance / mean_variance / breadth,
        noise: dispersion * variance,
        ease: Normal {
            mean: 0.0,
            variance: between_cases,
        },
    };
    variances.iter().zip(&check.weights).map(case).collect()
}

fn weight(cell: &Cell, case: &CaseFit, constants: &Constants) -> f64 {
    1.0 / case.noise_of(cell.total, constants)
}

/// An unknown, and its factor in a sum.
type Term = (usize, f64);

/// The first version's gain is 0, and no unknown.
fn gain_term(version: usize, factor: f64) -> Term {
    (version, if version == 0 { 0.0 } else { factor })
}

/// The normal equations of weighted least squares.
struct Equations {
    size: usize,
    precision: Vec<f64>,
    pull: Vec<f64>,
}

struct Solution {
    means: Vec<f64>,
    covariance: Vec<f64>,
}

impl Equations {
    fn new(size: usize) -> Self {
        Self {
            size,
            precision: vec![0.0; size * size],
            pull: vec![0.0; size],
        }
    }

    /// Adds the observation that the sum of `terms` is `value`.
    fn add(&mut self, terms: &[Term], value: f64, weight: f64) {
        for &(row, row_factor) in terms {
            self.pull[row] += weight * row_factor * value;
            for &(column, column_factor) in terms {
                self.precision[row * self.size + column] += weight * row_factor * column_factor;
            }
        }
    }

    /// Adds a case's results with its ease integrated out. They count one by one, less what the
    /// ease can explain of their weighted sum (the Sherman-Morrison formula).
    fn add_case(&mut self, cells: &[Cell], case: &CaseFit, constants: &Constants) {
        let mut sum_terms = vec![(0, 0.0)];
        let mut sum = 0.0;
        for cell in cells {
            let weight = weight(cell, case, constants);
            self.add(
                &[(0, 1.0), gain_term(cell.version, case.sensitivity)],
                cell.rate(),
                weight,
            );
            sum_terms[0].1 += weight;
            sum_terms.push(gain_term(cell.version, weight * case.sensitivity));
            sum += weight * cell.rate();
        }
        let ease_precision = 1.0 / case.ease.variance + sum_terms[0].1;
        self.add(&sum_terms, sum, -1.0 / ease_precision);
    }

    /// By Gauss-Jordan elimination in place. The matrix is positive definite, so it needs no pivots.
    fn solve(self) -> Solution {
        let Self {
            size,
            precision: mut matrix,
            pull,
        } = self;
        for pivot in 0..size {
            let mut pivot_row = matrix[pivot * size..][..size].to_vec();
            let scale = 1.0 / pivot_row[pivot];
            pivot_row[pivot] = 1.0;
            for entry in &mut pivot_row {
                *entry *= scale;
            }
            for row in matrix.chunks_exact_mut(size) {
                let factor = std::mem::take(&mut row[pivot]);
                for (entry, pivot_entry) in row.iter_mut().zip(&pivot_row) {
                    *entry -= factor * pivot_entry;
                }
            }
            matrix[pivot * size..][..size].copy_from_slice(&pivot_row);
        }
        let mean = |row: &[f64]| {
            row.iter()
                .zip(&pull)
                .map(|(entry, pull)| entry * pull)
                .sum()
        };
        Solution {
            means: matrix.chunks_exact(size).map(mean).collect(),
            covariance: matrix,
        }
    }
}

impl Solution {
    fn variance_of(&self, terms: &[Term]) -> f64 {
        let mut variance = 0.0;
        for &(row, row_factor) in terms {
            for &(column, column_factor) in terms {
                variance +=
                    row_factor * column_factor * self.covariance[row * self.means.len() + column];
            }
        }
        variance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Evenly spaced points from `-reach` to `reach`.
    fn grid(reach: f64, steps: i32) -> impl Iterator<Item = f64> + Clone {
        (-steps..=steps).map(move |step| reach * f64::from(step) / f64::from(steps))
    }

    #[test]
    fn the_effects_are_those_of_integrating_the_model_on_a_grid() {
        let cell = |version, passed, total| Cell {
            version,
            passed,
            total,
        };
        let results = [
            vec![cell(0, 0.0, 2.0), cell(1, 1.0, 1.0), cell(2, 1.0, 3.0)],
            vec![cell(0, 1.0, 1.0), cell(2, 1.0, 1.0)],
            vec![cell(1, 0.0, 1.0)],
        ];
        let link = |parent, mean| Link {
            parent,
            prior: Normal {
                mean,
                variance: 0.03,
            },
        };
        let links = [link(0, 0.05), link(1, -0.02)];
        let constants = Constants::default();
        let check = CheckResults {
            cases: results.to_vec(),
            weights: vec![1.0; 3],
        };
        let priors = case_priors(&check, 0.5);

        let likelihood = |level: f64, gains: [f64; 3]| -> f64 {
            let of_case = |(cells, case): (&Vec<Cell>, &CaseFit)| -> f64 {
                let at = |ease: f64| {
                    let of_cell = |cell: &Cell| {
                        let mean = level + ease + case.sensitivity * gains[cell.version];
                        let variance = case.noise_of(cell.total, &constants);
                        Normal { mean, variance }.density(cell.rate())
                    };
                    case.ease.density(ease) * cells.iter().map(of_cell).product::<f64>()
                };
                grid(1.2, 8).map(at).sum()
            };
            results.iter().zip(&priors).map(of_case).product()
        };
        // The mass, and the first two moments of the second edit's effect.
        let mut moments = [0.0; 3];
        for level in grid(1.2, 8).map(|offset| 0.5 + offset) {
            for first in grid(0.9, 8) {
                for second in grid(0.9, 8) {
                    let prior = LEVEL_PRIOR.density(level)
                        * links[0].prior.density(first)
                        * links[1].prior.density(second);
                    let mass = prior * likelihood(level, [0.0, first, first + second]);
                    for (power, moment) in moments.iter_mut().enumerate() {
                        *moment += mass * second.powi(power as i32);
                    }
                }
            }
        }
        let mean = moments[1] / moments[0];
        let fitted = Regression::fit(&check, &links, 0.5, &constants).effects[1];
        assert!((fitted.mean - mean).abs() < 1e-4, "{fitted:?} {mean}");
        assert!((fitted.variance - (moments[2] / moments[0] - mean * mean)).abs() < 1e-4);
    }
}
