//! Any server that speaks OpenAI's chat completions.

mod body;
mod errors;
mod reply;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::connect::Sampling;
use super::price::Price;
use super::{Backend, Failure, Fault, Reply, Request, Usage};
use crate::error::NoResult;
use crate::process::{self, clock};
use crate::secrets;
use crate::settings::{Provider, TokenField};
use body::TooLarge;
use errors::Refusal;

const CACHE_HINT: &str = "prompt_cache_breakpoint";

pub struct Server {
    client: async_openai::Client<Address>,
    provider: Provider,
    model: String,
    price: Price,
    sampling: Sampling,
    token_field: Cell<TokenField>,
    refused_fields: RefCell<Vec<&'static str>>,
}

/// No retries and no redirects: each send must have its own reservation, and a key must reach one host only.
pub(super) fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let mut client = reqwest::Client::builder()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the system's certificates would be most of the start-up time.
        client = client.tls_certs_only([]);
    }
    if Provider::is_this_machine(url) {
        client = client.no_proxy();
    }
    client
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("skillrace/", env!("CARGO_PKG_VERSION")))
        .build()
}

impl Server {
    pub fn new(provider: Provider, model: &str, price: Price, sampling: Sampling) -> Result<Self> {
        let http = client(&provider.base_url)?;
        let client = async_openai::Client::build(http.clone(), Address::of(&provider)?);
        // In place of async-openai's own stack, which retries and loses the status and headers of an error.
        let send_once = move |request: HttpRequestFactory| {
            let http = http.clone();
            async move {
                let response = http.execute(request.build().await?).await?;
                if !response.status().is_success() {
                    return Err(OpenAIError::Boxed(Box::new(Refusal::read(response).await)));
                }
                let response = body::buffered(response).await?;
                response.map_err(|too_large| OpenAIError::Boxed(Box::new(too_large)))
            }
        };
        let (client, token_field) = (
            client.with_http_service(tower::service_fn(send_once)),
            provider.token_field.into(),
        );
        Ok(Self {
            client,
            provider,
            model: model.to_owned(),
            price,
            sampling,
            token_field,
            refused_fields: RefCell::default(),
        })
    }

    fn body(&self, request: &Request) -> Value {
        let allows = |field| !self.refused_fields.borrow().contains(&field);
        let system = secrets::hide(&request.system);
        let prompt = secrets::hide(&request.prompt);
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            let hint = match self.provider.name.as_str() {
                "openai" | "azure" => Some((CACHE_HINT, json!({"mode": "explicit"}))),
                "openrouter" => Some(("cache_control", json!({"type": "ephemeral"}))),
                _ => None,
            };
            let content =
                match hint.filter(|hint| self.price.charges_cache_writes() && allows(hint.0)) {
                    Some((field, hint)) => {
                        json!([{"type": "text", "text": system, field: hint}])
                    }
                    None => json!(system),
                };
            messages.push(json!({"role": "system", "content": content}));
        }
        let images = request
            .images
            .iter()
            .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        let content = match request.images.is_empty() {
            true => json!(prompt),
            false => [json!({"type": "text", "text": prompt})]
                .into_iter()
                .chain(images)
                .collect(),
        };
        messages.push(json!({"role": "user", "content": content}));

        let cap = if self.token_field.get() == TokenField::MaxTokens {
            "max_tokens"
        } else {
            "max_completion_tokens"
        };
        let mut body =
            json!({"model": self.model, "messages": messages, cap: self.sampling.max_tokens});
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": schema}});
        let is_seeded = self.provider.is_on_this_machine() && self.temperature() != Some(0.0);
        let optional = [
            ("temperature", self.sampling.temperature.map(Value::from)),
            ("response_format", request.schema.as_ref().map(format)),
            ("seed", is_seeded.then(|| (request.seed >> 1).into())),
        ];
        for (field, value) in optional {
            if let Some(value) = value.filter(|_| allows(field)) {
                body[field] = value;
            }
        }
        body
    }

    /// Stops sending a field that the server objects to. False if the complaint is about something else.
    fn adjust_to(&self, complaint: &str, sent: &Value) -> bool {
        let complaint = complaint.to_lowercase();
        let is_unknown = [
            "unsupported",
            "not supported",
            "unknown",
            "unrecognized",
            "not permitted",
            "instead",
        ]
        .iter()
        .any(|words| complaint.contains(words));
        let (first, other) = match self.provider.token_field {
            TokenField::MaxTokens => ("max_tokens", TokenField::MaxCompletionTokens),
            TokenField::MaxCompletionTokens => ("max_completion_tokens", TokenField::MaxTokens),
        };
        if is_unknown && complaint.contains(first) && sent.get(first).is_some() {
            self.token_field.set(other);
            return true;
        }
        let was_sent = |field: &&str| {
            sent.get(field)
                .or(sent["messages"][0]["content"][0].get(field))
                .is_some()
        };
        let is_named = |field: &&str| {
            complaint.contains(field)
                || *field == "response_format"
                    && ["schema", "structured", "response format"]
                        .iter()
                        .any(|word| complaint.contains(word))
        };
        let Some(field) = [
            "temperature",
            "response_format",
            "seed",
            CACHE_HINT,
            "cache_control",
        ]
        .into_iter()
        .filter(was_sent)
        .find(is_named) else {
            return false;
        };
        if field == "temperature" && !self.refused_fields.borrow().contains(&field) {
            process::say(&format!(
                "warning: {} refuses `temperature`, so it runs at its own default",
                self.model
            ));
        }
        self.refused_fields.borrow_mut().push(field);
        true
    }

    fn failure_of(&self, error: OpenAIError, sent: &Value) -> Failure {
        let with_causes = |error: reqwest::Error| {
            format!(
                "{}: {:#}",
                self.provider.origin(),
                anyhow::Error::from(error.without_url())
            )
        };
        match error {
            OpenAIError::Reqwest(error) if error.is_connect() => {
                Failure::free(Fault::Unreachable, with_causes(error))
            }
            OpenAIError::Reqwest(error) => {
                Failure::of_unknown_cost(Fault::Unavailable(None), with_causes(error))
            }
            OpenAIError::Boxed(boxed) if boxed.is::<TooLarge>() => {
                Failure::of_unknown_cost(Fault::Rejected, boxed)
            }
            OpenAIError::Boxed(boxed) => match boxed.downcast::<Refusal>() {
                Ok(refusal)
                    if matches!(refusal.status, 400 | 422)
                        && self.adjust_to(&refusal.body, sent) =>
                {
                    Failure::free(Fault::Adjusted, refusal)
                }
                Ok(refusal) => refusal.failure(self.provider.api_key_env.as_deref()),
                Err(other) => Failure::of_unknown_cost(Fault::Unavailable(None), other),
            },
            _ => Failure::of_unknown_cost(
                Fault::Unavailable(None),
                "the reply is not JSON; check the provider's `base_url`",
            ),
        }
    }
}

#[async_trait(?Send)]
impl Backend for Server {
    async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let body = self.body(request);
        let most_wait = request.most_wait.unwrap_or(Duration::MAX);
        let timeout = self.sampling.timeout.min(most_wait);
        let chat = self.client.chat();
        let Some(response) = clock::timeout(timeout, chat.create_byot::<_, Value>(&body)).await
        else {
            let seconds = timeout.as_secs_f64();
            let cause = format!("no answer within the `timeout` of {seconds} s");
            return Err(Failure::of_unknown_cost(Fault::Stalled, cause));
        };
        let response = response.map_err(|error| self.failure_of(error, &body))?;
        reply::read(&response, request).map_err(|failure| {
            let counted_usd = reply::usage(&response).and_then(|usage| self.usd(&usage));
            Failure {
                usd: counted_usd.or(failure.usd),
                ..failure
            }
        })
    }

    fn worst_usd(&self, request: &Request) -> f64 {
        self.price.worst_case(request, self.sampling.max_tokens)
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        self.price.of(usage)
    }

    fn temperature(&self) -> Option<f64> {
        if self.refused_fields.borrow().contains(&"temperature") {
            None
        } else {
            self.sampling.temperature
        }
    }

    fn rewards_warming(&self) -> bool {
        self.price.has_cheap_cache() && self.provider.name != "anthropic"
    }
}

/// async-openai's own `Config` would send `OPENAI_API_KEY` to any server.
struct Address {
    url: Url,
    headers: HeaderMap,
    unused_key: SecretString,
}

impl Address {
    fn of(provider: &Provider) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(variable) = &provider.api_key_env {
            let key = std::env::var(variable).unwrap_or_default();
            if !key.trim().is_empty() {
                let value = HeaderValue::from_str(&format!("Bearer {}", key.trim())).ok();
                let mut value = value.with_context(|| {
                    format!("${variable} holds a line break or another character that no key has; set it again")
                })?;
                value.set_sensitive(true);
                headers.insert(AUTHORIZATION, value);
            } else if !provider.is_on_this_machine() {
                return Err(NoResult(format!(
                    "${variable} is not set; put your key for `{}` in it",
                    provider.name
                ))
                .into());
            }
        }
        Ok(Self {
            url: provider.base_url.clone(),
            headers,
            unused_key: SecretString::default(),
        })
    }
}

impl Config for Address {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        url.into()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        self.url.as_str()
    }

    fn api_key(&self) -> &SecretString {
        &self.unused_key
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn a_refused_temperature_no_longer_counts_as_applied() {
        let provider = Settings::default().provider("vllm").unwrap();
        let sampling = Sampling {
            max_tokens: 100,
            temperature: Some(0.0),
            timeout: Duration::from_secs(1),
        };
        let server = Server::new(provider, "small", Price::default(), sampling).unwrap();
        assert_eq!(server.temperature(), Some(0.0));
        let sent = server.body(&Request::default());
        assert!(server.adjust_to("`temperature` is deprecated", &sent));
        assert_eq!(server.temperature(), None);
    }
}
