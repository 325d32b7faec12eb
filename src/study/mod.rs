//! Measuring without editing: the CI gate, comparisons, audits, drift and triggers; and drafting a suite.

pub mod audit;
pub mod compare;
pub mod draft;
pub mod export;
pub mod gate;
mod probes;
pub mod shards;
pub mod status;
pub mod suggest;
pub mod triggers;
pub mod verify;
