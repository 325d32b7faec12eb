//! What a wire format translates: one call on its way out, and what came back.

use serde::Serialize;
use serde_json::{Value, json};

use super::caching::{Block, Caching};
use crate::model::file::File;
use crate::model::reply::Usage;
use crate::model::tools::{RequestedCall, Tool, ToolRound};
use crate::settings::TokenField;

pub trait Format {
    /// What follows the provider's `base_url`.
    fn path(&self) -> &'static str;

    fn encode(&self, call: &Outgoing) -> Value;

    fn decode(&self, response: &Value) -> Incoming;

    /// All zero unless the counts can be believed.
    fn usage(&self, response: &Value) -> Usage;
}

/// A request, less whatever the server has refused. It holds no key.
pub struct Outgoing<'a> {
    pub model: &'a str,
    pub system: Vec<Block>,
    pub prompt: Vec<Block>,
    pub caching: Caching,
    pub images: &'a [File],
    pub tools: &'a [Tool],
    pub rounds: &'a [ToolRound],
    pub cap: u32,
    pub token_field: TokenField,
    pub temperature: Option<f64>,
    pub seed: Option<u32>,
    pub schema: Option<&'a Value>,
    pub reasoning_effort: Option<&'a str>,
}

#[derive(Default)]
pub struct Incoming {
    pub ending: Ending,
    pub content: String,
    pub reasoning: String,
    pub calls: Vec<RequestedCall>,
    /// The model's turn as the provider wants it back, with any signed reasoning.
    pub said: Value,
}

#[derive(Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    CutOff,
    /// A filter or the server ended it, for this reason. That says nothing about the skill.
    Unfinished(String),
    /// A filter stopped the prompt, so nothing was generated.
    Blocked(String),
    /// It has no text, and no reason for that.
    Blank,
    /// The response carries this error, in spite of its status.
    Failed(Value),
}

impl Incoming {
    /// Adds a part of a message to the answer, or else to the reasoning.
    pub fn add_part(&mut self, part: &Value) {
        let is_answer = matches!(
            part["type"].as_str(),
            None | Some("text" | "output_text" | "refusal")
        );
        if is_answer && part["thought"] != true {
            self.content += &text_in(part);
        } else {
            self.reasoning += &text_in(part);
        }
    }
}

/// Sets a field, if there is a value for it.
pub fn set(object: &mut Value, field: &str, value: Option<impl Serialize>) {
    if let Some(value) = value {
        object[field] = json!(value);
    }
}

/// The text of a string, of a part, or of a list of parts.
pub fn text_in(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_in).collect(),
        Value::Object(part) => ["text", "thinking", "reasoning", "summary", "refusal"]
            .iter()
            .find_map(|field| part.get(*field))
            .map(text_in)
            .unwrap_or_default(),
        _ => String::new(),
    }
}

pub fn amount_at(usage: &Value, place: &str) -> Option<f64> {
    let amount = usage.pointer(place)?.as_f64()?;
    (amount >= 0.0).then_some(amount)
}

pub fn count_at(usage: &Value, place: &str) -> Option<u64> {
    amount_at(usage, place).map(|count| count as u64)
}
