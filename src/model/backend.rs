//! What every kind of model must be able to do, and the ways in which an attempt can fail.

use std::time::Duration;

use async_trait::async_trait;

use super::reply::{Reply, Usage};
use super::request::Request;

#[async_trait(?Send)]
pub trait Backend {
    /// One attempt. It never retries.
    async fn send(&self, request: &Request) -> Result<Reply, FailedAttempt>;

    /// The most that the attempt can cost.
    fn worst_usd(&self, request: &Request) -> f64;

    /// `None` if the usage does not tell.
    fn usd(&self, usage: &Usage) -> Option<f64>;

    /// What a call with these tokens would be charged. `None` if tokens do not decide that.
    fn expected_usd(&self, usage: &Usage) -> Option<f64> {
        self.usd(usage)
    }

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

    /// Whether it works on files with tools of its own, and chooses among installed skills by itself.
    fn is_agent(&self) -> bool {
        false
    }

    /// Whether a first call with a long prefix makes the next ones cheaper.
    fn rewards_warming(&self) -> bool {
        false
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct FailedAttempt {
    pub fault: Fault,
    pub message: String,
    /// `Some(0.0)` for a refusal, and `None` if the outcome is unknown.
    pub usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// No request will work.
    Fatal,
    /// It reads like `Fatal`, but what this request holds may have provoked it.
    MaybeFatal,
    /// This request will not work.
    Rejected,
    /// It can be sent again at once, without what was refused.
    Adjusted,
    RateLimited(Option<Duration>),
    /// A subscription is used up, and is renewed after this long, if that is known.
    UsedUp(Option<Duration>),
    Unavailable(Option<Duration>),
    Unreachable,
    Stalled,
}

impl FailedAttempt {
    pub fn free(fault: Fault, message: impl ToString) -> Self {
        Self {
            fault,
            message: message.to_string(),
            usd: Some(0.0),
        }
    }

    pub fn of_unknown_cost(fault: Fault, message: impl ToString) -> Self {
        Self {
            fault,
            message: message.to_string(),
            usd: None,
        }
    }
}

impl Fault {
    /// How long the provider asked us to wait.
    pub fn asked_pause(self) -> Duration {
        match self {
            Self::RateLimited(Some(pause)) | Self::Unavailable(Some(pause)) => pause,
            _ => Duration::ZERO,
        }
    }
}
