//! Keeps what is in the user's Codex home, but for the login and the settings, out of a case.
//!
//! Codex has no switch for the `AGENTS.md` in its home. So where there is one, it is given another
//! home that holds links to everything else. A login that it renews is written through its link.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::settings;
use crate::skill::find;

const GLOBAL_INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];
/// Codex fills these by itself.
const NOT_LINKED: [&str; 2] = ["skills", "tmp"];

pub struct CodexHome {
    real: PathBuf,
    stand_in: Option<TempDir>,
}

impl CodexHome {
    pub fn find() -> Result<Self> {
        let real = match std::env::var_os("CODEX_HOME") {
            Some(stated) => std::path::absolute(stated)?,
            None => dirs::home_dir().unwrap_or_default().join(".codex"),
        };
        let mut home = Self {
            real,
            stand_in: None,
        };
        if home.global_instructions().is_some() && !home.may_keep_its_login_in_a_keyring() {
            home.stand_in = Some(home.linked_copy()?);
        }
        Ok(home)
    }

    pub fn real(&self) -> &Path {
        &self.real
    }

    pub fn stand_in(&self) -> Option<&Path> {
        self.stand_in.as_ref().map(TempDir::path)
    }

    pub fn warning(&self) -> Option<String> {
        if self.stand_in.is_some() {
            return None;
        }
        Some(format!(
            "Codex adds {} to every call. It can be left out only if the login is kept in \
             auth.json, and not in a keyring",
            self.global_instructions()?.display()
        ))
    }

    /// The `SKILL.md` of each skill that the user has installed.
    pub fn users_skills(&self) -> Vec<PathBuf> {
        let shared = dirs::home_dir().unwrap_or_default().join(".agents/skills");
        [shared, self.real.join("skills")]
            .iter()
            .flat_map(|folder| find::below(folder).unwrap_or_default())
            .filter(|file| !file.iter().any(|part| part == ".system"))
            .filter_map(|file| file.canonicalize().ok())
            .collect()
    }

    fn global_instructions(&self) -> Option<PathBuf> {
        let files = GLOBAL_INSTRUCTIONS.map(|name| self.real.join(name));
        files
            .into_iter()
            .find(|file| file.metadata().is_ok_and(|it| it.len() > 0))
    }

    /// A keyring's entry belongs to the home's path, so another home would be logged out.
    fn may_keep_its_login_in_a_keyring(&self) -> bool {
        let config = fs::read_to_string(self.real.join("config.toml")).unwrap_or_default();
        config.contains("cli_auth_credentials_store") && !self.real.join("auth.json").exists()
    }

    fn linked_copy(&self) -> Result<TempDir> {
        // In the system's temporary folder, Codex would not set its helper programs up.
        let copy = TempDir::with_prefix_in("codex-", settings::home()?)?;
        for entry in fs::read_dir(&self.real)? {
            let name = entry?.file_name();
            let mut left_out = GLOBAL_INSTRUCTIONS.iter().chain(&NOT_LINKED);
            if !left_out.any(|it| name == *it) {
                symlink(self.real.join(&name), copy.path().join(&name))?;
            }
        }
        Ok(copy)
    }
}
