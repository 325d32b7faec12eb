//! Writes a drafted suite, and settings for a skill that has none.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::file_io;
use crate::settings::{self, Overrides, SUGGESTED_MODEL, Settings};
use crate::skill::Skill;
use crate::suite::{SUITE_FILE, Suite};

const MAX_SUITE_MB: u64 = 256;

#[derive(Serialize)]
pub struct Drafted {
    pub name: String,
    pub written: Vec<PathBuf>,
    pub checks: usize,
    pub cases: usize,
    pub spent_usd: f64,
}

pub fn save(
    skill: &Skill,
    addition: &str,
    overrides: &Overrides,
    spent_usd: f64,
) -> Result<Drafted> {
    let suite_file = skill.dir.join(SUITE_FILE);
    let suite = append_to_suite(&suite_file, addition, &skill.dir)?;
    let mut written = vec![suite_file];
    if let Some(contents) = first_settings(skill, overrides)? {
        let file = skill.dir.join(settings::FILE);
        ensure!(
            file.symlink_metadata().is_err(),
            "{} is in the way",
            file.display()
        );
        file_io::write_file(&file, contents)?;
        // It holds only what the user has just typed.
        settings::trust::grant(&file)?;
        written.push(file);
    }
    Ok(Drafted {
        name: skill.name.clone(),
        written,
        checks: suite.all_checks().count(),
        cases: suite.cases.len(),
        spent_usd,
    })
}

/// Nothing is written unless the suite can be read afterwards.
fn append_to_suite(file: &Path, addition: &str, skill_dir: &Path) -> Result<Suite> {
    let mut whole = String::new();
    if file.exists() {
        let bytes = file_io::read_bytes(file, MAX_SUITE_MB)?;
        whole = String::from_utf8(bytes).context("save the suite as UTF-8 first")?;
    }
    whole += addition;

    // The trial copy lies beside the suite, so that it finds the same files.
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let trial = tempfile::NamedTempFile::with_suffix_in(".toml", folder)?;
    fs::write(&trial, &whole)?;
    let suite = Suite::read(trial.path(), skill_dir)
        .context("the draft is no valid suite, so nothing was written")?;

    if file.exists() {
        file_io::replace_file(file, whole.as_bytes())?;
    } else {
        file_io::write_file(file, &whole)?;
    }
    Ok(suite)
}

/// The text of a `skillrace.toml` for the skill, unless it needs none.
fn first_settings(skill: &Skill, overrides: &Overrides) -> Result<Option<String>> {
    if settings::project_file(&[&skill.dir, &skill.named_dir])?.is_some() {
        return Ok(None);
    }
    let mut lines = String::new();
    for (role, name) in [
        ("model", &overrides.model),
        ("proposer", &overrides.proposer),
        ("judge", &overrides.judge),
    ] {
        if let Some(name) = name {
            lines += &format!("{role} = {}\n", Value::from(name.as_str()));
        }
    }
    if !lines.is_empty() {
        return Ok(Some(lines));
    }
    let has_user_model = Settings::unchecked(&[])?.model.is_some();
    Ok((!has_user_model).then(example_settings))
}

fn example_settings() -> String {
    format!(
        "# The model that runs the skill, as provider:model.\n# model = \"{SUGGESTED_MODEL}\"\n"
    )
}
