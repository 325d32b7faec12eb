//! The report of `triggers`.

use super::numbers::{change, score};
use super::page::Page;
use crate::stats::Estimate;
use crate::text::{self, plural};
use crate::triggers::{QueryResult, Triggered};

const MAX_QUERY_BYTES: usize = 100;

pub fn page(result: &Triggered, was_asked_to_suggest: bool) -> Page {
    let mut page = Page::default();
    let siblings = plural(result.siblings, "sibling");
    page.title(format!("{}: among {siblings}", result.name));
    page.text(format!(
        "Precision {}, recall {}, {}.",
        share(result.precision),
        share(result.recall),
        plural(result.errors, "error")
    ));
    let mistakes = result.queries.iter().filter(|query| is_mistake(query));
    let columns = ["kind", "fired", "stolen by", "query"];
    page.table("Mistakes", columns, mistakes.map(mistake_row));
    if let Some(suggestion) = &result.suggestion {
        let queries = if suggestion.is_sealed {
            "queries that took no part in the search"
        } else {
            "the same queries, too few to hold any back"
        };
        page.heading("The description that won the race");
        page.text(&suggestion.description);
        page.text(format!(
            "Right decisions on {queries}: {}.",
            change(&suggestion.test)
        ));
    } else if was_asked_to_suggest {
        page.text("No description beat the present one.");
    }
    page
}

fn share(estimate: Option<Estimate>) -> String {
    estimate.map_or("not measurable".into(), score)
}

fn is_mistake(query: &QueryResult) -> bool {
    let wanted = if query.should_trigger { query.runs } else { 0 };
    query.triggers != wanted
}

fn mistake_row(query: &QueryResult) -> [String; 4] {
    let kind = if query.should_trigger {
        "missed"
    } else {
        "false alarm"
    };
    let mut thieves = Vec::new();
    for (name, times) in &query.stolen_by {
        thieves.push(format!("{name} ({times})"));
    }
    [
        kind.into(),
        format!("{} of {}", query.triggers, query.runs),
        thieves.join(", "),
        text::one_line(&query.query, MAX_QUERY_BYTES),
    ]
}
