//! Where each OpenAI-compatible provider is, and how it differs.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;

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

/// A provider that needs no entry in the settings.
struct Preset {
    name: &'static str,
    /// `None` where each customer has their own.
    base_url: Option<&'static str>,
    api_key_env: Option<&'static str>,
    token_field: TokenField,
}

const PRESETS: [Preset; 9] = [
    Preset {
        name: "openai",
        base_url: Some("https://api.openai.com/v1"),
        api_key_env: Some("OPENAI_API_KEY"),
        token_field: TokenField::MaxCompletionTokens,
    },
    Preset {
        name: "anthropic",
        base_url: Some("https://api.anthropic.com/v1"),
        api_key_env: Some("ANTHROPIC_API_KEY"),
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "openrouter",
        base_url: Some("https://openrouter.ai/api/v1"),
        api_key_env: Some("OPENROUTER_API_KEY"),
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "gemini",
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        api_key_env: Some("GEMINI_API_KEY"),
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "deepseek",
        base_url: Some("https://api.deepseek.com/v1"),
        api_key_env: Some("DEEPSEEK_API_KEY"),
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "azure",
        base_url: None,
        api_key_env: Some("AZURE_OPENAI_API_KEY"),
        token_field: TokenField::MaxCompletionTokens,
    },
    Preset {
        name: "ollama",
        base_url: Some("http://127.0.0.1:11434/v1"),
        api_key_env: None,
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "vllm",
        base_url: Some("http://127.0.0.1:8000/v1"),
        api_key_env: None,
        token_field: TokenField::MaxTokens,
    },
    Preset {
        name: "llamacpp",
        base_url: Some("http://127.0.0.1:8080/v1"),
        api_key_env: None,
        token_field: TokenField::MaxTokens,
    },
];

impl Provider {
    /// What `entry` leaves open comes from the preset of that name, if there is one.
    pub(super) fn new(name: &str, entry: ProviderEntry) -> Result<Self> {
        let preset = PRESETS.iter().find(|preset| preset.name == name);
        let preset_url = preset.and_then(|preset| preset.base_url);
        let preset_key = preset.and_then(|preset| preset.api_key_env);
        let preset_field = preset.map_or(TokenField::MaxTokens, |preset| preset.token_field);
        Ok(Self {
            name: name.to_owned(),
            base_url: parse_base_url(name, entry.base_url.as_deref().or(preset_url))?,
            api_key_env: key_variable(name, entry.api_key_env.as_deref().or(preset_key))?,
            token_field: entry.token_field.unwrap_or(preset_field),
        })
    }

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

fn parse_base_url(provider: &str, url: Option<&str>) -> Result<Url> {
    let url = url.filter(|url| !url.is_empty()).with_context(|| {
        let ready = PRESETS.iter().filter(|preset| preset.base_url.is_some());
        let names: Vec<&str> = ready.map(|preset| preset.name).collect();
        format!(
            "the provider `{provider}` has no address. Add to skillrace.toml:\n\n\
             [providers.{provider}]\nbase_url = \"https://HOST/v1\"\n\n\
             or use one of: {}, local, claude-code, codex, command",
            names.join(", ")
        )
    })?;
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => bail!("`base_url` of [providers.{provider}] must start with http:// or https://"),
    }
}

/// An empty name switches a preset's key off.
fn key_variable(provider: &str, variable: Option<&str>) -> Result<Option<String>> {
    let Some(variable) = variable.filter(|variable| !variable.is_empty()) else {
        return Ok(None);
    };
    ensure!(
        variable
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "`api_key_env` of [providers.{provider}] must be the name of an environment variable, \
         not the key itself"
    );
    Ok(Some(variable.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider(name: &str, entry: &str) -> Result<Provider> {
        Provider::new(name, toml::from_str(entry).unwrap())
    }

    #[test]
    fn an_entry_changes_only_what_it_names_of_a_preset() {
        let azure = provider("azure", "base_url = 'https://me.example/v1'").unwrap();
        assert_eq!(azure.api_key_env.unwrap(), "AZURE_OPENAI_API_KEY");
        assert_eq!(azure.token_field, TokenField::MaxCompletionTokens);
        let keyless = provider("openai", "api_key_env = ''").unwrap();
        assert_eq!(keyless.api_key_env, None);
    }

    #[test]
    fn a_pasted_key_is_refused_and_not_repeated() {
        let error = provider("openai", "api_key_env = 'sk-abc'").unwrap_err();
        assert!(!error.to_string().contains("sk-abc"), "{error}");
    }
}
