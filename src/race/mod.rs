//! The keep decision, free of I/O so that it can be simulated. `docs/model.md` has the statistics.
//!
//! ```
//! use skillrace::race::{Aim, Decision, Evidence, Race, Rule, Sample, Step, Terms};
//!
//! // Twenty cases with two checks each. The skill always fails the second check.
//! let run = |cases: Vec<usize>, is_mended: bool| -> Vec<Sample> {
//!     let results = vec![Some(true), Some(is_mended)];
//!     let sample = |case| Sample { id: case as i64, case, results: results.clone() };
//!     cases.into_iter().map(sample).collect()
//! };
//! let mut evidence = Evidence::new(vec![vec![0, 1]; 20], Terms::new(Rule::Race, 5, true));
//! evidence.observe(evidence.current(), &run((0..20).collect(), false));
//!
//! // An edit that mends it is kept after a round or two.
//! let race = Race::start(&mut evidence, Aim { targets: vec![1], ..Aim::default() });
//! let decision = loop {
//!     match race.next(&evidence, 20.0, f64::INFINITY) {
//!         Step::Run(round) => evidence.observe(race.version, &run(round.edited, true)),
//!         Step::Decide(decision) => break decision,
//!     }
//! };
//! assert_eq!(decision, Decision::Keep);
//! ```

mod choice;
mod constants;
mod evidence;
mod fit;
mod look;
mod posterior;
mod prior;
mod regression;
mod results;
mod sample_budget;
mod stepper;

use serde::{Deserialize, Serialize};

pub use constants::Constants;
pub use evidence::Evidence;
pub use look::{Look, Output, Shift};
pub use posterior::GainPosterior;
pub use sample_budget::{FinalTest, SampleBudget};
pub use stepper::{Race, Round, Step};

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

/// How races are run.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How an edit is judged.
    pub rule: Rule,
    /// The edit's outputs in one round.
    pub round: usize,
    /// Whether running a case again can give another result.
    pub repeats: bool,
    /// The numbers of the model.
    pub constants: Constants,
}

impl Terms {
    /// With the constants that the product uses.
    pub fn new(rule: Rule, round: usize, repeats: bool) -> Self {
        Self {
            rule,
            round,
            repeats,
            constants: Constants::default(),
        }
    }
}

/// The first version is 0, and each edit that is raced makes the next.
pub type VersionId = usize;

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
    /// The checks that it says it mends. With none, it may be about any.
    pub targets: Vec<usize>,
    /// The ids of the failures that its author saw.
    pub shown: Vec<i64>,
    /// It follows a broad look, and may mend several kinds of case.
    pub is_broad: bool,
    /// The tokens that it adds; below zero if it shortens the skill.
    pub tokens: i64,
    /// It only removes text, and so needs only to do no harm.
    pub is_deletion: bool,
}

impl Aim {
    fn is_at(&self, check: usize) -> bool {
        self.targets.is_empty() || self.targets.contains(&check)
    }
}

/// The end of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The edit becomes part of the current skill.
    Keep,
    /// The current skill stays as it is.
    Drop,
}
