//! An edit's net gain over all checks, as a few numbers to decide on.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Continuous, ContinuousCDF};

use super::prior::Effect;
use super::regression::Normal;

/// With more ways than this for the checks to be moved or not, the rarest are merged.
const MAX_OUTCOMES: usize = 64;
/// A change of fewer points than this is neither a gain nor a loss.
const NOTICEABLE: f64 = 0.25;
/// See [`GainPosterior::chance_of_gain`].
const DOUBT: f64 = 1.5;

/// What an edit is believed to be worth, in points. Its gain is the sum of its effects on all
/// checks, less its price.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GainPosterior {
    /// The expected gain: `E[gain]`.
    pub mean: f64,
    /// What dropping the edit is expected to forgo: `E[max(gain, 0)]`.
    pub upside: f64,
    /// What keeping it is expected to lose: `E[max(−gain, 0)]`.
    pub downside: f64,
    /// The probability that it is worth its price: `P(gain > 0)`.
    pub worth_probability: f64,
    /// The probability that it raises the score noticeably, whatever its price.
    pub gain_probability: f64,
    /// The probability that it lowers the score noticeably, whatever its price.
    pub loss_probability: f64,
}

/// One way for the checks to be moved or not.
#[derive(Clone, Copy)]
struct Outcome {
    probability: f64,
    points: Normal,
}

impl GainPosterior {
    /// From each check's effect and the points that the whole check is worth. The effects on
    /// different checks are taken to be independent.
    pub(super) fn of(checks: impl Iterator<Item = (Effect, f64)>, price: f64) -> Self {
        let mut outcomes = vec![Outcome {
            probability: 1.0,
            points: Normal::default(),
        }];
        for (effect, worth) in checks {
            add_check(&mut outcomes, effect, worth);
        }
        let standard = statrs::distribution::Normal::standard();
        let mut posterior = Self::default();
        for Outcome {
            probability,
            points,
        } in outcomes
        {
            // Where no check is moved, the gain is certain.
            let deviation = points.variance.sqrt().max(1e-9);
            let chance_above = |bar: f64| standard.cdf((points.mean - bar) / deviation);
            let net = points.mean - price;
            let upside = net * chance_above(price) + deviation * standard.pdf(net / deviation);
            posterior.mean += probability * net;
            posterior.upside += probability * upside;
            posterior.downside += probability * (upside - net);
            posterior.worth_probability += probability * chance_above(price);
            posterior.gain_probability += probability * chance_above(NOTICEABLE);
            posterior.loss_probability += probability * (1.0 - chance_above(-NOTICEABLE));
        }
        posterior
    }

    /// The chance of a gain on new cases, which is what reports show. The model is hopeful, since
    /// that makes the better search, and it knows only the cases that were raced. So its odds are
    /// tempered, by as much as the simulation shows to be right.
    pub fn chance_of_gain(self) -> f64 {
        let for_it = self.gain_probability.sqrt();
        let against = (1.0 - self.gain_probability).max(0.0).sqrt();
        for_it / (for_it + DOUBT * against)
    }
}

fn add_check(outcomes: &mut Vec<Outcome>, effect: Effect, worth: f64) {
    let mut moved = outcomes.clone();
    for outcome in &mut moved {
        outcome.probability *= effect.real;
        outcome.points.mean += worth * effect.size.mean;
        outcome.points.variance += worth * worth * effect.size.variance;
    }
    for outcome in outcomes.iter_mut() {
        outcome.probability *= 1.0 - effect.real;
    }
    outcomes.append(&mut moved);
    outcomes.retain(|outcome| outcome.probability > 0.0);
    if outcomes.len() > MAX_OUTCOMES {
        outcomes.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let rare = outcomes.split_off(MAX_OUTCOMES - 1);
        outcomes.push(merged(&rare));
    }
}

/// One outcome with the probability, the mean and the variance of several.
fn merged(outcomes: &[Outcome]) -> Outcome {
    let probability: f64 = outcomes.iter().map(|it| it.probability).sum();
    let average = |value: &dyn Fn(Normal) -> f64| {
        outcomes
            .iter()
            .map(|it| it.probability * value(it.points))
            .sum::<f64>()
            / probability
    };
    let mean = average(&|points| points.mean);
    let variance = average(&|points| points.variance + (points.mean - mean).powi(2));
    Outcome {
        probability,
        points: Normal { mean, variance },
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_figures_are_those_of_drawing_each_checks_effect() {
        let mut rng = SmallRng::seed_from_u64(1);
        for checks in [1, 3, 9] {
            let effect = |_| Effect {
                real: rng.random_range(0.05..0.5),
                size: Normal {
                    mean: rng.random_range(-0.1..0.3),
                    variance: rng.random_range(0.001..0.02),
                },
            };
            let effects: Vec<Effect> = (0..checks).map(effect).collect();
            let worth = 100.0 / f64::from(checks);
            let mut draw = |effect: &Effect| {
                let standard: f64 = (0..12).map(|_| rng.random::<f64>() - 0.5).sum();
                f64::from(rng.random_bool(effect.real))
                    * worth
                    * (effect.size.mean + standard * effect.size.variance.sqrt())
            };
            let gains: Vec<f64> = (0..20_000)
                .map(|_| effects.iter().map(&mut draw).sum())
                .collect();
            let average = |value: fn(f64) -> f64| {
                gains.iter().map(|&gain| value(gain)).sum::<f64>() / 20_000.0
            };

            let posterior = GainPosterior::of(effects.iter().map(|&effect| (effect, worth)), 1.0);
            assert!((posterior.upside - average(|gain| (gain - 1.0).max(0.0))).abs() < 0.15);
            assert!((posterior.downside - average(|gain| (1.0 - gain).max(0.0))).abs() < 0.05);
            assert!(
                (posterior.gain_probability - average(|gain| f64::from(gain > NOTICEABLE))).abs()
                    < 0.015
            );
            assert!(
                (posterior.loss_probability - average(|gain| f64::from(gain < -NOTICEABLE))).abs()
                    < 0.015
            );
        }
    }
}
