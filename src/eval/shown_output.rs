//! An output, as a proposer or a coding agent is shown it.

use serde::Serialize;

use super::rollout::Rollout;
use crate::model::{CallStatus, Reply, ToolCall, Transcript};
use crate::suite::{Method, Suite};
use crate::text;

const LAST_CALLS: usize = 4;
/// Of the calls before those, the ones that failed or were denied.
const EARLIER_TROUBLES: usize = 2;
/// Of each call's input, and of its result.
const MAX_CALL_BYTES: usize = 160;
const MAX_NAMES_BYTES: usize = 200;
/// Written text is shown only while the actions stay shorter than this.
const MAX_ACTIONS_BYTES: usize = 1500;
const MAX_WRITTEN_BYTES: usize = 800;

#[derive(Clone, Default, Serialize)]
pub struct ShownOutput {
    pub id: String,
    /// Which version of the skill made it, in words.
    pub version: String,
    pub input: String,
    pub expected: Option<String>,
    pub output: String,
    /// What the model did besides answering, a line each.
    pub actions: String,
    /// One for each check that it failed.
    pub reasons: Vec<String>,
    #[serde(skip)]
    pub transcript: Transcript,
}

impl ShownOutput {
    pub fn of(rollout: Rollout, suite: &Suite, version: String) -> Self {
        let case = &suite.cases[rollout.case];
        let mut reasons = Vec::new();
        for (check, grade) in suite.checks_of(case).zip(&rollout.grades) {
            if grade.passed != Some(false) {
                continue;
            }
            let reason = text::one_line(&grade.reason, 600);
            reasons.push(match &check.method {
                Method::Judge(question) => {
                    let question = text::one_line(&check.fill(question, case), 400);
                    format!("`{}` ({question}): {reason}", check.name)
                }
                _ => format!("`{}`: {reason}", check.name),
            });
        }
        let reply = rollout.output.unwrap_or_default();
        Self {
            id: case.id.clone(),
            input: case.input.clone(),
            expected: case.expected().map(Into::into),
            actions: actions(&reply),
            output: reply.text,
            transcript: reply.transcript,
            version,
            reasons,
        }
    }
}

/// What went wrong and how the work ended say most about a failure, so they come first.
fn actions(reply: &Reply) -> String {
    let mut actions = telling_calls(&Vec::from_iter(reply.tool_calls()));
    if let Some(cause) = reply.transcript.stop_cause() {
        actions += &format!("{cause}\n");
    }
    actions += &line_of_names("wrote", reply.transcript.written());
    actions += &line_of_names("deleted", reply.transcript.deleted());
    for file in &reply.files {
        let contents = text::clip(file.text().unwrap_or_default(), MAX_WRITTEN_BYTES);
        let excerpt = format!("{} holds:\n{contents}\n", file.name);
        if !contents.is_empty() && actions.len() + excerpt.len() <= MAX_ACTIONS_BYTES {
            actions += &excerpt;
        }
    }
    actions
}

fn telling_calls(calls: &[&ToolCall]) -> String {
    let (earlier, last) = calls.split_at(calls.len().saturating_sub(LAST_CALLS));
    let troubles = earlier.iter().filter(|call| call.status != CallStatus::Ok);
    let shown: Vec<_> = troubles.take(EARLIER_TROUBLES).chain(last).collect();
    let mut lines = String::new();
    if shown.len() < calls.len() {
        lines += &format!("{} of its {} tool calls:\n", shown.len(), calls.len());
    }
    for call in shown {
        lines += &format!("called {}\n", call.describe(MAX_CALL_BYTES));
    }
    lines
}

fn line_of_names<'a>(verb: &str, names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names).join(", ");
    if names.is_empty() {
        return names;
    }
    format!("{verb} {}\n", text::one_line(&names, MAX_NAMES_BYTES))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn early_trouble_and_the_last_calls_are_shown_before_written_text() {
        let mut events = vec![json!({"type": "tool_call", "name": "Bash", "status": "denied"})];
        for step in 1..=20 {
            events.push(json!({"type": "tool_call", "name": "Read", "input": step, "result": "x"}));
        }
        events.push(json!({"type": "file_written", "name": "a.txt"}));
        events.push(json!({"type": "file_deleted", "name": "old.txt"}));
        let files = json!([{"name": "a.txt", "base64": "aGk="}]);
        let reply = serde_json::from_value(json!({"transcript": events, "files": files})).unwrap();
        insta::assert_snapshot!(actions(&reply));
    }
}
