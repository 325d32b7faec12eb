//! How often this run's edits have mended and harmed, learned as it goes.

use std::array::from_fn;

use super::effect::{self, Effects};

const FIRST_MEND_RATE: f64 = 0.42;
const FIRST_HARM_RATE: f64 = 0.28;
/// The first rates count as this many edits.
const PRIOR_EDITS: f64 = 10.0;
const MEMORIZE_RATE: f64 = 0.15;
const WIDE_MENDS: f64 = 0.15;
const WHOLE_MENDS: f64 = 0.03;
const WIDE_HARMS: f64 = 0.2;
const DELETION_MEND_RATE: f64 = 0.15;
const DELETION_HARM_RATE: f64 = 0.5;

/// One check's share of an edit's chances.
#[derive(Clone, Copy)]
pub struct Exposure {
    pub to_mend: f64,
    pub to_memorize: f64,
    pub to_harm: f64,
    pub is_deletion: bool,
}

#[derive(Clone, Copy)]
pub struct TrackRecord {
    mend_rate: f64,
    harm_rate: f64,
}

impl TrackRecord {
    /// From each check's exposure to each edit, and the odds of what came of it.
    pub fn of<'a>(outcomes: impl Iterator<Item = (Exposure, &'a Effects)>) -> Self {
        let (mut mends, mut harms) = (PRIOR_EDITS * FIRST_MEND_RATE, PRIOR_EDITS * FIRST_HARM_RATE);
        let mut edits = PRIOR_EDITS;
        for (exposure, odds) in outcomes.filter(|(exposure, _)| !exposure.is_deletion) {
            mends += odds[2..].as_flattened().iter().sum::<f64>();
            harms += harm_odds(odds);
            edits += exposure.to_harm;
        }
        Self {
            mend_rate: mends / edits,
            harm_rate: harms / edits,
        }
    }

    /// The odds of each effect before the edit is run.
    pub fn prior(&self, exposure: Exposure) -> Effects {
        let rates = if exposure.is_deletion {
            (DELETION_MEND_RATE, DELETION_HARM_RATE)
        } else {
            (self.mend_rate, self.harm_rate)
        };
        let (mend, harm) = (
            (rates.0 * exposure.to_mend).min(0.7),
            (rates.1 * exposure.to_harm).min(0.7),
        );
        let (memorize, narrow) = (
            MEMORIZE_RATE * exposure.to_memorize,
            1.0 - WIDE_MENDS - WHOLE_MENDS,
        );
        let mends = [
            1.0 - mend - memorize,
            memorize,
            mend * narrow,
            mend * WIDE_MENDS,
            mend * WHOLE_MENDS,
        ];
        let harms = [1.0 - harm, harm * (1.0 - WIDE_HARMS), harm * WIDE_HARMS];
        from_fn(|mend| from_fn(|harm| mends[mend] * harms[harm]))
    }
}

pub fn harm_odds(odds: &Effects) -> f64 {
    effect::sum(odds) - odds.iter().map(|mend| mend[0]).sum::<f64>()
}
