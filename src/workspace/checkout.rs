//! A subject's files in the user's own repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{AttrCheckFlags, AttrValue, Commit, FileMode, Oid, Repository, RepositoryState, Tree};

use super::{discover, git_writer, signature};
use crate::skill::Skill;
use crate::skill::patch::Texts;
use crate::text;

pub struct Checkout {
    pub(super) repo: Repository,
    /// The main file, from the root of the repository.
    pub(super) path: PathBuf,
    /// What patches call the main file.
    main_file: String,
    /// The subject's folder, from the root. `None` if the main file is a link into another
    /// repository than the folder's.
    folder: Option<PathBuf>,
}

impl Checkout {
    /// `None` if the main file is in no repository, or git ignores it.
    pub fn of(skill: &Skill) -> Result<Option<Self>> {
        let file = skill.file.canonicalize()?;
        let Some((repo, root)) = discover(file.parent().unwrap_or(&file))? else {
            return Ok(None);
        };
        let checkout = Self {
            repo,
            path: file.strip_prefix(&root)?.to_owned(),
            main_file: skill.main_file().to_owned(),
            folder: skill.dir.strip_prefix(&root).ok().map(Path::to_owned),
        };
        let is_ignored =
            !checkout.has_main_file() && checkout.repo.is_path_ignored(&checkout.path)?;
        Ok((!is_ignored).then_some(checkout))
    }

    /// The subject at the top of a repository of skillrace's own.
    pub(super) fn private(repo: Repository, skill: &Skill) -> Self {
        Self {
            repo,
            path: skill.main_file().into(),
            main_file: skill.main_file().to_owned(),
            folder: Some(PathBuf::new()),
        }
    }

    fn path_of(&self, name: &str) -> Result<PathBuf> {
        if name == self.main_file {
            return Ok(self.path.clone());
        }
        let folder = self.folder.as_ref();
        let folder = folder.with_context(|| format!("{name} is in another repository"))?;
        Ok(folder.join(name))
    }

    /// Whether the file belongs to this repository, and no filter stands in the way.
    pub fn can_commit(&self, name: &str) -> bool {
        let (Ok(path), Some(root)) = (self.path_of(name), self.repo.workdir()) else {
            return false;
        };
        let mut folders = path
            .ancestors()
            .skip(1)
            .filter(|it| !it.as_os_str().is_empty());
        let is_nested = folders.any(|folder| root.join(folder).join(".git").exists());
        !is_nested
            && self
                .is_filtered(&path)
                .is_ok_and(|is_filtered| !is_filtered)
    }

    /// libgit2 runs no filters, so it would commit what LFS or git-crypt is meant to keep out.
    pub fn ensure_unfiltered(&self) -> Result<()> {
        ensure!(
            !self.is_filtered(&self.path)?,
            "{} goes through a git filter such as LFS or git-crypt, which skillrace cannot run; \
             exempt it in .gitattributes with `-filter`, or copy the skill out of the repository",
            self.path.display()
        );
        Ok(())
    }

    fn is_filtered(&self, path: &Path) -> Result<bool> {
        let filter = self
            .repo
            .get_attr_bytes(path, "filter", AttrCheckFlags::FILE_THEN_INDEX);
        let filter = filter.map_err(|error| self.unreadable_index(&error))?;
        let value = AttrValue::from_bytes(filter);
        Ok(matches!(value, AttrValue::String(_) | AttrValue::Bytes(_)))
    }

    pub(super) fn unreadable_index(&self, error: &git2::Error) -> anyhow::Error {
        anyhow::anyhow!(
            "cannot read the git index of {}: {}. If it is split or sparse, run `git update-index \
             --no-split-index` or `git sparse-checkout reapply --no-sparse-index`",
            self.repo.path().display(),
            error.message()
        )
    }

    pub(super) fn head(&self) -> Option<Commit<'_>> {
        self.repo.head().and_then(|head| head.peel_to_commit()).ok()
    }

    /// Whether HEAD holds the main file.
    pub fn has_main_file(&self) -> bool {
        self.committed(&self.path).is_some()
    }

    fn committed(&self, path: &Path) -> Option<Oid> {
        Some(self.head()?.tree().ok()?.get_path(path).ok()?.id())
    }

    /// A blob as `git add` would make it, with line ends converted as the repository asks.
    fn blob(&self, path: &Path, text: &str) -> Result<Oid> {
        let mut writer = self.repo.blob_writer(Some(path))?;
        writer.write_all(text.as_bytes())?;
        Ok(writer.commit()?)
    }

    /// A commit on `parent` in which the files hold `texts`; `parent` itself if they already do. No
    /// branch moves.
    pub(super) fn commit(
        &self,
        parent: Option<&Commit>,
        texts: &Texts,
        message: &str,
    ) -> Result<Oid> {
        let base = match parent {
            Some(parent) => parent.tree()?,
            None => self.repo.find_tree(self.repo.treebuilder(None)?.write()?)?,
        };
        let tree = self.tree_with(&base, texts)?;
        if let Some(parent) = parent.filter(|_| tree.id() == base.id()) {
            return Ok(parent.id());
        }
        let author = signature(&self.repo)?;
        let message = text::printable(message) + "\n";
        Ok(self
            .repo
            .commit(None, &author, &author, &message, &tree, parent.as_slice())?)
    }

    fn tree_with(&self, base: &Tree, texts: &Texts) -> Result<Tree<'_>> {
        let mut update = TreeUpdateBuilder::new();
        for (name, text) in texts {
            let path = self.path_of(name)?;
            let old_mode = base.get_path(&path).ok().map(|entry| entry.filemode());
            let mut mode = FileMode::Blob;
            if old_mode == Some(FileMode::BlobExecutable.into()) {
                mode = FileMode::BlobExecutable;
            }
            if let Some(text) = text {
                update.upsert(&path, self.blob(&path, text)?, mode)?;
            } else if old_mode.is_some() {
                update.remove(&path)?;
            }
        }
        Ok(self
            .repo
            .find_tree(update.create_updated(&self.repo, base)?)?)
    }

    /// Whether HEAD and the index both hold `text` for this file, and no merge or rebase is under
    /// way.
    pub fn is_clean(&self, name: &str, text: Option<&str>) -> Result<bool> {
        if self.repo.state() != RepositoryState::Clean || !self.can_commit(name) {
            return Ok(false);
        }
        let path = self.path_of(name)?;
        let index = self
            .repo
            .index()
            .map_err(|error| self.unreadable_index(&error))?;
        let staged = index.get_path(&path, 0).map(|entry| entry.id);
        let wanted = text.map(|text| self.blob(&path, text)).transpose()?;
        Ok(staged == wanted && self.committed(&path) == wanted)
    }

    /// Commits these files, which on disk now hold `texts`, and leaves whatever else is staged as
    /// it is.
    pub fn commit_to_head(&self, texts: &Texts, message: &str) -> Result<String> {
        let head = self.head();
        let commit = self.commit(head.as_ref(), texts, message)?;
        if head.is_none_or(|head| head.id() != commit) {
            git_writer::advance_head(&self.repo, commit)?;
        }
        Ok(commit.to_string())
    }
}
