//! Takes a run's result into the user's file.

use anyhow::{Context, Result};
use serde::Serialize;

use super::record::{Stored, Verdict};
use super::{bump, start};
use crate::skill::Skill;
use crate::store::{Store, Summary};
use crate::text::{self, plural};
use crate::workspace::{Checkout, merge::three_way};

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
    Worse,
    Conflict,
}

pub fn merge(store: &Store, skill: &Skill, raises_version: bool) -> Result<Merged> {
    let _lock = start::lock(skill)?;
    let Stored {
        job,
        mut run,
        iterations,
    } = Stored::required(store, skill)?;
    let how = if run.is_manual {
        "skillrace try --finish"
    } else {
        "skillrace run"
    };
    let outcome = run.outcome.clone().with_context(|| {
        format!(
            "the run of {} has not had its final test; finish it with `{how}`",
            skill.name
        )
    })?;
    let ended = |status, message: String, commit| {
        Ok(Merged {
            name: skill.name.clone(),
            status,
            message,
            commit,
        })
    };
    let tip = run.tip(&iterations).0;
    if outcome.verdict == Verdict::Worse {
        return ended(
            Status::Worse,
            format!(
                "not merged: the result is worse than the skill was, by {:.1} points",
                -outcome.test.gain.value
            ),
            None,
        );
    }
    if run.is_merged || tip == run.snapshot {
        return ended(
            Status::Nothing,
            if run.is_merged {
                "this run is merged already"
            } else {
                "no edit was kept, so there is nothing to merge"
            }
            .into(),
            None,
        );
    }
    let Some(mut merged) = three_way(&run.snapshot, &skill.text, &tip)? else {
        let message = format!(
            "not merged: your changes since the run began touch the same lines as its edits. Nothing was changed; `skillrace report` shows the diff, which is on {}",
            run.branch
        );
        return ended(Status::Conflict, message, None);
    };
    let kept = run.hypotheses(&iterations);
    let mut changelog = None;
    if raises_version {
        (merged, changelog) = bump::bumped(
            skill,
            &merged,
            &format!(
                "{} from skillrace, {:+.1} points",
                plural(kept.len(), "edit"),
                outcome.test.gain.value
            ),
        )?;
    }
    let subject = format!(
        "autoresearch({}): merge {}",
        text::one_line(&skill.name, 200),
        plural(kept.len(), "edit")
    );
    let message = format!(
        "{subject}\n\n{}\n\n- {}",
        job.summary.outcome,
        kept.join("\n- ")
    );
    let mut commit = write(&skill.file, &skill.text, &merged, &message)?;
    if let Some(bump::Changelog { file, old, new }) = changelog {
        commit = write(&file, &old, &new, &format!("{subject}, in the changelog"))?
            .filter(|_| commit.is_some())
            .or(commit);
    }
    run.is_merged = true;
    store.atomically(|| {
        store.save_state(job.id, &run)?;
        store.finish_job(
            job.id,
            &Summary {
                unmerged: None,
                score: Some(outcome.test.after),
                ..job.summary
            },
        )
    })?;
    let state = commit
        .as_ref()
        .map_or("and left it uncommitted".into(), |commit| {
            format!("and committed it as {commit:.7}")
        });
    ended(
        Status::Merged,
        format!(
            "merged {} into {} {state}",
            plural(kept.len(), "edit"),
            text::shell_path(&skill.file)
        ),
        commit,
    )
}

/// Replaces a file, and commits it if it had no changes of the user's.
fn write(file: &std::path::Path, old: &str, new: &str, message: &str) -> Result<Option<String>> {
    let checkout = Checkout::around(file)?.filter(|checkout| {
        checkout.ensure_unfiltered().is_ok() && checkout.is_clean(old).unwrap_or(false)
    });
    if old == new {
        return Ok(None);
    }
    text::replace_file(file, new.as_bytes())?;
    let committed = checkout
        .map(|checkout| checkout.commit_to_head(new, message))
        .transpose();
    committed.with_context(|| {
        format!(
            "{} holds the merged text, but could not be committed; commit it yourself",
            file.display()
        )
    })
}
