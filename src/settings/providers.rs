//! Where each OpenAI-compatible provider is, and how it differs.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::Deserialize;

use super::Settings;

/// The request field that caps the answer. Some servers refuse one of the two, and some ignore one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderEntry {
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub token_field: Option<TokenField>,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub base_url: Url,
    pub api_key_env: Option<String>,
    pub token_field: TokenField,
}

/// Name, address, key variable. Azure's address is each customer's own.
const PRESETS: [(&str, &str, &str); 9] = [
    ("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    (
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
    ),
    (
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
    ),
    (
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
    ),
    (
        "deepseek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
    ),
    ("azure", "", "AZURE_OPENAI_API_KEY"),
    ("ollama", "http://127.0.0.1:11434/v1", ""),
    ("vllm", "http://127.0.0.1:8000/v1", ""),
    ("llamacpp", "http://127.0.0.1:8080/v1", ""),
];

impl Settings {
    pub fn provider(&self, name: &str) -> Result<Provider> {
        let entry = self.providers.get(name).cloned().unwrap_or_default();
        let (_, url, key) = PRESETS
            .into_iter()
            .find(|preset| preset.0 == name)
            .unwrap_or_default();
        let url = entry.base_url.as_deref().unwrap_or(url);
        ensure!(
            !url.is_empty(),
            "the provider `{name}` has no address. Add to skillrace.toml:\n\n[providers.{name}]\nbase_url = \"https://HOST/v1\"\n\n\
             or use one of: {}, local, claude-code, codex, command",
            PRESETS
                .iter()
                .filter(|preset| !preset.1.is_empty())
                .map(|preset| preset.0)
                .collect::<Vec<_>>()
                .join(", ")
        );
        let base_url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.with_context(|| {
            format!("`base_url` of [providers.{name}] must start with http:// or https://")
        })?;
        let api_key_env =
            Some(entry.api_key_env.unwrap_or(key.into())).filter(|variable| !variable.is_empty());
        ensure!(
            api_key_env
                .iter()
                .flat_map(|variable| variable.chars())
                .all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "`api_key_env` of [providers.{name}] must be the name of an environment variable, not the key itself"
        );
        let usual = if matches!(name, "openai" | "azure") {
            TokenField::MaxCompletionTokens
        } else {
            TokenField::MaxTokens
        };
        Ok(Provider {
            name: name.to_owned(),
            base_url,
            api_key_env,
            token_field: entry.token_field.unwrap_or(usual),
        })
    }
}

impl Provider {
    pub fn is_on_this_machine(&self) -> bool {
        Self::is_this_machine(&self.base_url)
    }

    pub fn is_this_machine(url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost"
            || host
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || address.is_unspecified())
    }

    /// The address without any password or query, fit for a message.
    pub fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }
}
