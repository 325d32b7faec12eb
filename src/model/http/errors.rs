//! What a provider's refusal means: wait, give up on this request, or give up on all.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::model::{Failure, Fault};

const OUT_OF_CREDIT: [&str; 9] = [
    "insufficient_quota",
    "credit_balance",
    "credit balance",
    "insufficient credit",
    "insufficient balance",
    "spend_limit",
    "spend limit",
    "usage_limit",
    "usage limit",
];
const BAD_SETUP: [&str; 5] = [
    "api key not valid",
    "api_key_invalid",
    "invalid_api_key",
    "model_not_found",
    "not a valid model",
];
const TOO_LONG: [&str; 5] = [
    "context length",
    "context_length",
    "context size",
    "context window",
    "too long",
];

#[derive(Debug, thiserror::Error)]
#[error("HTTP {status}: {}", self.message())]
pub struct Refusal {
    pub status: u16,
    pub body: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub async fn read(response: reqwest::Response) -> Self {
        let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
        Self {
            status,
            retry_after,
            body: super::body::start_of(response).await,
        }
    }

    fn message(&self) -> String {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let places = [
            "/error/message",
            "/0/error/message",
            "/message",
            "/error",
            "/detail",
        ];
        places
            .iter()
            .find_map(|place| body.pointer(place)?.as_str())
            .unwrap_or(&self.body)
            .to_owned()
    }

    pub fn failure(&self, key_variable: Option<&str>) -> Failure {
        let body = self.body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
        let (fault, advice) = match self.status {
            402 if self.retry_after.is_some() => {
                (Fault::RateLimited(self.retry_after), String::new())
            }
            400..=499 if self.status == 402 || says(&OUT_OF_CREDIT) => {
                (Fault::Fatal, ". The account is out of credit".into())
            }
            429 if says(&["request too large"]) => (Fault::Rejected, String::new()),
            429 => (Fault::RateLimited(self.retry_after), String::new()),
            403 if says(&["moderation", "flagged"]) => (Fault::Rejected, String::new()),
            401 | 403 => (
                Fault::Fatal,
                key_variable.map_or(". Set the provider's `api_key_env`".into(), |name| {
                    format!(". Check the key in ${name}")
                }),
            ),
            300..=399 | 404 | 405 => (
                Fault::Fatal,
                ". Check the model's name and the provider's `base_url`".into(),
            ),
            _ if says(&BAD_SETUP) => (Fault::Fatal, String::new()),
            _ if says(&TOO_LONG) => (Fault::Rejected, String::new()),
            408 | 409 | 500.. => (Fault::Unavailable(self.retry_after), String::new()),
            _ => (Fault::Rejected, String::new()),
        };
        // These may quote the request, or come from a firewall that dislikes something in it.
        let fault = match (fault, self.status) {
            (Fault::Fatal, 400 | 403 | 422) => Fault::MaybeFatal,
            _ => fault,
        };
        // After a gateway's time-out the model may have run to its end.
        let usd = (!matches!(self.status, 408 | 504 | 524)).then_some(0.0);
        Failure {
            fault,
            message: format!("{}{advice}", self.to_string().trim_end_matches('.')),
            usd,
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |name: &str, unit: f64| {
        Duration::try_from_secs_f64((header(name)?.parse::<f64>().ok()? * unit).min(1e9)).ok()
    };
    let date = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(date)
}
