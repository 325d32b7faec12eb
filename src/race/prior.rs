//! The prior: an edit does nothing to a check, or else has a normal effect on it. How many do
//! something, by how much, and in which direction is learned from the run's edits, on a grid.

use super::Constants;
use super::regression::Normal;

/// Nearly none, half or nearly all of a run's edits do something.
const SHARES: [f64; 3] = [0.05, 0.5, 0.95];
/// The spread of their effects, over [`Constants::effect_size`].
const SPREADS: [f64; 3] = [0.6, 1.0, 1.7];
/// Their mean, over that spread: a quarter or half of them help. It is never above 0, so however well
/// a run has gone, an edit is kept only on its own results.
const LEANS: [f64; 2] = [-0.6, 0.0];

/// What the results alone say of an edit's effect on a check, given all other edits.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub estimate: Normal,
    /// How much likelier something other than the estimate makes it that the edit does nothing.
    pub odds_of_nothing: f64,
}

/// A belief about an effect: exactly 0, or with the chance `real` from a normal distribution.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    pub real: f64,
    pub size: Normal,
}

impl Effect {
    /// The normal distribution with its mean and variance.
    pub fn moments(self) -> Normal {
        let Normal { mean, variance } = self.size;
        Normal {
            mean: self.real * mean,
            variance: self.real * (variance + (1.0 - self.real) * mean * mean),
        }
    }

    /// The probability of a measurement if the effect is real, and if it is not.
    fn explanations(self, measurement: &Measurement) -> [f64; 2] {
        let estimate = measurement.estimate;
        let if_real = Normal {
            mean: self.size.mean,
            variance: self.size.variance + estimate.variance,
        };
        let if_nothing = estimate.density(0.0) * measurement.odds_of_nothing;
        // The least value keeps a logarithm finite.
        let real = self.real * if_real.density(estimate.mean) + f64::MIN_POSITIVE;
        [real, (1.0 - self.real) * if_nothing]
    }

    /// By Bayes' rule.
    fn given(self, measurement: &Measurement) -> Self {
        let [real, nothing] = self.explanations(measurement);
        let estimate = measurement.estimate;
        let trust = self.size.variance / (self.size.variance + estimate.variance);
        Self {
            real: real / (real + nothing),
            size: Normal {
                mean: self.size.mean + trust * (estimate.mean - self.size.mean),
                variance: trust * estimate.variance,
            },
        }
    }
}

/// The kinds of run that this one may be, each with its probability.
pub struct Prior(Vec<RunKind>);

struct RunKind {
    probability: f64,
    effect: Effect,
}

impl Prior {
    /// `reach` scales the chance that an edit does something.
    pub fn learned(measurements: &[Measurement], reach: f64, constants: &Constants) -> Self {
        let mut effects = Vec::new();
        let mut logarithms = Vec::new();
        for (share, weight) in SHARES.into_iter().zip([1.0, 1.0, constants.faith_in_edits]) {
            for spread in SPREADS.map(|it| it * constants.effect_size) {
                for lean in LEANS {
                    let size = Normal {
                        mean: lean * spread,
                        variance: spread * spread,
                    };
                    let effect = Effect {
                        real: share * reach,
                        size,
                    };
                    let likelihood = |it| effect.explanations(it).iter().sum::<f64>().ln();
                    logarithms.push(weight.ln() + measurements.iter().map(likelihood).sum::<f64>());
                    effects.push(effect);
                }
            }
        }
        let highest = logarithms.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = logarithms.iter().map(|it| (it - highest).exp()).sum();
        let kind = |(effect, logarithm): (Effect, f64)| RunKind {
            probability: (logarithm - highest).exp() / total,
            effect,
        };
        Self(effects.into_iter().zip(logarithms).map(kind).collect())
    }

    /// What to expect of an edit that has not been run.
    pub fn fresh(&self) -> Effect {
        self.averaged(|effect| effect)
    }

    /// The posterior of an effect. Its measurement must be one of those that were learned from.
    pub fn posterior(&self, measurement: &Measurement) -> Effect {
        self.averaged(|effect| effect.given(measurement))
    }

    /// The mixture over the kinds of run, with its real part reduced to one normal distribution.
    fn averaged(&self, within_a_kind: impl Fn(Effect) -> Effect) -> Effect {
        let mut real = f64::MIN_POSITIVE;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for kind in &self.0 {
            let Effect { real: share, size } = within_a_kind(kind.effect);
            let weight = kind.probability * share;
            real += weight;
            sum += weight * size.mean;
            squares += weight * (size.variance + size.mean * size.mean);
        }
        let mean = sum / real;
        Effect {
            real,
            size: Normal {
                mean,
                variance: (squares / real - mean * mean).max(0.0),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn measured(mean: f64, deviation: f64) -> Measurement {
        Measurement {
            estimate: Normal {
                mean,
                variance: deviation * deviation,
            },
            odds_of_nothing: 1.0,
        }
    }

    #[test]
    fn the_posterior_is_that_of_drawing_runs_from_the_prior_and_weighing_them() {
        let constants = Constants {
            faith_in_edits: 1.0,
            ..Constants::default()
        };
        let measurements = [
            measured(0.25, 0.12),
            measured(-0.05, 0.15),
            measured(0.02, 0.1),
        ];
        let mut rng = SmallRng::seed_from_u64(1);
        let mut mass = 0.0;
        let mut real = 0.0;
        let mut sum = 0.0;
        for _ in 0..100_000 {
            let [share, spread, lean] =
                [&SHARES[..], &SPREADS, &LEANS].map(|it| *it.choose(&mut rng).unwrap());
            let effects = [(); 3].map(|()| {
                let standard: f64 = (0..12).map(|_| rng.random::<f64>() - 0.5).sum();
                f64::from(rng.random_bool(share))
                    * (lean + standard)
                    * spread
                    * constants.effect_size
            });
            let densities = measurements
                .iter()
                .zip(effects)
                .map(|(it, effect)| it.estimate.density(effect));
            let weight: f64 = densities.product();
            mass += weight;
            real += weight * f64::from(effects[0] != 0.0);
            sum += weight * effects[0];
        }
        let posterior = Prior::learned(&measurements, 1.0, &constants).posterior(&measurements[0]);
        assert!(
            (posterior.real - real / mass).abs() < 0.01,
            "{posterior:?} {}",
            real / mass
        );
        assert!((posterior.moments().mean - sum / mass).abs() < 0.003);
    }

    #[test]
    fn many_idle_edits_make_a_lucky_one_doubtful() {
        let lucky = measured(0.2, 0.1);
        let real_among = |idle| {
            let all = [vec![lucky], vec![measured(0.0, 0.1); idle]].concat();
            Prior::learned(&all, 1.0, &Constants::default())
                .posterior(&lucky)
                .real
        };
        assert!(
            real_among(0) > 0.8 && real_among(20) < 0.25,
            "{} {}",
            real_among(0),
            real_among(20)
        );
    }
}
