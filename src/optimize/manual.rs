//! `try`: a series of edits by a person or a coding agent, raced like any others. The user's file is only read.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;

use super::edit::Change;
use super::record::{Iteration, Stop, Stored};
use super::search::Search;
use super::start::Setup;
use super::{Options, RunReport};
use crate::error::NoResult;
use crate::eval::FailedOutput;
use crate::eval::Lab;
use crate::hash;
use crate::skill::{Document, Skill};
use crate::text;
use crate::workspace::Checkout;

pub struct Attempt {
    pub hypothesis: String,
    pub targets: Vec<String>,
    /// The whole edited `SKILL.md`, if it is not the user's own file.
    pub text: Option<String>,
}

/// Where a series stands. It holds nothing of the sealed cases.
#[derive(Serialize)]
pub struct Standing {
    pub name: String,
    pub branch: String,
    /// The edit that this command raced.
    pub tried: Option<Iteration>,
    pub estimate: f64,
    pub checks: Vec<(String, f64)>,
    pub failures: Vec<FailedOutput>,
    /// The skill with the edits kept so far, on which the next edit is to be made.
    pub text: String,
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
) -> Result<Standing> {
    let is_in_file = attempt
        .as_ref()
        .is_some_and(|attempt| attempt.text.is_none());
    let base = if is_in_file && (options.fresh || !has_open_series(lab, &skill)?) {
        committed(&skill)?
    } else {
        skill.text.clone()
    };
    let mut search = Setup::check(lab, skill, options, Some(base))?.open(rand::random())?;
    ensure!(
        search.run.stop.is_none(),
        "this series is being closed; end it with --finish"
    );
    let edited = attempt.as_ref().map(|attempt| {
        with_line_ends_of(
            &search.text,
            attempt
                .text
                .as_ref()
                .unwrap_or(&search.evaluator.skill.text),
        )
    });
    let is_resumed = search
        .undecided()
        .and_then(|undecided| undecided.change.as_ref())
        .is_some_and(|change| Some(change.applied_to(&search.text)) == edited);
    if let Some(edited) = edited.as_ref().filter(|_| search.undecided().is_none()) {
        single_change(&search, edited)?;
    }
    search.score_baseline().await?;
    search.claim_branch_and_files()?;
    search.race().await?;
    if let (Some(attempt), Some(edited), false) = (&attempt, &edited, is_resumed) {
        race_attempt(&mut search, attempt, edited).await?;
    }
    let failures = search.current_failures().await?;
    Ok(Standing {
        name: search.evaluator.skill.name.clone(),
        branch: search.run.branch.clone(),
        tried: attempt.and(search.iterations.last().cloned()),
        estimate: search.evidence.estimate(),
        checks: search
            .check_names()
            .into_iter()
            .zip(search.evidence.estimate_by_check())
            .collect(),
        failures: search.failures(&failures)?,
        file_matches: search.text == search.evaluator.skill.text,
        room_chars: search
            .most_chars()
            .saturating_sub(Document::split(&search.text).body.chars().count()),
        spent_usd: search.account.spent_usd(),
        text: search.text.clone(),
    })
}

/// Tests the whole series on the sealed cases, once.
pub async fn finish(lab: &Lab, skill: Skill, options: &Options) -> Result<RunReport> {
    ensure!(
        has_open_series(lab, &skill)?,
        "{} has no open series; start one with `skillrace try {}`",
        skill.name,
        text::shell_path(&skill.dir)
    );
    let base = Some(skill.text.clone());
    let mut search = Setup::check(lab, skill, options, base)?.open(rand::random())?;
    search.score_baseline().await?;
    search.claim_branch_and_files()?;
    search.race().await?;
    if search.run.stop.is_none() {
        search.end_search(Stop::Iterations)?;
    }
    search.run_final_test().await
}

fn has_open_series(lab: &Lab, skill: &Skill) -> Result<bool> {
    Ok(Stored::all(&lab.store, skill)?
        .next()
        .transpose()?
        .is_some_and(|stored| {
            stored.run.is_manual && !stored.job.is_finished && stored.run.has_started()
        }))
}

fn committed(skill: &Skill) -> Result<String> {
    let text = Checkout::around(&skill.file)?
        .and_then(|checkout| checkout.committed_text())
        .map(|text| with_line_ends_of(&skill.text, &text));
    text.filter(|text| *text != skill.text).with_context(|| {
        format!("there is no uncommitted edit of {} to try. Run `skillrace try {}` before you edit it, or pass the edited copy with --from", skill.name, text::shell_path(&skill.dir))
    })
}

/// An editor or git may have changed every line end, which is no part of the edit.
fn with_line_ends_of(model: &str, text: &str) -> String {
    let end = Document::split(model).line_end();
    if Document::split(text).line_end() == end {
        text.to_owned()
    } else {
        text.replace("\r\n", "\n").replace('\n', end)
    }
}

fn single_change(search: &Search, edited: &str) -> Result<Change> {
    let change = Change::between(&search.text, edited);
    change
        .guarded(&search.text, search.most_chars())
        .map_err(|reason| anyhow!("the edit was not tried: {reason}"))?;
    let diff = text::diff(&search.text, edited);
    let places = diff.lines().filter(|line| line.starts_with("@@")).count();
    ensure!(
        places == 1,
        "the text differs in {places} places from the skill as kept so far. Try one edit at a time, and take out any that was dropped:\n{diff}"
    );
    Ok(change)
}

async fn race_attempt(search: &mut Search<'_>, attempt: &Attempt, edited: &str) -> Result<()> {
    let mut candidate = search.candidate(
        "try",
        &attempt.hypothesis,
        Ok(single_change(search, edited)?),
        &attempt.targets,
        Vec::new(),
    );
    if let Err(reason) = &candidate.change {
        bail!("the edit was not tried: {reason}");
    }
    if let Some(tried) = search.iterations.iter().find(|tried| {
        tried.key == candidate.key
            && tried.tally.total > 0
            && tried.base == hash::hex([&search.text])
    }) {
        bail!(
            "this edit was tried as iteration {} ({}), so it is not paid for again",
            tried.number,
            tried.reason
        );
    }
    let lack = "what is left of the budget is needed for the final test; close the series with --finish, or raise --budget";
    ensure!(
        search
            .binding_limit(search.bounds.round, false, Duration::ZERO)?
            .is_none(),
        NoResult(lack.into())
    );
    candidate.aim.shown = search.evidence.failures_to_show();
    search.commit_candidate(candidate)?;
    Ok(search.race().await?)
}
