//! A provider's format. It sends nothing, so it can be tested on plain values.

use serde_json::Value;

use super::refusal::Refusal;
use crate::model::backend::FailedAttempt;
use crate::model::reply::{Reply, Usage};
use crate::model::request::Request;

pub trait Wire {
    /// The body to send. It holds no key.
    fn encode(&self, request: &Request) -> Value;

    /// Fails if the response carries an error in spite of its status, or no finished answer.
    fn decode(&self, response: &Value, request: &Request) -> Result<Reply, FailedAttempt>;

    /// What a response was billed for, even one that holds no answer.
    fn usage(&self, response: &Value) -> Option<Usage>;

    /// What it means that the body `sent` was refused. If the server objects to a field that can
    /// be left out, later bodies leave it out.
    fn classify(&mut self, refusal: &Refusal, sent: &Value) -> FailedAttempt;

    /// The temperature that the next body will carry.
    fn temperature(&self) -> Option<f64>;

    /// Whether the provider caches a long prefix that is sent in this format.
    fn is_cached(&self) -> bool;
}
