//! The one fan-out: versions of a skill and cases go in, graded outputs come out.

mod bench;
mod code_checks;
mod command_checks;
mod graders;
mod judge;
mod lab;
mod measure;
mod rollout;
mod sheet;
mod subject;
mod verdict;
mod version;

pub use bench::{Batch, Bench, Order};
pub use lab::{Allowance, Lab, Progress, Watcher};
pub use measure::Measurement;
pub use rollout::{Grade, Rollout};
pub use sheet::Sheet;
pub use subject::{Subject, some_names};
pub use version::{Linked, Version};
