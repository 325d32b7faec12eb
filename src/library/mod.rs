//! A whole library of skills: lint, and the curator.

pub mod curate;
pub mod lint;
mod mentions;

use std::path::PathBuf;

use crate::skill::Skill;

/// The file that holds the skill's text. It lies elsewhere if `SKILL.md` is a link.
fn real_file(skill: &Skill) -> PathBuf {
    let real = skill.file.canonicalize();
    real.unwrap_or_else(|_| skill.file.clone())
}
