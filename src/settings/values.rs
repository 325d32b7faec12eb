//! Numbers and durations that are checked as they are read, from a file or a flag.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

/// A finite number that is not negative.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if (0.0..=1e9).contains(&value) {
            Ok(Self(value))
        } else {
            Err(format!("{value} must be a number from 0 to a billion"))
        }
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<f64>()
            .map_err(|_| format!("`{text}` is not a number; write it like 2.5"))?
            .try_into()
    }
}

/// A length of time, such as `90s` or `8h`. A bare number counts seconds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Span(pub Duration);

impl TryFrom<serde_json::Value> for Span {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        crate::formats::json::plain(&value).parse()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text
            .parse()
            .ok()
            .or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()));
        let seconds = seconds.and_then(|seconds: f64| Amount::try_from(seconds).ok());
        seconds
            .map(|seconds| Self(Duration::from_secs_f64(seconds.0)))
            .ok_or(format!(
                "`{text}` is no length of time; write it like 90s, 15m or 8h"
            ))
    }
}
