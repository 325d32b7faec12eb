//! Scores a skill again, and holds that against its own past and against no skill.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::probes::{Prober, saying};
use crate::eval::{Bench, Lab, Measurement, Sheet, Version};
use crate::model::budget::Account;
use crate::skill::Skill;
use crate::stats::{self, Estimate, Grid, Paired, Tally, regression};
use crate::store::{Kind, Store, Summary};
use crate::suite::{Case, Suite};
use crate::text::{self, json::plain};

const MOST_CASES: usize = 100;
const MOST_REAL_OUTPUTS: usize = 50;
/// The first few results under the same suite and text are the reference, so that a slow slide shows too.
const REFERENCE_RUNS: usize = 3;
/// A skill that adds less than this is not worth its context.
const WORTH_KEEPING: f64 = 5.0;
/// Worth a look even where there are too few cases to call it drift.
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
    pub against_no_skill: Paired,
    pub real_outputs: Option<Estimate>,
    pub drift: bool,
    pub recommendation: Recommendation,
    pub reason: String,
}

/// What a verification leaves for the next one.
#[derive(Serialize, Deserialize)]
struct Reference {
    suite: String,
    skill: String,
    runs: usize,
    /// By the fingerprint of each case, so that a change to other cases does not lose its past.
    cases: HashMap<String, Vec<Tally>>,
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

pub async fn verify(lab: &Lab, skill: Skill, real: Option<&Path>) -> Result<Verified> {
    let bench = &Bench::of(lab, skill)?;
    let real = real
        .map(|path| real_outputs(lab, bench, path))
        .transpose()?;
    let (account, skill) = (lab.start_job(Kind::Verify, &bench.skill)?, &bench.skill);
    let (now, none, cases) = (
        bench.working_copy(),
        Version::none(),
        bench.sample(MOST_CASES),
    );
    let what = Measurement {
        stage: "verify",
        versions: &[&now, &none],
        cases: &cases,
        repeats: 0..1,
    };
    let sheets = bench
        .measure(lab, &account, &what, |_| {})
        .await
        .trusted()?;
    let (mut grid, mut outputs) = (sheets[0].grid.clone(), 2 * sheets[0].outputs);
    let (reference, keys) = (
        reference(&lab.store, skill)?,
        bench
            .suite
            .cases
            .iter()
            .map(|case| bench.suite.fingerprint_of(case))
            .collect::<Vec<_>>(),
    );
    let past: Grid = keys
        .iter()
        .map(|key| {
            reference
                .as_ref()
                .and_then(|reference| reference.cases.get(key).cloned())
                .unwrap_or_default()
        })
        .collect();
    let compared = |grid: &Grid| stats::paired(&past, grid);
    if compared(&grid).is_some_and(|result| regression::first_look(&result).is_none())
        && bench.repeats_differ()
    {
        let what = Measurement {
            stage: "retest",
            versions: &[&now],
            repeats: 1..1 + regression::RETEST_FACTOR,
            ..what
        };
        let again = bench
            .measure(lab, &account, &what, |_| {})
            .await
            .trusted()?
            .remove(0);
        (grid, outputs) = (stats::pooled(&grid, &again.grid), outputs + again.outputs);
    }
    let (against_history, score) = (compared(&grid), stats::score(&grid).unwrap_or_default());
    // Cron asks every night, so a false alarm must be far rarer than in a gate that runs once.
    let drift = against_history.as_ref().and_then(regression::first_look) == Some(true);
    let against_no_skill = stats::paired(&sheets[1].grid, &grid).unwrap_or_default();
    let real_outputs = match &real {
        Some(real) => grade_real_outputs(lab, real, &account, &now).await?,
        None => None,
    };
    let fall = against_history.filter(|result| drift || result.gain.value <= -LARGE_FALL);
    let (recommendation, reason) = recommend(score, against_no_skill.gain, fall, real_outputs);

    let with = |runs: usize, grid: Grid| {
        let cases = keys
            .iter()
            .cloned()
            .zip(grid)
            .filter(|case| !case.1.is_empty())
            .collect();
        Reference {
            suite: bench.suite_hash.clone(),
            skill: bench.hash_of(&now).clone(),
            runs,
            cases,
        }
    };
    let next = match reference.filter(|reference| {
        reference.skill == *bench.hash_of(&now) && reference.suite == bench.suite_hash
    }) {
        _ if fall.is_some() => None,
        Some(reference) => (reference.runs < REFERENCE_RUNS)
            .then(|| with(reference.runs + 1, stats::pooled(&past, &grid))),
        None => Some(with(1, grid)),
    };
    next.iter()
        .try_for_each(|next| lab.store.save_state(account.job, next))?;
    let outcome = format!("{}: {reason}", plain(&serde_json::json!(recommendation)));
    let alert = drift.then(|| format!("drift: {reason}"));
    alert.iter().for_each(|alert| {
        lab.budget
            .notifier
            .send(&format!("{}: {alert}", skill.name))
    });
    lab.store.finish_job(
        account.job,
        &Summary {
            score: Some(score.value),
            outputs,
            outcome,
            alert,
            ..Summary::default()
        },
    )?;
    Ok(Verified {
        name: skill.name.clone(),
        score,
        against_history,
        against_no_skill,
        real_outputs,
        drift,
        recommendation,
        reason,
    })
}

fn reference(store: &Store, skill: &Skill) -> Result<Option<Reference>> {
    store
        .jobs_of(&skill.key(), Some(Kind::Verify))?
        .iter()
        .find_map(|job| store.state(job.id).transpose())
        .transpose()
}

fn recommend(
    score: Estimate,
    worth: Estimate,
    drift: Option<Paired>,
    real: Option<Estimate>,
) -> (Recommendation, String) {
    let adds = format!(
        "it adds {:+.1} points over no skill ({:+.1} to {:+.1})",
        worth.value, worth.low, worth.high
    );
    match drift {
        Some(drift) => (
            Recommendation::Update,
            format!(
                "its score fell from {:.1} to {:.1}",
                drift.before, drift.after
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

/// A bench whose cases are a sample of real outputs, with those of the suite's shared checks that apply to them.
fn real_outputs(lab: &Lab, bench: &Bench, path: &Path) -> Result<Bench> {
    let mut records: Vec<(String, Value)> = Vec::new();
    if path.is_dir() {
        let files = walkdir::WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = files.filter(|file| {
            file.file_type().is_file() && !file.file_name().as_encoded_bytes().starts_with(b".")
        });
        records.extend(files.map(|file| (file.path().display().to_string(), Value::Null)));
    } else {
        records.extend(
            text::json::lines(&text::read(path, 256)?, path)?
                .into_iter()
                .map(|(line, record)| (format!("{}:{line}", path.display()), record)),
        );
    }
    records.shuffle(&mut SmallRng::seed_from_u64(lab.seed));
    let mut suite = Suite::of_checks(path, Suite::of(&bench.skill)?.checks);
    for (origin, record) in records.into_iter().take(MOST_REAL_OUTPUTS) {
        let record = if record.is_null() {
            serde_json::json!({"output": text::read(Path::new(&origin), 16)?})
        } else {
            record
        };
        let fields = record
            .as_object()
            .filter(|fields| fields.contains_key("output"))
            .with_context(|| {
                format!("{origin}: a record needs an `output`, and may have an `input`")
            })?;
        let defaults = [
            ("input".to_owned(), "(The request was not recorded.)".into()),
            ("id".to_owned(), origin.clone().into()),
        ];
        let fields = fields
            .clone()
            .into_iter()
            .filter(|field| !["files", "check", "checks", "split"].contains(&field.0.as_str()));
        suite.cases.push(Case::from_fields(
            defaults.into_iter().chain(fields),
            origin,
        )?);
    }
    suite.checks.retain(|check| {
        !check.needs_agent()
            && suite
                .cases
                .iter()
                .all(|case| check.validate_for(case).is_ok())
    });
    ensure!(
        !suite.cases.is_empty(),
        "{} holds no outputs",
        path.display()
    );
    ensure!(
        !suite.checks.is_empty(),
        "no check of {} applies to the outputs in {}; give each record the variables that the checks use",
        bench.skill.name,
        path.display()
    );
    Bench::new(lab, bench.skill.clone(), suite, bench.settings.clone())
}

async fn grade_real_outputs(
    lab: &Lab,
    bench: &Bench,
    account: &Account,
    version: &Version,
) -> Result<Option<Estimate>> {
    let outputs = bench
        .suite
        .cases
        .iter()
        .map(|case| saying(case.variable("output").unwrap_or_default()))
        .enumerate()
        .collect();
    let mut sheet = Sheet::new("real", &bench.suite);
    Prober {
        lab,
        bench,
        account,
        version,
    }
    .grade("real outputs", outputs)
    .await?
    .iter()
    .for_each(|rollout| sheet.add(rollout));
    Ok(stats::score(&sheet.grid))
}
