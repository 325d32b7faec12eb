//! Takes a run's result into the user's files.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::landing::{self, Landing};
use super::record::{Rewrite, StoredRun, Verdict};
use super::results::{self, Objection, Offer};
use super::run_report::{WORN_SEAL, command_for};
use super::{bump, commit_message, setup};
use crate::skill::{Skill, SubjectKind, patch};
use crate::store::{Store, Summary};
use crate::text::{self, plural};
use crate::workspace::head;

#[derive(Clone, Copy)]
pub struct MergeOptions {
    pub raises_version: bool,
    /// Take the latest run's edits whatever their evidence.
    pub force: bool,
}

#[derive(Serialize)]
pub struct Merged {
    pub name: String,
    pub status: MergeStatus,
    pub message: String,
    pub commit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MergeStatus {
    Merged,
    Nothing,
    /// It measured below the skill that it started from, whether or not that is proven.
    Worse,
    Untested,
    Conflict,
}

impl MergeStatus {
    pub fn is_refusal(self) -> bool {
        !matches!(self, Self::Merged | Self::Nothing)
    }
}

pub fn merge(store: &Store, skill: &Skill, options: MergeOptions) -> Result<Merged> {
    ensure!(
        !options.raises_version || skill.kind != SubjectKind::Instructions,
        "{} is no skill, so it has no version for --bump to raise",
        skill.name
    );
    let _lock = setup::lock(skill)?;
    let merger = Merger {
        store,
        skill,
        options,
    };
    let latest = Offer::of(store, StoredRun::required(store, skill)?)?;
    if options.force && latest.has_edits() {
        return merger.take(latest);
    }
    let mut first_setback = None;
    for offer in results::waiting(store, &skill.key())? {
        let is_latest = offer.stored.job.id == latest.stored.job.id;
        let branch = offer.stored.run.branch.clone();
        let mut merged = merger.take(offer)?;
        if !is_latest {
            merged.message += &format!(" (the result of an earlier run, on {branch})");
        }
        if merged.status == MergeStatus::Merged {
            return Ok(merged);
        }
        first_setback.get_or_insert(merged);
    }
    if let Some(setback) = first_setback {
        return Ok(setback);
    }
    merger.take_unless_refused(latest_with_a_say(store, skill, latest)?)
}

/// A run that kept nothing must not hide a merge that came before it and did not land.
fn latest_with_a_say(store: &Store, skill: &Skill, latest: Offer) -> Result<Offer> {
    if latest.has_edits() || latest.stored.run.outcome.is_none() {
        return Ok(latest);
    }
    for stored in StoredRun::all(store, skill)? {
        let stored = stored?;
        if stored.run.is_merged
            && patch::text_in(&stored.run.originals, skill.main_file()) == Some(&skill.text)
        {
            return Offer::of(store, stored);
        }
        if stored.run.is_merged {
            break;
        }
    }
    Ok(latest)
}

struct Merger<'a> {
    store: &'a Store,
    skill: &'a Skill,
    options: MergeOptions,
}

impl Merger<'_> {
    fn ended(&self, status: MergeStatus, message: impl Into<String>) -> Result<Merged> {
        Ok(Merged {
            name: self.skill.name.clone(),
            status,
            message: message.into(),
            commit: None,
        })
    }

    fn take_unless_refused(&self, offer: Offer) -> Result<Merged> {
        let run = &offer.stored.run;
        if run.is_merged && self.has_landed(&offer)? {
            return self.ended(MergeStatus::Nothing, "this run is merged already");
        }
        let Some(outcome) = &run.outcome else {
            let command = if run.is_manual { "try --finish" } else { "run" };
            bail!(
                "the run of {} has not had its final test; finish it with `skillrace {command}`, \
                 or take its edits untested with --force",
                self.skill.name
            );
        };
        if !offer.has_edits() {
            return self.ended(
                MergeStatus::Nothing,
                "no edit was kept, so there is nothing to merge",
            );
        }
        match offer.objection() {
            None => self.take(offer),
            Some(Objection::Untested) => self.ended(
                MergeStatus::Untested,
                "not merged: it holds edits of an earlier run that no final test compared; \
                 --force takes it anyway",
            ),
            Some(Objection::Loss(points)) => {
                let is_proven = outcome.verdict == Verdict::Worse;
                let verb = if is_proven { "is" } else { "measured" };
                let message = format!(
                    "not merged: the result {verb} worse than the skill was, by {points:.1} \
                     points; --force takes it anyway"
                );
                self.ended(MergeStatus::Worse, message)
            }
        }
    }

    /// A merge on another branch, or in a rebase that was given up, is not in this checkout. One
    /// that is, and that the user has since reworded or reverted, is theirs to decide on.
    fn has_landed(&self, offer: &Offer) -> Result<bool> {
        let run = &offer.stored.run;
        if let Some(commit) = &run.merge_commit
            && head::has_commit(&self.skill.dir, commit)?
        {
            return Ok(true);
        }
        if landing::shows_edits(self.skill, &run.originals, &offer.tip) {
            return Ok(true);
        }
        Ok(
            match landing::plan(self.skill, &run.originals, &offer.tip)? {
                Landing::Clean(rewrites) => rewrites.is_empty(),
                Landing::Conflict(_) => true,
            },
        )
    }

    fn take(&self, mut offer: Offer) -> Result<Merged> {
        let run = &offer.stored.run;
        if head::is_on_branch(&self.skill.dir, &run.branch)? {
            let message = format!(
                "not merged: {} is the run's own branch; switch to the one that should get its edits",
                run.branch
            );
            return self.ended(MergeStatus::Conflict, message);
        }
        // A series of `try` leaves its edits in the files, and they still lack their version.
        let needs_version = self.options.raises_version && run.is_manual && !run.is_merged;
        if !landing::is_under_way(self.skill, &run.merging) {
            match landing::plan(self.skill, &run.originals, &offer.tip)? {
                Landing::Conflict(name) => {
                    let message = format!(
                        "not merged: your changes to {name} since the run began touch the same \
                         lines as its edits. Nothing was changed; `{}` shows the diff, \
                         which is on {}",
                        command_for("report", self.skill),
                        run.branch
                    );
                    return self.ended(MergeStatus::Conflict, message);
                }
                Landing::Clean(rewrites) if rewrites.is_empty() && !needs_version => {
                    self.record(offer, None)?;
                    return self.ended(
                        MergeStatus::Nothing,
                        "the skill has this run's edits already",
                    );
                }
                Landing::Clean(rewrites) => {
                    offer.stored.run.merging = self.with_version(rewrites, &offer)?;
                }
            }
            // Stored first, so that after a kill the same command finishes this very merge.
            self.store
                .save_state(offer.stored.job.id, &offer.stored.run)?;
        }
        self.write(offer)
    }

    fn write(&self, offer: Offer) -> Result<Merged> {
        let kept = offer.stored.hypotheses();
        let edits = plural(kept.len(), "edit");
        let subject = commit_message::subject(&self.skill.name, &format!("merge {edits}"));
        let message = commit_message::with_body(&subject, &evidence(&offer), &kept);
        let rewrites = &offer.stored.run.merging;
        let commit = landing::write(self.skill, rewrites, &message)?;
        let files: Vec<String> = rewrites
            .iter()
            .map(|it| text::shell_path(&self.skill.path_of(&it.name)))
            .collect();
        self.record(offer, commit.clone())?;

        let state = match &commit {
            Some(commit) => format!("committed it as {commit:.7}"),
            None => "left it uncommitted".into(),
        };
        let message = format!("merged {edits} into {} and {state}", files.join(", "));
        Ok(Merged {
            commit,
            ..self.ended(MergeStatus::Merged, message)?
        })
    }

    /// With `--bump`, adds the next version and its line in the changelog.
    fn with_version(&self, mut rewrites: Vec<Rewrite>, offer: &Offer) -> Result<Vec<Rewrite>> {
        if !self.options.raises_version {
            return Ok(rewrites);
        }
        let gain = match offer.gain {
            Some(gain) => format!("{gain:+.1} points"),
            None => "untested".into(),
        };
        let edits = plural(offer.stored.hypotheses().len(), "edit");
        let name = self.skill.main_file();
        let merged = rewrites.extract_if(.., |it| it.name == name).next();
        let mut text = merged
            .and_then(|it| it.new)
            .unwrap_or_else(|| self.skill.text.clone());
        let changelog = bump::bump(
            self.skill,
            &mut text,
            &format!("{edits} from skillrace, {gain}"),
        )?;
        rewrites.push(Rewrite {
            name: name.to_owned(),
            old: Some(self.skill.text.clone()),
            new: Some(text),
        });
        rewrites.extend(changelog);
        Ok(rewrites)
    }

    fn record(&self, offer: Offer, commit: Option<String>) -> Result<()> {
        let StoredRun { job, mut run, .. } = offer.stored;
        run.is_merged = true;
        run.merging.clear();
        run.merge_commit = commit;
        let summary = Summary {
            unmerged: None,
            score: run.outcome.as_ref().map(|outcome| outcome.test.after),
            ..job.summary
        };
        self.store.atomically(|| {
            self.store.save_state(job.id, &run)?;
            self.store.finish_job(job.id, &summary)
        })
    }
}

/// What the commit may claim.
fn evidence(offer: &Offer) -> String {
    let run = &offer.stored.run;
    let (Some(gain), Some(outcome)) = (offer.gain, &run.outcome) else {
        return "No final test compared these edits.".into();
    };
    let mut evidence = offer.stored.job.summary.outcome.clone();
    if run.is_tested_in_parts() {
        evidence += &format!("\nWith the runs that it continued: {gain:+.1} points.");
    }
    if outcome.sealed_uses >= WORN_SEAL {
        evidence += &format!(
            "\nThe sealed cases have been used in {} final tests, and the best of many runs \
             overstates its gain.",
            outcome.sealed_uses
        );
    }
    evidence
}
