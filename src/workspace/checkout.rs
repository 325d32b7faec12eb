//! A skill's file in the user's own repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{AttrCheckFlags, AttrValue, Commit, FileMode, Oid, Repository, RepositoryState};

use super::{discover, git_writer, signature};
use crate::text;

pub struct Checkout {
    pub(super) repo: Repository,
    /// The file, from the root of the repository.
    pub(super) path: PathBuf,
}

impl Checkout {
    /// `None` if the file is in no repository, or git ignores it.
    pub fn around(file: &Path) -> Result<Option<Self>> {
        let file = file.canonicalize()?;
        let Some((repo, root)) = discover(file.parent().unwrap_or(&file))? else {
            return Ok(None);
        };
        let checkout = Self {
            repo,
            path: file.strip_prefix(root)?.to_owned(),
        };
        let is_ignored =
            checkout.committed().is_none() && checkout.repo.is_path_ignored(&checkout.path)?;
        Ok((!is_ignored).then_some(checkout))
    }

    /// libgit2 runs no filters, so it would commit what LFS or git-crypt is meant to keep out.
    pub fn ensure_unfiltered(&self) -> Result<()> {
        let filter =
            self.repo
                .get_attr_bytes(&self.path, "filter", AttrCheckFlags::FILE_THEN_INDEX);
        let filter = filter.map_err(|error| self.unreadable_index(&error))?;
        ensure!(
            !matches!(
                AttrValue::from_bytes(filter),
                AttrValue::String(_) | AttrValue::Bytes(_)
            ),
            "{} goes through a git filter such as LFS or git-crypt, which skillrace cannot run; exempt it in .gitattributes \
             with `-filter`, or copy the skill out of the repository",
            self.path.display()
        );
        Ok(())
    }

    pub(super) fn unreadable_index(&self, error: &git2::Error) -> anyhow::Error {
        anyhow::anyhow!(
            "cannot read the git index of {}: {}. If it is split or sparse, run `git update-index --no-split-index` or \
             `git sparse-checkout reapply --no-sparse-index`",
            self.repo.path().display(),
            error.message()
        )
    }

    pub(super) fn head(&self) -> Option<Commit<'_>> {
        self.repo.head().and_then(|head| head.peel_to_commit()).ok()
    }

    fn committed(&self) -> Option<Oid> {
        Some(self.head()?.tree().ok()?.get_path(&self.path).ok()?.id())
    }

    /// The file as it is in HEAD.
    pub fn committed_text(&self) -> Option<String> {
        String::from_utf8(
            self.repo
                .find_blob(self.committed()?)
                .ok()?
                .content()
                .to_vec(),
        )
        .ok()
    }

    /// A blob as `git add` would make it, with line ends converted as the repository asks.
    fn blob(&self, text: &str) -> Result<Oid> {
        let mut writer = self.repo.blob_writer(Some(&self.path))?;
        writer.write_all(text.as_bytes())?;
        Ok(writer.commit()?)
    }

    /// A commit on `parent` in which the file holds `text`; `parent` itself if it already does. No branch moves.
    pub(super) fn commit(&self, parent: Option<&Commit>, text: &str, message: &str) -> Result<Oid> {
        let base = match parent {
            Some(parent) => parent.tree()?,
            None => self.repo.find_tree(self.repo.treebuilder(None)?.write()?)?,
        };
        let is_executable = base
            .get_path(&self.path)
            .is_ok_and(|entry| entry.filemode() == i32::from(FileMode::BlobExecutable));
        let mode = if is_executable {
            FileMode::BlobExecutable
        } else {
            FileMode::Blob
        };
        let tree = TreeUpdateBuilder::new()
            .upsert(&self.path, self.blob(text)?, mode)?
            .create_updated(&self.repo, &base)?;
        if let Some(parent) = parent.filter(|_| tree == base.id()) {
            return Ok(parent.id());
        }
        let (author, message) = (signature(&self.repo)?, text::printable(message) + "\n");
        Ok(self.repo.commit(
            None,
            &author,
            &author,
            &message,
            &self.repo.find_tree(tree)?,
            parent.as_slice(),
        )?)
    }

    /// Whether HEAD and the index both hold `text`, and no merge or rebase is under way.
    pub fn is_clean(&self, text: &str) -> Result<bool> {
        let staged = self
            .repo
            .index()
            .map_err(|error| self.unreadable_index(&error))?
            .get_path(&self.path, 0)
            .map(|entry| entry.id);
        Ok(self.repo.state() == RepositoryState::Clean
            && staged == self.committed()
            && staged == Some(self.blob(text)?))
    }

    /// Commits this one file, which on disk now holds `text`, and leaves whatever else is staged as it is.
    pub fn commit_to_head(&self, text: &str, message: &str) -> Result<String> {
        let head = self.head();
        let commit = self.commit(head.as_ref(), text, message)?;
        if head.is_none_or(|head| head.id() != commit) {
            git_writer::advance_head(&self.repo, &self.path, commit)?;
        }
        Ok(commit.to_string())
    }
}
