//! Whether a version is worse than another, in at most two looks whose false alarms add up to under 5%.

use super::Paired;

/// How many times as many rollouts a second look adds.
pub const RETEST_FACTOR: usize = 3;

/// `Some(is_worse)` if one look settles it, and `None` if both versions should be run again.
pub fn first_look(result: &Paired) -> Option<bool> {
    (!(0.005..=0.4).contains(&result.p_worse)).then_some(result.p_worse < 0.005)
}

/// The answer from all results, when no more will come.
pub fn last_look(result: &Paired) -> bool {
    result.p_worse < 0.04
}
