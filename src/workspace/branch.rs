//! The branch on which a run's edits are committed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use git2::{Commit, Oid, Repository};

use super::claim::{Claim, Holder};
use super::{Checkout, git_writer};
use crate::hash;
use crate::skill::patch::Texts;
use crate::skill::{Skill, SubjectKind};
use crate::text;

pub struct Workspace {
    checkout: Checkout,
    pub branch: String,
    /// Where the repository is, if it is skillrace's own because the skill has none.
    pub private_repo: Option<PathBuf>,
    /// The folder of the files by which runs claim their branches.
    claims: PathBuf,
    claim: Option<Claim>,
}

impl Workspace {
    /// Chooses the skill's branch, and keeps other runs off it for as long as this value lives.
    /// Changes nothing in the user's repository.
    pub fn open(skill: &Skill, home: &Path) -> Result<Self> {
        let mut name = branch_safe(&skill.name);
        if skill.kind == SubjectKind::Description {
            name += "-description";
        }
        let mut private_repo = None;
        let checkout = match Checkout::of(skill)? {
            Some(checkout) => checkout,
            None => {
                let folder = format!("{name}-{}.git", hash::hex([skill.key()]));
                let dir = private_repo.insert(home.join("repos").join(folder));
                Checkout::private(private(dir)?, skill)
            }
        };
        checkout.ensure_unfiltered()?;
        let mut workspace = Self {
            checkout,
            branch: format!("autoresearch/{name}"),
            private_repo,
            claims: home.join("locks"),
            claim: None,
        };
        ensure!(
            workspace.tip("autoresearch").is_none(),
            "a branch named `autoresearch` leaves git no room for `{}`; rename it with `git branch -m`",
            workspace.branch
        );
        if !workspace.claim_usual_branch()? {
            workspace.switch_to(&workspace.distinct_name())?;
        }
        Ok(workspace)
    }

    /// False if the usual name is not to be had, mostly because another skill has the same name.
    fn claim_usual_branch(&mut self) -> Result<bool> {
        // A skill that once needed a name of its own keeps it.
        if self.tip(&self.distinct_name()).is_some() {
            return Ok(false);
        }
        match Claim::take(&self.claim_file(), &self.checkout.path)? {
            Ok(claim) => self.claim = Some(claim),
            Err(Holder::SameSkill) => bail!(self.in_use()),
            Err(Holder::Other) => return Ok(false),
        }
        let below = reference(&format!("{}/*", self.branch));
        let has_branches_below = self.checkout.repo.references_glob(&below)?.count() > 0;
        Ok(!has_branches_below && !self.belongs_to_another_skill())
    }

    /// Gives up the chosen branch for another, such as that of a run which is being resumed.
    pub fn switch_to(&mut self, branch: &str) -> Result<()> {
        self.claim = None;
        self.branch = branch.to_owned();
        match Claim::take(&self.claim_file(), &self.checkout.path)? {
            Ok(claim) => self.claim = Some(claim),
            Err(_) => bail!(self.in_use()),
        }
        Ok(())
    }

    fn claim_file(&self) -> PathBuf {
        self.claims.join(format!("{}.claim", self.branch_id()))
    }

    fn in_use(&self) -> String {
        format!(
            "another skillrace is using the branch {}; wait for it, or stop it first",
            self.branch
        )
    }

    /// The branch's name with a suffix, for when that name is taken.
    fn distinct_name(&self) -> String {
        let hash = hash::hex([self.checkout.path.as_os_str().as_encoded_bytes()]);
        format!("{}-{}", self.branch, &hash[..6])
    }

    /// The same wherever the same branch of the same repository is meant.
    fn branch_id(&self) -> String {
        let repository = self
            .checkout
            .repo
            .commondir()
            .canonicalize()
            .unwrap_or_default();
        hash::hex([
            repository.as_os_str().as_encoded_bytes(),
            self.branch.as_bytes(),
        ])
    }

    fn belongs_to_another_skill(&self) -> bool {
        let Some(Ok(tip)) = self.tip_commit().map(|tip| self.find(&tip)) else {
            return false;
        };
        let message = tip.message().unwrap_or_default();
        message.contains("\nSkill: ") && !message.trim_end().ends_with(&self.trailer())
    }

    fn trailer(&self) -> String {
        format!(
            "\nSkill: {}",
            text::one_line(&self.checkout.path.to_string_lossy(), 1000)
        )
    }

    /// Moving a branch under a work tree would leave that tree's files looking changed.
    pub fn ensure_not_checked_out(&self) -> Result<()> {
        let common = self.checkout.repo.commondir();
        let mut git_folders = vec![common.to_owned()];
        if let Ok(linked) = fs::read_dir(common.join("worktrees")) {
            git_folders.extend(linked.flatten().map(|entry| entry.path()));
        }
        let mut heads = git_folders
            .iter()
            .filter_map(|dir| Repository::open_bare(dir).ok());
        let wanted = reference(&self.branch);
        let is_on_branch = |repo: Repository| {
            repo.find_reference("HEAD")
                .is_ok_and(|head| head.symbolic_target_bytes() == Some(wanted.as_bytes()))
        };
        ensure!(
            !heads.any(is_on_branch),
            "the branch {} is checked out, so skillrace cannot move it; switch to another branch first",
            self.branch
        );
        Ok(())
    }

    /// A commit of `texts` on `parent`, or on the user's HEAD. The branch does not move yet.
    pub fn commit(&self, parent: Option<&str>, texts: &Texts, message: &str) -> Result<String> {
        let parent = match parent {
            Some(parent) => Some(self.find(parent)?),
            None => self.checkout.head(),
        };
        let message = format!("{message}\n{}", self.trailer());
        let commit = self.checkout.commit(parent.as_ref(), texts, &message);
        Ok(commit.context("cannot write a commit")?.to_string())
    }

    fn find(&self, commit: &str) -> Result<Commit<'_>> {
        let found = self
            .checkout
            .repo
            .revparse_single(commit)
            .and_then(|object| object.peel_to_commit());
        found.with_context(|| {
            format!(
                "the run's commit {commit} is gone from the repository; start anew with --fresh"
            )
        })
    }

    fn tip(&self, branch: &str) -> Option<Oid> {
        self.checkout.repo.refname_to_id(&reference(branch)).ok()
    }

    pub fn tip_commit(&self) -> Option<String> {
        self.tip(&self.branch).map(|tip| tip.to_string())
    }

    pub fn move_to(&self, commit: &str) -> Result<()> {
        let commit = self.find(commit)?.id();
        if self.tip(&self.branch) != Some(commit) {
            self.ensure_not_checked_out()?;
            self.set(&self.branch, commit)?;
        }
        Ok(())
    }

    pub fn numbered(&self, number: usize) -> String {
        format!("{}.{number}", self.branch)
    }

    pub fn is_free(&self, number: usize) -> bool {
        self.tip(&self.numbered(number)).is_none()
    }

    /// Keeps what the branch holds now under a numbered name.
    pub fn copy_aside(&self, number: usize) -> Result<()> {
        self.tip(&self.branch)
            .map_or(Ok(()), |tip| self.set(&self.numbered(number), tip))
    }

    /// Whether a numbered branch holds what this one does.
    pub fn has_copy_aside(&self) -> Result<bool> {
        let numbered = reference(&format!("{}.*", self.branch));
        let mut copies = self.checkout.repo.references_glob(&numbered)?.flatten();
        Ok(copies.any(|copy| copy.target() == self.tip(&self.branch)))
    }

    fn set(&self, branch: &str, commit: Oid) -> Result<()> {
        git_writer::move_branch(&self.checkout.repo, &reference(branch), commit)
            .with_context(|| format!("cannot move the branch {branch}"))
    }
}

fn reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// Made beside its place and moved in, so that a kill never leaves half a repository there.
fn private(dir: &Path) -> Result<Repository> {
    if !dir.exists() {
        let parent = dir.parent().unwrap_or(dir);
        fs::create_dir_all(parent)?;
        let draft = tempfile::tempdir_in(parent)?;
        Repository::init_bare(draft.path())?;
        fs::rename(draft.path(), dir)?;
    }
    Ok(Repository::open_bare(dir)?)
}

fn branch_safe(name: &str) -> String {
    if name.len() <= 100
        && git2::Reference::is_valid_name(&reference(&format!("autoresearch/{name}")))
    {
        return name.to_owned();
    }
    let kept: String = name
        .chars()
        .take(40)
        .map(|c| if c.is_alphanumeric() { c } else { '-' })
        .collect();
    format!("{}-{}", kept.trim_matches('-'), &hash::hex([name])[..6])
}
