//! The keep decision, free of I/O so that it can be simulated. `docs/race.md` explains the model.
//!
//! ```
//! use skillrace::race::{Aim, Decision, Evidence, Pace, Race, Rule, Sample, Step, Terms};
//!
//! // Twenty cases with two checks each. The skill always fails the second check.
//! let run = |cases: Vec<usize>, is_mended: bool| -> Vec<Sample> {
//!     let results = vec![Some(true), Some(is_mended)];
//!     let sample = |case| Sample { id: case as i64, case, results: results.clone() };
//!     cases.into_iter().map(sample).collect()
//! };
//! let mut evidence = Evidence::new(vec![vec![0, 1]; 20]);
//! evidence.observe(&run((0..20).collect(), false));
//!
//! // An edit that mends it is kept after a few rounds.
//! let terms = Terms { rule: Rule::Race, round: 5, repeats: true };
//! let mut race = Race::new(&evidence, terms, Aim { targets: vec![1], ..Aim::default() });
//! let pace = Pace { per_iteration: 20.0, proposal: 5.0 };
//! let decision = loop {
//!     match race.next(&evidence, pace, f64::INFINITY) {
//!         Step::Run(cases) => race.observe(&evidence, &run(cases, true)),
//!         Step::Decide(decision) => break decision,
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
mod stepper;
mod trial;

use serde::{Deserialize, Serialize};

pub use evidence::Evidence;
pub use posterior::GainPosterior;
pub use sample_budget::{FinalTest, SampleBudget};
pub use stepper::{Race, Step, Terms};
pub use trial::Trial;

/// How an edit is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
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
