//! OpenAI's chat completions, which nearly every provider speaks in some dialect.

use std::collections::HashSet;

use serde_json::{Value, json};
use strum::VariantArray;

use super::chat_reply;
use super::refusal::Refusal;
use super::wire::Wire;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::phrases::{ABOUT_SCHEMAS, UNKNOWN_FIELD};
use crate::model::price::Price;
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::secrets;
use crate::settings::{Provider, TokenField};

pub struct ChatCompletions {
    provider: Provider,
    model: String,
    sampling: Sampling,
    caching: Caching,
    token_field: TokenField,
    refused: HashSet<OptionalField>,
}

/// A field that a request can do without.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum OptionalField {
    Temperature,
    ResponseFormat,
    Seed,
    PromptCacheBreakpoint,
    CacheControl,
}

/// How a provider comes to cache the system prompt.
#[derive(Clone, Copy, PartialEq)]
enum Caching {
    Unasked,
    AtBreakpoint,
    AtCacheControl,
    Never,
}

impl Caching {
    fn of(provider: &Provider, price: &Price) -> Self {
        match provider.name.as_str() {
            // It caches only through its own API.
            "anthropic" => Self::Never,
            "openai" | "azure" if price.charges_cache_writes() => Self::AtBreakpoint,
            "openrouter" if price.charges_cache_writes() => Self::AtCacheControl,
            _ => Self::Unasked,
        }
    }
}

impl OptionalField {
    fn is_in(self, body: &Value) -> bool {
        let system_part = &body["messages"][0]["content"][0];
        body.get(self.as_ref()).is_some() || system_part.get(self.as_ref()).is_some()
    }

    fn is_named_in(self, complaint: &str) -> bool {
        let is_described = self == Self::ResponseFormat && ABOUT_SCHEMAS.are_in(complaint);
        is_described || complaint.contains(self.as_ref())
    }
}

impl ChatCompletions {
    pub fn new(provider: Provider, model: &str, price: &Price, sampling: Sampling) -> Self {
        Self {
            caching: Caching::of(&provider, price),
            token_field: provider.token_field,
            provider,
            model: model.to_owned(),
            sampling,
            refused: HashSet::new(),
        }
    }

    fn set_unless_refused(&self, object: &mut Value, field: OptionalField, value: Value) {
        if !self.refused.contains(&field) {
            object[field.as_ref()] = value;
        }
    }

    fn system_content(&self, system: &str) -> Value {
        let text = secrets::hide(system);
        let (field, hint) = match self.caching {
            Caching::AtBreakpoint => (
                OptionalField::PromptCacheBreakpoint,
                json!({"mode": "explicit"}),
            ),
            Caching::AtCacheControl => (OptionalField::CacheControl, json!({"type": "ephemeral"})),
            Caching::Unasked | Caching::Never => return json!(text),
        };
        if self.refused.contains(&field) {
            return json!(text);
        }
        json!([{"type": "text", "text": text, field.as_ref(): hint}])
    }

    /// Stops sending a field that the server objects to. False if the complaint is about
    /// something else.
    fn adjust_to(&mut self, complaint: &str, sent: &Value) -> bool {
        let complaint = complaint.to_lowercase();
        let cap = name_of(self.provider.token_field);
        if UNKNOWN_FIELD.are_in(&complaint) && complaint.contains(cap) && sent.get(cap).is_some() {
            self.token_field = match self.provider.token_field {
                TokenField::MaxTokens => TokenField::MaxCompletionTokens,
                TokenField::MaxCompletionTokens => TokenField::MaxTokens,
            };
            return true;
        }
        for &field in OptionalField::VARIANTS {
            if field.is_in(sent) && field.is_named_in(&complaint) {
                self.refused.insert(field);
                return true;
            }
        }
        false
    }
}

impl Wire for ChatCompletions {
    fn encode(&self, request: &Request) -> Value {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            let content = self.system_content(&request.system);
            messages.push(json!({"role": "system", "content": content}));
        }
        messages.push(json!({"role": "user", "content": user_content(request)}));
        let mut body = json!({"model": self.model, "messages": messages});
        body[name_of(self.token_field)] = json!(self.sampling.max_tokens);

        if let Some(temperature) = self.sampling.temperature {
            self.set_unless_refused(&mut body, OptionalField::Temperature, json!(temperature));
        }
        if let Some(schema) = &request.schema {
            let format = json!({
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": true, "schema": schema},
            });
            self.set_unless_refused(&mut body, OptionalField::ResponseFormat, format);
        }
        if self.provider.is_on_this_machine() && self.temperature() != Some(0.0) {
            // Halved, so that it fits a signed 32-bit integer.
            self.set_unless_refused(&mut body, OptionalField::Seed, json!(request.seed >> 1));
        }
        body
    }

    fn decode(&self, response: &Value, request: &Request) -> Result<Reply, FailedAttempt> {
        chat_reply::read(response, request)
    }

    fn usage(&self, response: &Value) -> Option<Usage> {
        chat_reply::usage(response)
    }

    fn classify(&mut self, refusal: &Refusal, sent: &Value) -> FailedAttempt {
        if matches!(refusal.status, 400 | 422) {
            let is_adjusted = self.adjust_to(&refusal.body, sent);
            if is_adjusted {
                return FailedAttempt::free(Fault::Adjusted, refusal);
            }
        }
        refusal.failure(self.provider.api_key_env.as_deref())
    }

    fn temperature(&self) -> Option<f64> {
        if self.refused.contains(&OptionalField::Temperature) {
            return None;
        }
        self.sampling.temperature
    }

    fn is_cached(&self) -> bool {
        self.caching != Caching::Never
    }
}

fn name_of(field: TokenField) -> &'static str {
    match field {
        TokenField::MaxTokens => "max_tokens",
        TokenField::MaxCompletionTokens => "max_completion_tokens",
    }
}

fn user_content(request: &Request) -> Value {
    let text = secrets::hide(&request.prompt);
    if request.images.is_empty() {
        return json!(text);
    }
    let mut parts = vec![json!({"type": "text", "text": text})];
    for image in &request.images {
        parts.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    }
    Value::Array(parts)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::settings::Settings;

    fn wire() -> ChatCompletions {
        let provider = Settings::default().provider("vllm").unwrap();
        let sampling = Sampling {
            max_tokens: 100,
            temperature: Some(0.0),
            timeout: Duration::from_secs(1),
        };
        ChatCompletions::new(provider, "small", &Price::default(), sampling)
    }

    fn fault_after(wire: &mut ChatCompletions, complaint: &str) -> Fault {
        let refusal = Refusal {
            status: 400,
            body: complaint.into(),
            retry_after: None,
        };
        let sent = wire.encode(&Request::default());
        wire.classify(&refusal, &sent).fault
    }

    #[test]
    fn a_request_becomes_a_body_with_the_system_prompt_first() {
        let request = Request {
            system: "Be brief.".into(),
            prompt: "Hello".into(),
            ..Request::default()
        };
        let body = json!({
            "model": "small",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hello"},
            ],
            name_of(wire().token_field): 100,
            "temperature": 0.0,
        });
        assert_eq!(wire().encode(&request), body);
    }

    #[test]
    fn a_refused_temperature_is_dropped_once_and_no_longer_counts_as_applied() {
        let mut wire = wire();
        let complaint = "`temperature` is deprecated";
        assert_eq!(fault_after(&mut wire, complaint), Fault::Adjusted);
        assert_eq!(wire.temperature(), None);
        assert_eq!(fault_after(&mut wire, complaint), Fault::Rejected);
    }

    #[test]
    fn a_refused_cap_is_sent_under_its_other_name_and_never_left_out() {
        let mut wire = wire();
        let complaint = "max_tokens and max_completion_tokens are unsupported";
        assert_eq!(fault_after(&mut wire, complaint), Fault::Adjusted);
        assert_eq!(fault_after(&mut wire, complaint), Fault::Rejected);
        assert_ne!(wire.token_field, wire.provider.token_field);
    }

    #[test]
    fn a_response_gives_its_answer_its_ending_and_its_hidden_reasoning_tokens() {
        let response = json!({
            "choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40},
        });
        let reply = wire().decode(&response, &Request::default()).unwrap();
        assert_eq!(reply.text, "Hi");
        assert!(reply.is_cut_off);
        assert_eq!(reply.usage.unwrap().output, 30);
    }
}
