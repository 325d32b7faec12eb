//! Where a skill was at a revision, and what has changed since.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use git2::{DiffOptions, FileMode, Oid, Repository};

use super::disk::{is_ignored, is_tracked};
use super::renames::Vanished;
use super::{Revision, discover};
use crate::skill::tree::{Node, Tree, normalize, resolve};
use crate::skill::{Skill, SubjectKind, listing};

/// One revision's name, looked up in whichever repositories the skills are in.
pub struct Past {
    name: String,
    point: Point,
    by_root: RefCell<HashMap<PathBuf, Rc<History>>>,
    by_folder: RefCell<HashMap<PathBuf, Rc<History>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Point {
    TheRevision,
    /// Where the current branch left it.
    TheFork,
}

/// One repository's past.
pub struct History {
    pub revision: Revision,
    repo: Repository,
    commit: Oid,
    vanished: OnceCell<Result<Vanished, String>>,
    /// By the first part of their path, which is as much as is compared at once.
    changes: RefCell<HashMap<PathBuf, BTreeSet<PathBuf>>>,
}

impl Past {
    pub fn new(name: &str, point: Point) -> Self {
        Self {
            name: name.to_owned(),
            point,
            by_root: RefCell::default(),
            by_folder: RefCell::default(),
        }
    }

    /// The history that tells what `path` was, as the user named it.
    pub fn of(&self, path: &Path) -> Result<Rc<History>> {
        let folder = anchor(&std::path::absolute(path)?)?;
        // In a library, every skill's answer is its parent folder's.
        let folder = match folder.parent() {
            Some(parent) if !folder.join(".git").exists() => parent.to_owned(),
            _ => folder,
        };
        if let Some(history) = self.by_folder.borrow().get(&folder) {
            return Ok(history.clone());
        }
        let (repo, root) = outermost(&folder)?.with_context(|| {
            format!(
                "{} is in no git repository, so it has no other versions",
                path.display()
            )
        })?;
        let mut by_root = self.by_root.borrow_mut();
        if !by_root.contains_key(&root) {
            by_root.insert(root.clone(), Rc::new(self.open(repo, &root)?));
        }
        let history = by_root[&root].clone();
        self.by_folder.borrow_mut().insert(folder, history.clone());
        Ok(history)
    }

    fn open(&self, repo: Repository, root: &Path) -> Result<History> {
        let mut commit = commit_named(&repo, &self.name)?;
        if self.point == Point::TheFork {
            // A shallow clone may not reach the fork. The revision itself picks more skills.
            let head = commit_named(&repo, "HEAD")?;
            commit = repo.merge_base(commit, head).unwrap_or(commit);
        }
        let own_handle = Repository::open(root)?;
        Ok(History {
            revision: Revision::new(own_handle, root.to_owned(), commit, &self.name)?,
            repo,
            commit,
            vanished: OnceCell::new(),
            changes: RefCell::default(),
        })
    }
}

fn commit_named(repo: &Repository, name: &str) -> Result<Oid> {
    let commit = repo
        .revparse_single(name)
        .and_then(|object| object.peel_to_commit());
    let commit = commit.ok().with_context(|| {
        format!("git knows no `{name}`; check the name, and in a shallow clone fetch it first")
    })?;
    Ok(commit.id())
}

/// The real path of `path`, or of the first link in it that a repository tracks: where that link
/// led is part of that repository's past.
fn anchor(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path {
        let next = normalize(&real.join(part));
        if !next.is_symlink() {
            real = next;
            continue;
        }
        if let Some((repo, root)) = discover(&real)?
            && is_tracked(&repo, next.strip_prefix(root)?)
        {
            return Ok(real);
        }
        real = next.canonicalize().unwrap_or(real);
    }
    Ok(real)
}

/// The repository around `folder`. For a submodule that is the one above it, in which the user's
/// revision has its meaning, unless the user works inside the submodule.
fn outermost(folder: &Path) -> Result<Option<(Repository, PathBuf)>> {
    let Some((mut repo, mut root)) = discover(folder)? else {
        return Ok(None);
    };
    let working_folder = std::env::current_dir()?;
    while !working_folder.starts_with(&root)
        && let Some(parent) = root.parent()
        && let Some((outer, outer_root)) = discover(parent)?
        && is_tracked(&outer, root.strip_prefix(&outer_root)?)
    {
        repo = outer;
        root = outer_root;
    }
    Ok(Some((repo, root)))
}

impl History {
    /// The skill as it was, under whichever name it had. `None` if the history shows that it is new.
    pub fn earlier(&self, skill: &Skill) -> Result<Option<Skill>> {
        for folder in [&skill.named_dir, &skill.dir] {
            if let Some(earlier) = self.skill_at(folder, skill)? {
                return Ok(Some(earlier));
            }
        }
        ensure!(
            self.sees(&skill.file),
            "git ignores {}, so what it was at {} is unknown; commit it, or gate the files that \
             it is made from",
            skill.file.display(),
            self.revision.name
        );
        let vanished = self
            .vanished
            .get_or_init(|| Vanished::find(&self.revision).map_err(|error| format!("{error:#}")));
        let vanished = vanished.as_ref().map_err(|cause| {
            anyhow::anyhow!("cannot tell whether the skill is new or was renamed: {cause}")
        })?;
        match vanished.former_folder(skill)? {
            Some(folder) => self.skill_at(&folder, skill),
            None => Ok(None),
        }
    }

    fn skill_at(&self, folder: &Path, today: &Skill) -> Result<Option<Skill>> {
        let found = resolve(&self.revision, folder)?;
        if found.node != Some(Node::Folder) {
            return Ok(None);
        }
        let file = if today.kind == SubjectKind::Instructions {
            let file = found.real.join(&today.name);
            self.revision.node(&file)?.map(|_| file)
        } else {
            listing::skill_file(&self.revision, &found.real)?
        };
        let Some(file) = file else {
            return Ok(None);
        };
        let real_file = resolve(&self.revision, &file)?;
        ensure!(
            real_file.node.is_some() && real_file.real.starts_with(&self.revision.root),
            "at {}, {} led to {}, which that repository does not track, so its past is unknown",
            self.revision.name,
            folder.display(),
            real_file.real.display()
        );
        let bytes = self.revision.read(&real_file.real)?;
        let text = String::from_utf8(bytes).ok().with_context(|| {
            format!(
                "at {}, {} was not UTF-8 text",
                self.revision.name,
                file.display()
            )
        })?;
        Ok(Some(Skill {
            dir: found.real,
            named_dir: folder.to_owned(),
            file,
            text,
            ..today.clone()
        }))
    }

    /// Whether git would notice a change to `path`.
    pub fn sees(&self, path: &Path) -> bool {
        match path.strip_prefix(&self.revision.root) {
            Ok(name) => !is_ignored(&self.repo, name).unwrap_or(true),
            Err(_) => false,
        }
    }

    /// The changes, committed or not, in `path` or to a link or a submodule that holds it.
    pub fn changes_at(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let Ok(name) = path.strip_prefix(&self.revision.root) else {
            return Ok(Vec::new());
        };
        let top: PathBuf = name.iter().take(1).collect();
        let mut changes = self.changes.borrow_mut();
        if !changes.contains_key(&top) {
            changes.insert(top.clone(), self.changes_under(&top)?);
        }
        let changed = &changes[&top];
        let inside = changed
            .range(path.to_owned()..)
            .take_while(|file| file.starts_with(path));
        let above = path.ancestors().skip(1).filter_map(|up| changed.get(up));
        Ok(inside.chain(above).cloned().collect())
    }

    fn changes_under(&self, top: &Path) -> Result<BTreeSet<PathBuf>> {
        let mut options = DiffOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);
        if !top.as_os_str().is_empty() {
            options.pathspec(top)?.disable_pathspec_match(true);
        }
        let tree = self.repo.find_commit(self.commit)?.tree()?;
        let diff = self
            .repo
            .diff_tree_to_workdir_with_index(Some(&tree), Some(&mut options))?;
        let mut changed = BTreeSet::new();
        for delta in diff.deltas() {
            let file = delta.new_file();
            changed.extend(file.path().map(|name| self.revision.root.join(name)));
        }
        changed.extend(self.moved_submodules(&tree, &mut options)?);
        Ok(changed)
    }

    /// `.gitmodules` can tell git's own comparison to ignore a submodule.
    fn moved_submodules(
        &self,
        then: &git2::Tree,
        options: &mut DiffOptions,
    ) -> Result<Vec<PathBuf>> {
        let mut moved = Vec::new();
        if !self.revision.root.join(".gitmodules").exists() {
            return Ok(moved);
        }
        let head = self.repo.head()?.peel_to_tree()?;
        let diff = self
            .repo
            .diff_tree_to_tree(Some(then), Some(&head), Some(options))?;
        for delta in diff.deltas() {
            let file = delta.new_file();
            if file.mode() == FileMode::Commit {
                moved.extend(file.path().map(|name| self.revision.root.join(name)));
            }
        }
        Ok(moved)
    }
}
