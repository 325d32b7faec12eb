//! Drafts cases that are unlike each other, and unlike those that a suite has.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::drafter::{Drafter, MAX_FRUITLESS_CALLS};
use crate::eval::Progress;
use crate::formats::json::plain;
use crate::suite::{Case, Side, split, variables};
use crate::text;

const CASES_A_CALL: usize = 8;
const MAX_CASES_SHOWN: usize = 80;
const MAX_SHOWN_BYTES: usize = 160;

/// What the model must write for each case, beside its `input`.
struct CaseForm<'a> {
    /// Where there are none, each case needs questions of its own.
    shared_checks: &'a [Value],
    variables: BTreeSet<String>,
}

/// Up to `count` cases, each as it would stand in a suite that has `existing` and `shared_checks`.
pub async fn draft(
    drafter: &Drafter<'_>,
    existing: Vec<Case>,
    shared_checks: &[Value],
    count: usize,
) -> Result<Vec<Value>> {
    let form = CaseForm::new(shared_checks);
    let earlier = drafter.lab.store.sides(&drafter.skill.key())?;
    let sides = split::sides(&existing, &earlier);
    let mut known = existing;
    let mut drafted = Vec::new();
    let mut fruitless_calls = 0;
    while drafted.len() < count && fruitless_calls < MAX_FRUITLESS_CALLS {
        let missing = count - drafted.len();
        let values = form.prompt_values(&unsealed(&known, &sides), missing.min(CASES_A_CALL));
        let drafts = match drafter
            .ask_for_list(values, "cases", form.properties())
            .await
        {
            Ok(drafts) => drafts,
            Err(error) if drafted.is_empty() => return Err(error),
            // The cases that have been paid for are worth saving.
            Err(error) => {
                let notice = format!("stopping early: {error:#}");
                drafter.lab.watcher.note(&drafter.skill.name, &notice);
                break;
            }
        };
        fruitless_calls += 1;
        for case in drafts
            .iter()
            .filter_map(|it| form.case_from(it))
            .take(missing)
        {
            known.push(Case {
                input: plain(&case["input"]),
                ..Case::default()
            });
            if is_last_unlike_the_rest(&known) {
                drafted.push(case);
                fruitless_calls = 0;
            }
        }
        drafter.lab.watcher.progress(Progress {
            time_left: None,
            skill: &drafter.skill.name,
            activity: "drafting",
            done: drafted.len(),
            total: count,
            score: None,
            usd: drafter.lab.budget.spent_usd(),
        });
    }
    if drafted.is_empty() {
        return Err(drafter.wrote_no("new cases"));
    }
    Ok(drafted)
}

/// The newest first. The writer is the proposer, which must never see a sealed case.
fn unsealed<'a>(cases: &'a [Case], sides: &[Side]) -> Vec<&'a Case> {
    let newest_first = cases.iter().enumerate().rev();
    newest_first
        .filter(|(at, _)| sides.get(*at) != Some(&Side::Test))
        .map(|(_, case)| case)
        .collect()
}

fn is_last_unlike_the_rest(cases: &[Case]) -> bool {
    let last = cases.len() - 1;
    split::near_duplicates(cases)[last] == last
}

impl<'a> CaseForm<'a> {
    fn new(shared_checks: &'a [Value]) -> Self {
        let checks = json!(shared_checks).to_string();
        let names = variables::named_in(&checks).into_iter();
        let mut variables: BTreeSet<String> = names.map(str::to_lowercase).collect();
        // Every case has these two.
        variables.remove("input");
        variables.remove("id");
        Self {
            shared_checks,
            variables,
        }
    }

    fn text_fields(&self) -> impl Iterator<Item = &str> {
        let variables = self.variables.iter().map(String::as_str);
        ["input"].into_iter().chain(variables)
    }

    /// As a JSON Schema has them.
    fn properties(&self) -> Value {
        let mut properties = json!({});
        for name in self.text_fields() {
            properties[name] = json!({"type": "string"});
        }
        if self.shared_checks.is_empty() {
            properties["checks"] = json!({"type": "array", "items": {"type": "string"}});
        }
        properties
    }

    fn prompt_values(&self, known: &[&Case], count: usize) -> Value {
        let shown = known.iter().take(MAX_CASES_SHOWN);
        let inputs: Vec<String> = shown
            .map(|case| text::one_line(&case.input, MAX_SHOWN_BYTES))
            .collect();
        let mut own_checks = Vec::new();
        if let Some(example) = known.iter().find(|case| !case.checks.is_empty()) {
            own_checks.extend(example.checks.iter().map(|check| check.spec.describe()));
        }
        json!({
            "count": count,
            "checks": self.shared_checks,
            "known": inputs,
            "own_checks": own_checks,
            "variables": self.variables,
        })
    }

    /// `None` unless the draft has all that the form asks for.
    fn case_from(&self, draft: &Value) -> Option<Value> {
        let mut case = json!({"source": "model-written"});
        for name in self.text_fields() {
            let value = plain(&draft[name]);
            if value.trim().is_empty() {
                return None;
            }
            case[name] = value.into();
        }
        if self.shared_checks.is_empty() {
            let checks = judge_checks(draft["checks"].as_array()?);
            if checks.is_empty() {
                return None;
            }
            case["check"] = checks.into();
        }
        Some(case)
    }
}

fn judge_checks(questions: &[Value]) -> Vec<Value> {
    let mut checks = Vec::new();
    for question in questions.iter().filter_map(Value::as_str) {
        if !question.trim().is_empty() && variables::named_in(question).is_empty() {
            checks.push(json!({"judge": question}));
        }
    }
    checks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_needs_every_variable_that_the_checks_use() {
        let checks = [json!({"contains": "{{City}} {{input}}"})];
        let form = CaseForm::new(&checks);
        assert_eq!(form.case_from(&json!({"input": "Hi", "city": " "})), None);
        assert_eq!(
            form.case_from(&json!({"input": "Hi", "city": "Oslo", "split": "test"})),
            Some(json!({"source": "model-written", "input": "Hi", "city": "Oslo"}))
        );
    }

    #[test]
    fn without_shared_checks_a_case_needs_a_usable_question() {
        let draft = json!({"input": "Hi", "checks": ["", "Is {{x}} there?"]});
        assert_eq!(CaseForm::new(&[]).case_from(&draft), None);
    }
}
