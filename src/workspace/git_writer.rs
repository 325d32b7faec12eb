//! The writes for which git takes a lock: moving a branch, and changing the index.
//!
//! Git's locks are plain files. If their holder is killed they stay, and the user's own commits
//! fail until someone deletes them. So each such write is made by a short-lived helper process,
//! which a kill of this one does not reach.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use git2::{Delta, ErrorCode, Oid, Repository};

use crate::process::{self, helper};

/// The first argument that makes this program such a helper.
pub const ARGUMENT: &str = "--as-git-writer";
const MOVE_BRANCH: &str = "move-branch";
const ADVANCE_HEAD: &str = "advance-head";

/// Another git command holds a lock only for a moment.
const MAX_TRIES: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// Points one of skillrace's own branches, named as `refs/heads/...`, at `commit`.
pub(super) fn move_branch(repo: &Repository, reference: &str, commit: Oid) -> Result<()> {
    write_in_helper(MOVE_BRANCH, repo, commit, reference.as_ref())
}

/// Stages the files that `commit` changes, and moves HEAD to it, which must be its parent.
pub(super) fn advance_head(repo: &Repository, commit: Oid) -> Result<()> {
    write_in_helper(ADVANCE_HEAD, repo, commit, "HEAD".as_ref())
}

fn write_in_helper(action: &str, repo: &Repository, commit: Oid, subject: &OsStr) -> Result<()> {
    let change: [OsString; 4] = [
        action.into(),
        repo.workdir().unwrap_or(repo.path()).into(),
        commit.to_string().into(),
        subject.into(),
    ];
    // The program that runs unit tests cannot serve as a helper.
    if cfg!(test) {
        return write(&change);
    }
    let finished = helper::command(ARGUMENT)?
        .args(change)
        .stdin(Stdio::null())
        .output()
        .context("cannot start the process that writes to git")?;
    let complaint = String::from_utf8_lossy(&finished.stderr);
    match complaint.trim() {
        _ if finished.status.success() => Ok(()),
        "" => bail!(
            "the process that writes to git ended with {}",
            finished.status
        ),
        complaint => bail!("{complaint}"),
    }
}

/// The helper's whole life.
pub fn serve(change: &[OsString]) -> ExitCode {
    match write(change) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            process::say(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn write(change: &[OsString]) -> Result<()> {
    let [action, repo, commit, subject] = change else {
        bail!("{ARGUMENT} is for skillrace's own use");
    };
    let repo = Repository::open(repo)?;
    let commit = repo.revparse_single(&commit.to_string_lossy())?.id();
    match action.to_str() {
        Some(MOVE_BRANCH) => set_branch(&repo, &subject.to_string_lossy(), commit),
        Some(ADVANCE_HEAD) => stage_and_set_head(&repo, commit),
        _ => bail!("{ARGUMENT} is for skillrace's own use"),
    }
}

fn set_branch(repo: &Repository, reference: &str, commit: Oid) -> Result<()> {
    let set = || {
        repo.reference(reference, commit, true, "skillrace")
            .map(drop)
    };
    let result = patiently(set);
    // No other run has this branch, so a lock that stays on it is left over, as from a power cut.
    let own_lock = repo.commondir().join(format!("{reference}.lock"));
    if is_locked(&result) && own_lock.exists() {
        fs::remove_file(own_lock)?;
        return Ok(set()?);
    }
    if is_locked(&result) {
        let folder = repo.commondir().display();
        result.with_context(|| format!("if no git is running, delete the .lock file in {folder}"))
    } else {
        Ok(result?)
    }
}

fn stage_and_set_head(repo: &Repository, commit: Oid) -> Result<()> {
    let mut head = repo.head()?;
    let new = repo.find_commit(commit)?;
    let parent = new.parent(0)?;
    ensure!(
        head.target() == Some(parent.id()),
        "HEAD has moved meanwhile"
    );
    let changes = repo.diff_tree_to_tree(Some(&parent.tree()?), Some(&new.tree()?), None)?;
    patiently(|| {
        let mut index = repo.index()?;
        index.read(true)?;
        for change in changes.deltas() {
            let file = change.new_file().path().unwrap_or(Path::new(""));
            if change.status() == Delta::Deleted {
                index.remove_path(file)?;
            } else {
                index.add_path(file)?;
            }
        }
        index.write()
    })?;
    patiently(|| head.set_target(commit, "skillrace: merge").map(drop))?;
    Ok(())
}

/// Repeats `write` while someone else holds its lock.
fn patiently(mut write: impl FnMut() -> Result<(), git2::Error>) -> Result<(), git2::Error> {
    for _ in 1..MAX_TRIES {
        let result = write();
        if !is_locked(&result) {
            return result;
        }
        std::thread::sleep(PAUSE);
    }
    write()
}

fn is_locked(result: &Result<(), git2::Error>) -> bool {
    matches!(result, Err(error) if error.code() == ErrorCode::Locked)
}
