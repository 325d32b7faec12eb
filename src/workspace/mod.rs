//! All use of git. Commits are built from trees and a reset moves a branch, so no work tree is ever
//! at risk.

pub mod activity;
mod branch;
mod checkout;
mod claim;
mod disk;
pub mod git_writer;
pub mod head;
pub mod merge;
pub mod past;
mod renames;
mod revision;
pub mod tracking;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use git2::{ErrorCode, Repository, RepositoryOpenFlags, Signature};

pub use branch::Workspace;
pub use checkout::Checkout;
pub use disk::Disk;
pub use revision::Revision;

/// The repository whose work tree holds `dir`, and the root of that tree.
fn discover(dir: &Path) -> Result<Option<(Repository, PathBuf)>> {
    match Repository::open_ext(dir, RepositoryOpenFlags::empty(), [] as [&Path; 0]) {
        Ok(repo) => Ok(repo
            .workdir()
            .and_then(|root| root.canonicalize().ok())
            .filter(|root| dir.starts_with(root))
            .map(|root| (repo, root))),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) if error.code() == ErrorCode::Owner => {
            bail!(
                "{}. If you trust it, run `git config --global --add safe.directory PATH` with that path",
                error.message()
            )
        }
        Err(error) => bail!(
            "cannot open the git repository around {}: {}; copy the skill out of it to work on it",
            dir.display(),
            error.message()
        ),
    }
}

/// Whether `dir` is in a repository that may have come from someone else.
pub fn has_remote(dir: &Path) -> bool {
    discover(dir).map_or(true, |found| {
        found.is_some_and(|(repo, _)| repo.remotes().is_ok_and(|remotes| !remotes.is_empty()))
    })
}

fn signature(repo: &Repository) -> Result<Signature<'static>> {
    Ok(repo
        .author_from_env()
        .or_else(|_| Signature::now("skillrace", "skillrace@localhost"))?)
}
