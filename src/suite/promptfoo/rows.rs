//! Turns the rows of promptfoo's CSV into tests as its YAML has them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::files::FILE_PREFIX;
use super::lists;
use crate::suite::table::{Table, TableRow};
use crate::text;

const ASSERTION_COLUMN: &str = "__expected";
/// As of promptfoo 0.121. In a cell, any other prefix is part of a text that the answer must equal.
const ASSERTION_TYPES: &str = "agent-rubric answer-relevance bleu classifier contains \
    contains-all contains-any contains-html contains-json contains-sql contains-xml \
    context-faithfulness context-recall context-relevance conversation-relevance cost equals \
    factuality finish-reason g-eval gleu guardrails icontains icontains-all icontains-any is-html \
    is-json is-refusal is-sql is-valid-function-call is-valid-openai-function-call \
    is-valid-openai-tools-call is-xml javascript latency levenshtein llm-rubric meteor \
    model-graded-closedqa model-graded-factuality moderation perplexity perplexity-score pi python \
    regex rouge-n ruby search-rubric similar skill-used starts-with tool-call-f1 \
    trace-error-spans trace-span-count trace-span-duration trajectory:goal-success \
    trajectory:step-count trajectory:tool-args-match trajectory:tool-sequence trajectory:tool-used \
    webhook word-count";

/// `type`, `type: value` or `type(threshold): value`.
static TYPED_CELL: LazyLock<Regex> = LazyLock::new(|| {
    let types: Vec<&str> = ASSERTION_TYPES.split_whitespace().collect();
    let types = types.join("|");
    text::pattern(&format!(
        r"(?s)\A(?<type>(?:not-)?(?:{types}))(?:\([0-9.]+\))?(?::(?<value>.*))?\z"
    ))
});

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
    let mut test = json!({"vars": {}, "options": {}});
    let mut assertions = Vec::new();
    for (name, cell) in table.named_cells(row) {
        match name {
            _ if !name.starts_with("__") => test["vars"][name] = cell.into(),
            _ if cell.trim().is_empty() => {}
            _ if name.starts_with(ASSERTION_COLUMN) => assertions.push(assertion_in(cell.trim())),
            _ if name.starts_with("__metadata") => {}
            "__description" | "__metric" => {}
            "__prefix" => test["options"]["prefix"] = cell.into(),
            "__suffix" => test["options"]["suffix"] = cell.into(),
            "__threshold" => test["threshold"] = cell.into(),
            "__provideroutput" => test["providerOutput"] = cell.into(),
            // It is then named as left out, like any key that a test should not have.
            _ => test[name] = cell.into(),
        }
    }
    test["assert"] = assertions.into();
    test
}

/// A cell has a type, or is a script's address, or is just a text.
fn assertion_in(cell: &str) -> Value {
    let scripts = [FILE_PREFIX, "fn:", "eval:"];
    if scripts.iter().any(|start| cell.starts_with(start)) {
        return json!({"type": "javascript"});
    }
    if let Some(rubric) = cell.strip_prefix("grade:") {
        return json!({"type": "llm-rubric", "value": rubric.trim()});
    }
    let Some(found) = TYPED_CELL.captures(cell) else {
        return json!({"type": "equals", "value": cell});
    };
    let kind = &found["type"];
    let value = found.name("value").map_or("", |it| it.as_str().trim());
    if value.is_empty() {
        return json!({"type": kind, "value": null});
    }
    // A list is split before its variables are filled in, so their commas part nothing.
    let is_list = kind.ends_with("-any") || kind.ends_with("-all");
    if is_list && let Ok(items) = lists::items_in(value) {
        return json!({"type": kind, "value": items});
    }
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
            ("skill-used: a", "skill-used", json!("a")),
            (
                "not-trajectory:tool-used: a",
                "not-trajectory:tool-used",
                json!("a"),
            ),
            ("cost (net): 5", "equals", json!("cost (net): 5")),
            ("regex(es): a", "equals", json!("regex(es): a")),
            ("grade", "equals", json!("grade")),
            ("is-json", "is-json", Value::Null),
        ] {
            assert_eq!(assertion_in(cell), json!({"type": kind, "value": value}));
        }
    }
}
