//! A successful response, read leniently: providers agree on little beyond `choices[0].message`.

use serde_json::Value;

use super::refusal::Refusal;
use crate::file_io::MEGABYTE;
use crate::formats::json::plain;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::reasoning::{self, Raw};
use crate::model::reply::{Reply, Usage};
use crate::model::request::Request;

/// The same as for what a program prints.
const MAX_ANSWER_MB: u64 = 16;

/// How servers say that the model came to its own end. Some say nothing.
const FINISHED: &str = "stop stop_sequence stopped end end_turn eos eos_token complete completed \
    finished done normal tool_calls tool_use function_call";
const CUT_OFF: &str = "length max_tokens max_output_tokens max_length model_length token_limit \
    model_context_window_exceeded";
/// Parts of an upstream provider's own reason, which a router may have turned into `stop`.
const FILTERED: [&str; 5] = ["filter", "safety", "recitation", "prohibited", "abort"];

enum Ending {
    Finished,
    CutOff,
    /// A filter or the server ended it, for this reason. That says nothing about the skill.
    Unfinished(String),
}

pub fn read(response: &Value, request: &Request) -> Result<Reply, FailedAttempt> {
    let choice = &response["choices"][0];
    let errors = [&response["error"], &response[0]["error"], &choice["error"]];
    if let Some(error) = errors.into_iter().find(|error| !error.is_null()) {
        return Err(failure_in(error));
    }
    let is_cut_off = match ending_of(choice) {
        Ending::Unfinished(reason) if reason == "error" => return Err(failure_in(response)),
        Ending::Unfinished(reason) => {
            let cause = format!("the provider did not finish the reply (`{reason}`)");
            return Err(no_answer(&cause));
        }
        Ending::CutOff => true,
        Ending::Finished if choice["message"].is_object() => false,
        Ending::Finished => return Err(failure_in(response)),
    };
    let message = Message::read(&choice["message"]);
    if message.content.trim().is_empty() && plain(&choice["finish_reason"]).is_empty() {
        return Err(no_answer(
            "the reply has neither text nor a `finish_reason`",
        ));
    }
    if message.content.len() as u64 > MAX_ANSWER_MB * MEGABYTE {
        let cause = format!("the answer is over the limit of {MAX_ANSWER_MB} MB");
        return Err(no_answer(&cause));
    }
    let raw = Raw {
        content: &message.content,
        reasoning: &message.reasoning,
        is_cut_off,
    };
    Ok(Reply {
        text: reasoning::answer_in(&raw, request).map_err(no_answer)?,
        is_cut_off,
        usage: usage(response),
        ..Reply::default()
    })
}

fn no_answer(cause: &str) -> FailedAttempt {
    FailedAttempt::of_unknown_cost(Fault::Rejected, cause)
}

/// An error inside a response with status 200 is treated as if it had come with its own status.
fn failure_in(error: &Value) -> FailedAttempt {
    let stated: Option<u16> = plain(&error["code"]).parse().ok();
    let status = match stated {
        Some(status @ 400..600) => status,
        _ if error["type"] == "insufficient_quota" || error["code"] == "rate_limit_exceeded" => 429,
        _ => 502,
    };
    let refusal = Refusal {
        status,
        body: error.to_string(),
        retry_after: None,
    };
    let may_have_generated = status >= 500 || status == 408;
    FailedAttempt {
        usd: if may_have_generated { None } else { Some(0.0) },
        ..refusal.failure(None)
    }
}

/// A reason that is not known to be good counts as bad, since each provider has its own bad ones.
fn ending_of(choice: &Value) -> Ending {
    let upstream = plain(&choice["native_finish_reason"]).to_lowercase();
    if FILTERED.iter().any(|part| upstream.contains(part)) {
        return Ending::Unfinished(upstream);
    }
    let reason = plain(&choice["finish_reason"]).to_lowercase();
    if reason.is_empty() || FINISHED.split(' ').any(|known| known == reason) {
        Ending::Finished
    } else if CUT_OFF.split(' ').any(|known| known == reason) {
        Ending::CutOff
    } else {
        Ending::Unfinished(reason)
    }
}

#[derive(Default)]
struct Message {
    content: String,
    reasoning: String,
}

impl Message {
    fn read(message: &Value) -> Self {
        let mut read = Self::default();
        match &message["content"] {
            Value::Array(parts) => {
                for part in parts {
                    read.add_part(part);
                }
            }
            content => read.content = text_in(content),
        }
        if read.content.is_empty() {
            read.content = text_in(&message["refusal"]);
        }
        // Some servers send the same reasoning under two names.
        for field in [
            "reasoning_content",
            "reasoning",
            "thinking",
            "reasoning_details",
        ] {
            if read.reasoning.is_empty() {
                read.reasoning = text_in(&message[field]);
            }
        }
        read
    }

    fn add_part(&mut self, part: &Value) {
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

/// The text of a string, of a part, or of a list of parts.
fn text_in(value: &Value) -> String {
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

/// `None` unless the counts can be believed, so that the call is charged its reservation.
pub fn usage(response: &Value) -> Option<Usage> {
    let usage = &response["usage"];
    let reported_usd = reported_usd(usage);
    let mut counts = token_counts(usage).unwrap_or_default();
    counts.reported_usd = reported_usd;
    let says_something = counts.input > 0 || counts.output > 0 || reported_usd.is_some();
    says_something.then_some(counts)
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
        reported_usd: None,
    })
}

fn reported_usd(usage: &Value) -> Option<f64> {
    let cost = amount_at(usage, "/cost")?;
    let upstream = amount_at(usage, "/cost_details/upstream_inference_cost").unwrap_or(0.0);
    // With the user's own key at OpenRouter, `cost` is only the fee.
    let is_only_fee = usage["is_byok"].as_bool().unwrap_or(upstream > cost);
    Some(if is_only_fee { cost + upstream } else { cost })
}

fn amount_at(usage: &Value, place: &str) -> Option<f64> {
    let amount = usage.pointer(place)?.as_f64()?;
    (amount >= 0.0).then_some(amount)
}

fn count_at(usage: &Value, place: &str) -> Option<u64> {
    amount_at(usage, place).map(|count| count as u64)
}
