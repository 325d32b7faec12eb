//! An edit's net gain over all checks, as a few numbers to decide on.

use serde::{Deserialize, Serialize};

use super::effect::Effects;

/// Outcomes rarer than this are merged, which bounds the work however many checks there are.
const RARE: f64 = 1e-3;
/// A change of fewer points than this is neither a gain nor a loss.
const NOTICEABLE: f64 = 0.25;

/// What an edit is believed to be worth, in points. Its gain is the sum of its effects on all
/// checks, less the price of its tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GainPosterior {
    /// The expected gain: `E[gain]`.
    pub mean: f64,
    /// What dropping the edit is expected to forgo: `E[max(gain, 0)]`.
    pub upside: f64,
    /// What keeping it is expected to lose: `E[max(−gain, 0)]`.
    pub downside: f64,
    /// The probability that it raises the score noticeably, whatever its price.
    pub gain_probability: f64,
    /// The probability that it lowers the score noticeably, whatever its price.
    pub loss_probability: f64,
}

impl GainPosterior {
    /// From each check's probabilities and gains by effect, less a `price` in points. The effects
    /// on different checks are taken to be independent.
    pub(super) fn of<'a>(
        checks: impl Iterator<Item = (&'a Effects, &'a Effects)>,
        price: f64,
    ) -> Self {
        let mut totals = vec![PossibleGain {
            probability: 1.0,
            gain: -price,
        }];
        for (probabilities, gains) in checks {
            totals = add_check(&totals, probabilities, gains);
        }
        Self {
            mean: expectation(&totals, |gain| gain),
            upside: expectation(&totals, |gain| gain.max(0.0)),
            downside: expectation(&totals, |gain| (-gain).max(0.0)),
            gain_probability: expectation(&totals, |gain| f64::from(gain + price > NOTICEABLE)),
            loss_probability: expectation(&totals, |gain| f64::from(gain + price < -NOTICEABLE)),
        }
    }
}

struct PossibleGain {
    probability: f64,
    gain: f64,
}

/// Rare outcomes, which will count as one at their mean gain.
#[derive(Default)]
struct MergedGains {
    probability: f64,
    weighted_gain: f64,
}

/// Every total so far, joined with every effect on one more check.
fn add_check(
    totals: &[PossibleGain],
    probabilities: &Effects,
    gains: &Effects,
) -> Vec<PossibleGain> {
    let probabilities = probabilities.as_flattened();
    let gains = gains.as_flattened();
    let mut joined = Vec::new();
    // Merged apart, so that rare gains and rare losses do not cancel.
    let mut rare_losses = MergedGains::default();
    let mut rare_gains = MergedGains::default();
    for total in totals {
        for (effect_probability, effect_gain) in probabilities.iter().zip(gains) {
            let probability = total.probability * effect_probability;
            let gain = total.gain + effect_gain;
            if probability >= RARE {
                joined.push(PossibleGain { probability, gain });
                continue;
            }
            let merged = if gain > 0.0 {
                &mut rare_gains
            } else {
                &mut rare_losses
            };
            merged.probability += probability;
            merged.weighted_gain += probability * gain;
        }
    }
    for merged in [rare_losses, rare_gains] {
        if merged.probability > 0.0 {
            joined.push(PossibleGain {
                probability: merged.probability,
                gain: merged.weighted_gain / merged.probability,
            });
        }
    }
    joined
}

/// `Σ probability · value_of(gain)`
fn expectation(totals: &[PossibleGain], value_of: impl Fn(f64) -> f64) -> f64 {
    totals
        .iter()
        .map(|total| total.probability * value_of(total.gain))
        .sum()
}
