//! Joins the likelihood and the prior, by expectation propagation (Minka, 2001).
//!
//! The regression needs a normal prior for each effect, and the real prior is not normal. So each
//! pass fits the regression with stand-ins, divides an effect's stand-in out to get what the results
//! alone say of it, applies the real prior to that, and picks the stand-in that would have given the
//! same mean and variance.

use super::Terms;
use super::prior::{Effect, Measurement, Prior};
use super::regression::{Link, Normal, Regression};
use super::results::{Cell, CheckResults};

/// More passes change no decision that the simulation can see.
const PASSES: usize = 3;
/// Bounds on a stand-in's variance, which keep the equations solvable.
const LEAST_VARIANCE: f64 = 1e-5;
const MOST_VARIANCE: f64 = 0.1;
/// Where the results say nothing, a measurement is as good as none.
const LEAST_PRECISION: f64 = 1e-3;
/// Even at temperature 0, this share of idle edits changes some result.
const IDLE_FLIPS: f64 = 0.05;

/// An edit as the model sees it. Edit `i` makes version `i + 1`.
pub struct Edit {
    pub parent: usize,
    /// For each check, whether the edit is about it.
    pub aims: Vec<bool>,
    /// It is taken to do nothing, so that what it seemed to gain goes to its neighbours.
    pub is_void: bool,
}

pub struct Fit {
    pub checks: Vec<CheckFit>,
    /// What to expect of a new edit, on a check that it is about and on another.
    pub fresh_aimed: Effect,
    pub fresh_aside: Effect,
}

pub struct CheckFit {
    pub regression: Regression,
    /// For each edit.
    pub effects: Vec<Effect>,
}

/// One check on its way through the passes.
struct Estimation<'a> {
    results: &'a CheckResults,
    links: Vec<Link>,
    dispersion: f64,
    odds_of_nothing: Vec<f64>,
}

/// The two priors of a run.
struct Priors {
    aimed: Prior,
    aside: Prior,
}

impl Priors {
    /// `measurements` are by check, and then by edit.
    fn learned(
        measurements: &[Vec<Measurement>],
        edits: &[Edit],
        checks: usize,
        terms: &Terms,
    ) -> Self {
        let mut aimed = Vec::new();
        let mut aside = Vec::new();
        for (check, measurements) in measurements.iter().enumerate() {
            for (edit, &measurement) in edits.iter().zip(measurements) {
                let class = if edit.aims[check] {
                    &mut aimed
                } else {
                    &mut aside
                };
                class.push(measurement);
            }
        }
        let others = checks.saturating_sub(1).max(1) as f64;
        let constants = &terms.constants;
        Self {
            aimed: Prior::learned(&aimed, 1.0, constants),
            aside: Prior::learned(
                &aside,
                (constants.side_effects / others).min(1.0),
                constants,
            ),
        }
    }

    fn of(&self, edit: &Edit, check: usize) -> &Prior {
        if edit.aims[check] {
            &self.aimed
        } else {
            &self.aside
        }
    }
}

impl Fit {
    /// It always starts afresh, so that a resumed run
    /// believes exactly what the interrupted one did.
    pub fn of(results: &[CheckResults], edits: &[Edit], terms: &Terms) -> Self {
        let mut priors = Priors::learned(&[], edits, results.len(), terms);
        let mut estimations = Vec::new();
        for (check, results) in results.iter().enumerate() {
            estimations.push(Estimation::new(
                results,
                edits,
                |edit| priors.of(edit, check).fresh(),
                terms,
            ));
        }
        let mut checks = Vec::new();
        for _ in 0..PASSES {
            let regressions: Vec<Regression> =
                estimations.iter().map(|it| it.regress(terms)).collect();
            let measure =
                |(estimation, regression): (&Estimation, _)| estimation.measurements(regression);
            let measurements: Vec<_> = estimations.iter().zip(&regressions).map(measure).collect();
            priors = Priors::learned(&measurements, edits, results.len(), terms);
            checks.clear();
            for (check, regression) in regressions.into_iter().enumerate() {
                let estimation = &mut estimations[check];
                estimation.dispersion = regression.dispersion;
                let mut effects = Vec::new();
                for (place, edit) in edits.iter().enumerate() {
                    let measurement = &measurements[check][place];
                    let mut effect = priors.of(edit, check).posterior(measurement);
                    if edit.is_void {
                        effect.real = 0.0;
                    }
                    estimation.links[place].prior =
                        stand_in(effect.moments(), measurement.estimate);
                    effects.push(effect);
                }
                checks.push(CheckFit {
                    regression,
                    effects,
                });
            }
        }
        Self {
            checks,
            fresh_aimed: priors.aimed.fresh(),
            fresh_aside: priors.aside.fresh(),
        }
    }
}

impl<'a> Estimation<'a> {
    fn new(
        results: &'a CheckResults,
        edits: &[Edit],
        prior_of: impl Fn(&Edit) -> Effect,
        terms: &Terms,
    ) -> Self {
        let link = |edit: &Edit| {
            let mut prior = prior_of(edit).moments();
            if edit.is_void {
                prior = Normal {
                    mean: 0.0,
                    variance: LEAST_VARIANCE,
                };
            }
            Link {
                parent: edit.parent,
                prior,
            }
        };
        let odds_of_nothing = if terms.repeats {
            vec![1.0; edits.len()]
        } else {
            odds_from_flips(&results.cases, edits, terms.constants.flip_rate)
        };
        Self {
            results,
            links: edits.iter().map(link).collect(),
            dispersion: terms.constants.dispersion,
            odds_of_nothing,
        }
    }

    fn regress(&self, terms: &Terms) -> Regression {
        Regression::fit(self.results, &self.links, self.dispersion, &terms.constants)
    }

    /// Each effect's posterior in the regression, divided by its stand-in.
    fn measurements(&self, regression: &Regression) -> Vec<Measurement> {
        let mut measurements = Vec::new();
        for (place, posterior) in regression.effects.iter().enumerate() {
            let prior = self.links[place].prior;
            let precision = 1.0 / posterior.variance - 1.0 / prior.variance;
            let pull = posterior.mean / posterior.variance - prior.mean / prior.variance;
            let variance = 1.0 / precision.max(LEAST_PRECISION);
            measurements.push(Measurement {
                estimate: Normal {
                    mean: pull * variance,
                    variance,
                },
                odds_of_nothing: self.odds_of_nothing[place],
            });
        }
        measurements
    }
}

/// The normal prior that turns `estimate` into `posterior`, or as near as the bounds allow with the
/// same mean.
fn stand_in(posterior: Normal, estimate: Normal) -> Normal {
    let precision = 1.0 / posterior.variance - 1.0 / estimate.variance;
    let variance = 1.0 / precision.clamp(1.0 / MOST_VARIANCE, 1.0 / LEAST_VARIANCE);
    let mean = posterior.mean + variance * (posterior.mean - estimate.mean) / estimate.variance;
    Normal { mean, variance }
}

/// Where repeats cannot differ, an edit that does nothing leaves every result as its parent had it.
fn odds_from_flips(results: &[Vec<Cell>], edits: &[Edit], flip_rate: f64) -> Vec<f64> {
    let mut odds = vec![1.0; edits.len()];
    let mut has_flipped = vec![false; edits.len()];
    let mut rates = vec![None; edits.len() + 1];
    for cells in results {
        rates.fill(None);
        for cell in cells {
            rates[cell.version] = Some(cell.rate());
        }
        for cell in cells.iter().filter(|cell| cell.version > 0) {
            let edit = cell.version - 1;
            if let Some(before) = rates[edits[edit].parent] {
                has_flipped[edit] |= before != cell.rate();
                odds[edit] /= 1.0 - flip_rate;
            }
        }
    }
    let odds = odds.into_iter().zip(has_flipped);
    odds.map(|(odds, has_flipped)| if has_flipped { IDLE_FLIPS } else { odds })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_gives_back_the_posterior() {
        let posterior = Normal {
            mean: 0.1,
            variance: 0.004,
        };
        let estimate = Normal {
            mean: 0.2,
            variance: 0.01,
        };
        let prior = stand_in(posterior, estimate);
        let variance = 1.0 / (1.0 / prior.variance + 1.0 / estimate.variance);
        let mean = variance * (prior.mean / prior.variance + estimate.mean / estimate.variance);
        assert!((mean - posterior.mean).abs() + (variance - posterior.variance).abs() < 1e-12);
    }
}
