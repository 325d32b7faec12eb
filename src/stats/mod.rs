//! Scores, intervals and agreement. The case, not the check, is the unit: one output's checks fail
//! together.

mod agreement;
mod intervals;
mod paired;
mod power;
pub mod regression;
mod tally;

pub use agreement::{kappa, rank_agreement};
pub use intervals::{proportion, score};
pub use paired::{Paired, paired, paired_in_groups};
pub use power::detectable_gain;
pub use tally::{Estimate, Grid, Tally, grouped, pooled, total};
