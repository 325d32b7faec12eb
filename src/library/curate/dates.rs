//! Counts the days that a skill has lain idle.

use jiff::Timestamp;

/// Whole days.
pub fn days_between(earlier: Timestamp, later: Timestamp) -> i64 {
    later.duration_since(earlier).as_hours() / 24
}
