//! Tools that a chat model is offered, and the calls that it makes of them.

use serde::Serialize;
use serde_json::Value;

use crate::formats::json::plain;

#[derive(Clone, Debug, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    pub input: Value,
}

/// A turn of the model that ends in tool calls.
#[derive(Clone, Debug, Serialize)]
pub struct ToolRound {
    /// The turn in the provider's own format, which is how it must be sent back.
    pub said: Value,
    pub calls: Vec<RequestedCall>,
    /// Empty until the calls are answered.
    pub results: Vec<ToolResult>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
}

impl RequestedCall {
    /// OpenAI's formats give the input as JSON text. If a model has garbled that, it stays text.
    pub(super) fn new(id: &Value, name: &Value, input: &Value) -> Self {
        let parsed = input
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        Self {
            id: plain(id),
            name: plain(name),
            input: parsed.unwrap_or_else(|| input.clone()),
        }
    }
}
