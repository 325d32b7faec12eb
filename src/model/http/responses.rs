//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::caching::Block;
use super::format::{Ending, Format, Incoming, Outgoing, amount_at, count_at, set, text_in};
use crate::formats::json::plain;
use crate::model::reply::Usage;
use crate::model::tools::{RequestedCall, Tool};

pub struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn encode(&self, call: &Outgoing) -> Value {
        let mut body = json!({
            "model": call.model,
            "input": items(call),
            "max_output_tokens": call.cap,
            // Unlike a chat completion, a response is kept by the provider unless it is told not to.
            "store": false,
        });
        set(&mut body, "temperature", call.temperature);
        if let Some(effort) = call.reasoning_effort {
            body["reasoning"] = json!({"effort": effort});
        }
        if let Some(schema) = call.schema {
            let format =
                json!({"type": "json_schema", "name": "reply", "strict": true, "schema": schema});
            body["text"] = json!({"format": format});
        }
        if !call.tools.is_empty() {
            body["tools"] = call.tools.iter().map(tool).collect();
            // Since nothing is stored, the reasoning has to travel with the conversation.
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        body
    }

    fn decode(&self, response: &Value) -> Incoming {
        let mut incoming = Incoming {
            said: response["output"].clone(),
            ending: ending_of(response),
            ..Incoming::default()
        };
        for item in response["output"].as_array().into_iter().flatten() {
            match item["type"].as_str() {
                // A model may say what it is about to do before it answers.
                Some("message") if item["phase"] == "commentary" => {}
                Some("message") => incoming.content += &text_in(&item["content"]),
                Some("function_call") => {
                    let call =
                        RequestedCall::new(&item["call_id"], &item["name"], &item["arguments"]);
                    incoming.calls.push(call);
                }
                _ => {}
            }
        }
        incoming
    }

    fn usage(&self, response: &Value) -> Usage {
        token_counts(&response["usage"]).unwrap_or_default()
    }
}

fn items(call: &Outgoing) -> Vec<Value> {
    let part = |block: &Block| block.part("input_text", call.caching);
    let mut items = Vec::new();
    // The `instructions` field cannot carry a cache's breakpoint.
    if !call.system.is_empty() {
        let content: Value = call.system.iter().map(part).collect();
        items.push(json!({"role": "system", "content": content}));
    }
    let mut asked: Vec<Value> = call.prompt.iter().map(part).collect();
    for image in call.images {
        asked.push(json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    }
    items.push(json!({"role": "user", "content": asked}));
    for round in call.rounds {
        items.extend(round.said.as_array().into_iter().flatten().cloned());
        for result in &round.results {
            let id = &result.call_id;
            items.push(
                json!({"type": "function_call_output", "call_id": id, "output": result.text}),
            );
        }
    }
    items
}

/// Here a tool is strict unless it says otherwise, and an author's schema need not be.
fn tool(tool: &Tool) -> Value {
    let mut fields = json!(tool);
    fields["type"] = json!("function");
    fields["strict"] = json!(false);
    fields
}

fn ending_of(response: &Value) -> Ending {
    let reason = plain(&response["incomplete_details"]["reason"]);
    match response["status"].as_str() {
        Some("completed") | None if response["output"].is_array() => Ending::Finished,
        Some("incomplete") if reason == "max_output_tokens" => Ending::CutOff,
        Some("incomplete") => Ending::Unfinished(reason),
        _ => Ending::Failed(response.clone()),
    }
}

fn token_counts(usage: &Value) -> Option<Usage> {
    let input = count_at(usage, "/input_tokens")?;
    let cached = count_at(usage, "/input_tokens_details/cached_tokens")
        .unwrap_or(0)
        .min(input);
    let written = count_at(usage, "/input_tokens_details/cache_write_tokens").unwrap_or(0);
    Some(Usage {
        input,
        cached,
        cache_written: written.min(input - cached),
        output: count_at(usage, "/output_tokens")?,
        reported_usd: amount_at(usage, "/cost"),
        ..Usage::default()
    })
}
