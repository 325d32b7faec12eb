//! A whole library of skills: lint, and the curator.

pub mod curate;
pub mod lint;
mod mentions;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::skill::{Skill, find};

/// Reads a skill file that the walker listed, which may be behind a dead link or a closed folder.
fn read_skill(file: &Path) -> Result<Skill> {
    find::ensure_reachable(file)?;
    Skill::read(file)
}

/// The file that holds the skill's text. It lies elsewhere if `SKILL.md` is a link.
fn real_file(skill: &Skill) -> PathBuf {
    let real = skill.file.canonicalize();
    real.unwrap_or_else(|_| skill.file.clone())
}
