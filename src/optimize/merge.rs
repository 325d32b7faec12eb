//! Takes a run's result into the user's file.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::record::{Rewrite, Stored, Verdict};
use super::results::{self, Objection, Offer};
use super::run_report::WORN_SEAL;
use super::{bump, commit_message, start};
use crate::file_io;
use crate::skill::Skill;
use crate::store::{Store, Summary};
use crate::text;
use crate::text::plural;
use crate::workspace::{Checkout, head, merge::three_way};

#[derive(Clone, Copy)]
pub struct Options {
    pub raises_version: bool,
    /// Take the latest run's edits whatever their evidence.
    pub force: bool,
}

#[derive(Serialize)]
pub struct Merged {
    pub name: String,
    pub status: Status,
    pub message: String,
    pub commit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Merged,
    Nothing,
    /// It measured below the skill that it started from, whether or not that is proven.
    Worse,
    Untested,
    Conflict,
}

impl Status {
    pub fn is_refusal(self) -> bool {
        !matches!(self, Self::Merged | Self::Nothing)
    }
}

pub fn merge(store: &Store, skill: &Skill, options: Options) -> Result<Merged> {
    let _lock = start::lock(skill)?;
    let merger = Merger {
        store,
        skill,
        options,
    };
    let latest = Offer::of(store, Stored::required(store, skill)?)?;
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
        if merged.status == Status::Merged {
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
    for stored in Stored::all(store, skill)? {
        let stored = stored?;
        if stored.run.is_merged && stored.run.snapshot == skill.text {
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
    options: Options,
}

impl Merger<'_> {
    fn ended(&self, status: Status, message: impl Into<String>) -> Result<Merged> {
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
            return self.ended(Status::Nothing, "this run is merged already");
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
                Status::Nothing,
                "no edit was kept, so there is nothing to merge",
            );
        }
        match offer.objection() {
            None => self.take(offer),
            Some(Objection::Untested) => self.ended(
                Status::Untested,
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
                self.ended(Status::Worse, message)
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
        Ok(holds_edits(&self.skill.text, offer)
            || three_way(&run.snapshot, &self.skill.text, &offer.tip)?.is_none())
    }

    fn take(&self, mut offer: Offer) -> Result<Merged> {
        let run = &offer.stored.run;
        if head::is_on_branch(&self.skill.dir, &run.branch)? {
            let message = format!(
                "not merged: {} is the run's own branch; switch to the one that should get its edits",
                run.branch
            );
            return self.ended(Status::Conflict, message);
        }
        let rewrites = if is_under_way(&run.merging) {
            run.merging.clone()
        } else if holds_edits(&self.skill.text, &offer) {
            self.record(offer, None)?;
            return self.ended(Status::Nothing, "the skill has this run's edits already");
        } else if let Some(merged) = three_way(&run.snapshot, &self.skill.text, &offer.tip)? {
            self.rewrites(&offer, merged)?
        } else {
            let message = format!(
                "not merged: your changes since the run began touch the same lines as its edits. \
                 Nothing was changed; `skillrace report` shows the diff, which is on {}",
                run.branch
            );
            return self.ended(Status::Conflict, message);
        };
        // Stored first, so that after a kill the same command finishes this very merge.
        offer.stored.run.merging = rewrites.clone();
        self.store
            .save_state(offer.stored.job.id, &offer.stored.run)?;

        let kept = offer.stored.run.hypotheses(&offer.stored.iterations);
        let edits = plural(kept.len(), "edit");
        let subject = commit_message::subject(&self.skill.name, &format!("merge {edits}"));
        let message = commit_message::with_body(&subject, &evidence(&offer), &kept);
        let mut commit = write(&rewrites[0], &message)?;
        if let Some(changelog) = rewrites.get(1) {
            let second = write(changelog, &format!("{subject}, in the changelog"))?;
            if commit.is_some() && second.is_some() {
                commit = second;
            }
        }
        self.record(offer, commit.clone())?;

        let state = match &commit {
            Some(commit) => format!("committed it as {commit:.7}"),
            None => "left it uncommitted".into(),
        };
        let file = text::shell_path(&self.skill.file);
        Ok(Merged {
            commit,
            ..self.ended(
                Status::Merged,
                format!("merged {edits} into {file} and {state}"),
            )?
        })
    }

    /// The skill's file, then its changelog if that gets a line.
    fn rewrites(&self, offer: &Offer, merged: String) -> Result<Vec<Rewrite>> {
        let mut own = Rewrite {
            file: self.skill.file.clone(),
            old: self.skill.text.clone(),
            new: merged,
        };
        if !self.options.raises_version {
            return Ok(vec![own]);
        }
        let kept = offer.stored.run.hypotheses(&offer.stored.iterations);
        let gain = match offer.gain {
            Some(gain) => format!("{gain:+.1} points"),
            None => "untested".into(),
        };
        let summary = format!("{} from skillrace, {gain}", plural(kept.len(), "edit"));
        let changelog = bump::bump(self.skill, &mut own.new, &summary)?;
        Ok([own].into_iter().chain(changelog).collect())
    }

    fn record(&self, offer: Offer, commit: Option<String>) -> Result<()> {
        let Stored { job, mut run, .. } = offer.stored;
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

/// Whether a merge was begun, and nothing else has touched its files since.
fn is_under_way(rewrites: &[Rewrite]) -> bool {
    let is_untouched = |rewrite: &Rewrite| {
        let text = std::fs::read_to_string(&rewrite.file);
        text.is_ok_and(|text| text == rewrite.old || text == rewrite.new)
    };
    !rewrites.is_empty() && rewrites.iter().all(is_untouched)
}

/// Whether `text` has every line that the run added, and none that it removed.
fn holds_edits(text: &str, offer: &Offer) -> bool {
    let [before, after, now] = [offer.stored.run.snapshot.as_str(), &offer.tip, text]
        .map(|text| text.lines().collect::<HashSet<&str>>());
    if before == after {
        // The run only moved or repeated lines.
        return text.lines().eq(offer.tip.lines());
    }
    let mut changed = before.symmetric_difference(&after);
    changed.all(|line| now.contains(line) == after.contains(line))
}

/// What the commit may claim.
fn evidence(offer: &Offer) -> String {
    let run = &offer.stored.run;
    let (Some(gain), Some(outcome)) = (offer.gain, &run.outcome) else {
        return "No final test compared these edits.".into();
    };
    let mut evidence = offer.stored.job.summary.outcome.clone();
    if *run.tested_against() != run.snapshot {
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

/// Replaces a file, and commits it if it had no changes of the user's.
fn write(rewrite: &Rewrite, message: &str) -> Result<Option<String>> {
    let file = &rewrite.file;
    let checkout = Checkout::around(file)?.filter(|checkout| {
        checkout.ensure_unfiltered().is_ok() && checkout.is_clean(&rewrite.old).unwrap_or(false)
    });
    file_io::replace_file(file, rewrite.new.as_bytes())?;
    let Some(checkout) = checkout else {
        return Ok(None);
    };
    let commit = checkout.commit_to_head(&rewrite.new, message);
    commit.map(Some).with_context(|| {
        format!(
            "{} holds the merged text, but could not be committed; commit it yourself",
            file.display()
        )
    })
}
