//! What a model is asked, in which role, and how it is to answer.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::file::File;
use super::task::Task;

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
    pub prompt: String,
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
