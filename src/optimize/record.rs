//! A run as the store holds it. These types are part of the store's format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::edit::Change;
use crate::race::{Aim, FinalTest, GainPosterior, Rule, SampleBudget};
use crate::skill::Skill;
use crate::stats::{Paired, Tally};
use crate::store::{Job, Kind, Store};
use crate::text;

/// What must stay the same for results to be counted together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub suite: String,
    pub model: String,
    pub judge: Option<String>,
    pub sampling: String,
    pub rule: Rule,
    pub prune: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Shared by the runs that one command started.
    pub command: u64,
    pub conditions: Conditions,
    pub proposer: Option<String>,
    pub seed: u64,
    /// Its edits come from `skillrace try`.
    pub is_manual: bool,
    /// The user's file when the work began: the base of a merge.
    pub snapshot: String,
    /// The skill's files on disk when this run began.
    pub files: Option<Manifest>,
    /// What format 1 has in place of `files`: one hash of them all.
    pub disk_hash: String,
    pub limits: Limits,
    /// The text of iteration 0: the snapshot, or the tip of the run that this one continues.
    pub first: String,
    /// The hypotheses of the edits that `first` has from the run that this one continues.
    pub inherited: Vec<String>,
    /// No final test has spoken for those edits, so this run's starts from the snapshot.
    pub tests_inherited: bool,
    pub first_commit: Option<String>,
    /// Empty until the user has agreed to start, and the branch, backup and TSV are this run's.
    pub branch: String,
    pub private_repo: Option<PathBuf>,
    /// Cases by their place in the suite. Once there is a plan, `train` is only those that races use.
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

/// Each file's fingerprint, by its name.
pub type Manifest = BTreeMap<String, String>;

/// `--budget` and `--max-calls`, where they were given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub usd: Option<f64>,
    pub calls: Option<u64>,
}

impl Limits {
    /// These limits, with `other`'s where these have none.
    pub fn or(self, other: Self) -> Self {
        Self {
            usd: self.usd.or(other.usd),
            calls: self.calls.or(other.calls),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    pub file: PathBuf,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Target,
    Iterations,
    Budget,
    Time,
    Calls,
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Baseline,
    Keep,
    Discard,
    Crash,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Iteration {
    pub number: usize,
    /// `None` while it is being raced.
    pub status: Option<Status>,
    pub source: String,
    pub hypothesis: String,
    /// Names the edit wherever it is put, so that it is not tried twice.
    pub key: String,
    /// The hash of the text that it was made on.
    pub base: String,
    pub change: Option<Change>,
    pub diff: String,
    pub commit: Option<String>,
    pub aim: Aim,
    /// The cases, by their place in `Run::train`, that it puts in the skill as worked examples.
    pub examples: Vec<usize>,
    pub reason: String,
    pub outputs: usize,
    pub tally: Tally,
    /// What the skill before the edit would score on the same cases.
    pub current_pct: Option<f64>,
    /// What the skill is believed to score on all training cases after this iteration.
    pub estimate: f64,
    pub outlook: GainPosterior,
    /// The race and the plain counts agree that it lowers the score.
    pub is_harmful: bool,
    /// The checks that it seems to move, in points of the whole score.
    pub moved: Vec<(String, f64)>,
    pub skill_tokens: usize,
    pub proposal_usd: f64,
    pub usd: f64,
}

impl Iteration {
    pub fn is_kept(&self) -> bool {
        self.status == Some(Status::Keep)
    }
}

/// A run with its job and its iterations.
pub struct Stored {
    pub job: Job,
    pub run: Run,
    pub iterations: Vec<Iteration>,
}

impl Stored {
    /// The skill's runs, the newest first, each read when it is reached.
    pub fn all<'a>(
        store: &'a Store,
        skill: &Skill,
    ) -> Result<impl Iterator<Item = Result<Self>> + use<'a>> {
        let jobs = store.jobs_of(&skill.key(), Some(Kind::Run))?;
        Ok(jobs.into_iter().map(|job| Self::load(store, job)))
    }

    pub fn load(store: &Store, job: Job) -> Result<Self> {
        Ok(Self {
            run: store.state(job.id)?.unwrap_or_default(),
            iterations: store.iterations(job.id)?,
            job,
        })
    }

    /// The newest run that has started.
    pub fn latest(store: &Store, skill: &Skill) -> Result<Option<Self>> {
        Self::all(store, skill)?
            .find(|stored| {
                stored
                    .as_ref()
                    .map_or(true, |stored| stored.run.has_started())
            })
            .transpose()
    }

    pub fn required(store: &Store, skill: &Skill) -> Result<Self> {
        Self::latest(store, skill)?.with_context(|| {
            format!(
                "{} has no run yet; start one with `skillrace run {}`",
                skill.name,
                text::shell_path(&skill.dir)
            )
        })
    }
}

impl Run {
    pub fn has_started(&self) -> bool {
        !self.branch.is_empty()
    }

    /// The text with which the final test compares the tip.
    pub fn tested_against(&self) -> &String {
        if self.tests_inherited {
            &self.snapshot
        } else {
            &self.first
        }
    }

    /// The hypotheses of all the edits between the snapshot and the tip.
    pub fn hypotheses(&self, iterations: &[Iteration]) -> Vec<String> {
        let kept = iterations
            .iter()
            .filter(|iteration| iteration.is_kept())
            .map(|iteration| iteration.hypothesis.clone());
        self.inherited.iter().cloned().chain(kept).collect()
    }

    /// The text and the commit after the kept edits.
    pub fn tip(&self, iterations: &[Iteration]) -> (String, Option<String>) {
        let kept = || iterations.iter().filter(|iteration| iteration.is_kept());
        let text = kept()
            .filter_map(|iteration| iteration.change.as_ref())
            .fold(self.first.clone(), |text, change| change.applied_to(&text));
        (
            text,
            kept()
                .next_back()
                .map_or(&self.first_commit, |iteration| &iteration.commit)
                .clone(),
        )
    }
}
