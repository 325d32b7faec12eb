//! Results as people and programs read them. Text from models and users stays text in every view.

pub mod gate;
pub mod html;
pub mod junit;
pub mod library;
mod page;
pub mod run;
pub mod sarif;
pub mod study;

pub use page::Page;

use crate::stats::{Estimate, Paired};

fn score(estimate: Estimate) -> String {
    format!(
        "{:.1}% ({:.1} to {:.1})",
        estimate.value, estimate.low, estimate.high
    )
}

fn gain(estimate: Estimate) -> String {
    format!(
        "{:+.1} ({:+.1} to {:+.1})",
        estimate.value, estimate.low, estimate.high
    )
}

fn pct(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}%"))
}

fn change(result: &Paired) -> String {
    format!(
        "{} points, from {:.1}% to {:.1}%",
        gain(result.gain),
        result.before,
        result.after
    )
}
