//! Turns the rows of promptfoo's CSV into tests as its YAML has them.

use serde_json::{Map, Value, json};

use crate::suite::table::{Table, TableRow};

const ASSERTION_COLUMN: &str = "__expected";
/// In a cell, any other prefix is part of a text that the answer must equal.
const ASSERTION_TYPES: &str = "equals contains icontains contains-any contains-all icontains-any \
    icontains-all starts-with regex is-json contains-json is-xml contains-xml is-sql contains-sql \
    is-html is-refusal levenshtein rouge-n bleu gleu meteor cost latency perplexity javascript \
    python fn eval similar classifier moderation webhook llm-rubric grade g-eval factuality \
    model-graded-closedqa model-graded-factuality answer-relevance context-faithfulness \
    context-recall context-relevance select-best word-count";

pub fn is_its_table(table: &Table) -> bool {
    let mut names = table.header.iter();
    names.any(|name| name.starts_with(ASSERTION_COLUMN))
}

/// Each after the number of its line, as [`crate::formats::json::lines`] gives them.
pub fn tests_in(table: &Table) -> Vec<(usize, Value)> {
    let rows = table.rows.iter();
    rows.map(|row| (row.line, test_in(table, row))).collect()
}

fn test_in(table: &Table, row: &TableRow) -> Value {
    let mut vars = Map::new();
    let mut assertions = Vec::new();
    let mut options = Map::new();
    for (name, cell) in table.named_cells(row) {
        if name.starts_with(ASSERTION_COLUMN) && !cell.trim().is_empty() {
            assertions.push(assertion_in(cell.trim()));
        } else if let Some(option) = name.strip_prefix("__") {
            options.insert(option.into(), cell.into());
        } else {
            vars.insert(name.into(), cell.into());
        }
    }
    json!({"vars": vars, "assert": assertions, "options": options})
}

/// A cell is `type: value`, `type(threshold): value`, a script's address, or just a text.
fn assertion_in(cell: &str) -> Value {
    if cell.starts_with("file://") {
        return json!({"type": "javascript"});
    }
    let (prefix, value) = cell.split_once(':').unwrap_or((cell, ""));
    let kind = prefix.split('(').next().unwrap_or(prefix);
    let mut known = ASSERTION_TYPES.split_whitespace();
    if !known.any(|known| known == kind.trim_start_matches("not-")) {
        return json!({"type": "equals", "value": cell});
    }
    let value = if kind.ends_with("-any") || kind.ends_with("-all") {
        value.split(',').map(str::trim).collect()
    } else if value.trim().is_empty() {
        Value::Null
    } else {
        value.trim().into()
    };
    json!({"type": kind, "value": value})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_prefix_is_a_type() {
        for (cell, kind, value) in [
            ("Note: b", "equals", json!("Note: b")),
            ("not-contains: a: b", "not-contains", json!("a: b")),
            ("contains-any: a, b", "contains-any", json!(["a", "b"])),
            ("similar(0.8): a", "similar", json!("a")),
            ("is-json", "is-json", Value::Null),
        ] {
            assert_eq!(assertion_in(cell), json!({"type": kind, "value": value}));
        }
    }
}
