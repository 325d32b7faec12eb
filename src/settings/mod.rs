//! `skillrace.toml`: flags beat the environment, then the project's file, then the user's.

mod fields;
mod files;
mod program_kind;
mod providers;
pub mod trust;
mod tuning;
mod values;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

pub use fields::*;
pub use files::{FILE, home, project_file};
pub use program_kind::{ProgramKind, is_program};
pub use providers::{Api, Preset, Provider, SUGGESTED_MODEL, TokenField};
pub use tuning::ServiceTier;
pub use values::{Amount, Span};

impl Settings {
    /// The settings for work that calls models. A project file that asks for more than it has been
    /// trusted with is refused.
    pub fn load(folders: &[&Path], overrides: &Overrides) -> Result<Self> {
        if let Some(file) = project_file(folders)?
            && !overrides.trust_project
        {
            trust::require(&file, overrides)?;
        }
        let mut settings = Self::unchecked(folders)?;
        // In a flag, a relative path starts from the working folder, even if a file has it too.
        let given = [&overrides.model, &overrides.proposer, &overrides.judge];
        for name in given.into_iter().flatten() {
            settings.model_dirs.remove(name);
        }
        settings.model = overrides.model.clone().or(settings.model);
        settings.proposer = overrides.proposer.clone().or(settings.proposer);
        settings.judge = overrides.judge.clone().or(settings.judge);
        settings.concurrency = overrides.concurrency.or(settings.concurrency);
        Ok(settings)
    }

    /// The settings for work that sends nothing and starts nothing.
    pub fn unchecked(folders: &[&Path]) -> Result<Self> {
        let user_file = files::user_file()?;
        let project_file = project_file(folders)?;
        let mut merged = toml::Table::new();
        let mut model_dirs = BTreeMap::new();
        for file in [&user_file].into_iter().chain(&project_file) {
            // Each file is checked alone first, while an error still knows its line.
            let alone: Self = files::read(file)?;
            for model in alone.models() {
                model_dirs.insert(model.clone(), file.with_file_name(""));
            }
            overlay(&mut merged, files::read(file)?);
        }
        Ok(Self {
            project_dir: project_file.map(|file| file.with_file_name("")),
            model_dirs,
            ..merged.try_into()?
        })
    }
}

/// Only one level is merged, so a project never pairs its own address with the user's key.
fn overlay(base: &mut toml::Table, top: toml::Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(section)), toml::Value::Table(more)) => section.extend(more),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_provider_replaces_the_users_whole() {
        let mut merged = toml::toml! {
            providers.a = { base_url = "user", api_key_env = "KEY" }
            providers.b = { base_url = "user" }
        };
        overlay(
            &mut merged,
            toml::toml! { providers.a = { base_url = "project" } },
        );
        let wanted = toml::toml! {
            providers.a = { base_url = "project" }
            providers.b = { base_url = "user" }
        };
        assert_eq!(merged, wanted);
    }
}
