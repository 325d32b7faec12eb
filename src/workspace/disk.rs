//! The files on disk, and which of them git ignores.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use git2::Repository;

use super::discover;
use crate::file_io;
use crate::skill::snapshot::MAX_FOLDER_MB;
use crate::skill::tree::{Node, Tree};

pub struct Disk {
    /// Where git ignores this file too, being ignored marks nothing as more private than the rest.
    main_file: PathBuf,
    /// Opened when it is first needed: a lone `SKILL.md` needs no git.
    rules: OnceCell<Result<Option<IgnoreRules>, String>>,
}

struct IgnoreRules {
    repo: Repository,
    root: PathBuf,
}

impl Disk {
    /// For reading the files that go with `main_file`, whose folder is a real path.
    pub fn around(main_file: &Path) -> Self {
        Self {
            main_file: main_file.to_owned(),
            rules: OnceCell::new(),
        }
    }

    fn open_rules(&self) -> Result<Option<IgnoreRules>> {
        let Some((repo, root)) = discover(&self.main_file.with_file_name(""))? else {
            return Ok(None);
        };
        let rules = IgnoreRules { repo, root };
        Ok((!rules.ignore(&self.main_file)?).then_some(rules))
    }
}

impl IgnoreRules {
    fn ignore(&self, path: &Path) -> Result<bool> {
        match path.strip_prefix(&self.root) {
            Ok(name) => is_ignored(&self.repo, name),
            Err(_) => Ok(false),
        }
    }
}

/// Whether a rule matches `name`, and git does not track it in spite of that.
pub(super) fn is_ignored(repo: &Repository, name: &Path) -> Result<bool> {
    if name.as_os_str().is_empty() || !repo.is_path_ignored(name)? {
        return Ok(false);
    }
    Ok(!is_tracked(repo, name))
}

/// A folder is tracked if a file in it is.
pub(super) fn is_tracked(repo: &Repository, name: &Path) -> bool {
    match repo.index() {
        Ok(index) => index.get_path(name, 0).is_some() || index.find_prefix(name.join("")).is_ok(),
        // libgit2 cannot read a split or sparse index.
        Err(_) => {
            let head = repo.head().and_then(|head| head.peel_to_tree());
            head.is_ok_and(|tree| tree.get_path(name).is_ok())
        }
    }
}

impl Tree for Disk {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        // Most paths come from a skill's prose, and may be too long or otherwise no path at all.
        let Ok(metadata) = fs::symlink_metadata(path) else {
            return Ok(None);
        };
        Ok(if metadata.is_symlink() {
            Some(Node::Link(fs::read_link(path)?))
        } else if metadata.is_dir() {
            Some(Node::Folder)
        } else {
            metadata.is_file().then_some(Node::File {
                is_executable: metadata.permissions().mode() & 0o100 != 0,
            })
        })
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        let cannot = || format!("cannot read {}", folder.display());
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(cannot)?,
        };
        entries
            .map(|entry| Ok(entry.with_context(cannot)?.file_name()))
            .collect()
    }

    fn size(&self, file: &Path) -> Result<u64> {
        let metadata = fs::metadata(file);
        Ok(metadata
            .with_context(|| format!("cannot read {}", file.display()))?
            .len())
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        file_io::read_bytes(file, MAX_FOLDER_MB)
    }

    fn is_ignored(&self, path: &Path) -> Result<bool> {
        let opened = self
            .rules
            .get_or_init(|| self.open_rules().map_err(|error| format!("{error:#}")));
        match opened {
            Ok(Some(rules)) => rules.ignore(path),
            Ok(None) => Ok(false),
            Err(cause) => Err(anyhow!("cannot tell which files git ignores: {cause}")),
        }
    }
}
