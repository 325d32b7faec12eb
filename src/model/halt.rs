//! Why a command can make no more calls.

use crate::error::NoResult;
use crate::text;

/// The limit that a call ran into.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Limit {
    #[error(
        "the budget of {} has no room for a call that could cost {}; raise --budget, or lower \
         `max_output_tokens` (for a program, `allowance_usd`) in skillrace.toml",
        text::usd(*usd),
        text::usd(*call_usd)
    )]
    Budget { usd: f64, call_usd: f64 },
    #[error(
        "the {period} ceiling of {} is reached; raise `{period}_usd` under [limits] in your \
         skillrace.toml, or, if you set none, pass --budget",
        text::usd(*usd)
    )]
    Ceiling { period: &'static str, usd: f64 },
    #[error("the limit of {0} calls is reached; raise --max-calls")]
    Calls(u64),
    #[error("the time is up; raise --max-time")]
    Time,
}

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
