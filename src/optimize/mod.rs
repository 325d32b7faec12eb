//! The loop: propose an edit, commit it, race it, keep or reset, and at the end test the result on
//! sealed cases. Start at `search.rs`.

mod baseline;
mod bump;
mod command;
mod commit_message;
mod copying;
mod deletion;
mod edit;
mod editable;
mod final_test;
mod guards;
mod history;
mod journal;
mod landing;
mod learning;
pub mod manual;
pub mod merge;
mod options;
mod pacing;
mod paragraphs;
mod preflight;
mod proposer;
mod racing;
mod record;
pub mod results;
mod results_file;
mod resume;
mod run_report;
mod sampler;
mod search;
mod setup;
mod target;
mod wording;

pub use command::{Finished, run};
pub use final_test::LAST;
pub use options::Options;
pub use record::{GivenLimits, Iteration};
pub use resume::limits_of_unfinished;
pub use run_report::RunReport;
pub use sampler::Stage;
