//! What a `skillrace.toml` may say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::providers::{Provider, ProviderEntry, SUGGESTED_MODEL};
use super::tuning::{ExtraBody, ServiceTier, Tuning};
use super::values::{Amount, Span};

pub const DEFAULT_DAILY_USD: f64 = 5.0;
pub const DEFAULT_MONTHLY_USD: f64 = 50.0;
/// In place of a proposer's name: no model proposes.
pub const NO_PROPOSER: &str = "none";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub model: Option<String>,
    pub proposer: Option<String>,
    pub judge: Option<String>,
    pub fallback_proposer: Option<String>,
    pub temperature: Option<Amount>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// The cap for `model` alone, where answers are far shorter than proposals and verdicts.
    pub max_answer_tokens: Option<NonZeroU32>,
    pub reasoning_effort: Option<String>,
    pub service_tier: Option<ServiceTier>,
    pub extra_body: ExtraBody,
    pub concurrency: Option<NonZeroUsize>,
    pub timeout: Option<Span>,
    pub outage_wait: Option<Span>,
    pub providers: BTreeMap<String, ProviderEntry>,
    pub prices: BTreeMap<String, PriceEntry>,
    pub limits: Ceilings,
    pub run: RunSettings,
    pub agents: AgentSettings,
    pub checks: CheckSettings,
    pub notify: NotifySettings,
    pub lint: LintSettings,
    pub curate: CurateSettings,
    #[serde(skip)]
    pub project_dir: Option<PathBuf>,
    /// For each model that a file names: that file's folder, where its relative paths start.
    #[serde(skip)]
    pub(super) model_dirs: BTreeMap<String, PathBuf>,
}

/// USD per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceEntry {
    pub input: Amount,
    pub output: Amount,
    pub cached_input: Option<Amount>,
    pub cache_write: Option<Amount>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    pub daily_usd: Option<Amount>,
    pub monthly_usd: Option<Amount>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSettings {
    pub n: Option<NonZeroUsize>,
    pub max_growth: Option<Amount>,
    pub max_iterations: Option<usize>,
    pub target: Option<Amount>,
    pub sources: Option<Vec<Source>>,
}

/// Where edits come from.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Ideas,
    Examples,
    Deletions,
    Proposer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// What one call of an agent or a command reserves.
    pub allowance_usd: Option<Amount>,
    /// More environment variables that agents and commands may see.
    pub env: Vec<String>,
    pub claude_args: Vec<String>,
    pub codex_args: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    pub unconfined: bool,
    /// More folders that confined commands may read.
    pub readable: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    /// A webhook's address is a secret, so only the variable that holds it is named.
    pub url_env: Option<String>,
    pub telegram_chat_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LintSettings {
    pub off: Vec<String>,
    pub strict: bool,
    /// Globs of the skills to leave out.
    pub exclude: Vec<String>,
    /// For each glob of skills, the rules that do not apply to them.
    pub waive: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CurateSettings {
    pub stale_days: Option<u32>,
    pub archive_days: Option<u32>,
}

/// What flags and the environment say.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub model: Option<String>,
    pub proposer: Option<String>,
    pub judge: Option<String>,
    pub concurrency: Option<NonZeroUsize>,
    pub trust_project: bool,
}

impl Settings {
    /// Where the relative paths in this model's name start.
    pub fn dir_of(&self, model: &str) -> &Path {
        self.model_dirs
            .get(model)
            .map_or(Path::new("."), PathBuf::as_path)
    }

    pub fn with_models(&self, model: &str, judge: &str) -> Self {
        Self {
            model: Some(model.into()),
            judge: Some(judge.into()),
            ..self.clone()
        }
    }

    pub fn model_name(&self) -> Result<&str> {
        self.model.as_deref().with_context(|| {
            format!(
                "no model is set. Add a line such as `model = \"{SUGGESTED_MODEL}\"` to a \
             skillrace.toml in or above the skill's folder, or pass --model. \
             `local:HuggingFaceTB/SmolLM2-135M-Instruct` needs no key",
            )
        })
    }

    /// `None` if edits come only from the sources that need no model.
    pub fn proposer_name(&self) -> Result<Option<&str>> {
        let name = match &self.proposer {
            Some(proposer) => proposer,
            None => self.model_name()?,
        };
        Ok((name != NO_PROPOSER).then_some(name))
    }

    /// The judge, or else the proposer, or else the model.
    pub fn judge_name(&self) -> Result<&str> {
        if let Some(judge) = &self.judge {
            return Ok(judge);
        }
        match self.proposer_name()? {
            Some(proposer) => Ok(proposer),
            None => self.model_name(),
        }
    }

    pub fn provider(&self, name: &str) -> Result<Provider> {
        let entry = self.providers.get(name).cloned().unwrap_or_default();
        let general = Tuning {
            reasoning_effort: self.reasoning_effort.clone(),
            service_tier: self.service_tier,
            extra_body: self.extra_body.clone(),
        };
        Provider::new(name, entry, general)
    }

    /// The models that are named, in any role.
    pub(super) fn models(&self) -> impl Iterator<Item = &String> {
        let roles = [
            &self.model,
            &self.proposer,
            &self.judge,
            &self.fallback_proposer,
        ];
        roles.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_judge_falls_back_to_the_proposer_and_then_to_the_model() {
        for (toml, judge) in [
            ("model = 'm'\nproposer = 'p'\njudge = 'j'", "j"),
            ("model = 'm'\nproposer = 'p'", "p"),
            ("model = 'm'\nproposer = 'none'", "m"),
            ("model = 'm'", "m"),
        ] {
            let settings: Settings = toml::from_str(toml).unwrap();
            assert_eq!(settings.judge_name().unwrap(), judge, "{toml}");
        }
    }
}
