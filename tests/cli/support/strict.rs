//! Scripted providers that refuse what the real ones refuse, and count the cache as they do.

use std::collections::HashSet;
use std::sync::Mutex;

use super::{Call, Response, Server, Value, json, refuse, status};

pub const REASONING_TOKENS: u64 = 6000;
const CHAT_FIELDS: &str = "model messages max_completion_tokens response_format reasoning_effort \
    service_tier prompt_cache_key prompt_cache_options seed verbosity";
const RESPONSES_FIELDS: &str = "model input max_output_tokens text reasoning service_tier \
    prompt_cache_key prompt_cache_options store";
const MESSAGES_FIELDS: &str = "model system messages max_tokens output_config metadata";

/// A reasoning model of OpenAI's or Anthropic's, by the path that is asked, that says `answer`.
pub fn provider(answer: impl Fn(&Call) -> String + Send + Sync + 'static) -> Server {
    let cache = Mutex::new(HashSet::new());
    Server::start(move |call| {
        let body = &call.body;
        let (fields, cap) = match call.path.as_str() {
            "/v1/chat/completions" => (CHAT_FIELDS, &body["max_completion_tokens"]),
            "/v1/responses" => (RESPONSES_FIELDS, &body["max_output_tokens"]),
            "/v1/messages" => (MESSAGES_FIELDS, &body["max_tokens"]),
            _ => return refuse(404, "No such path"),
        };
        if let Some(refusal) = refusal(call, fields) {
            return refusal;
        }
        let cap = cap.as_u64().unwrap();
        let is_cut = cap <= REASONING_TOKENS;
        let text = if is_cut { String::new() } else { answer(call) };
        let tokens = Tokens {
            output: cap.min(REASONING_TOKENS + 100),
            ..read_through(&mut cache.lock().unwrap(), body)
        };
        status(200, response(call, &text, is_cut, tokens))
    })
}

fn refusal(call: &Call, fields: &str) -> Option<Response> {
    let has_key = match call.path.as_str() {
        "/v1/messages" => ["x-api-key", "anthropic-version"]
            .iter()
            .all(|name| call.headers.contains_key(*name)),
        _ => call.key.is_some(),
    };
    if !has_key {
        return Some(refuse(401, "No key"));
    }
    let mut sent = call.body.as_object()?.keys();
    if let Some(field) = sent.find(|field| !fields.split_whitespace().any(|it| it == *field)) {
        return Some(refuse(400, &format!("Unsupported parameter: '{field}'")));
    }
    let parts = parts(&call.body);
    if parts.iter().filter(|part| is_marked(part)).count() > 4 {
        return Some(refuse(400, "Too many marks"));
    }
    let is_blank = |part: &&Value| {
        part["text"]
            .as_str()
            .is_some_and(|text| text.trim().is_empty())
    };
    parts
        .iter()
        .any(is_blank)
        .then(|| refuse(400, "A text block is blank"))
}

/// Every part of the prompt, in order.
fn parts(body: &Value) -> Vec<&Value> {
    let messages = body["messages"].as_array().or(body["input"].as_array());
    let contents = messages.into_iter().flatten().map(|it| &it["content"]);
    let lists = [&body["system"]].into_iter().chain(contents);
    lists.filter_map(Value::as_array).flatten().collect()
}

fn is_marked(part: &Value) -> bool {
    part["cache_control"]["type"] == "ephemeral"
        || part["prompt_cache_breakpoint"]["mode"] == "explicit"
}

#[derive(Clone, Copy, Default)]
struct Tokens {
    read: u64,
    written: u64,
    plain: u64,
    output: u64,
}

/// A prefix is found only at a mark where an earlier request had one.
fn read_through(cache: &mut HashSet<String>, body: &Value) -> Tokens {
    let mut tokens = Tokens {
        plain: 10,
        ..Tokens::default()
    };
    let mut prefix = String::new();
    for part in parts(body) {
        prefix += part["text"].as_str().unwrap_or_default();
        let so_far = prefix.len() as u64 / 4;
        if is_marked(part) && so_far >= 1024 {
            let is_new = cache.insert(prefix.clone());
            if !is_new {
                tokens.read = so_far;
            }
            tokens.written = so_far - tokens.read;
        }
    }
    tokens.plain += prefix.len() as u64 / 4 - tokens.read - tokens.written;
    tokens
}

fn response(call: &Call, text: &str, is_cut: bool, tokens: Tokens) -> Value {
    let Tokens {
        read,
        written,
        plain,
        output,
    } = tokens;
    let input = read + written + plain;
    let details = json!({"cached_tokens": read, "cache_write_tokens": written});
    let tier = call.body["service_tier"].as_str().unwrap_or("default");
    match call.path.as_str() {
        "/v1/messages" => json!({
            "content": [{"type": "thinking", "thinking": "base=no"}, {"type": "text", "text": text}],
            "stop_reason": if is_cut { "max_tokens" } else { "end_turn" },
            "usage": {
                "input_tokens": plain, "output_tokens": output,
                "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
            },
        }),
        "/v1/responses" => json!({
            "status": if is_cut { "incomplete" } else { "completed" },
            "incomplete_details": is_cut.then(|| json!({"reason": "max_output_tokens"})),
            "output": [
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "base=no"}]},
                {"type": "message", "content": [{"type": "output_text", "text": text}]},
            ],
            "service_tier": tier,
            "usage": {"input_tokens": input, "output_tokens": output, "input_tokens_details": details},
        }),
        _ => json!({
            "choices": [{"message": {"content": text}, "finish_reason": if is_cut { "length" } else { "stop" }}],
            "service_tier": tier,
            "usage": {"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details},
        }),
    }
}
