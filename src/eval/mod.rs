//! The one fan-out: versions of a skill and cases go in, graded outputs come out.

mod code_checks;
mod command_checks;
mod evaluator;
mod fan_out;
mod graders;
mod grading;
mod judge;
mod known_verdicts;
mod lab;
mod measure;
pub mod menu;
mod rollout;
mod scores;
mod shown_output;
mod subject;
mod verdict;
mod version;

pub use evaluator::Evaluator;
pub use fan_out::{Batch, Given, RolloutRequest};
pub use lab::{Allowance, Lab, Progress, Watcher};
pub use measure::Measurement;
pub use rollout::{Grade, Rollout};
pub use scores::Scores;
pub use shown_output::ShownOutput;
pub use subject::{Subject, some_names};
pub use version::{Linked, Version};
