//! Where each provider is, and how it differs.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use strum::VariantArray;

use super::tuning::{ExtraBody, ServiceTier, Tuning};

/// The model that messages and examples suggest. A test holds the docs to it.
pub const SUGGESTED_MODEL: &str = "openai:gpt-6-luna";

/// The request field that caps the answer. Some servers refuse one of the two, and some ignore one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenField {
    MaxTokens,
    MaxCompletionTokens,
}

impl TokenField {
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxTokens => "max_tokens",
            Self::MaxCompletionTokens => "max_completion_tokens",
        }
    }
}

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Anthropic,
    Responses,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderEntry {
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api: Option<Api>,
    pub token_field: Option<TokenField>,
    pub reasoning_effort: Option<String>,
    pub service_tier: Option<ServiceTier>,
    pub extra_body: ExtraBody,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    /// Whose ways it has, by its name or else by its host.
    pub preset: Option<Preset>,
    pub base_url: Url,
    pub api_key_env: Option<String>,
    pub api: Api,
    pub token_field: TokenField,
    pub tuning: Tuning,
}

/// A provider that needs no entry in the settings.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Preset {
    OpenAi,
    Anthropic,
    OpenRouter,
    Gemini,
    DeepSeek,
    Azure,
    Ollama,
    Vllm,
    LlamaCpp,
}

impl Preset {
    /// `None` where each customer has their own.
    fn base_url(self) -> Option<&'static str> {
        Some(match self {
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::OpenRouter => "https://openrouter.ai/api/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta/openai",
            Self::DeepSeek => "https://api.deepseek.com/v1",
            Self::Azure => return None,
            Self::Ollama => "http://127.0.0.1:11434/v1",
            Self::Vllm => "http://127.0.0.1:8000/v1",
            Self::LlamaCpp => "http://127.0.0.1:8080/v1",
        })
    }

    fn api_key_env(self) -> Option<&'static str> {
        Some(match self {
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenRouter => "OPENROUTER_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
            Self::DeepSeek => "DEEPSEEK_API_KEY",
            Self::Azure => "AZURE_OPENAI_API_KEY",
            Self::Ollama | Self::Vllm | Self::LlamaCpp => return None,
        })
    }

    fn at(url: &Url) -> Option<Self> {
        let is_there = |preset: &Self| {
            let own = preset.base_url().and_then(|own| Url::parse(own).ok());
            own.is_some_and(|own| own.origin() == url.origin())
        };
        Self::VARIANTS.iter().copied().find(is_there)
    }
}

impl Provider {
    /// What `entry` leaves open comes from the preset of that name, if there is one.
    pub(super) fn new(name: &str, entry: ProviderEntry, general: Tuning) -> Result<Self> {
        let named: Option<Preset> = name.parse().ok();
        let preset_url = named.and_then(Preset::base_url);
        let preset_key = named.and_then(Preset::api_key_env);
        let base_url = parse_base_url(name, entry.base_url.as_deref().or(preset_url))?;
        let usual_api = match named {
            Some(Preset::Anthropic) => Api::Anthropic,
            _ => Api::Chat,
        };
        let usual_field = match named {
            Some(Preset::OpenAi | Preset::Azure) => TokenField::MaxCompletionTokens,
            _ => TokenField::MaxTokens,
        };
        let own = Tuning {
            reasoning_effort: entry.reasoning_effort,
            service_tier: entry.service_tier,
            extra_body: entry.extra_body,
        };
        Ok(Self {
            name: name.to_owned(),
            preset: named.or_else(|| Preset::at(&base_url)),
            base_url,
            api_key_env: key_variable(name, entry.api_key_env.as_deref().or(preset_key))?,
            api: entry.api.unwrap_or(usual_api),
            token_field: entry.token_field.unwrap_or(usual_field),
            tuning: own.over(general),
        })
    }

    /// `None` if it takes no key, or the variable is not set.
    pub fn key(&self) -> Option<String> {
        let key = std::env::var(self.api_key_env.as_ref()?).ok()?;
        Some(key.trim().to_owned()).filter(|key| !key.is_empty())
    }

    pub fn is(&self, preset: Preset) -> bool {
        self.preset == Some(preset)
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
        let ready = Preset::VARIANTS
            .iter()
            .filter(|preset| preset.base_url().is_some());
        let names: Vec<&str> = ready.map(Into::into).collect();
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
        Provider::new(name, toml::from_str(entry).unwrap(), Tuning::default())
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
