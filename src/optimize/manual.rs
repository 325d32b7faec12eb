//! `try`: a series of edits by a person or a coding agent, raced like any others. The user's files
//! are only read.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use tracing::Instrument;

use super::guards::Mutation;
use super::options::Options;
use super::proposer::Proposal;
use super::record::{Iteration, IterationStatus, Origin, Stop, StoredRun};
use super::run_report::RunReport;
use super::search::Search;
use super::setup::Setup;
use super::{history, learning};
use crate::error::NoResult;
use crate::eval::{Lab, ShownOutput};
use crate::skill::patch::{self, Patch, Texts};
use crate::skill::{Document, Skill, Snapshot};
use crate::text;
use crate::workspace::Checkout;
use crate::workspace::past::{Past, Point};

pub struct Attempt {
    pub hypothesis: String,
    pub targets: Vec<String>,
    /// The whole edited main file, if the edit is not in the user's own files.
    pub text: Option<String>,
}

/// Where a series stands. It holds nothing of the sealed cases.
#[derive(Serialize)]
pub struct SeriesReport {
    pub name: String,
    pub branch: String,
    /// The edit that this command raced.
    pub tried: Option<Iteration>,
    pub estimate: f64,
    /// Each check's name and score, as a pair in JSON.
    pub checks: Vec<(String, f64)>,
    pub failures: Vec<ShownOutput>,
    /// The main file with the edits kept so far, on which the next edit is to be made.
    pub text: String,
    /// Whether the user's files are the skill as kept so far.
    pub file_matches: bool,
    pub room_chars: usize,
    pub spent_usd: f64,
}

/// Races the attempt, if there is one, opening a series if none is open.
pub async fn advance(
    lab: &Lab,
    skill: Skill,
    options: &Options,
    attempt: Option<Attempt>,
) -> Result<SeriesReport> {
    let is_on_disk = attempt
        .as_ref()
        .is_some_and(|attempt| attempt.text.is_none());
    let starts_from_head = is_on_disk && (options.fresh || !has_open_series(lab, &skill)?);
    let mut setup = Setup::check(lab, skill, options)?;
    let on_disk = setup.evaluator.subject.snapshot.clone();
    if starts_from_head {
        setup.originals = committed_texts(lab, &setup)?;
    }
    let mut series = Series {
        search: setup.open(rand::random())?,
        on_disk,
    };
    let log = series.search.log.clone();
    series.advance(attempt).instrument(log).await
}

/// Tests the whole series on the sealed cases, once.
pub async fn finish(lab: &Lab, skill: Skill, options: &Options) -> Result<RunReport> {
    ensure!(
        has_open_series(lab, &skill)?,
        "{} has no open series; start one with `skillrace try {}`",
        skill.name,
        text::shell_path(skill.path())
    );
    let mut search = Setup::check(lab, skill, options)?.open(rand::random())?;
    let log = search.log.clone();
    let ending = async {
        catch_up(&mut search).await?;
        if search.journal.stored.run.stop.is_none() {
            search.end_search(Stop::Iterations)?;
        }
        search.run_final_test().await
    };
    ending.instrument(log).await
}

/// Does whatever an earlier command of the series left undone.
async fn catch_up(search: &mut Search<'_>) -> Result<()> {
    search.prepare().await?;
    search.start()?;
    Ok(search.race_committed_edit().await?)
}

fn has_open_series(lab: &Lab, skill: &Skill) -> Result<bool> {
    let newest = StoredRun::newest(&lab.store, skill)?;
    Ok(newest.is_some_and(|it| it.run.is_manual && it.run.has_started() && !it.job.is_finished))
}

/// The editable files as HEAD has them.
fn committed_texts(lab: &Lab, setup: &Setup) -> Result<Texts> {
    let skill = &setup.evaluator.skill;
    let on_disk = &setup.originals;
    let mut texts = on_disk.clone();
    if Checkout::of(skill)?.is_some_and(|checkout| checkout.has_main_file())
        && let Some(head) = setup
            .evaluator
            .version_in(&Past::new("HEAD", Point::TheRevision))?
        && let Some(snapshot) = head.snapshot()
    {
        for name in snapshot.referred_changes(&setup.evaluator.subject.snapshot) {
            if setup
                .editable
                .resolve(&name.to_string_lossy(), &setup.evaluator.subject.snapshot)
                .is_err()
            {
                let name = name.display();
                let line = format!(
                    "the change to {name} cannot be raced, and is in every version, the first too"
                );
                lab.watcher.note(&skill.name, &line);
            }
        }
        texts = on_disk.keys().map(|name| (name.clone(), None)).collect();
        texts.extend(with_line_ends_of(on_disk, setup.editable.texts(snapshot)));
    }
    ensure!(
        texts != *on_disk,
        "there is no uncommitted edit of {} to try. Run `skillrace try {}` before you edit it, or \
         pass the edited copy with --from",
        skill.name,
        text::shell_path(skill.path())
    );
    Ok(texts)
}

/// An editor or git may have changed every line end, which is no part of an edit.
fn with_line_ends_of(models: &Texts, mut texts: Texts) -> Texts {
    for (name, text) in &mut texts {
        let (Some(text), Some(model)) = (text, patch::text_in(models, name)) else {
            continue;
        };
        let end = Document::split(model).line_end();
        if Document::split(text).line_end() != end {
            *text = text.replace("\r\n", "\n").replace('\n', end);
        }
    }
    texts
}

struct Series<'a> {
    search: Search<'a>,
    on_disk: Rc<Snapshot>,
}

impl Series<'_> {
    async fn advance(&mut self, attempt: Option<Attempt>) -> Result<SeriesReport> {
        let stored = &self.search.journal.stored;
        ensure!(
            stored.run.stop.is_none(),
            "this series is being closed; end it with --finish"
        );
        let mut new_attempt = attempt.as_ref();
        if let Some(attempt) = &attempt {
            let patch = self.patch_to(attempt.text.as_deref());
            match stored.undecided() {
                // The same command again, after it was interrupted in its race.
                Some(undecided) if undecided.patch == Some(patch) => new_attempt = None,
                Some(_) => {}
                // Before the baseline is paid for.
                None => drop(self.mutate(attempt)?),
            }
        }
        catch_up(&mut self.search).await?;
        if let Some(attempt) = new_attempt {
            self.race(attempt).await?;
        }
        self.report(attempt.is_some()).await
    }

    /// From the skill as kept so far to the user's files, or to a main file that holds `text`.
    fn patch_to(&self, text: Option<&str>) -> Patch {
        let current = &self.search.current;
        let editable = &self.search.guards.editable;
        let mut names = BTreeSet::from([current.main_file()]);
        let after = if let Some(text) = text {
            Texts::from([(current.main_file().to_owned(), Some(text.to_owned()))])
        } else {
            // A note or a draft that the model never meets is no part of the edit.
            let blobs = editable
                .in_effect(current)
                .into_iter()
                .chain(editable.in_effect(&self.on_disk));
            names.extend(blobs.filter_map(|blob| blob.real_name.to_str()));
            self.on_disk.texts(names.iter().copied())
        };
        let before = current.texts(names);
        Patch::between(&before, &with_line_ends_of(&before, after))
    }

    fn mutate(&self, attempt: &Attempt) -> Result<(Proposal, Mutation)> {
        let patch = self.patch_to(attempt.text.as_deref());
        let proposal = Proposal {
            targets: attempt.targets.clone(),
            ..Proposal::new(Origin::Try, &attempt.hypothesis, Ok(patch))
        };
        let mutation = self.search.mutate(&proposal);
        let mutation = mutation.map_err(|reason| anyhow!("the edit was not tried: {reason}"))?;
        let base = history::base_of(&self.search.current);
        for tried in &self.search.journal.stored.iterations {
            let number = tried.number;
            if tried.key == proposal.key && tried.tally.total > 0 && tried.base == base {
                bail!(
                    "this edit was tried as iteration {number} ({}), so it is not paid for again",
                    tried.reason
                );
            }
            if tried.base == base && is_left_over(tried, &mutation) {
                bail!(
                    "the edit of iteration {number} was dropped, and is still there. Take it out, \
                     and try one edit at a time:\n{}",
                    patch::diff(&mutation.before, &mutation.after)
                );
            }
        }
        Ok((proposal, mutation))
    }

    async fn race(&mut self, attempt: &Attempt) -> Result<()> {
        let (proposal, mutation) = self.mutate(attempt)?;
        let search = &mut self.search;
        let limit = search
            .sampler
            .pacing()?
            .binding_limit(search.bounds.round, Duration::ZERO);
        let lack = "what is left of the budget is needed for the final test; close the series \
                    with --finish, or raise --budget";
        ensure!(limit.is_none(), NoResult(lack.into()));
        search.commit(proposal, Ok(mutation), &search.evidence.look())?;
        Ok(search.race_committed_edit().await?)
    }

    async fn report(&mut self, has_raced: bool) -> Result<SeriesReport> {
        let look = self.search.analyse().await?;
        let Search {
            sampler,
            evidence,
            journal,
            current,
            ..
        } = &self.search;
        let names = learning::check_names(sampler);
        Ok(SeriesReport {
            name: sampler.evaluator.skill.name.clone(),
            branch: journal.stored.run.branch.clone(),
            tried: journal
                .stored
                .iterations
                .last()
                .filter(|_| has_raced)
                .cloned(),
            estimate: evidence.estimate(),
            checks: names
                .into_iter()
                .zip(evidence.estimate_by_check())
                .collect(),
            failures: learning::shown_outputs(sampler, evidence, &look.failures)?,
            text: current.text.to_string(),
            file_matches: self.patch_to(None).changes.is_empty(),
            room_chars: self.search.room_chars(),
            spent_usd: sampler.account.spent_usd(),
        })
    }
}

/// Whether a dropped edit stands unchanged in this one, apart from the rest of it.
fn is_left_over(tried: &Iteration, mutation: &Mutation) -> bool {
    let Some(dropped) = tried
        .patch
        .as_ref()
        .filter(|_| tried.status == Some(IterationStatus::Discard))
    else {
        return false;
    };
    let is_there = |old: &patch::Change| {
        let mut changes = mutation.patch.changes.iter();
        changes
            .any(|new| new.file == old.file && new.removed == old.removed && new.added == old.added)
    };
    let places = |diff: &str| diff.lines().filter(|line| line.starts_with("@@")).count();
    dropped.changes.iter().all(is_there)
        && places(&patch::diff(&mutation.before, &mutation.after)) > places(&tried.diff)
}
