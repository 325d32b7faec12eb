//! What a comparison's scores say, in sentences.

use super::cell::ComparisonCell;
use crate::stats::{self, Estimate};

/// Kendall's tau from which two rankings count as alike: one pair in ten may be swapped.
const ALIKE_TAU: f64 = 0.79;

/// One cell for each version, on one model with one suite.
pub type Ranking = Vec<ComparisonCell>;

/// A version's gain over the first, and where it was measured.
struct PlacedGain<'a> {
    cell: &'a ComparisonCell,
    gain: Estimate,
}

pub fn of(rankings: &[Ranking]) -> Vec<String> {
    let mut findings = Vec::new();
    let versions = rankings.first().map_or(0, Vec::len);
    if versions < 2 {
        return findings;
    }
    for (at, first) in rankings.iter().enumerate() {
        for second in &rankings[at + 1..] {
            if first[0].model == second[0].model {
                findings.push(agreement(first, second));
            }
        }
    }
    for version in 1..versions {
        findings.extend(carry_over(rankings, version));
    }
    findings
}

/// Whether two suites put the versions in the same order.
fn agreement(first: &Ranking, second: &Ranking) -> String {
    let pairs = first.iter().zip(second);
    let scores: Vec<_> = pairs.map(|(a, b)| (a.score.value, b.score.value)).collect();
    let verdict = match stats::rank_agreement(&scores) {
        None => "cannot be compared, since one scores all versions the same".into(),
        Some(tau) => format!(
            "rank the versions {} (Kendall's tau {tau:.2})",
            likeness(tau)
        ),
    };
    let model = &first[0].model;
    format!(
        "On {model}, {} and {} {verdict}.",
        first[0].suite, second[0].suite
    )
}

fn likeness(tau: f64) -> &'static str {
    if tau > ALIKE_TAU {
        "alike"
    } else if tau > 0.0 {
        "partly alike"
    } else {
        "differently"
    }
}

/// Whether a version's clearest gain holds on each other model and suite, the cheapest first.
fn carry_over(rankings: &[Ranking], version: usize) -> Vec<String> {
    let label = &rankings[0][version].version;
    let base = &rankings[0][0].version;
    let mut gains = Vec::new();
    for ranking in rankings {
        let cell = &ranking[version];
        if let Some(gain) = cell.gain {
            gains.push(PlacedGain { cell, gain });
        }
    }
    gains.sort_by(|a, b| a.cell.usd_per_output.total_cmp(&b.cell.usd_per_output));

    let proven = (0..gains.len()).filter(|&at| gains[at].gain.low > 0.0);
    let Some(best) = proven.max_by(|&a, &b| gains[a].gain.low.total_cmp(&gains[b].gain.low)) else {
        return vec![format!(
            "`{label}` shows no proven gain over `{base}` on any model or suite."
        )];
    };
    let mut findings = vec![format!(
        "`{label}` gains {:.1} points over `{base}` on {}.",
        gains[best].gain.value,
        place(gains[best].cell, &gains)
    )];
    for (at, other) in gains.iter().enumerate() {
        if at != best {
            findings.push(format!(
                "That gain {} {} ({:+.1}).",
                fate(other.gain),
                place(other.cell, &gains),
                other.gain.value
            ));
        }
    }
    findings
}

fn fate(gain_elsewhere: Estimate) -> &'static str {
    if gain_elsewhere.low > 0.0 {
        "carries over to"
    } else if gain_elsewhere.high < 0.0 {
        "turns into a loss on"
    } else {
        "is not shown to carry over to"
    }
}

fn place(cell: &ComparisonCell, cheapest_first: &[PlacedGain]) -> String {
    let mut others = cheapest_first.iter().map(|other| other.cell);
    let has_dearer_rival =
        others.any(|other| other.model != cell.model && other.usd_per_output > cell.usd_per_output);
    if cell.model == cheapest_first[0].cell.model && has_dearer_rival {
        format!("{}, the cheapest model, with {}", cell.model, cell.suite)
    } else {
        format!("{} with {}", cell.model, cell.suite)
    }
}
