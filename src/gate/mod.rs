//! `eval`: a score, and whether it passes the gates that were asked for. Green means tested and
//! unharmed: what could not be tested is an error, never a pass.

mod contender;
mod select;
pub mod shards;
mod verdict;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use contender::Contender;
pub use select::{Unusable, select};
pub use verdict::{Scored, judge};

use crate::eval::Scores;
use crate::stats::regression::{Bar, DEFAULT_TOLERANCE};

/// The chance that a whole command is red although no case's pass rate changed.
const FALSE_ALARMS: f64 = 0.05;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub repeats: usize,
    pub min_score: Option<f64>,
    pub against: Option<String>,
    #[serde(default = "default_tolerance")]
    pub tolerance: f64,
    pub without_skill: bool,
}

fn default_tolerance() -> f64 {
    DEFAULT_TOLERANCE
}

impl Gate {
    /// Whether anything can fail.
    pub fn is_asked_for(&self) -> bool {
        self.min_score.is_some() || self.against.is_some()
    }

    /// The bar for each of this many comparisons, which share the false alarms (Bonferroni).
    pub fn bar(&self, comparisons: usize) -> Bar {
        Bar {
            tolerance: self.tolerance,
            false_alarms: FALSE_ALARMS / comparisons.max(1) as f64,
        }
    }
}

/// A skill's results before any gate is applied. Shards save these, and they add up.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub name: String,
    /// The hash of all that must be the same in every shard.
    pub conditions: String,
    pub case_ids: Vec<String>,
    /// For each case, the first of its near-duplicates.
    #[serde(default)]
    pub groups: Vec<usize>,
    pub now: Scores,
    /// The version to hold up against, unless the skill is new or the same.
    pub earlier: Option<Scores>,
    /// The model would be given the same skill as at the revision.
    #[serde(default)]
    pub is_same: bool,
    /// For each further look: more results of `now`, then of `earlier`.
    pub retest: Vec<Scores>,
    pub without: Option<Scores>,
    /// By case: why its first imperfect output fell short.
    pub reasons: BTreeMap<usize, String>,
    /// What the suite's file holds that was not run.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// Why a pass would not mean that the change was tested.
    #[serde(default)]
    pub untested: Vec<String>,
    /// Why the results are missing or incomplete.
    pub halt: Option<String>,
    /// The cause of that is in the skill, its suite or its history, not in a provider or a limit.
    #[serde(default)]
    pub is_bad_input: bool,
}
