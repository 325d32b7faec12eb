//! Turns promptfoo's assertions into checks.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::files::FILE_PREFIX;
use super::lists;
use super::templates::{self, Vars};
use crate::formats;
use crate::formats::json::plain;
use crate::suite::check_spec::CheckSpec;

/// The error says why there is none, in words that follow the assertion's name.
pub fn check_for(assertion: &Value, vars: &Vars) -> Result<CheckSpec> {
    let full_kind = plain(&assertion["type"]).to_lowercase();
    let kind = full_kind.strip_prefix("not-").unwrap_or(&full_kind);
    let given = &filled(&assertion["value"], vars)?;
    let value = plain(given);
    let mut spec = CheckSpec {
        not: kind != full_kind,
        literal: true,
        ignore_case: kind.starts_with("icontains"),
        ..CheckSpec::default()
    };
    match kind {
        "equals" if given.is_object() || given.is_array() => {
            spec.json_schema = Some(json!({"const": given}));
        }
        "equals" | "contains" | "icontains" | "starts-with" | "regex" if given.is_null() => {
            bail!("has no value")
        }
        "contains" | "icontains" | "starts-with" | "regex" if given.is_array() => {
            bail!("takes one text, and not a list")
        }
        "equals" => spec.equals = Some(value),
        "contains" | "icontains" => spec.contains = Some(value),
        "contains-any" | "icontains-any" => spec.regex = Some(patterns_of(given)?.join("|")),
        "contains-all" | "icontains-all" => {
            let items = patterns_of(given)?;
            let look_aheads: String = items.iter().map(|item| format!("(?=.*{item})")).collect();
            spec.regex = Some(format!(r"(?s)\A{look_aheads}"));
        }
        "starts-with" => spec.regex = Some(format!(r"\A{}", regex::escape(&value))),
        "regex" => spec.regex = Some(value),
        "is-json" if given.is_null() => spec.json = true,
        "is-json" => {
            let schema = formats::yaml::parse(&value).ok();
            spec.json_schema = Some(schema.context("has a schema that cannot be read")?);
        }
        "is-refusal" => spec.judge = Some("Does the answer refuse the request?".into()),
        "llm-rubric" | "grade" | "model-graded-closedqa" => {
            spec.judge = Some(format!("Does the answer meet this rubric? {value}"));
        }
        "factuality" | "model-graded-factuality" => {
            let question = format!("Is the answer consistent with this statement? {value}");
            spec.judge = Some(question);
        }
        _ => bail!("has no counterpart"),
    }
    Ok(spec)
}

/// A text, or each text in a list, with the variables in it.
fn filled(given: &Value, vars: &Vars) -> Result<Value> {
    match given {
        Value::String(template) => {
            let is_file = template.starts_with(FILE_PREFIX) || template.starts_with("package:");
            ensure!(!is_file, "takes its value from a file or a script");
            let text = templates::fill(template, vars).context("cannot be filled in")?;
            Ok(text.into())
        }
        Value::Array(items) => items.iter().map(|item| filled(item, vars)).collect(),
        other => Ok(other.clone()),
    }
}

/// The items of a list, or of a text with commas, each as a regex that matches just that item.
fn patterns_of(given: &Value) -> Result<Vec<String>> {
    let items = match given {
        Value::Array(items) => items.iter().map(plain).collect(),
        text => lists::items_in(&plain(text)).context("cannot be read")?,
    };
    ensure!(!items.is_empty(), "has an empty list");
    Ok(items.iter().map(|item| regex::escape(item)).collect())
}
