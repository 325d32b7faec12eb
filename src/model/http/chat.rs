//! OpenAI's chat completions, which nearly every provider speaks in some dialect. Responses are
//! read leniently, since providers agree on little beyond `choices[0].message`.

use serde_json::{Value, json};

use super::caching::{Block, Caching};
use super::format::{Ending, Format, Incoming, Outgoing, amount_at, count_at, set, text_in};
use crate::formats::json::plain;
use crate::model::reply::Usage;
use crate::model::tools::RequestedCall;

/// How servers say that the model came to its own end. Some say nothing.
const FINISHED: &str = "stop stop_sequence stopped end end_turn eos eos_token complete completed \
    finished done normal tool_calls tool_use function_call";
const CUT_OFF: &str = "length max_tokens max_output_tokens max_length model_length token_limit \
    model_context_window_exceeded";
/// Parts of an upstream provider's own reason, which a router may have turned into `stop`.
const FILTERED: [&str; 5] = ["filter", "safety", "recitation", "prohibited", "abort"];

pub struct ChatCompletions;

impl Format for ChatCompletions {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn encode(&self, call: &Outgoing) -> Value {
        let mut body = json!({"model": call.model, "messages": messages(call)});
        body[call.token_field.name()] = json!(call.cap);
        set(&mut body, "temperature", call.temperature);
        set(&mut body, "seed", call.seed);
        set(&mut body, "reasoning_effort", call.reasoning_effort);
        if let Some(schema) = call.schema {
            body["response_format"] = json!({
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": true, "schema": schema},
            });
        }
        if !call.tools.is_empty() {
            let tools = call.tools.iter();
            body["tools"] = tools
                .map(|tool| json!({"type": "function", "function": tool}))
                .collect();
        }
        body
    }

    fn decode(&self, response: &Value) -> Incoming {
        let choice = &response["choices"][0];
        let message = &choice["message"];
        let mut incoming = Incoming {
            ending: ending_of(choice),
            said: message.clone(),
            ..Incoming::default()
        };
        read_texts(message, &mut incoming);
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let function = &call["function"];
            let call = RequestedCall::new(&call["id"], &function["name"], &function["arguments"]);
            incoming.calls.push(call);
        }
        let is_blank = incoming.content.trim().is_empty() && incoming.calls.is_empty();
        let names_no_reason = plain(&choice["finish_reason"]).is_empty();
        if incoming.ending == Ending::Finished && is_blank && names_no_reason {
            incoming.ending = Ending::Blank;
        }
        if !message.is_object() {
            incoming.ending = match incoming.ending {
                Ending::Finished | Ending::Blank => Ending::Failed(response.clone()),
                Ending::Unfinished(reason) if is_filtered(&reason) => Ending::Blocked(reason),
                other => other,
            };
        }
        incoming
    }

    fn usage(&self, response: &Value) -> Usage {
        let usage = &response["usage"];
        Usage {
            reported_usd: reported_usd(usage),
            ..token_counts(usage).unwrap_or_default()
        }
    }
}

fn messages(call: &Outgoing) -> Vec<Value> {
    let mut messages = Vec::new();
    if !call.system.is_empty() {
        let content = content(parts(&call.system, call.caching));
        messages.push(json!({"role": "system", "content": content}));
    }
    let mut asked = parts(&call.prompt, call.caching);
    for image in call.images {
        asked.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    }
    messages.push(json!({"role": "user", "content": content(asked)}));
    for round in call.rounds {
        messages.push(round.said.clone());
        for result in &round.results {
            let id = &result.call_id;
            messages.push(json!({"role": "tool", "tool_call_id": id, "content": result.text}));
        }
    }
    messages
}

fn parts(blocks: &[Block], caching: Caching) -> Vec<Value> {
    blocks
        .iter()
        .map(|block| block.part("text", caching))
        .collect()
}

/// A plain string wherever that will do, since some servers take nothing else.
fn content(mut parts: Vec<Value>) -> Value {
    match parts.as_mut_slice() {
        [only] if only.as_object().is_some_and(|fields| fields.len() == 2) => only["text"].take(),
        _ => Value::Array(parts),
    }
}

/// A reason that is not known to be good counts as bad, since each provider has its own bad ones.
fn ending_of(choice: &Value) -> Ending {
    if !choice["error"].is_null() {
        return Ending::Failed(choice["error"].clone());
    }
    let upstream = plain(&choice["native_finish_reason"]).to_lowercase();
    if is_filtered(&upstream) {
        return Ending::Unfinished(upstream);
    }
    let reason = plain(&choice["finish_reason"]).to_lowercase();
    if reason.is_empty() || FINISHED.split(' ').any(|known| known == reason) {
        Ending::Finished
    } else if CUT_OFF.split(' ').any(|known| known == reason) {
        Ending::CutOff
    } else if reason == "error" {
        Ending::Failed(choice.clone())
    } else {
        Ending::Unfinished(reason)
    }
}

fn is_filtered(reason: &str) -> bool {
    FILTERED.iter().any(|part| reason.contains(part))
}

fn read_texts(message: &Value, incoming: &mut Incoming) {
    match &message["content"] {
        Value::Array(parts) => {
            for part in parts {
                incoming.add_part(part);
            }
        }
        content => incoming.content = text_in(content),
    }
    if incoming.content.is_empty() {
        incoming.content = text_in(&message["refusal"]);
    }
    // Some servers send the same reasoning under two names.
    for field in [
        "reasoning_content",
        "reasoning",
        "thinking",
        "reasoning_details",
    ] {
        if incoming.reasoning.is_empty() {
            incoming.reasoning = text_in(&message[field]);
        }
    }
}

fn token_counts(usage: &Value) -> Option<Usage> {
    let input = count_at(usage, "/prompt_tokens")?;
    // Gemini leaves reasoning out of the completion count, but not out of the total.
    let rest_of_total = count_at(usage, "/total_tokens").map(|total| total.saturating_sub(input));
    let output = count_at(usage, "/completion_tokens").max(rest_of_total)?;
    let cached = count_at(usage, "/prompt_tokens_details/cached_tokens")
        .or(count_at(usage, "/prompt_cache_hit_tokens"))
        .unwrap_or(0)
        .min(input);
    let cache_written = count_at(usage, "/prompt_tokens_details/cache_write_tokens")
        .unwrap_or(0)
        .min(input - cached);
    Some(Usage {
        input,
        cached,
        cache_written,
        output,
        ..Usage::default()
    })
}

fn reported_usd(usage: &Value) -> Option<f64> {
    let cost = amount_at(usage, "/cost")?;
    let upstream = amount_at(usage, "/cost_details/upstream_inference_cost").unwrap_or(0.0);
    // With the user's own key at OpenRouter, `cost` is only the fee.
    let is_only_fee = usage["is_byok"].as_bool().unwrap_or(upstream > cost);
    Some(if is_only_fee { cost + upstream } else { cost })
}
