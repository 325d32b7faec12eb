//! What a model is asked, in which role, and how it is to answer.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::file::File;
use super::task::Task;
use super::tools::{Tool, ToolRound};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Model,
    Proposer,
    Judge,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Default)]
pub struct Request {
    /// Comes first and repeats from call to call, so that prefix caches hit.
    pub system: Rc<str>,
    /// How much of `system`, in bytes, most edits leave as it is.
    pub stable_system_bytes: usize,
    pub prompt: String,
    /// How much of `prompt`, in bytes, the next call is likely to repeat.
    pub stable_prompt_bytes: usize,
    pub tools: Vec<Tool>,
    /// The tool calls that the model has made since the prompt, with their results.
    pub rounds: Vec<ToolRound>,
    /// A lower cap than the model's, so that the call fits the budget.
    pub lean_cap: Option<u32>,
    pub images: Vec<File>,
    /// The JSON Schema that the reply should follow. Callers check the reply anyway.
    pub schema: Option<Value>,
    pub seed: u32,
    /// A shorter wait than the `timeout`, for a request that any working server answers soon.
    pub most_wait: Option<Duration>,
    /// The same request, for a program that loads skills and files itself.
    pub task: Option<Task>,
}

impl Request {
    /// The size of all its text.
    pub fn bytes(&self) -> usize {
        let mut bytes = self.system.len() + self.prompt.len();
        if let Some(schema) = &self.schema {
            bytes += schema.to_string().len();
        }
        if !self.tools.is_empty() {
            bytes += serde_json::json!([self.tools, self.rounds])
                .to_string()
                .len();
        }
        bytes
    }

    /// A program gets the case's files in its folder, and so the input without them.
    pub fn user_message(&self) -> &str {
        self.task.as_ref().map_or(&self.prompt, |task| &task.input)
    }
}

/// How a model is to answer.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub max_tokens: u32,
    pub temperature: Option<f64>,
    pub timeout: Duration,
}
