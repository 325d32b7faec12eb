//! One version's result on one model with one suite.

use serde::Serialize;

use crate::stats::Estimate;

#[derive(Serialize)]
pub struct ComparisonCell {
    pub version: String,
    pub model: String,
    pub suite: String,
    pub score: Estimate,
    /// Over the first version, case by case.
    pub gain: Option<Estimate>,
    /// What one output cost to generate, whenever that was.
    pub usd_per_output: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}
