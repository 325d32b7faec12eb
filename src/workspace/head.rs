//! Where the user's checkout stands.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

use super::discover;
use crate::skill::{Skill, SubjectKind};

/// Whether `branch` is checked out around the folder `dir`.
pub fn is_on_branch(dir: &Path, branch: &str) -> Result<bool> {
    let Some((repo, _)) = discover(dir)? else {
        return Ok(false);
    };
    let wanted = format!("refs/heads/{branch}");
    Ok(repo
        .head()
        .is_ok_and(|head| head.name_bytes() == wanted.as_bytes()))
}

/// Whether `commit` is in the history of what is checked out around the folder `dir`.
pub fn has_commit(dir: &Path, commit: &str) -> Result<bool> {
    let Some((repo, _)) = discover(dir)? else {
        return Ok(false);
    };
    let (Ok(head), Ok(commit)) = (repo.revparse_single("HEAD"), repo.revparse_single(commit))
    else {
        return Ok(false);
    };
    Ok(head.id() == commit.id() || repo.graph_descendant_of(head.id(), commit.id())?)
}

/// Whether a run could leave its files beside the subject and, with `commits`, its branch in the
/// repository.
pub fn ensure_writable(skill: &Skill, commits: bool) -> Result<()> {
    let mut folders = Vec::new();
    if skill.kind != SubjectKind::Description {
        folders.push(skill.dir.clone());
    }
    if commits && let Some((repo, _)) = discover(&skill.dir)? {
        folders.push(repo.commondir().join("objects"));
        folders.push(repo.commondir().join("refs"));
    }
    for folder in folders {
        access(&folder, Access::WRITE_OK).with_context(|| {
            format!(
                "a run must write in {}; make it writable, or work on a copy of the skill",
                folder.display()
            )
        })?;
    }
    Ok(())
}
