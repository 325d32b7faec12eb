//! When files and folders were last worked on, as git knows it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{DiffOptions, Repository, Sort, Tree};
use jiff::Timestamp;

use super::discover;

/// When each of `paths`, which are real paths, was last touched: its last commit, or now if it has
/// uncommitted changes. A path that no repository tracks is missing from the result.
pub fn last_touched(paths: &[&Path]) -> Result<HashMap<PathBuf, Timestamp>> {
    let mut by_repository: HashMap<&Path, Vec<&Path>> = HashMap::new();
    for path in paths {
        if let Some(top) = path.ancestors().find(|dir| dir.join(".git").exists()) {
            by_repository.entry(top).or_default().push(path);
        }
    }
    let mut touched = HashMap::new();
    for (top, paths) in by_repository {
        if let Some((repo, root)) = discover(top)? {
            touched.extend(last_touched_in(&repo, &root, &paths)?);
        }
    }
    Ok(touched)
}

fn last_touched_in(
    repo: &Repository,
    root: &Path,
    paths: &[&Path],
) -> Result<HashMap<PathBuf, Timestamp>> {
    let mut touched = HashMap::new();
    let Ok(head) = repo.head().and_then(|head| head.peel_to_commit()) else {
        return Ok(touched);
    };
    let watch = Watch::new(repo, paths);
    let head_tree = head.tree()?;
    let tracked = watch.changed(root, None, &head_tree);
    let mut undated: HashSet<PathBuf> = tracked.into_iter().collect();

    for file in uncommitted(repo, root, &head_tree, paths)? {
        for path in file.ancestors() {
            if undated.remove(path) {
                touched.insert(path.to_owned(), Timestamp::now());
            }
        }
    }

    let mut commits = repo.revwalk()?;
    commits.set_sorting(Sort::TIME)?;
    commits.push(head.id())?;
    for commit in commits.map_while(|id| repo.find_commit(id.ok()?).ok()) {
        if undated.is_empty() {
            break;
        }
        // A merge counts: it is when the change reached this branch.
        let before = commit.parent(0).and_then(|parent| parent.tree()).ok();
        let time = Timestamp::from_second(commit.time().seconds())?;
        for path in watch.changed(root, before.as_ref(), &commit.tree()?) {
            if undated.remove(&path) {
                touched.insert(path, time);
            }
        }
    }
    Ok(touched)
}

/// The files that differ from `head`, in the smallest folder that holds all of `paths`.
fn uncommitted(
    repo: &Repository,
    root: &Path,
    head: &Tree,
    paths: &[&Path],
) -> Result<Vec<PathBuf>> {
    let mut common = paths.first().copied().unwrap_or(root);
    while !paths.iter().all(|path| path.starts_with(common)) {
        common = common.parent().unwrap_or(root);
    }
    let mut options = DiffOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true);
    if common != root {
        options.pathspec(common.strip_prefix(root)?)?;
        options.disable_pathspec_match(true);
    }
    let changes = repo.diff_tree_to_workdir_with_index(Some(head), Some(&mut options))?;
    let files = changes
        .deltas()
        .filter_map(|change| change.new_file().path());
    Ok(files.map(|file| root.join(file)).collect())
}

/// Compares trees only on the way to some paths. libgit2's own diff reads every tree of every
/// commit, and its lookup by path reads a large folder anew each time.
struct Watch<'a> {
    repo: &'a Repository,
    paths: HashSet<&'a Path>,
    folders_above: HashSet<&'a Path>,
}

impl<'a> Watch<'a> {
    fn new(repo: &'a Repository, paths: &[&'a Path]) -> Self {
        let above = paths.iter().flat_map(|path| path.ancestors().skip(1));
        Self {
            repo,
            paths: paths.iter().copied().collect(),
            folders_above: above.collect(),
        }
    }

    /// The watched paths, at or under `dir`, that are in `after` and were different in `before`.
    fn changed(&self, dir: &Path, before: Option<&Tree>, after: &Tree) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        if self.paths.contains(dir) && before.map(Tree::id) != Some(after.id()) {
            changed.push(dir.to_owned());
        }
        for entry in after {
            let old_entry = before.and_then(|tree| tree.get_name_bytes(entry.name_bytes()));
            let old_id = old_entry.map(|old| old.id());
            if old_id == Some(entry.id()) {
                continue;
            }
            let path = dir.join(OsStr::from_bytes(entry.name_bytes()));
            if self.folders_above.contains(path.as_path())
                && let Ok(tree) = self.repo.find_tree(entry.id())
            {
                let old_tree = old_id.and_then(|id| self.repo.find_tree(id).ok());
                changed.extend(self.changed(&path, old_tree.as_ref(), &tree));
            } else if self.paths.contains(path.as_path()) {
                changed.push(path);
            }
        }
        changed
    }
}
