//! Scores a skill again, and holds that against its own past and against no skill.

mod real_outputs;
mod reference;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::eval::{Evaluator, Lab, Measurement, Rollout, Scores, Version};
use crate::formats::json::plain;
use crate::model::budget::Account;
use crate::skill::Skill;
use crate::stats::regression::{self, Bar, Change, Outputs};
use crate::stats::{Estimate, Grid, Paired};
use crate::store::{Kind, Store, Summary};
use crate::text;
use crate::text::plural;
use reference::Reference;

const MAX_CASES: usize = 100;
/// Cron asks every night, so a false alarm must be rarer than in a gate that runs once.
const FALSE_ALARMS: f64 = 0.01;
/// A skill that adds less than this is not worth its context.
const WORTH_KEEPING: f64 = 5.0;
/// Worth a look even where the past is too short to call it drift.
const LARGE_FALL: f64 = 40.0;
const GOOD_SCORE: f64 = 70.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Recommendation {
    Keep,
    Update,
    Deprecate,
    Retire,
}

#[derive(Serialize)]
pub struct Verified {
    pub name: String,
    pub score: Estimate,
    /// `None` the first time, and after every case has changed.
    pub against_history: Option<Paired>,
    /// The ids of the cases that scored lower than in the past.
    pub worse_cases: Vec<String>,
    /// How many checks gave an error.
    pub errors: usize,
    pub left_out: Vec<String>,
    pub against_no_skill: Paired,
    pub real_outputs: Option<Estimate>,
    pub drift: bool,
    pub recommendation: Recommendation,
    pub reason: String,
}

/// Higher the more recently the skill had its turn, with a result or without; 0 if it never did.
pub fn last_verified(store: &Store, skill: &Skill) -> Result<i64> {
    Ok(store
        .jobs_of(&skill.key(), Some(Kind::Verify))?
        .iter()
        .find(|job| job.is_finished)
        .map_or(0, |job| job.id))
}

/// Counts a failed attempt as the skill's turn, so that it does not hold up the others night after night.
pub fn give_up(lab: &Lab, skill: &Skill, cause: &str) -> Result<()> {
    let summary = Summary {
        alert: Some(format!("not verified: {}", text::one_line(cause, 200))),
        ..Summary::default()
    };
    lab.store
        .finish_job(lab.store.start_job(Kind::Verify, &skill.key())?, &summary)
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

    let first_look = Measurement {
        stage: "verify",
        versions: &[&version, &Version::none()],
        cases: &cases,
        repeats: 0..1,
    };
    let observe = |rollout: &Rollout| {
        if rollout.version == version.label {
            drift.observe(rollout);
        }
    };
    let sheets = evaluator
        .measure(lab, &account, &first_look, observe)
        .await
        .trusted()?;
    let mut now = sheets[0].clone();
    drift
        .settle(lab, evaluator, &account, &first_look, &mut now)
        .await?;
    let change = drift.change();

    // Only the first pass is kept: the others were run because it was low.
    let has_lost = change
        .as_ref()
        .is_some_and(|change| change.paired.gain.value < -bar.tolerance);
    if is_edited && !has_lost {
        reference = Reference::for_skill(evaluator.hash_of(&version));
    }
    let is_drift = change.as_ref().is_some_and(|change| change.is_regression);
    reference.add(evaluator, &sheets[0].grid, !is_drift && !is_edited);
    lab.store.save_state(account.job, &reference)?;

    let mut verified = conclude(evaluator, &now, &sheets[1], change);
    if let Some(real) = &real {
        verified.real_outputs = real_outputs::grade(lab, real, &account, &version).await?;
    }
    (verified.recommendation, verified.reason) = recommend(&verified);
    record(lab, &account, &verified, now.outputs + sheets[1].outputs)?;
    Ok(verified)
}

/// Tonight's results on the checks that have a past, beside that past.
struct DriftTest {
    past: Grid,
    grid: Grid,
    passes: Vec<Vec<usize>>,
    bar: Bar,
    /// Unless the skill was edited, an error that it never had before is not its doing.
    counts_errors: bool,
}

impl DriftTest {
    fn new(past: Grid, bar: Bar, counts_errors: bool) -> Self {
        let empty_row = |row: &Vec<_>| vec![Default::default(); row.len()];
        Self {
            grid: past.iter().map(empty_row).collect(),
            passes: vec![Vec::new(); past.len()],
            past,
            bar,
            counts_errors,
        }
    }

    fn observe(&mut self, rollout: &Rollout) {
        let case = rollout.case;
        let mut passes = 0;
        for (check, grade) in rollout.grades.iter().enumerate() {
            let has_past = self.past[case][check].total > 0;
            if has_past && (grade.passed.is_some() || self.counts_errors) {
                self.grid[case][check].add(grade.passed);
                passes += usize::from(grade.passed == Some(true));
            }
        }
        self.passes[case].push(passes);
    }

    fn change(&self) -> Option<Change> {
        let past = Outputs {
            grid: &self.past,
            passes: &[],
        };
        let now = Outputs {
            grid: &self.grid,
            passes: &self.passes,
        };
        regression::compare(past, now, self.bar)
    }

    /// Runs the skill again while a loss beyond the tolerance is seen, but not proven. The past
    /// cannot be run again, so a loss that it hides has to wait for another night.
    async fn settle(
        &mut self,
        lab: &Lab,
        evaluator: &Evaluator,
        account: &Account,
        first_look: &Measurement<'_>,
        now: &mut Scores,
    ) -> Result<()> {
        let mut passes = 1;
        while let Some(next) = regression::next_look(passes, 1, first_look.cases.len())
            && let Some(change) = self.change()
            && !change.is_regression
            && change.paired.gain.value < -self.bar.tolerance - 1e-9
        {
            let look = Measurement {
                stage: "retest",
                versions: &first_look.versions[..1],
                cases: first_look.cases,
                repeats: passes..next,
            };
            let measured = evaluator.measure(lab, account, &look, |rollout| self.observe(rollout));
            now.absorb(&measured.await.trusted()?[0]);
            passes = next;
        }
        Ok(())
    }
}

fn conclude(
    evaluator: &Evaluator,
    now: &Scores,
    without: &Scores,
    change: Option<Change>,
) -> Verified {
    let worse_cases = change.iter().flat_map(|change| &change.worse_cases);
    Verified {
        name: evaluator.skill.name.clone(),
        score: evaluator.score(now).unwrap_or_default(),
        worse_cases: worse_cases
            .map(|worse| evaluator.suite.cases[worse.case].id.clone())
            .collect(),
        errors: now.tally().errors,
        left_out: evaluator.suite.left_out.clone(),
        against_history: change.as_ref().map(|change| change.paired),
        against_no_skill: evaluator.paired(without, now).unwrap_or_default(),
        real_outputs: None,
        drift: change.is_some_and(|change| change.is_regression),
        recommendation: Recommendation::Keep,
        reason: String::new(),
    }
}

fn record(lab: &Lab, account: &Account, verified: &Verified, outputs: usize) -> Result<()> {
    let advice = plain(&serde_json::json!(verified.recommendation));
    let alert = verified
        .drift
        .then(|| format!("drift: {}", verified.reason));
    if let Some(alert) = &alert {
        lab.budget
            .notifier
            .send(&format!("{}: {alert}", verified.name));
    }
    let summary = Summary {
        score: Some(verified.score.value),
        outputs,
        outcome: format!("{advice}: {}", verified.reason),
        alert,
        ..Summary::default()
    };
    lab.store.finish_job(account.job, &summary)
}

fn recommend(verified: &Verified) -> (Recommendation, String) {
    let score = verified.score;
    let worth = verified.against_no_skill.gain;
    let real = verified.real_outputs;
    let history = verified.against_history;
    let drift = history.filter(|result| verified.drift || result.gain.value <= -LARGE_FALL);
    let adds = format!(
        "it adds {:+.1} points over no skill ({:+.1} to {:+.1})",
        worth.value, worth.low, worth.high
    );
    match drift {
        Some(drift) => (
            Recommendation::Update,
            format!(
                "its score fell from {:.1} to {:.1}, on {}",
                drift.before,
                drift.after,
                plural(verified.worse_cases.len(), "case")
            ),
        ),
        None if worth.high < 0.0 => (
            Recommendation::Retire,
            format!("the model does better without it: {adds}"),
        ),
        None if worth.high < WORTH_KEEPING => (
            Recommendation::Deprecate,
            format!("the model does about as well without it: {adds}"),
        ),
        None if real.is_some_and(|real| real.high < score.low) => (
            Recommendation::Update,
            "its real outputs score below the suite's, so the cases miss what it meets".into(),
        ),
        None if score.high < GOOD_SCORE => (
            Recommendation::Update,
            format!("it scores only {:.1}; {adds}", score.value),
        ),
        None if worth.low <= 0.0 => (
            Recommendation::Keep,
            format!("too few cases to tell its worth: {adds}"),
        ),
        None => (Recommendation::Keep, adds),
    }
}
