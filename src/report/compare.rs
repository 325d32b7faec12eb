//! The report of `compare`.

use super::numbers::{gain, score};
use super::page::Page;
use crate::compare::{Comparison, ComparisonCell};
use crate::text::usd;

const COLUMNS: [&str; 7] = [
    "model",
    "suite",
    "version",
    "score",
    "gain",
    "cost/output",
    "tokens in / out",
];

pub fn page(comparison: &Comparison) -> Page {
    let spent = usd(comparison.spent_usd);
    let mut page = Page::default();
    page.title(format!("{}: comparison", comparison.name));
    page.text(format!(
        "Scores and gains have 95% intervals. Spent {spent}."
    ));
    page.table("", COLUMNS, comparison.cells.iter().map(row));
    page.list("Findings", &comparison.findings);
    page
}

fn row(cell: &ComparisonCell) -> [String; 7] {
    [
        cell.model.clone(),
        cell.suite.clone(),
        cell.version.clone(),
        score(cell.score),
        cell.gain.map_or("base".into(), gain),
        usd(cell.usd_per_output),
        format!("{} / {}", cell.input_tokens, cell.output_tokens),
    ]
}
