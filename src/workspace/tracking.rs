//! What git makes of the files in a work tree: which it ignores, and which are submodules.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{FileMode, Index, Repository};

use super::discover;

pub struct Tracking {
    pub root: PathBuf,
    repo: Repository,
    index: Index,
}

impl Tracking {
    /// `None` if `dir`, a real path, is in no repository.
    pub fn around(dir: &Path) -> Result<Option<Self>> {
        let Some((repo, root)) = discover(dir)? else {
            return Ok(None);
        };
        let index = repo.index()?;
        Ok(Some(Self { root, repo, index }))
    }

    /// Whether `git add` would pass over `path` and all that is in it.
    pub fn ignores(&self, path: &Path) -> Result<bool> {
        super::disk::is_ignored(&self.repo, path.strip_prefix(&self.root)?)
    }

    /// The folders of the repository's submodules, and its own if it is itself one.
    pub fn submodules(&self) -> Vec<PathBuf> {
        let mut folders = self.own_submodules();
        if let Some(above) = self.root.parent()
            && let Ok(Some(outer)) = Self::around(above)
            && outer.own_submodules().contains(&self.root)
        {
            folders.push(self.root.clone());
        }
        folders
    }

    fn own_submodules(&self) -> Vec<PathBuf> {
        self.index
            .iter()
            .filter(|entry| entry.mode == u32::from(FileMode::Commit))
            .map(|entry| self.root.join(OsStr::from_bytes(&entry.path)))
            .collect()
    }
}

/// The top of the work tree that holds `dir`, a real path.
pub fn root_around(dir: &Path) -> Option<PathBuf> {
    let (_, root) = discover(dir).ok()??;
    Some(root)
}
