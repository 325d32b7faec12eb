//! Keeps keys out of everything that is printed or stored, even when a provider or an agent echoes one.

use std::sync::LazyLock;

use regex::Regex;

use super::Reply;

const SHORTEST_SECRET: usize = 8;
const MASK: &str = "[redacted]";

pub struct Secrets(Vec<String>);

impl Secrets {
    /// The values of the variables that are `named`, and of any whose name says that it holds a secret.
    pub fn in_environment(named: Option<&str>) -> Self {
        static SECRET_NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD)$").expect("a valid pattern"));
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let values = variables
            .filter(|(name, _)| Some(name.as_str()) == named || SECRET_NAME.is_match(name))
            .map(|(_, value)| value.trim().to_owned());
        // A plain word, such as `password`, is a stand-in for a key, and may well be part of an honest answer.
        Self(
            values
                .filter(|value| {
                    value.len() >= SHORTEST_SECRET && (value.len() > 12 || !value.chars().all(char::is_alphabetic))
                })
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
