//! A repository's files as they were at one commit, through its submodules.
//!
//! What cannot be rebuilt exactly is an error. An old version with a file missing would score low,
//! and so hide a regression.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use git2::{AttrCheckFlags, AttrValue, ErrorCode, FileMode, Oid, Repository, Status};

use super::Disk;
use crate::skill::tree::{Node, Tree};
use crate::text;

pub struct Revision {
    /// As the user named it.
    pub name: String,
    pub root: PathBuf,
    repo: Repository,
    tree: Oid,
    submodules: RefCell<HashMap<PathBuf, Rc<Revision>>>,
    /// Stands for everything outside the repository, whose past is unknown.
    disk: Disk,
}

/// A tree's entry.
#[derive(Clone, Copy)]
struct Stored {
    id: Oid,
    mode: i32,
}

impl Stored {
    fn is(self, mode: FileMode) -> bool {
        self.mode == i32::from(mode)
    }
}

impl Revision {
    pub(super) fn new(repo: Repository, root: PathBuf, commit: Oid, name: &str) -> Result<Self> {
        let tree = repo.find_commit(commit)?.tree_id();
        Ok(Self {
            name: name.to_owned(),
            disk: Disk::around(&root.join(".git")),
            root,
            repo,
            tree,
            submodules: RefCell::default(),
        })
    }

    /// The commit of the submodule at `path`, if one is there.
    pub fn submodule_commit(&self, path: &Path) -> Option<Oid> {
        let stored = self.stored(path.strip_prefix(&self.root).ok()?).ok()??;
        stored.is(FileMode::Commit).then_some(stored.id)
    }

    /// As [`Tree::node`] would tell, but without reading a link's blob.
    pub fn is_folder(&self, path: &Path) -> Result<bool> {
        match self.stored(path.strip_prefix(&self.root)?)? {
            Some(stored) => Ok(stored.is(FileMode::Tree) || stored.is(FileMode::Commit)),
            None => Ok(self.node(path)? == Some(Node::Folder)),
        }
    }

    /// The entry at `name`, which is in no submodule.
    fn stored(&self, name: &Path) -> Result<Option<Stored>> {
        let mut stored = Stored {
            id: self.tree,
            mode: FileMode::Tree.into(),
        };
        for part in name {
            if !stored.is(FileMode::Tree) {
                return Ok(None);
            }
            let folder = self.repo.find_tree(stored.id);
            let folder = folder.with_context(|| self.missing(name))?;
            let Some(entry) = folder.get_name_bytes(part.as_bytes()) else {
                return Ok(None);
            };
            stored = Stored {
                id: entry.id(),
                mode: entry.filemode(),
            };
        }
        Ok(Some(stored))
    }

    /// The submodule that holds `name` or is `name`, at the commit that this revision records.
    fn submodule_around(&self, name: &Path) -> Result<Option<Rc<Revision>>> {
        let mut folder = PathBuf::new();
        for part in name {
            folder.push(part);
            match self.stored(&folder)? {
                Some(stored) if stored.is(FileMode::Tree) => {}
                Some(stored) if stored.is(FileMode::Commit) => {
                    return self.submodule(&folder, stored.id).map(Some);
                }
                _ => break,
            }
        }
        Ok(None)
    }

    fn submodule(&self, name: &Path, commit: Oid) -> Result<Rc<Revision>> {
        if let Some(opened) = self.submodules.borrow().get(name) {
            return Ok(opened.clone());
        }
        let root = self.root.join(name);
        let cannot = || {
            format!(
                "at {} the submodule {} was at {commit:.10}, which is not here; run `git submodule \
                 update --init` and `git -C {} fetch origin {commit}`",
                self.name,
                name.display(),
                text::shell_path(&root)
            )
        };
        let repo = Repository::open(&root).with_context(cannot)?;
        let opened = Self::new(repo, root.clone(), commit, &self.name).with_context(cannot)?;
        let opened = Rc::new(opened);
        let mut submodules = self.submodules.borrow_mut();
        submodules.insert(name.to_owned(), opened.clone());
        Ok(opened)
    }

    fn missing(&self, name: &Path) -> String {
        format!(
            "this clone lacks {} as it was at {}, as partial clones do; clone without --filter, \
             or fetch it with `git diff {} >/dev/null`",
            name.display(),
            self.name,
            self.name
        )
    }

    fn blob(&self, name: &Path, id: Oid) -> Result<Vec<u8>> {
        match self.repo.find_blob(id) {
            Ok(blob) => Ok(blob.content().to_vec()),
            Err(error) if error.code() == ErrorCode::NotFound => bail!(self.missing(name)),
            Err(error) => Err(error.into()),
        }
    }

    /// The bytes that a checkout of this revision would hold.
    fn checked_out(&self, name: &Path) -> Result<Vec<u8>> {
        let stored = self.stored(name)?.with_context(|| self.missing(name))?;
        let blob = self.blob(name, stored.id);
        let on_disk = self.disk.read(&self.root.join(name)).ok();
        if blob.as_ref().ok() == on_disk.as_ref() {
            return blob;
        }
        // Line ends or a filter make them differ, and the disk shows what git makes of this blob.
        if let Some(bytes) = on_disk
            && self.is_unchanged(name, stored.id)
        {
            return Ok(bytes);
        }
        if self.is_filtered(name)? {
            bail!(
                "{} goes through a git filter such as LFS or git-crypt, which skillrace cannot \
                 run, so it cannot rebuild the file as it was at {}; exempt it in .gitattributes \
                 with `-filter`",
                name.display(),
                self.name
            );
        }
        blob
    }

    fn is_unchanged(&self, name: &Path, id: Oid) -> bool {
        let Ok(index) = self.repo.index() else {
            return false;
        };
        let is_staged = index.get_path(name, 0).is_some_and(|entry| entry.id == id);
        let changed = Status::WT_MODIFIED | Status::WT_DELETED | Status::WT_TYPECHANGE;
        is_staged
            && self
                .repo
                .status_file(name)
                .is_ok_and(|status| !status.intersects(changed))
    }

    /// Whether a program stands between the blob and the file, by today's rules or the old ones.
    fn is_filtered(&self, name: &Path) -> Result<bool> {
        for attribute in ["filter", "working-tree-encoding"] {
            let flags = AttrCheckFlags::FILE_THEN_INDEX;
            let value = self.repo.get_attr_bytes(name, attribute, flags);
            if let Ok(AttrValue::String(_) | AttrValue::Bytes(_)) = value.map(AttrValue::from_bytes)
            {
                return Ok(true);
            }
        }
        // libgit2 reads only today's rules, so an old one that is gone may have matched.
        for folder in name.ancestors().skip(1) {
            let file = folder.join(".gitattributes");
            let Some(stored) = self.stored(&file)? else {
                continue;
            };
            let then = String::from_utf8_lossy(&self.blob(&file, stored.id)?).into_owned();
            let now = std::fs::read_to_string(self.root.join(file)).unwrap_or_default();
            let mut gone = then.lines().filter(|rule| !now.contains(rule));
            if gone.any(|rule| rule.contains("filter=") && may_match(rule, folder, name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn node_of(&self, name: &Path, stored: Stored) -> Result<Node> {
        if stored.is(FileMode::Tree) || stored.is(FileMode::Commit) {
            return Ok(Node::Folder);
        }
        if stored.is(FileMode::Link) {
            let target = self.blob(name, stored.id)?;
            return Ok(Node::Link(OsStr::from_bytes(&target).into()));
        }
        let node = Node::File {
            is_executable: stored.is(FileMode::BlobExecutable),
        };
        // Some file systems make every file executable, and git is then told not to look.
        match self.disk.node(&self.root.join(name))? {
            Some(today @ Node::File { .. }) if today != node && !self.tracks_modes() => Ok(today),
            _ => Ok(node),
        }
    }

    fn tracks_modes(&self) -> bool {
        let setting = self.repo.config().and_then(|c| c.get_bool("core.filemode"));
        setting.unwrap_or(true)
    }
}

/// Whether a line of the `.gitattributes` in `folder` could apply to `name`.
fn may_match(rule: &str, folder: &Path, name: &Path) -> bool {
    let pattern = rule.split_whitespace().next().unwrap_or_default();
    let Ok(glob) = globset::Glob::new(&format!("**/{}", pattern.trim_start_matches('/'))) else {
        return true;
    };
    let name = name.strip_prefix(folder).unwrap_or(name);
    glob.compile_matcher().is_match(name)
}

impl Tree for Revision {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        let Ok(name) = path.strip_prefix(&self.root) else {
            return self.disk.node(path);
        };
        if let Some(stored) = self.stored(name)? {
            return self.node_of(name, stored).map(Some);
        }
        match self.submodule_around(name)? {
            Some(submodule) => submodule.node(path),
            None => Ok(None),
        }
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        let Ok(name) = folder.strip_prefix(&self.root) else {
            return self.disk.names(folder);
        };
        if let Some(submodule) = self.submodule_around(name)? {
            return submodule.names(folder);
        }
        let Some(stored) = self.stored(name)? else {
            return Ok(Vec::new());
        };
        let tree = self.repo.find_tree(stored.id);
        let tree = tree.with_context(|| self.missing(name))?;
        let mut names = Vec::new();
        for entry in &tree {
            // git itself refuses to check out such a name, which could lead anywhere.
            let part = entry.name_bytes();
            if part != b".." && part != b"." && !part.contains(&b'/') {
                names.push(OsStr::from_bytes(part).to_owned());
            }
        }
        Ok(names)
    }

    fn size(&self, file: &Path) -> Result<u64> {
        let Ok(name) = file.strip_prefix(&self.root) else {
            return self.disk.size(file);
        };
        if let Some(submodule) = self.submodule_around(name)? {
            return submodule.size(file);
        }
        let stored = self.stored(name)?.with_context(|| self.missing(name))?;
        let header = self.repo.odb()?.read_header(stored.id);
        let (size, _) = header.ok().with_context(|| self.missing(name))?;
        Ok(size as u64)
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let Ok(name) = file.strip_prefix(&self.root) else {
            return self.disk.read(file);
        };
        match self.submodule_around(name)? {
            Some(submodule) => submodule.read(file),
            None => self.checked_out(name),
        }
    }

    fn is_ignored(&self, _: &Path) -> Result<bool> {
        Ok(false)
    }
}
