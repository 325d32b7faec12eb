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
        let refusal = || format!("`{text}` is no length of time; write it like 90s, 15m or 8h");
        let seconds = match humantime::parse_duration(text) {
            Ok(duration) => duration.as_secs_f64(),
            Err(_) => text.parse().map_err(|_| refusal())?,
        };
        let Amount(seconds) = Amount::try_from(seconds).map_err(|_| refusal())?;
        Ok(Self(Duration::from_secs_f64(seconds)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_a_unit_or_counts_seconds() {
        assert_eq!("1.5".parse(), Ok(Span(Duration::from_millis(1500))));
        assert_eq!("2m".parse(), Ok(Span(Duration::from_secs(120))));
        for text in ["-1", "NaN", "inf", "soon", "999years"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
