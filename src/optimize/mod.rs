//! The loop: propose an edit, commit it, race it, keep or reset, and at the end test the result on
//! sealed cases. Start at `search.rs`.

mod baseline;
mod bump;
mod command;
mod commit_message;
mod copying;
mod deletion;
mod dry_run;
mod edit;
mod editable;
mod final_test;
mod forecast;
mod guards;
mod history;
mod journal;
mod landing;
mod learning;
pub mod manual;
pub mod merge;
mod notes;
mod options;
mod pacing;
mod paragraphs;
mod preflight;
mod proposer;
mod pruning;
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
mod usual_costs;
mod wording;

pub use command::{Finished, run};
pub use dry_run::{DryRun, dry_run};
pub use final_test::LAST;
pub use options::Options;
pub use record::{GivenLimits, Iteration};
pub use resume::limits_of_unfinished;
pub use run_report::RunReport;
pub use sampler::Stage;
