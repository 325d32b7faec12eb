//! Carries JSON to a provider and back, once. It knows nothing of what the JSON means.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Response, Url};
use secrecy::SecretString;
use serde_json::Value;

use super::body::{self, TooLarge};
use super::refusal::Refusal;
use crate::model::backend::{FailedAttempt, Fault};
use crate::process::clock;
use crate::settings::{Api, Provider};

const ANTHROPIC_VERSION: &str = "2023-06-01";
const GEMINI_TIER_HEADER: &str = "x-gemini-service-tier";

pub struct Transport {
    client: async_openai::Client<Address>,
    /// The server, as messages name it.
    origin: String,
}

pub enum NoResponse {
    /// The server said no, in words that only its wire format can read.
    Refused(Refusal),
    Failed(FailedAttempt),
}

/// No retries and no redirects: each send must have its own reservation, and a key must reach one
/// host only.
pub fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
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

impl Transport {
    /// `path` is what follows the provider's `base_url`.
    pub fn new(provider: &Provider, path: &str) -> Result<Self> {
        let http = client(&provider.base_url)?;
        let client = async_openai::Client::build(http.clone(), Address::of(provider, path)?);
        let service = tower::service_fn(move |request| send_once(http.clone(), request));
        Ok(Self {
            client: client.with_http_service(service),
            origin: provider.origin().to_string(),
        })
    }

    pub async fn post(&self, body: &Value, timeout: Duration) -> Result<Value, NoResponse> {
        // With types of our own, its calls differ only in their path, which `Address` decides.
        let chat = self.client.chat();
        let Some(response) = clock::timeout(timeout, chat.create_byot(body)).await else {
            let seconds = timeout.as_secs_f64();
            let cause = format!("no answer within the `timeout` of {seconds} s");
            return Err(NoResponse::Failed(FailedAttempt::of_unknown_cost(
                Fault::Stalled,
                cause,
            )));
        };
        response.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: OpenAIError) -> NoResponse {
        let unavailable = Fault::Unavailable(None);
        NoResponse::Failed(match error {
            OpenAIError::Reqwest(error) if error.is_connect() => {
                FailedAttempt::free(Fault::Unreachable, self.with_causes(error))
            }
            OpenAIError::Reqwest(error) => {
                FailedAttempt::of_unknown_cost(unavailable, self.with_causes(error))
            }
            OpenAIError::Boxed(boxed) if boxed.is::<TooLarge>() => {
                FailedAttempt::of_unknown_cost(Fault::Rejected, boxed)
            }
            OpenAIError::Boxed(boxed) => match boxed.downcast::<Refusal>() {
                Ok(refusal) => return NoResponse::Refused(*refusal),
                Err(other) => FailedAttempt::of_unknown_cost(unavailable, other),
            },
            _ => FailedAttempt::of_unknown_cost(
                unavailable,
                "the reply is not JSON; check the provider's `base_url`",
            ),
        })
    }

    fn with_causes(&self, error: reqwest::Error) -> String {
        let error = anyhow::Error::from(error.without_url());
        format!("{}: {error:#}", self.origin)
    }
}

/// In place of async-openai's own stack, which retries and loses an error's status and headers.
async fn send_once(
    http: reqwest::Client,
    request: HttpRequestFactory,
) -> Result<Response, OpenAIError> {
    let response = http.execute(request.build().await?).await?;
    if !response.status().is_success() {
        return Err(OpenAIError::Boxed(Box::new(Refusal {
            status: response.status().as_u16(),
            retry_after: retry_after(response.headers()),
            body: body::start_of(response).await,
        })));
    }
    let tier = header(response.headers(), GEMINI_TIER_HEADER).map(str::to_owned);
    let bytes = body::whole(response).await?;
    let mut bytes = bytes.map_err(|too_large| OpenAIError::Boxed(Box::new(too_large)))?;
    // async-openai hands on only the body, so the tier is put where other providers have it.
    if let Some(tier) = tier
        && let Ok(Value::Object(mut fields)) = serde_json::from_slice(&bytes)
    {
        fields.entry("service_tier").or_insert(tier.into());
        bytes = Value::Object(fields).to_string().into_bytes();
    }
    Ok(::http::Response::new(bytes).into())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(milliseconds) = header(headers, "retry-after-ms").and_then(duration_in) {
        return Some(milliseconds / 1000);
    }
    let stated = header(headers, "retry-after")?;
    if let Some(seconds) = duration_in(stated) {
        return Some(seconds);
    }
    let date = httpdate::parse_http_date(stated).ok()?;
    date.duration_since(SystemTime::now()).ok()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// It is capped, so that adding it to a time cannot overflow.
fn duration_in(seconds: &str) -> Option<Duration> {
    let seconds: f64 = seconds.parse().ok()?;
    Duration::try_from_secs_f64(seconds.min(1e9)).ok()
}

/// async-openai's own `Config` would send `OPENAI_API_KEY` to any server.
struct Address {
    url: Url,
    headers: HeaderMap,
    unused_key: SecretString,
}

impl Address {
    fn of(provider: &Provider, path: &str) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if provider.api == Api::Anthropic {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(ANTHROPIC_VERSION),
            );
        }
        if let Some(key) = provider.key() {
            let (name, text) = match provider.api {
                Api::Anthropic => ("x-api-key", key),
                Api::Chat | Api::Responses => ("authorization", format!("Bearer {key}")),
            };
            let variable = provider.api_key_env.as_deref().unwrap_or_default();
            let mut value = HeaderValue::from_str(&text).ok().with_context(|| {
                format!(
                    "${variable} holds a line break or another character that no key has; set it again"
                )
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let mut url = provider.base_url.clone();
        let mut base = url.path().trim_end_matches('/').to_owned();
        // Anthropic's own clients take the address without its version, and gateways state it so.
        if provider.api == Api::Anthropic && !base.ends_with("/v1") {
            base += "/v1";
        }
        url.set_path(&(base + path));
        Ok(Self {
            url,
            headers,
            unused_key: SecretString::default(),
        })
    }
}

impl Config for Address {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, _: &str) -> String {
        self.url.to_string()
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
