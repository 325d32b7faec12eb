//! A successful response, read leniently: providers agree on little beyond `choices[0].message`.

use serde_json::Value;

use super::errors::Refusal;
use crate::model::{Reply, Usage, without_reasoning};

/// Fails if the response carries an error in spite of its status.
pub fn read(response: &Value) -> Result<Reply, Refusal> {
    let choice = &response["choices"][0];
    let error = [&response["error"], &response[0]["error"], &choice["error"]]
        .into_iter()
        .find(|error| !error.is_null());
    if error.is_some() || choice["finish_reason"] == "error" || !choice["message"].is_object() {
        let error = error.unwrap_or(response);
        let status = crate::text::json::plain(&error["code"])
            .parse()
            .ok()
            .filter(|status| (400..600).contains(status));
        let usual =
            if error["type"] == "insufficient_quota" || error["code"] == "rate_limit_exceeded" {
                429
            } else {
                502
            };
        return Err(Refusal {
            status: status.unwrap_or(usual),
            body: error.to_string(),
            retry_after: None,
        });
    }
    let message = &choice["message"];
    let text = match &message["content"] {
        Value::Array(parts) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        content => content
            .as_str()
            .or(message["refusal"].as_str())
            .unwrap_or_default()
            .to_owned(),
    };
    let is_cut_off = matches!(
        choice["finish_reason"].as_str(),
        Some("length" | "max_tokens" | "content_filter")
    );
    Ok(Reply {
        text: without_reasoning(&text).to_owned(),
        is_cut_off,
        usage: usage(response),
        ..Reply::default()
    })
}

/// `None` unless the counts can be believed, so that the call is charged its reservation.
pub fn usage(response: &Value) -> Option<Usage> {
    let usage = &response["usage"];
    let count = |place: &str| {
        usage
            .pointer(place)
            .and_then(Value::as_f64)
            .filter(|count| *count >= 0.0)
            .map(|count| count as u64)
    };
    let dollars = |place: &str| {
        usage
            .pointer(place)
            .and_then(Value::as_f64)
            .filter(|usd| *usd >= 0.0)
    };
    // With the user's own key at OpenRouter, `cost` is only the fee.
    let upstream =
        dollars("/cost_details/upstream_inference_cost").filter(|_| usage["is_byok"] != false);
    let reported_usd = dollars("/cost").map(|cost| {
        cost + upstream
            .filter(|&upstream| usage["is_byok"] == true || upstream > cost)
            .unwrap_or(0.0)
    });
    let input = count("/prompt_tokens");
    // Gemini leaves reasoning out of the completion count, but not out of the total.
    let output = count("/completion_tokens").max(
        count("/total_tokens")
            .zip(input)
            .map(|(total, input)| total.saturating_sub(input)),
    );
    let counts = input.zip(output).filter(|&counts| counts != (0, 0));
    let (input, output) = counts.or(reported_usd.map(|_| (0, 0)))?;
    let cached = count("/prompt_tokens_details/cached_tokens")
        .or(count("/prompt_cache_hit_tokens"))
        .unwrap_or(0)
        .min(input);
    let cache_written = count("/prompt_tokens_details/cache_write_tokens")
        .unwrap_or(0)
        .min(input - cached);
    Some(Usage {
        input,
        cached,
        cache_written,
        output,
        reported_usd,
    })
}
