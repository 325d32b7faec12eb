//! The keep decision, free of I/O so that it can be simulated. `docs/race.md` explains the model.
//!
//! ```
//! use skillrace::race::{Aim, Decision, Evidence, Pace, Rule, Sample, Trial};
//!
//! // Twenty cases with two checks each. The skill always fails the second check.
//! let sample = |case: usize, mended: bool| Sample { id: case as i64, case, results: vec![Some(true), Some(mended)] };
//! let mut evidence = Evidence::new(vec![vec![0, 1]; 20]);
//! evidence.observe(&(0..20).map(|case| sample(case, false)).collect::<Vec<_>>());
//!
//! // An edit that mends it is kept after a few rounds.
//! let mut trial = Trial::new(&evidence, Rule::Race, Aim { targets: vec![1], ..Aim::default() });
//! let pace = Pace { per_iteration: 20.0, proposal: 5.0 };
//! let decision = loop {
//!     let round: Vec<_> = trial.next_round(&evidence, 5, true).into_iter().map(|case| sample(case, true)).collect();
//!     trial.observe(&evidence, &round);
//!     if let Some(decision) = trial.decide(&evidence, pace) {
//!         break decision;
//!     }
//! };
//! assert_eq!(decision, Decision::Keep);
//! ```

mod effect;
mod evidence;
mod lineage;
mod posterior;
mod record;
mod sample_budget;
mod trial;

use serde::{Deserialize, Serialize};

pub use evidence::Evidence;
pub use posterior::GainPosterior;
pub use sample_budget::{FinalTest, SampleBudget};
pub use trial::Trial;

/// How an edit is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// Sample until the evidence is clear.
    #[default]
    Race,
    /// One round; keep if it scores above the best so far.
    Classic,
}

/// One graded output.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The caller's name for the output.
    pub id: i64,
    /// The case's place in the layout given to [`Evidence::new`].
    pub case: usize,
    /// For each of the case's checks: passed, failed, or `None` for an error.
    pub results: Vec<Option<bool>>,
}

/// What is known of an edit before it is run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Aim {
    /// The checks that it says it mends.
    pub targets: Vec<usize>,
    /// The ids of the outputs that its author saw.
    pub shown: Vec<i64>,
    /// The tokens that it adds; below zero if it shortens the skill.
    pub tokens: i64,
    /// It only removes text, and so needs only to do no harm.
    pub is_deletion: bool,
    /// There are no other cases to hold it to, so mending the ones that its author saw is the gain that is sought.
    pub is_on_all_cases: bool,
}

/// What the search can afford, in rollouts.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// What is left, divided by the iterations left.
    pub per_iteration: f64,
    /// The price of the next proposal.
    pub proposal: f64,
}

/// The end of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The edit becomes part of the current skill.
    Keep,
    /// The current skill stays as it is.
    Drop,
}
