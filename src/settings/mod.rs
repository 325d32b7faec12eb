//! `skillrace.toml`: flags beat the environment, then the project's file, then the user's.

mod providers;
pub mod trust;
mod values;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

pub use providers::{Provider, ProviderEntry, TokenField};
pub use values::{Amount, Span};

use crate::file_io;
use crate::formats;

pub const FILE: &str = "skillrace.toml";
pub const DEFAULT_DAILY_USD: f64 = 5.0;
pub const DEFAULT_MONTHLY_USD: f64 = 50.0;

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
    /// For each model that a file names: that file's folder, from which its relative paths start.
    #[serde(skip)]
    model_dirs: BTreeMap<String, PathBuf>,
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

/// The folder of all per-user state.
pub fn home() -> Result<PathBuf> {
    let stated = std::env::var_os("SKILLRACE_HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from);
    let home = stated
        .or_else(|| Some(dirs::home_dir()?.join(".skillrace")))
        .context("there is no home folder; set SKILLRACE_HOME")?;
    Ok(std::path::absolute(home)?)
}

/// The nearest project file in or above the first of `folders` that has one.
pub fn project_file(folders: &[&Path]) -> Result<Option<PathBuf>> {
    let users = home()?.join(FILE).canonicalize().ok();
    let files = folders
        .iter()
        .flat_map(|folder| {
            folder
                .ancestors()
                .take_while(|above| !above.ends_with(".."))
        })
        .filter_map(|folder| Some(folder.canonicalize().ok()?.join(FILE)));
    Ok(files
        .filter(|file| Some(file) != users.as_ref())
        .find(|file| file.is_file()))
}

impl Settings {
    /// The settings for work that calls models. A project file that asks for more than it may is refused.
    pub fn load(folders: &[&Path], overrides: &Overrides) -> Result<Self> {
        if let Some(file) = project_file(folders)?.filter(|_| !overrides.trust_project) {
            trust::require(&file, overrides)?;
        }
        let mut settings = Self::unchecked(folders)?;
        settings.model_dirs.retain(|name, _| {
            ![&overrides.model, &overrides.proposer, &overrides.judge]
                .iter()
                .any(|given| given.as_ref() == Some(name))
        });
        settings.model = overrides.model.clone().or(settings.model);
        settings.proposer = overrides.proposer.clone().or(settings.proposer);
        settings.judge = overrides.judge.clone().or(settings.judge);
        settings.concurrency = overrides.concurrency.or(settings.concurrency);
        Ok(settings)
    }

    /// The settings for work that sends nothing and starts nothing.
    pub fn unchecked(folders: &[&Path]) -> Result<Self> {
        let (mut merged, mut model_dirs, project) =
            (toml::Table::new(), BTreeMap::new(), project_file(folders)?);
        for file in [home()?.join(FILE)].iter().chain(&project) {
            let (own, table) = read(file)?;
            let models = [own.model, own.proposer, own.judge, own.fallback_proposer]
                .into_iter()
                .flatten();
            model_dirs.extend(models.map(|name| (name, file.with_file_name(""))));
            // Only one level is merged, so a project never pairs its own address with the user's key.
            for (key, value) in table {
                match (merged.get_mut(&key), value) {
                    (Some(toml::Value::Table(users)), toml::Value::Table(projects)) => {
                        users.extend(projects)
                    }
                    (_, value) => drop(merged.insert(key, value)),
                }
            }
        }
        Ok(Self {
            project_dir: project.map(|file| file.with_file_name("")),
            model_dirs,
            ..merged.try_into()?
        })
    }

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
        self.model.as_deref().context(
            "no model is set. Add a line such as `model = \"openai:gpt-5-mini\"` to a skillrace.toml in or above the skill's \
             folder, or pass --model. `local:HuggingFaceTB/SmolLM2-135M-Instruct` needs no key",
        )
    }

    /// `None` if edits come only from the sources that need no model.
    pub fn proposer_name(&self) -> Result<Option<&str>> {
        let name = self
            .proposer
            .as_deref()
            .map_or_else(|| self.model_name(), Ok)?;
        Ok(Some(name).filter(|name| *name != "none"))
    }

    pub fn judge_name(&self) -> Result<&str> {
        match self.judge.as_deref() {
            Some(judge) => Ok(judge),
            None => self.proposer_name()?.map_or_else(|| self.model_name(), Ok),
        }
    }
}

/// One file as settings, whose errors still know their line, and as a table that can be merged.
fn read(file: &Path) -> Result<(Settings, toml::Table)> {
    let source = if file.exists() {
        file_io::read(file, 1)?
    } else {
        String::new()
    };
    Ok((
        formats::toml::parse(&source, file)?,
        formats::toml::parse(&source, file)?,
    ))
}
