//! What a model gave back.

use serde::{Deserialize, Serialize};

use super::file::File;
use super::tools::ToolRound;
use super::transcript::{ToolCall, Transcript};

/// A reply, or why this one call gave none while others still may.
pub type Answer<T = Reply> = Result<T, String>;

/// It holds none of the model's reasoning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The final answer.
    pub text: String,
    pub is_cut_off: bool,
    /// The contents of the files that it wrote, as far as there was room for them.
    pub files: Vec<File>,
    pub transcript: Transcript,
    pub usage: Option<Usage>,
    /// What the call was charged, its failed attempts included.
    pub usd: f64,
    /// How long the provider took over it.
    pub seconds: f64,
    /// Set if the model waits for the results of its tool calls.
    #[serde(skip)]
    pub waiting: Option<ToolRound>,
}

impl Reply {
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.transcript.tool_calls()
    }

    /// Why it is cut off, if it is.
    pub fn cut_off_cause(&self) -> &str {
        let cause = self.transcript.stop_cause();
        cause.unwrap_or("the answer was cut off at the output limit")
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input tokens. Of these, `cached` were read from a cache and `cache_written` put in one.
    pub input: u64,
    pub cached: u64,
    pub cache_written: u64,
    /// Reasoning included.
    pub output: u64,
    /// The provider's own figure.
    pub reported_usd: Option<f64>,
    pub tier: Tier,
}

/// The service tier whose prices a call is billed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Priority,
}
