//! Scores a skill again, and holds that against its own past and against no skill.

mod advice;
mod drift;
mod real_outputs;
mod reference;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::eval::{Evaluator, Lab, Measurement, Scores, Version};
use crate::model::budget::Account;
use crate::skill::Skill;
use crate::stats::regression::{self, Bar, Change};
use crate::store::{Kind, Store, Summary};
use crate::text;
use advice::{Advice, Measurements};
use drift::DriftTest;
use reference::Reference;

const MAX_CASES: usize = 100;
const MAX_CAUSE_BYTES: usize = 200;
/// Cron asks every night, so a false alarm must be rarer than in a gate that runs once.
const FALSE_ALARMS: f64 = 0.01;

#[derive(Serialize)]
pub struct Verified {
    pub name: String,
    #[serde(flatten)]
    pub measured: Measurements,
    #[serde(flatten)]
    pub advice: Advice,
}

struct NightsScores {
    /// The skill's, on the first pass alone.
    first_pass: Scores,
    /// The skill's, on every pass.
    all_passes: Scores,
    without_skill: Scores,
}

/// Higher the more recently the skill had its turn, with a result or without; 0 if it never did.
pub fn last_verified(store: &Store, skill: &Skill) -> Result<i64> {
    let jobs = store.jobs_of(&skill.key(), Some(Kind::Verify))?;
    let latest = jobs.iter().find(|job| job.is_finished);
    Ok(latest.map_or(0, |job| job.id))
}

/// Counts a failed attempt as the skill's turn, so that it does not hold up the others every night.
pub fn give_up(lab: &Lab, skill: &Skill, cause: &str) -> Result<()> {
    let cause = text::one_line(cause, MAX_CAUSE_BYTES);
    let summary = Summary {
        alert: Some(format!("not verified: {cause}")),
        ..Summary::default()
    };
    let job = lab.store.start_job(Kind::Verify, &skill.key())?;
    lab.store.finish_job(job, &summary)
}

/// The bar for each of this many skills, which share the false alarms.
pub fn bar(tolerance: f64, skills: usize) -> Bar {
    Bar {
        tolerance,
        false_alarms: FALSE_ALARMS / skills.max(1) as f64,
    }
}

pub async fn verify(
    lab: &Lab,
    evaluator: &Evaluator,
    bar: Bar,
    real: Option<&Path>,
) -> Result<Verified> {
    let real = match real {
        Some(path) => Some(real_outputs::evaluator_for(lab, evaluator, path)?),
        None => None,
    };
    let account = lab.start_job(Kind::Verify, &evaluator.skill)?;
    let version = evaluator.working_copy();
    let cases = evaluator.sample(MAX_CASES);
    let mut reference = Reference::load(&lab.store, evaluator)?;
    let is_edited = reference.skill != *evaluator.hash_of(&version);
    let mut drift = DriftTest::new(reference.grid(evaluator, &cases), bar, is_edited);

    let scores = measure(lab, evaluator, &account, &version, &cases, &mut drift).await?;
    let change = drift.change();
    let mut measured = measurements(evaluator, &scores, change.as_ref());

    // An edited skill starts a new past, unless the edit has lost something.
    let has_lost = change.is_some_and(|change| change.paired.gain.value < -bar.tolerance);
    if is_edited && !has_lost {
        reference = Reference::for_skill(evaluator.hash_of(&version));
    }
    // Only the first pass is kept: the others were run because it was low.
    reference.add(
        evaluator,
        &scores.first_pass.grid,
        !measured.drift && !is_edited,
    );
    lab.store.save_state(account.job, &reference)?;

    if let Some(real) = &real {
        measured.real_outputs = real_outputs::grade(lab, real, &account, &version).await?;
    }
    let verified = Verified {
        name: evaluator.skill.name.clone(),
        advice: advice::advise(&measured),
        measured,
    };
    let outputs = scores.all_passes.outputs + scores.without_skill.outputs;
    record(lab, &account, &verified, outputs)?;
    Ok(verified)
}

/// Runs the cases with the skill and without, and then with it again while a loss is in doubt. The
/// past cannot be run again, so a loss that its noise hides has to wait for another night.
async fn measure(
    lab: &Lab,
    evaluator: &Evaluator,
    account: &Account,
    version: &Version,
    cases: &[usize],
    drift: &mut DriftTest,
) -> Result<NightsScores> {
    let first_look = Measurement {
        stage: "verify",
        versions: &[version, &Version::none()],
        cases,
        repeats: 0..1,
    };
    let first_scores = evaluator
        .measure(lab, account, &first_look, |rollout| {
            if rollout.version == version.label {
                drift.observe(rollout);
            }
        })
        .await
        .trusted()?;
    let mut scores = NightsScores {
        first_pass: first_scores[0].clone(),
        all_passes: first_scores[0].clone(),
        without_skill: first_scores[1].clone(),
    };

    let mut passes = 1;
    while drift.is_in_doubt()
        && let Some(next) = regression::next_look(passes, 1, cases.len())
    {
        let look = Measurement {
            stage: "retest",
            versions: &[version],
            cases,
            repeats: passes..next,
        };
        let measured = evaluator.measure(lab, account, &look, |rollout| drift.observe(rollout));
        scores.all_passes.absorb(&measured.await.trusted()?[0]);
        passes = next;
    }
    Ok(scores)
}

fn measurements(
    evaluator: &Evaluator,
    scores: &NightsScores,
    change: Option<&Change>,
) -> Measurements {
    let now = &scores.all_passes;
    let worse_cases = change.iter().flat_map(|change| &change.worse_cases);
    Measurements {
        score: evaluator.score(now).unwrap_or_default(),
        against_history: change.map(|change| change.paired),
        worse_cases: worse_cases
            .map(|worse| evaluator.suite.cases[worse.case].id.clone())
            .collect(),
        errors: now.tally().errors,
        left_out: evaluator.suite.left_out.clone(),
        against_no_skill: evaluator
            .paired(&scores.without_skill, now)
            .unwrap_or_default(),
        real_outputs: None,
        drift: change.is_some_and(|change| change.is_regression),
    }
}

fn record(lab: &Lab, account: &Account, verified: &Verified, outputs: usize) -> Result<()> {
    let advice = &verified.advice;
    let mut summary = Summary {
        score: Some(verified.measured.score.value),
        outputs,
        outcome: format!("{}: {}", advice.recommendation, advice.reason),
        ..Summary::default()
    };
    if verified.measured.drift {
        let alert = format!("drift: {}", advice.reason);
        lab.budget
            .notifier
            .send(&format!("{}: {alert}", verified.name));
        summary.alert = Some(alert);
    }
    lab.store.finish_job(account.job, &summary)
}
