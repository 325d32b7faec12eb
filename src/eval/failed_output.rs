//! A failing output, as a proposer or a coding agent is shown it.

use serde::Serialize;

use super::Rollout;
use crate::model::Reply;
use crate::suite::{Method, Suite};
use crate::text;

#[derive(Clone, Default, Serialize)]
pub struct FailedOutput {
    pub id: String,
    pub input: String,
    pub expected: Option<String>,
    pub output: String,
    /// What the model did besides answering, a line each.
    pub actions: String,
    pub reasons: Vec<String>,
    /// The inputs of its tool calls, whole: they show which of the skill's files it read.
    #[serde(skip)]
    pub tool_inputs: String,
}

impl FailedOutput {
    pub fn of(rollout: Rollout, suite: &Suite) -> Self {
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
            tool_inputs: reply
                .tool_calls()
                .map(|call| call.input.to_string())
                .collect(),
            output: reply.text,
            reasons,
        }
    }
}

fn actions(reply: &Reply) -> String {
    let mut actions = String::new();
    for call in reply.tool_calls() {
        let input = text::one_line(&call.input.to_string(), 160);
        actions += &format!("called {} {input}\n", call.name);
    }
    for file in &reply.files {
        let contents = text::clip(file.text().unwrap_or_default(), 800);
        actions += &format!("wrote {}:\n{contents}\n", file.name);
    }
    actions
}
