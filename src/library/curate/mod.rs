//! The curator. It plans by default, acts only on evidence, and never deletes.

mod apply;
pub mod archive;
mod dates;
mod evidence;
mod folder;
mod homes;
mod idleness;
mod inventory;
mod merging;
mod names;
mod overlap;
mod plan;
mod planning;
mod protection;
mod referrers;
mod surroundings;
mod transcripts;
mod usage;

pub use apply::apply;
pub use inventory::Inventory;
pub use plan::{Action, Assessment, CurationPlan, Proposal, State};
pub use planning::plan;
