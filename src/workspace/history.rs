//! What git knows of a skill's past.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{Commit, DiffOptions, FileMode, Repository, Sort, TreeWalkMode, TreeWalkResult};
use jiff::Timestamp;
use tempfile::TempDir;

use super::discover;
use crate::skill::is_apparatus;
use crate::text;

fn repository(dir: &Path) -> Result<(Repository, PathBuf)> {
    discover(dir)?.with_context(|| format!("{} is in no git repository, so it has no other versions", dir.display()))
}

fn commit_named<'r>(repo: &'r Repository, name: &str) -> Result<Commit<'r>> {
    let commit = repo.revparse_single(name).and_then(|object| object.peel_to_commit()).ok();
    commit.with_context(|| format!("git knows no `{name}`; check the name, and in a shallow clone fetch it first"))
}

/// A copy of the skill's folder as it was at `revision`, without its evals. `None` if it was not there.
pub fn folder_at(dir: &Path, revision: &str) -> Result<Option<TempDir>> {
    let (repo, root) = repository(dir)?;
    let (mut tree, path) = (commit_named(&repo, revision)?.tree()?, dir.strip_prefix(root)?);
    if !path.as_os_str().is_empty() {
        let Ok(found) = tree.get_path(path).and_then(|entry| repo.find_tree(entry.id())) else { return Ok(None) };
        tree = found;
    }
    let mut entries = Vec::new();
    tree.walk(TreeWalkMode::PreOrder, |folder, entry| {
        let name = String::from_utf8_lossy(entry.name_bytes());
        if folder.is_empty() && is_apparatus(&name) || name == ".." || name.contains('/') {
            return TreeWalkResult::Skip;
        }
        entries.push((format!("{folder}{name}"), entry.id(), entry.filemode()));
        TreeWalkResult::Ok
    })?;
    // Links are made last, so that nothing is written through one.
    entries.sort_by_key(|entry| entry.2 == i32::from(FileMode::Link));
    let copy = tempfile::tempdir()?;
    for (name, id, mode) in entries {
        let (Ok(blob), target) = (repo.find_blob(id), copy.path().join(name)) else { continue };
        if mode == i32::from(FileMode::Link) {
            std::os::unix::fs::symlink(&*String::from_utf8_lossy(blob.content()), target).ok();
        } else {
            text::write_file(&target, blob.content())?;
            std::fs::set_permissions(target, std::os::unix::fs::PermissionsExt::from_mode(mode as u32 & 0o777))?;
        }
    }
    Ok(Some(copy))
}

/// The files under `dir` that differ, committed or not, from where HEAD branched off `revision`.
pub fn changed_since(dir: &Path, revision: &str) -> Result<Vec<PathBuf>> {
    let (repo, root) = repository(dir)?;
    let other = commit_named(&repo, revision)?.id();
    // A shallow clone may not reach the fork. Comparing with the revision itself picks more skills, never fewer.
    let fork = repo.merge_base(other, commit_named(&repo, "HEAD")?.id()).unwrap_or(other);
    changed_in_work_tree(&repo, &root, dir, &repo.find_commit(fork)?)
}

fn changed_in_work_tree(repo: &Repository, root: &Path, dir: &Path, since: &Commit) -> Result<Vec<PathBuf>> {
    let mut options = limited_to(dir.strip_prefix(root)?)?;
    options.include_untracked(true).recurse_untracked_dirs(true);
    let changes = repo.diff_tree_to_workdir_with_index(Some(&since.tree()?), Some(&mut options))?;
    Ok(changes.deltas().filter_map(|change| Some(root.join(change.new_file().path()?))).collect())
}

fn limited_to(folder: &Path) -> Result<DiffOptions> {
    let mut options = DiffOptions::new();
    if !folder.as_os_str().is_empty() {
        options.pathspec(folder)?.disable_pathspec_match(true);
    }
    Ok(options)
}

/// When each of `folders`, all under `library`, was last touched: its last commit, or now if it has uncommitted
/// changes. A folder is missing if git cannot say.
pub fn last_touched(library: &Path, folders: &[&Path]) -> Result<HashMap<PathBuf, Timestamp>> {
    let mut touched = HashMap::new();
    let Some((repo, root)) = discover(library)? else { return Ok(touched) };
    let Ok(head) = repo.head().and_then(|head| head.peel_to_commit()) else { return Ok(touched) };
    let tracked = head.tree()?;
    let is_tracked = |folder: &&Path| folder.strip_prefix(&root).is_ok_and(|path| tracked.get_path(path).is_ok());
    let mut open: HashSet<PathBuf> = folders.iter().copied().filter(is_tracked).map(Path::to_owned).collect();
    let mut note = |file: &Path, time: Timestamp| {
        touched.extend(file.ancestors().filter(|folder| open.remove(*folder)).map(|folder| (folder.to_owned(), time)));
        open.is_empty()
    };
    for file in changed_in_work_tree(&repo, &root, library, &head)? {
        note(&file, Timestamp::now());
    }
    let (mut commits, mut options) = (repo.revwalk()?, limited_to(library.strip_prefix(&root)?)?);
    commits.set_sorting(Sort::TIME)?;
    commits.push(head.id())?;
    for commit in commits.map_while(|id| repo.find_commit(id.ok()?).ok()) {
        // A merge counts: it is when the change reached this branch.
        let before = commit.parent(0).and_then(|parent| parent.tree()).ok();
        let changes = repo.diff_tree_to_tree(before.as_ref(), Some(&commit.tree()?), Some(&mut options))?;
        let time = Timestamp::from_second(commit.time().seconds())?;
        if changes.deltas().filter_map(|change| change.new_file().path()).any(|file| note(&root.join(file), time)) {
            break;
        }
    }
    Ok(touched)
}
