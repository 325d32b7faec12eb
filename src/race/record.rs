//! How often this run's edits have mended and harmed, learned as it goes.

use super::effect::{self, Effects, FIRST_GENERAL_MEND, HARMS, MENDS, NO_HARM};

// How often an edit is taken to mend and to harm before any has been tried.
const FIRST_MEND_RATE: f64 = 0.42;
const FIRST_HARM_RATE: f64 = 0.28;
/// The first rates count as this many edits.
const PRIOR_EDITS: f64 = 10.0;
/// How often an edit mends only the cases that were shown.
const MEMORIZE_RATE: f64 = 0.15;
// The shares of mends and of harms that are of each kind.
const WIDE_MENDS: f64 = 0.15;
const WHOLE_MENDS: f64 = 0.03;
const NARROW_MENDS: f64 = 1.0 - WIDE_MENDS - WHOLE_MENDS;
const WIDE_HARMS: f64 = 0.2;
const NARROW_HARMS: f64 = 1.0 - WIDE_HARMS;
/// However good or bad the record, a mend or a harm is never taken for granted.
const MAX_PRIOR: f64 = 0.7;
/// Deletions are unlike other edits, so they neither use the run's record nor add to it.
const DELETION_RECORD: TrackRecord = TrackRecord {
    mend_rate: 0.15,
    harm_rate: 0.5,
};

/// One check's share of an edit's chances to mend, to memorize and to harm.
#[derive(Clone, Copy)]
pub struct Exposure {
    pub to_mend: f64,
    pub to_memorize: f64,
    pub to_harm: f64,
    pub is_deletion: bool,
}

/// How many checks an edit is expected to mend, and to harm.
#[derive(Clone, Copy)]
pub struct TrackRecord {
    mend_rate: f64,
    harm_rate: f64,
}

impl TrackRecord {
    /// From each check's exposure to each edit, and the probabilities of what came of it:
    /// `rate = (PRIOR_EDITS · first rate + Σ probability) / (PRIOR_EDITS + edits)`.
    pub fn of<'a>(outcomes: impl Iterator<Item = (Exposure, &'a Effects)>) -> Self {
        let mut mends = PRIOR_EDITS * FIRST_MEND_RATE;
        let mut harms = PRIOR_EDITS * FIRST_HARM_RATE;
        let mut edits = PRIOR_EDITS;
        for (exposure, posterior) in outcomes {
            if exposure.is_deletion {
                continue;
            }
            mends += mend_probability(posterior);
            harms += harm_probability(posterior);
            // These shares sum to 1 over an edit's checks, so each edit counts once.
            edits += exposure.to_harm;
        }
        Self {
            mend_rate: mends / edits,
            harm_rate: harms / edits,
        }
    }

    /// The probability of each effect on one check before the edit is run: `P(mend) · P(harm)`.
    pub fn prior(&self, exposure: Exposure) -> Effects {
        let record = if exposure.is_deletion {
            &DELETION_RECORD
        } else {
            self
        };
        let p_mend = (record.mend_rate * exposure.to_mend).min(MAX_PRIOR);
        let p_harm = (record.harm_rate * exposure.to_harm).min(MAX_PRIOR);
        let p_memorize = MEMORIZE_RATE * exposure.to_memorize;
        // Both are in the order of the kernels.
        let mends: [f64; MENDS] = [
            1.0 - p_mend - p_memorize,
            p_memorize,
            p_mend * NARROW_MENDS,
            p_mend * WIDE_MENDS,
            p_mend * WHOLE_MENDS,
        ];
        let harms: [f64; HARMS] = [1.0 - p_harm, p_harm * NARROW_HARMS, p_harm * WIDE_HARMS];
        mends.map(|mend| harms.map(|harm| mend * harm))
    }
}

/// The probability that the edit mended more than the cases that were shown.
fn mend_probability(posterior: &Effects) -> f64 {
    posterior[FIRST_GENERAL_MEND..].as_flattened().iter().sum()
}

/// The probability that the edit did any harm.
pub fn harm_probability(posterior: &Effects) -> f64 {
    let p_harmless: f64 = posterior.iter().map(|by_harm| by_harm[NO_HARM]).sum();
    effect::sum(posterior) - p_harmless
}
