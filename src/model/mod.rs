//! Every kind of model behind one trait and one budget.

mod agent;
pub mod budget;
mod call;
mod connect;
mod http;
mod json_reply;
#[cfg(feature = "local")]
mod local;
pub mod notify;
mod price;
mod reasoning;
mod secrets;
mod task;
mod throttle;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use call::Model;
pub use connect::Models;
pub use json_reply::JsonReply;
pub use task::{Installed, Task};

use crate::error::NoResult;
use budget::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Model,
    Proposer,
    Judge,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Proposer => "proposer",
            Self::Judge => "judge",
        }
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(rename = "base64", with = "as_base64")]
    pub bytes: Vec<u8>,
}

impl File {
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
    }

    /// The media type, if it is a picture that models can see.
    pub fn image_type(&self) -> Option<&'static str> {
        let kinds: [(&[u8], _); 2] = [(b"\x89PNG", "image/png"), (b"\xff\xd8\xff", "image/jpeg")];
        kinds
            .iter()
            .find(|kind| self.bytes.starts_with(kind.0))
            .map(|kind| kind.1)
    }

    pub fn data_url(&self) -> Option<String> {
        Some(format!(
            "data:{};base64,{}",
            self.image_type()?,
            BASE64_STANDARD.encode(&self.bytes)
        ))
    }
}

mod as_base64 {
    use super::*;

    pub fn serialize<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    #[serde(default)]
    pub input: Value,
}

/// What a model gave back, without its reasoning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    pub is_cut_off: bool,
    pub files: Vec<File>,
    pub tools: Vec<ToolCall>,
    pub usage: Option<Usage>,
    /// What the call was charged, its failed attempts included.
    pub usd: f64,
}

impl Reply {
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.tools.iter()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input tokens, of which `cached` were read from a cache and `cache_written` were put in one.
    pub input: u64,
    pub cached: u64,
    pub cache_written: u64,
    /// Reasoning included.
    pub output: u64,
    /// The provider's own figure.
    pub reported_usd: Option<f64>,
}

/// Why a command can make no more calls.
#[derive(Debug)]
pub enum Halt {
    Limit(Limit),
    /// A bad key, no credit or a provider that is down.
    Dead(String),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

impl From<Halt> for anyhow::Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Limit(limit) => NoResult(limit.to_string()).into(),
            Halt::Dead(cause) => NoResult(cause).into(),
            Halt::Broken(error) => error,
        }
    }
}

/// A reply, or why this one call gave none while others still may.
pub type Answer<T = Reply> = Result<T, String>;

#[async_trait(?Send)]
trait Backend {
    /// One attempt. It never retries.
    async fn send(&self, request: &Request) -> Result<Reply, Failure>;

    /// The most that the attempt can cost.
    fn worst_usd(&self, request: &Request) -> f64;

    /// `None` if the usage does not tell.
    fn usd(&self, usage: &Usage) -> Option<f64>;

    /// The temperature that it really runs at, if that is known.
    fn temperature(&self) -> Option<f64>;

    /// Whether it takes a first answer to show that a call costs no more than it reserves.
    fn may_cost_more(&self) -> bool {
        true
    }

    /// Whether it takes [`Request::task`].
    fn runs_tasks(&self) -> bool {
        false
    }

    /// Whether it finds and chooses among installed skills by itself.
    fn lists_skills(&self) -> bool {
        false
    }

    /// Whether a first call with a long prefix makes the next ones cheaper.
    fn rewards_warming(&self) -> bool {
        false
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    fault: Fault,
    message: String,
    /// `Some(0.0)` for a refusal, and `None` if the outcome is unknown.
    usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// No request will work.
    Fatal,
    /// It reads like `Fatal`, but what this request holds may have provoked it.
    MaybeFatal,
    /// This request will not work.
    Rejected,
    /// A field was refused and will not be sent again.
    Adjusted,
    RateLimited(Option<Duration>),
    Unavailable(Option<Duration>),
    Unreachable,
    Stalled,
}

impl Failure {
    fn free(fault: Fault, message: impl ToString) -> Self {
        Self {
            fault,
            message: message.to_string(),
            usd: Some(0.0),
        }
    }

    fn of_unknown_cost(fault: Fault, message: impl ToString) -> Self {
        Self {
            fault,
            message: message.to_string(),
            usd: None,
        }
    }
}
