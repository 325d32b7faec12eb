//! What to do with a skill, given tonight's results.

use serde::Serialize;

use crate::stats::{Estimate, Paired};
use crate::text::plural;

/// A skill that adds less than this is not worth its context.
const WORTH_KEEPING: f64 = 5.0;
/// Worth a look even where the past is too short to call it drift.
const LARGE_FALL: f64 = 40.0;
const GOOD_SCORE: f64 = 70.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Recommendation {
    Keep,
    Update,
    Deprecate,
    Retire,
}

#[derive(Default, Serialize)]
pub struct Measurements {
    pub score: Estimate,
    /// `None` the first time, and after every case has changed.
    pub against_history: Option<Paired>,
    /// The ids of the cases that scored lower than in the past.
    pub worse_cases: Vec<String>,
    /// How many checks gave an error.
    pub errors: usize,
    pub left_out: Vec<String>,
    pub against_no_skill: Paired,
    pub real_outputs: Option<Estimate>,
    pub drift: bool,
}

#[derive(Serialize)]
pub struct Advice {
    pub recommendation: Recommendation,
    pub reason: String,
}

impl Recommendation {
    fn because(self, reason: String) -> Advice {
        Advice {
            recommendation: self,
            reason,
        }
    }
}

/// The gravest finding decides.
pub fn advise(measured: &Measurements) -> Advice {
    use Recommendation::{Deprecate, Keep, Retire, Update};

    if let Some(history) = measured.against_history
        && (measured.drift || history.gain.value <= -LARGE_FALL)
    {
        return Update.because(format!(
            "its score fell from {:.1} to {:.1}, on {}",
            history.before,
            history.after,
            plural(measured.worse_cases.len(), "case")
        ));
    }
    let score = measured.score;
    let worth = measured.against_no_skill.gain;
    let adds = format!(
        "it adds {:+.1} points over no skill ({:+.1} to {:+.1})",
        worth.value, worth.low, worth.high
    );
    if worth.high < 0.0 {
        Retire.because(format!("the model does better without it: {adds}"))
    } else if worth.high < WORTH_KEEPING {
        Deprecate.because(format!("the model does about as well without it: {adds}"))
    } else if measured
        .real_outputs
        .is_some_and(|real| real.high < score.low)
    {
        let reason = "its real outputs score below the suite's, so the cases miss what it meets";
        Update.because(reason.into())
    } else if score.high < GOOD_SCORE {
        Update.because(format!("it scores only {:.1}; {adds}", score.value))
    } else if worth.low <= 0.0 {
        Keep.because(format!("too few cases to tell its worth: {adds}"))
    } else {
        Keep.because(adds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(value: f64) -> Estimate {
        Estimate {
            value,
            low: value - 5.0,
            high: value + 5.0,
        }
    }

    fn advice_for(score: f64, worth: f64, real_outputs: Option<f64>) -> Recommendation {
        let mut measured = Measurements {
            score: around(score),
            real_outputs: real_outputs.map(around),
            ..Measurements::default()
        };
        measured.against_no_skill.gain = around(worth);
        advise(&measured).recommendation
    }

    #[test]
    fn only_a_whole_interval_counts_against_a_skill() {
        assert_eq!(advice_for(90.0, -6.0, None), Recommendation::Retire);
        assert_eq!(advice_for(90.0, -1.0, None), Recommendation::Deprecate);
        assert_eq!(advice_for(90.0, 1.0, None), Recommendation::Keep);
        assert_eq!(advice_for(60.0, 20.0, None), Recommendation::Update);
        assert_eq!(advice_for(66.0, 20.0, None), Recommendation::Keep);
        assert_eq!(advice_for(90.0, 20.0, Some(70.0)), Recommendation::Update);
        assert_eq!(advice_for(90.0, 20.0, Some(85.0)), Recommendation::Keep);
    }
}
