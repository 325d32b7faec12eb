//! Drafts a suite's shared checks.

use anyhow::Result;
use serde_json::{Value, json};
use strum::VariantNames;

use super::drafter::{Drafter, MAX_FRUITLESS_CALLS};
use crate::formats::json::plain;
use crate::suite::{Check, CheckSpec, variables};
use crate::words;

const MIN_CHECKS: usize = 3;
const MAX_CHECKS: usize = 6;

/// The kinds that a model may draft, each named as its key in a suite.
#[derive(strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum CheckKind {
    Judge,
    Contains,
    Regex,
    MaxWords,
}

/// Each is as it would stand in a suite.
pub async fn draft(drafter: &Drafter<'_>) -> Result<Vec<Value>> {
    for _ in 0..MAX_FRUITLESS_CALLS {
        let properties = json!({
            "name": {"type": "string"},
            "kind": {"type": "string", "enum": CheckKind::VARIANTS},
            "value": {"type": "string"},
        });
        let drafts = drafter
            .ask_for_list(json!({}), "checks", properties)
            .await?;
        let checks = usable(&drafts);
        if checks.len() >= MIN_CHECKS {
            return Ok(checks);
        }
    }
    Err(drafter.wrote_no("checks"))
}

fn usable(drafts: &[Value]) -> Vec<Value> {
    let mut checks: Vec<Value> = Vec::new();
    for check in drafts.iter().filter_map(check_from) {
        if checks.iter().all(|other| other["name"] != check["name"]) {
            checks.push(check);
        }
    }
    checks.truncate(MAX_CHECKS);
    checks
}

/// `None` if a suite would refuse it.
fn check_from(draft: &Value) -> Option<Value> {
    let name = words::split(draft["name"].as_str()?).join("-");
    let key = draft["kind"].as_str()?;
    let text = plain(&draft["value"]);
    // The model was not told of variables, so it means its braces as text.
    if !variables::named_in(&text).is_empty() {
        return None;
    }
    let value: Value = match key.parse().ok()? {
        CheckKind::MaxWords => text.parse::<u32>().ok()?.into(),
        CheckKind::Judge | CheckKind::Contains | CheckKind::Regex => text.into(),
    };
    let check = json!({"name": name, key: value});
    let spec: CheckSpec = serde_json::from_value(check.clone()).ok()?;
    Check::new(spec, String::new()).ok()?;
    Some(check)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_that_a_suite_would_take_are_kept() {
        let drafts = [
            json!({"name": "Is Short", "kind": "max_words", "value": "50"}),
            json!({"name": "is short", "kind": "contains", "value": "a twin"}),
            json!({"name": "a", "kind": "max_words", "value": "few"}),
            json!({"name": "b", "kind": "regex", "value": "("}),
            json!({"name": "c", "kind": "contains", "value": "{{name}}"}),
            json!({"name": "d", "kind": "command", "value": "true"}),
        ];
        assert_eq!(
            usable(&drafts),
            [json!({"name": "is-short", "max_words": 50})]
        );
    }
}
