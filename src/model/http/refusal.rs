//! What a provider's refusal means: wait, give up on this request, or give up on all.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::formats::json::plain;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::phrases::{BAD_SETUP, MODERATED, OUT_OF_CREDIT, OVER_THE_RATE_ALONE, TOO_LONG};
use crate::text;

/// So that adding a pause to a time cannot overflow.
const LONGEST_PAUSE: Duration = Duration::from_secs(1_000_000_000);

#[derive(Debug, thiserror::Error)]
#[error("HTTP {status}: {}", self.message())]
pub struct Refusal {
    pub status: u16,
    pub body: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// An error inside a response with status 200 is treated as if it had come with its own status.
    pub fn inside_a_response(error: &Value) -> Self {
        let stated: Option<u16> = plain(&error["code"]).parse().ok();
        let status = match stated {
            Some(status @ 400..600) => status,
            _ if error["type"] == "insufficient_quota"
                || error["code"] == "rate_limit_exceeded" =>
            {
                429
            }
            _ => 502,
        };
        Self {
            status,
            body: error.to_string(),
            retry_after: None,
        }
    }

    /// How long it asks us to wait. Gemini says so only in the body.
    pub fn pause(&self) -> Option<Duration> {
        static WAIT: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(
                r#"(?:(?i:retry|try again) in |"retryDelay": *")((?:[\d.]+(?:ms|s|m|h))+)\b"#,
            )
        });
        let in_body = || humantime::parse_duration(&WAIT.captures(&self.body)?[1]).ok();
        self.retry_after
            .or_else(in_body)
            .map(|pause| pause.min(LONGEST_PAUSE))
    }

    pub fn message(&self) -> String {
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

    pub fn failure(&self, key_variable: Option<&str>) -> FailedAttempt {
        let mut fault = self.fault();
        let mut message = self.to_string().trim_end_matches('.').to_owned();
        if fault == Fault::Fatal {
            message += &self.advice(key_variable);
            // These may quote the request, or come from a firewall that dislikes something in it.
            if matches!(self.status, 400 | 403 | 422) {
                fault = Fault::MaybeFatal;
            }
        }
        // After a gateway's time-out the model may have run to its end.
        if matches!(self.status, 408 | 504 | 524) {
            FailedAttempt::of_unknown_cost(fault, message)
        } else {
            FailedAttempt::free(fault, message)
        }
    }

    fn fault(&self) -> Fault {
        match self.status {
            402 if self.retry_after.is_some() => Fault::RateLimited(self.retry_after),
            _ if self.is_out_of_credit() => Fault::Fatal,
            429 if OVER_THE_RATE_ALONE.are_in(&self.body) => Fault::Rejected,
            429 => Fault::RateLimited(self.pause()),
            403 if MODERATED.are_in(&self.body) => Fault::Rejected,
            300..=399 | 401 | 403..=405 | 410 => Fault::Fatal,
            _ if BAD_SETUP.are_in(&self.body) => Fault::Fatal,
            _ if TOO_LONG.are_in(&self.body) => Fault::Rejected,
            408 | 409 | 500.. => Fault::Unavailable(self.pause()),
            _ => Fault::Rejected,
        }
    }

    pub fn is_out_of_credit(&self) -> bool {
        let is_clients_error = (400..500).contains(&self.status);
        self.status == 402 || is_clients_error && OUT_OF_CREDIT.are_in(&self.body)
    }

    /// What the user can do about a fatal refusal.
    fn advice(&self, key_variable: Option<&str>) -> String {
        match self.status {
            _ if self.is_out_of_credit() => ". The account is out of credit".into(),
            401 | 403 => match key_variable {
                Some(name) => format!(". Check the key in ${name}"),
                None => ". Set the provider's `api_key_env`".into(),
            },
            _ if self.body.contains("v1/responses") => {
                ". Set `api = \"responses\"` for this provider".into()
            }
            404 if self.body.to_lowercase().contains("max price") => {
                ". Its hosts have become dearer, so set its price under [prices]".into()
            }
            300..=399 | 404 | 405 => {
                ". Check the model's name and the provider's `base_url`".into()
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_from_the_body() {
        for (body, milliseconds) in [
            ("Please retry in 45.5s.", 45_500),
            ("Please try again in 1m2s. Visit", 62_000),
            ("try again in 20ms", 20),
            (r#"{"retryDelay": "7s"}"#, 7000),
        ] {
            let refusal = Refusal {
                status: 429,
                body: body.into(),
                retry_after: None,
            };
            assert_eq!(
                refusal.pause(),
                Some(Duration::from_millis(milliseconds)),
                "{body}"
            );
        }
    }

    #[test]
    fn the_words_decide_where_the_status_could_mean_several_things() {
        for (status, body, fault) in [
            (
                429,
                "Quota exceeded for this minute",
                Fault::RateLimited(None),
            ),
            (429, "insufficient_quota", Fault::Fatal),
            (429, "Request too large for this model", Fault::Rejected),
            (400, "Your credit balance is too low", Fault::MaybeFatal),
            (403, "The input was flagged", Fault::Rejected),
            (500, "The prompt is too long", Fault::Rejected),
            (503, "Busy", Fault::Unavailable(None)),
        ] {
            let refusal = Refusal {
                status,
                body: body.into(),
                retry_after: None,
            };
            assert_eq!(refusal.failure(None).fault, fault, "{body}");
        }
    }
}
