//! A run as the store holds it. These types are part of the store's format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::race::{Aim, FinalTest, GainPosterior, Rule, SampleBudget};
use crate::skill::Skill;
use crate::skill::patch::{Patch, Texts};
use crate::stats::{Paired, Tally};
use crate::store::{Job, JobId, Kind, Store};
use crate::text;

/// What must stay the same for results to be counted together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub suite: String,
    pub model: String,
    pub judge: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: u32,
    #[serde(default)]
    pub tuning: String,
    pub rule: Rule,
    pub prune: bool,
    /// Edits may change scripts, so programs run confined.
    #[serde(default)]
    pub edit_globs: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Shared by the runs that one command started.
    pub command: u64,
    pub conditions: Conditions,
    pub limits: GivenLimits,
    pub proposer: Option<String>,
    pub seed: u64,
    /// Its edits come from `skillrace try`.
    pub is_manual: bool,
    pub files: RecordedFiles,
    /// The main file, and each file that an edit has touched, as the user had them when the work
    /// began: the base of a merge.
    pub originals: Texts,
    pub inherited: Option<Inherited>,
    /// The size, in tokens, of the version that the final test starts from.
    pub first_tokens: usize,
    pub first_commit: Option<String>,
    /// Empty until the user has agreed to start, and the branch, backup and TSV are this run's.
    pub branch: String,
    pub private_repo: Option<PathBuf>,
    /// Cases by their place in the suite. Once there is a plan, `train` is only the race's pool.
    pub train: Vec<usize>,
    pub sealed: Vec<usize>,
    pub plan: Option<SampleBudget>,
    pub stop: Option<Stop>,
    pub final_test: Option<FinalTest>,
    pub outcome: Option<Outcome>,
    pub is_merged: bool,
    /// What a merge that has begun is writing.
    pub merging: Vec<Rewrite>,
    pub merge_commit: Option<String>,
}

/// The subject's files on disk when a run began.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedFiles {
    /// Each file's fingerprint, by its name.
    Each(Manifest),
    /// One hash of them all, which is what a migrated run has until it is resumed.
    Hash(String),
}

impl Default for RecordedFiles {
    fn default() -> Self {
        Self::Each(Manifest::new())
    }
}

pub type Manifest = BTreeMap<String, String>;

/// The unmerged edits that a run takes over with `--continue`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inherited {
    pub job: JobId,
    /// The files that they changed.
    pub texts: Texts,
    pub hypotheses: Vec<String>,
    /// No final test has spoken for them, so this run's covers them too.
    pub needs_test: bool,
}

/// `--budget` and `--max-calls`, where they were given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GivenLimits {
    pub usd: Option<f64>,
    pub calls: Option<u64>,
}

impl GivenLimits {
    /// These limits, with `other`'s where these have none.
    pub fn or(self, other: Self) -> Self {
        Self {
            usd: self.usd.or(other.usd),
            calls: self.calls.or(other.calls),
        }
    }
}

/// What a merge does to one file. `None` where it does not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stop {
    Target,
    Iterations,
    Budget,
    Time,
    Calls,
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Improved,
    Worse,
    Unproven,
    Unchanged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub test: Paired,
    /// How many of the test's cases are near-duplicates of another of them.
    #[serde(default)]
    pub near_duplicates: usize,
    /// How many final tests of this skill have used sealed cases, this one included.
    pub sealed_uses: usize,
    /// Text that the author should decide on, since the cases could not.
    pub for_the_author: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IterationStatus {
    Baseline,
    Keep,
    Discard,
    Crash,
}

/// Where an iteration's edit came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    #[default]
    Baseline,
    Idea,
    Examples,
    Deletion,
    Proposer,
    Rewrite,
    Try,
}

impl Origin {
    /// Whether the edit's author was shown failing outputs, so that the next is shown others.
    pub fn sees_failures(self) -> bool {
        matches!(self, Self::Proposer | Self::Rewrite | Self::Try)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Iteration {
    pub number: usize,
    /// `None` while it is being raced.
    pub status: Option<IterationStatus>,
    pub source: Origin,
    pub hypothesis: String,
    /// Names the edit wherever it is put, so that it is not tried twice.
    pub key: String,
    /// The iteration whose version it was made on. `None` stands for the last kept one before it.
    pub parent: Option<usize>,
    /// The hash of the text that it was made on.
    pub base: String,
    /// `None` if the guards refused the edit.
    pub patch: Option<Patch>,
    pub diff: String,
    pub commit: Option<String>,
    /// The commit that was raced, if the edit has been committed again without an earlier one.
    pub raced_commit: Option<String>,
    pub aim: Aim,
    /// The cases, by their place in the pool, that it puts in the skill as worked examples.
    pub examples: Vec<usize>,
    /// The proposer gave no edit, since it blames a check or something that it cannot change.
    pub is_out_of_reach: bool,
    /// The proposer's page as it wrote it with this edit.
    pub notes: Option<String>,
    pub reason: String,
    pub outputs: usize,
    pub tally: Tally,
    /// What the skill before the edit would score on the same cases.
    pub current_pct: Option<f64>,
    /// What the skill is believed to score on all training cases after this iteration.
    pub estimate: f64,
    pub posterior: GainPosterior,
    /// The race and the plain counts agree that it lowers the score.
    pub is_harmful: bool,
    /// The checks that it seems to move.
    pub moved: Vec<MovedCheck>,
    pub skill_tokens: usize,
    pub proposal_usd: f64,
    pub usd: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MovedCheck {
    pub check: String,
    /// In points of the whole score.
    pub points: f64,
}

impl Iteration {
    pub fn is_kept(&self) -> bool {
        self.status == Some(IterationStatus::Keep)
    }

    pub fn has_crashed(&self) -> bool {
        self.status == Some(IterationStatus::Crash)
    }

    pub fn discard(&mut self, reason: String) {
        self.status = Some(IterationStatus::Discard);
        self.reason = reason;
        self.moved.clear();
    }

    pub fn status_name(&self) -> String {
        match self.status {
            Some(status) => status.to_string(),
            None => "racing".into(),
        }
    }

    /// For a person watching.
    pub fn line(&self) -> String {
        let mut details = Vec::new();
        if let Some(pct) = self.tally.pct() {
            let outputs = text::plural(self.outputs, "output");
            details.push(format!("{pct:.1}% on {outputs}"));
        }
        if self.tally.errors > 0 {
            details.push(text::plural(self.tally.errors, "error"));
        }
        if !self.reason.is_empty() {
            details.push(self.reason.clone());
        }
        format!(
            "iter {} {}: {} ({})",
            self.number,
            self.status_name(),
            text::one_line(&self.hypothesis, 100),
            details.join("; ")
        )
    }
}

impl Run {
    pub fn has_started(&self) -> bool {
        !self.branch.is_empty()
    }

    /// The files of iteration 0.
    pub fn first(&self) -> Texts {
        let mut texts = self.originals.clone();
        if let Some(inherited) = &self.inherited {
            texts.extend(inherited.texts.clone());
        }
        texts
    }

    /// The files after those of `iterations` that are kept.
    pub fn tip_after(&self, iterations: &[Iteration]) -> Texts {
        let mut texts = self.first();
        let kept = iterations.iter().filter(|it| it.is_kept());
        for patch in kept.filter_map(|it| it.patch.as_ref()) {
            patch.apply_to(&mut texts);
        }
        texts
    }

    pub fn continues(&self, job: JobId) -> bool {
        self.inherited
            .as_ref()
            .is_some_and(|inherited| inherited.job == job)
    }

    /// The files with which the final test compares the tip.
    pub fn tested_against(&self) -> Texts {
        match &self.inherited {
            Some(inherited) if !inherited.needs_test => self.first(),
            _ => self.originals.clone(),
        }
    }

    /// Whether it has edits for which an earlier run's final test speaks, and not its own.
    pub fn is_tested_in_parts(&self) -> bool {
        self.tested_against() != self.originals
    }
}

/// A run with its job and its iterations.
pub struct StoredRun {
    pub job: Job,
    pub run: Run,
    pub iterations: Vec<Iteration>,
}

impl StoredRun {
    pub fn load(store: &Store, job: Job) -> Result<Self> {
        Ok(Self {
            run: store.state(job.id)?.unwrap_or_default(),
            iterations: store.iterations(job.id)?,
            job,
        })
    }

    /// The skill's runs, the newest first, each read when it is reached.
    pub fn all<'a>(
        store: &'a Store,
        skill: &Skill,
    ) -> Result<impl Iterator<Item = Result<Self>> + use<'a>> {
        let jobs = store.jobs_of(&skill.key(), Some(Kind::Run))?;
        Ok(jobs.into_iter().map(|job| Self::load(store, job)))
    }

    pub fn newest(store: &Store, skill: &Skill) -> Result<Option<Self>> {
        Self::all(store, skill)?.next().transpose()
    }

    pub fn newest_started(store: &Store, skill: &Skill) -> Result<Option<Self>> {
        for stored in Self::all(store, skill)? {
            let stored = stored?;
            if stored.run.has_started() {
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }

    pub fn required(store: &Store, skill: &Skill) -> Result<Self> {
        let newest = Self::newest_started(store, skill)?;
        if newest.is_none() && Self::newest_started(store, &skill.as_description())?.is_some() {
            bail!(
                "{} has no run yet, but its description has; pass --description",
                skill.name
            );
        }
        newest.with_context(|| {
            format!(
                "{} has no run yet; start one with `skillrace run {}`",
                skill.name,
                text::shell_path(skill.path())
            )
        })
    }

    /// How many final tests of the skill have used sealed cases so far.
    pub fn sealed_uses(store: &Store, skill: &Skill) -> Result<usize> {
        for stored in Self::all(store, skill)? {
            if let Some(outcome) = stored?.run.outcome {
                return Ok(outcome.sealed_uses);
            }
        }
        Ok(0)
    }

    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &Iteration> {
        self.iterations.iter().filter(|it| it.is_kept())
    }

    /// The number of the iteration that made the current version.
    pub fn last_kept(&self) -> usize {
        self.kept().next_back().map_or(0, |it| it.number)
    }

    /// The iteration that is being raced, if any is.
    pub fn undecided(&self) -> Option<&Iteration> {
        self.iterations.last().filter(|it| it.status.is_none())
    }

    /// The files after the kept edits.
    pub fn tip(&self) -> Texts {
        self.run.tip_after(&self.iterations)
    }

    pub fn tip_commit(&self) -> Option<&str> {
        match self.kept().next_back() {
            Some(last) => last.commit.as_deref(),
            None => self.run.first_commit.as_deref(),
        }
    }

    /// Those of all the edits between the originals and the tip.
    pub fn hypotheses(&self) -> Vec<String> {
        let inherited = self.run.inherited.iter().flat_map(|it| &it.hypotheses);
        let own = self.kept().map(|it| &it.hypothesis);
        inherited.chain(own).cloned().collect()
    }
}
