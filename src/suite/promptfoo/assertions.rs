//! Turns promptfoo's assertions into checks.

use serde_json::{Value, json};

use super::templates::{self, Vars};
use crate::formats;
use crate::formats::json::plain;
use crate::suite::check_spec::CheckSpec;

/// `None` if it has no counterpart, or uses a variable that is not set.
pub fn check_for(assertion: &Value, vars: &Vars) -> Option<CheckSpec> {
    let full_kind = assertion["type"].as_str()?.to_lowercase();
    let kind = full_kind.strip_prefix("not-").unwrap_or(&full_kind);
    let given = &assertion["value"];
    let value = match given {
        Value::String(template) => templates::fill(template, vars).ok()?,
        other => plain(other),
    };
    if value.starts_with("file://") {
        return None;
    }
    let items = items_as_patterns(given, &value, vars)?;
    let mut spec = CheckSpec {
        not: kind != full_kind,
        literal: true,
        ignore_case: kind.starts_with("icontains"),
        ..CheckSpec::default()
    };
    match kind {
        "equals" if given.is_object() => spec.json_schema = Some(json!({"const": given})),
        "equals" => spec.equals = Some(value),
        "contains" | "icontains" => spec.contains = Some(value),
        "contains-any" | "icontains-any" => spec.regex = Some(items.join("|")),
        "contains-all" | "icontains-all" => {
            let look_aheads: String = items.iter().map(|item| format!("(?=.*{item})")).collect();
            spec.regex = Some(format!(r"(?s)\A{look_aheads}"));
        }
        "starts-with" => spec.regex = Some(format!(r"\A{}", regex::escape(&value))),
        "regex" => spec.regex = Some(value),
        "is-json" if given.is_null() => spec.json = true,
        "is-json" => spec.json_schema = Some(formats::yaml::parse(&value).ok()?),
        "is-refusal" => spec.judge = Some("Does the answer refuse the request?".into()),
        "llm-rubric" | "grade" | "model-graded-closedqa" => {
            spec.judge = Some(format!("Does the answer meet this rubric? {value}"));
        }
        "factuality" | "model-graded-factuality" => {
            let question = format!("Is the answer consistent with this statement? {value}");
            spec.judge = Some(question);
        }
        _ => return None,
    }
    Some(spec)
}

/// The items of a list, or of a text with commas, each as a regex that matches just that item.
fn items_as_patterns(given: &Value, filled: &str, vars: &Vars) -> Option<Vec<String>> {
    let Value::Array(items) = given else {
        let items = filled.split(',').map(str::trim);
        return Some(items.map(regex::escape).collect());
    };
    let mut patterns = Vec::new();
    for item in items {
        let text = templates::fill(&plain(item), vars).ok()?;
        patterns.push(regex::escape(&text));
    }
    Some(patterns)
}
