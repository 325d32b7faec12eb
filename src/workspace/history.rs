//! What git knows of a skill's past.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use git2::{Commit, Delta, DiffFindOptions, DiffOptions, FileMode, Repository, Tree};
use tempfile::TempDir;

use super::discover;
use crate::skill::find::SKILL_FILES;
use crate::skill::is_apparatus;
use crate::text;

fn repository(dir: &Path) -> Result<(Repository, PathBuf)> {
    discover(dir)?.with_context(|| {
        format!(
            "{} is in no git repository, so it has no other versions",
            dir.display()
        )
    })
}

fn commit_named<'r>(repo: &'r Repository, name: &str) -> Result<Commit<'r>> {
    let commit = repo
        .revparse_single(name)
        .and_then(|object| object.peel_to_commit())
        .ok();
    commit.with_context(|| {
        format!("git knows no `{name}`; check the name, and in a shallow clone fetch it first")
    })
}

/// A copy of the skill's folder as it was at `revision`, without its evals. `None` if it was not there under any name.
pub fn folder_at(dir: &Path, revision: &str) -> Result<Option<TempDir>> {
    let (repo, root) = repository(dir)?;
    let (tree, path) = (
        commit_named(&repo, revision)?.tree()?,
        dir.strip_prefix(&root)?,
    );
    let is_there = path.as_os_str().is_empty() || tree.get_path(path).is_ok();
    let Some(path) = (if is_there {
        Some(path.to_owned())
    } else {
        former_name(&repo, &tree, path)?
    }) else {
        return Ok(None);
    };
    let copy = tempfile::tempdir()?;
    Snapshot {
        repo: &repo,
        tree: &tree,
        root: &root,
    }
    .export(&path, copy.path(), 0)?;
    Ok(Some(copy))
}

/// The folder that held a skill from which git sees any file moved into `folder`.
fn former_name(repo: &Repository, tree: &Tree, folder: &Path) -> Result<Option<PathBuf>> {
    let mut changes = repo.diff_tree_to_workdir_with_index(
        Some(tree),
        Some(
            DiffOptions::new()
                .include_untracked(true)
                .recurse_untracked_dirs(true),
        ),
    )?;
    changes.find_similar(Some(
        DiffFindOptions::new().renames(true).for_untracked(true),
    ))?;
    let former = |change: git2::DiffDelta| {
        let depth = change
            .new_file()
            .path()?
            .strip_prefix(folder)
            .ok()?
            .iter()
            .count();
        let before = change.old_file().path()?.ancestors().nth(depth)?;
        SKILL_FILES
            .iter()
            .any(|name| tree.get_path(&before.join(name)).is_ok())
            .then(|| before.to_owned())
    };
    Ok(changes
        .deltas()
        .filter(|change| change.status() == Delta::Renamed)
        .find_map(former))
}

struct Snapshot<'a> {
    repo: &'a Repository,
    tree: &'a Tree<'a>,
    root: &'a Path,
}

impl Snapshot<'_> {
    /// Writes what `path` held. A link becomes the file that it led to then.
    fn export(&self, path: &Path, target: &Path, depth: usize) -> Result<()> {
        let (id, mode) = match self.tree.get_path(path) {
            _ if path.as_os_str().is_empty() => (self.tree.id(), FileMode::Tree.into()),
            Ok(entry) => (entry.id(), entry.filemode()),
            Err(_) => return Ok(()),
        };
        if let Ok(folder) = self.repo.find_tree(id) {
            let names = folder
                .iter()
                .map(|entry| String::from_utf8_lossy(entry.name_bytes()).into_owned());
            let mut names = names.filter(|name| {
                name != ".." && !name.contains('/') && (depth > 0 || !is_apparatus(name))
            });
            return names.try_for_each(|name| {
                self.export(&path.join(&name), &target.join(&name), depth + 1)
            });
        }
        let Ok(blob) = self.repo.find_blob(id) else {
            return Ok(());
        };
        if mode != i32::from(FileMode::Link) {
            text::write_file(target, blob.content())?;
            return Ok(fs::set_permissions(
                target,
                PermissionsExt::from_mode(mode as u32 & 0o777),
            )?);
        }
        let mut whole = self.root.join(path).with_file_name("");
        for part in Path::new(&*String::from_utf8_lossy(blob.content())).components() {
            if part == Component::ParentDir {
                whole.pop();
            } else {
                whole.push(part);
            }
        }
        let is_skill_file = depth == 1
            && path
                .file_name()
                .is_some_and(|name| name.eq_ignore_ascii_case("skill.md"));
        let is_file = |linked: &&Path| {
            self.tree.get_path(linked).is_ok_and(|entry| {
                ![FileMode::Link, FileMode::Tree]
                    .map(i32::from)
                    .contains(&entry.filemode())
            })
        };
        match whole.strip_prefix(self.root).ok().filter(is_file) {
            // As on disk, only the skill's own file may lead out of its folder.
            Some(linked)
                if is_skill_file
                    || path
                        .ancestors()
                        .nth(depth)
                        .is_some_and(|skill| linked.starts_with(skill)) =>
            {
                self.export(linked, target, depth)
            }
            None if is_skill_file => {
                anyhow::bail!(
                    "{} was a link to a file that git does not track, so its past is unknown",
                    path.display()
                )
            }
            _ => Ok(()),
        }
    }
}

/// The files under `dir` that differ, committed or not, from where HEAD branched off `revision`.
pub fn changed_since(dir: &Path, revision: &str) -> Result<Vec<PathBuf>> {
    let (repo, root) = repository(dir)?;
    let other = commit_named(&repo, revision)?.id();
    // A shallow clone may not reach the fork. Comparing with the revision itself picks more skills, never fewer.
    let fork = repo
        .merge_base(other, commit_named(&repo, "HEAD")?.id())
        .unwrap_or(other);
    changed_in_work_tree(&repo, &root, dir, &repo.find_commit(fork)?)
}

fn changed_in_work_tree(
    repo: &Repository,
    root: &Path,
    dir: &Path,
    since: &Commit,
) -> Result<Vec<PathBuf>> {
    let mut options = limited_to(dir.strip_prefix(root)?)?;
    options.include_untracked(true).recurse_untracked_dirs(true);
    let changes = repo.diff_tree_to_workdir_with_index(Some(&since.tree()?), Some(&mut options))?;
    Ok(changes
        .deltas()
        .filter_map(|change| Some(root.join(change.new_file().path()?)))
        .collect())
}

fn limited_to(folder: &Path) -> Result<DiffOptions> {
    let mut options = DiffOptions::new();
    if !folder.as_os_str().is_empty() {
        options.pathspec(folder)?.disable_pathspec_match(true);
    }
    Ok(options)
}
