//! How scores and gains are written in every report.

use crate::stats::{Estimate, Paired};

pub fn score(estimate: Estimate) -> String {
    format!(
        "{:.1}% ({:.1} to {:.1})",
        estimate.value, estimate.low, estimate.high
    )
}

pub fn gain(estimate: Estimate) -> String {
    format!(
        "{:+.1} ({:+.1} to {:+.1})",
        estimate.value, estimate.low, estimate.high
    )
}

pub fn pct(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}%"))
}

pub fn change(result: &Paired) -> String {
    format!(
        "{} points, from {:.1}% to {:.1}%",
        gain(result.gain),
        result.before,
        result.after
    )
}
