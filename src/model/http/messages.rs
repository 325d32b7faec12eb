//! Anthropic's Messages API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::caching::Block;
use super::format::{Ending, Format, Incoming, Outgoing, amount_at, count_at, set};
use crate::model::reply::Usage;
use crate::model::tools::{RequestedCall, Tool, ToolResult};

pub struct Messages;

impl Format for Messages {
    fn path(&self) -> &'static str {
        "/messages"
    }

    fn encode(&self, call: &Outgoing) -> Value {
        let mut body =
            json!({"model": call.model, "max_tokens": call.cap, "messages": messages(call)});
        if !call.system.is_empty() {
            body["system"] = parts(&call.system, call).into();
        }
        set(&mut body, "temperature", call.temperature);
        if let Some(effort) = call.reasoning_effort {
            body["output_config"]["effort"] = json!(effort);
        }
        if let Some(schema) = call.schema {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        if !call.tools.is_empty() {
            body["tools"] = call.tools.iter().map(tool).collect();
        }
        body
    }

    fn decode(&self, response: &Value) -> Incoming {
        let mut incoming = Incoming {
            said: json!({"role": "assistant", "content": response["content"]}),
            ..Incoming::default()
        };
        for part in response["content"].as_array().into_iter().flatten() {
            if part["type"] == "tool_use" {
                let call = RequestedCall::new(&part["id"], &part["name"], &part["input"]);
                incoming.calls.push(call);
            } else {
                incoming.add_part(part);
            }
        }
        incoming.ending = match response["stop_reason"].as_str() {
            _ if !response["content"].is_array() => Ending::Failed(response.clone()),
            Some("end_turn" | "stop_sequence" | "tool_use") => Ending::Finished,
            Some("max_tokens" | "model_context_window_exceeded") => Ending::CutOff,
            Some(reason) => Ending::Unfinished(reason.to_owned()),
            None if incoming.content.trim().is_empty() => Ending::Blank,
            None => Ending::Finished,
        };
        incoming
    }

    fn usage(&self, response: &Value) -> Usage {
        token_counts(&response["usage"]).unwrap_or_default()
    }
}

fn messages(call: &Outgoing) -> Vec<Value> {
    let mut asked = parts(&call.prompt, call);
    for image in call.images {
        let data = BASE64_STANDARD.encode(&image.bytes);
        let source = json!({"type": "base64", "media_type": image.image_type(), "data": data});
        asked.push(json!({"type": "image", "source": source}));
    }
    let mut messages = vec![json!({"role": "user", "content": asked})];
    for round in call.rounds {
        messages.push(round.said.clone());
        let results: Value = round.results.iter().map(result).collect();
        messages.push(json!({"role": "user", "content": results}));
    }
    messages
}

fn parts(blocks: &[Block], call: &Outgoing) -> Vec<Value> {
    let part = |block: &Block| block.part("text", call.caching);
    blocks.iter().map(part).collect()
}

fn tool(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
}

fn result(result: &ToolResult) -> Value {
    json!({"type": "tool_result", "tool_use_id": result.call_id, "content": result.text})
}

/// Here `input_tokens` leaves out what was read from the cache or written to it.
fn token_counts(usage: &Value) -> Option<Usage> {
    let cached = count_at(usage, "/cache_read_input_tokens").unwrap_or(0);
    let cache_written = count_at(usage, "/cache_creation_input_tokens").unwrap_or(0);
    let uncached = count_at(usage, "/input_tokens")?;
    Some(Usage {
        input: uncached
            .saturating_add(cached)
            .saturating_add(cache_written),
        cached,
        cache_written,
        output: count_at(usage, "/output_tokens")?,
        reported_usd: amount_at(usage, "/cost"),
        ..Usage::default()
    })
}
