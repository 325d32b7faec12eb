//! Keeps keys out of everything that is printed or stored, even when a provider or an agent echoes one.

use std::sync::LazyLock;

use regex::Regex;

use super::Reply;
use crate::text;

const MASK: &str = "[redacted]";

pub struct Secrets(Vec<String>);

impl Secrets {
    /// The value of the `named` variable, and any other that looks like a key by both its name and its value.
    pub fn in_environment(named: Option<&str>) -> Self {
        static SECRET_NAME: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"(API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$"));
        // A stand-in such as `password` may well be part of an honest answer, whose grade a mask would change.
        let is_secret = |name: &str, value: &str| match Some(name) == named {
            true => value.len() > 12 || value.len() >= 8 && !value.chars().all(char::is_alphabetic),
            false => SECRET_NAME.is_match(name) && value.len() >= 16 && !value.starts_with('/'),
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_str()?.trim().to_owned()))
        });
        Self(
            variables
                .filter(|(name, value)| is_secret(name, value))
                .map(|(_, value)| value)
                .collect(),
        )
    }

    pub fn hide(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    pub fn hide_in(&self, reply: &mut Reply) {
        self.hide(&mut reply.text);
        for file in &mut reply.files {
            if let Some(mut text) = file.text().map(str::to_owned) {
                self.hide(&mut text);
                file.bytes = text.into();
            }
        }
        for tool in &mut reply.tools {
            let mut input = tool.input.to_string();
            self.hide(&mut input);
            tool.input = serde_json::from_str(&input).unwrap_or_default();
        }
    }
}
