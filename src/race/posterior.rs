//! An edit's net gain over all checks, as a few numbers to decide on.

use serde::{Deserialize, Serialize};

use super::effect::Effects;

/// Outcomes rarer than this are merged, which bounds the work however many checks there are.
const RARE: f64 = 1e-3;
/// A change of fewer points than this is neither a gain nor a loss.
const NOTICEABLE: f64 = 0.25;

/// What an edit is believed to be worth, in points.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GainPosterior {
    /// The expected gain.
    pub mean: f64,
    /// What dropping the edit is expected to forgo.
    pub upside: f64,
    /// What keeping it is expected to lose.
    pub downside: f64,
    /// The chance that it raises the score.
    pub gain_odds: f64,
    /// The chance that it lowers the score.
    pub loss_odds: f64,
}

impl GainPosterior {
    /// From each check's odds and gains by effect, less a `price` in points.
    pub(super) fn of<'a>(
        checks: impl Iterator<Item = (&'a Effects, &'a Effects)>,
        price: f64,
    ) -> Self {
        let mut outcomes = vec![(1.0, -price)];
        for (odds, gains) in checks {
            let (mut next, mut rare) = (Vec::new(), [(0.0, 0.0); 2]);
            for (so_far, gained) in outcomes {
                for (odds, gain) in odds.as_flattened().iter().zip(gains.as_flattened()) {
                    let (odds, gain) = (so_far * odds, gained + gain);
                    if odds >= RARE {
                        next.push((odds, gain));
                    } else {
                        let side = &mut rare[usize::from(gain > 0.0)];
                        *side = (side.0 + odds, side.1 + odds * gain);
                    }
                }
            }
            next.extend(
                rare.into_iter()
                    .filter(|side| side.0 > 0.0)
                    .map(|(odds, sum)| (odds, sum / odds)),
            );
            outcomes = next;
        }
        let expect =
            |of: &dyn Fn(f64) -> f64| outcomes.iter().map(|&(odds, gain)| odds * of(gain)).sum();
        Self {
            mean: expect(&|gain| gain),
            upside: expect(&|gain| gain.max(0.0)),
            downside: expect(&|gain| (-gain).max(0.0)),
            gain_odds: expect(&|gain| f64::from(gain + price > NOTICEABLE)),
            loss_odds: expect(&|gain| f64::from(gain + price < -NOTICEABLE)),
        }
    }
}
