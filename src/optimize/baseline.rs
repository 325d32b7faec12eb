//! Iteration 0: price a few rollouts, size the run to its limits, and score the skill as it is.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::forecast::{Outlook, Sizes};
use super::options::{Bounds, Options};
use super::record::Run;
use super::sampler::{Sampler, Stage};
use super::usual_costs::UsualCosts;
use crate::error::NoResult;
use crate::eval::{Rollout, Scores, Version};
use crate::model::Halt;
use crate::suite::Case;

const MAX_PILOT_ROLLOUTS: usize = 8;
/// More than any plan uses of either side.
const MAX_CANDIDATE_CASES: usize = 1200;
const MAX_CUT_OFF_SHARE: f64 = 0.1;

/// The money does not pay for a run.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TooLittleMoney(NoResult);

pub struct Baseline {
    pub scores: Scores,
    /// Not stored yet.
    pub rollouts: Vec<Rollout>,
}

/// A case whose input and answer stand in the skill shows nothing about it.
pub fn is_quoted_in_skill(case: &Case, version: &Version) -> bool {
    let holds = |text: &str| text.lines().all(|line| version.prompt().contains(line));
    case.expected()
        .is_some_and(|expected| holds(&case.input) && holds(expected))
}

/// Sets the run's plan and pool, and scores `first`.
pub async fn score(
    run: &mut Run,
    sampler: &mut Sampler<'_>,
    first: &Version,
    options: &Options,
    bounds: Bounds,
    costs: &UsualCosts,
) -> Result<Baseline> {
    let suite = &sampler.evaluator.suite;
    for side in [&mut run.train, &mut run.sealed] {
        side.truncate(MAX_CANDIDATE_CASES);
        side.retain(|&case| !is_quoted_in_skill(&suite.cases[case], first));
    }
    ensure!(
        !run.train.is_empty(),
        "every training case of {} stands in the skill with its answer; add other cases",
        suite.path.display()
    );
    sampler.pool = run.train.clone();

    // Each step pays for a better price, and is taken only if the run could fit at the last one.
    sampler.pilot_usd = costs.least_rollout_usd;
    let mut pilot = Vec::new();
    let cannot_fit = outlook(run, sampler, options, bounds)?.refusal().is_some();
    sampler.pilot_usd = costs.rollout.usd.max(costs.least_rollout_usd);
    if cannot_fit && sampler.account.calls() == 0 {
        ensure_it_fits(&outlook(run, sampler, options, bounds)?)?;
    }
    if sampler.evaluator.model.runs_tasks() {
        pilot = roll(sampler, first, 1).await?;
        sampler.pilot_usd = pilot[0].usd / 2.0;
    }
    let mut at_least = outlook(run, sampler, options, bounds)?;
    at_least.rollouts_done = pilot.len();
    if pilot.is_empty() || at_least.refusal().is_none() {
        let pilot_size = run.train.len().min(bounds.round).min(MAX_PILOT_ROLLOUTS);
        pilot = roll(sampler, first, pilot_size).await?;
    }
    sampler.pilot_usd = pilot.iter().map(|it| it.usd).sum::<f64>() / pilot.len() as f64;
    mind_the_clock(run, sampler, options, bounds, 0)?;
    let outlook = Outlook {
        rollouts_done: pilot.len(),
        ..outlook(run, sampler, options, bounds)?
    };
    ensure_it_fits(&outlook)?;
    let plan = outlook.plan();
    run.train.truncate(plan.pool);
    sampler.pool.truncate(plan.pool);

    // The pilot's replies are stored, so it is not paid for again.
    let rollouts = roll(sampler, first, plan.baseline).await?;
    let mut scores = Scores::new(&first.label, &sampler.evaluator.suite);
    for rollout in &rollouts {
        scores.add(rollout, &sampler.evaluator.suite);
    }
    if let Some(doubt) = scores.doubt() {
        return Err(NoResult(doubt).into());
    }
    ensure_answers_fit(&rollouts, &scores, sampler)?;
    for line in scores.hindrances() {
        sampler.note(&line);
    }
    run.plan = Some(plan);
    Ok(Baseline { scores, rollouts })
}

/// A search would otherwise teach the skill to dodge the cap. Only `max_answer_tokens` says that
/// answers are meant to be short, and even then reasoning must not leave them empty.
fn ensure_answers_fit(rollouts: &[Rollout], scores: &Scores, sampler: &Sampler) -> Result<()> {
    let is_meant = sampler.evaluator.settings.max_answer_tokens.is_some();
    let is_hindered =
        |it: &&Rollout| it.harmful_cut().is_some() && (!is_meant || it.text().is_empty());
    let hindered = rollouts.iter().filter(is_hindered).count();
    ensure!(
        hindered as f64 <= MAX_CUT_OFF_SHARE * rollouts.len() as f64,
        NoResult(format!(
            "the run does not start: {}",
            scores.hindrances()[0]
        ))
    );
    Ok(())
}

async fn roll(sampler: &mut Sampler<'_>, version: &Version, count: usize) -> Result<Vec<Rollout>> {
    let phase = Stage::Baseline.of(0);
    let places: Vec<usize> = (0..sampler.pool.len()).cycle().take(count).collect();
    let requests = sampler.requests(phase, version, &places);
    let round = sampler.run(phase, requests).await?;
    match round.limit {
        None => Ok(round.results),
        Some(limit) => {
            Err(anyhow::Error::from(Halt::Limit(limit)).context("there is no baseline yet"))
        }
    }
}

/// How the run stands, before its first iteration.
pub fn outlook<'a>(
    run: &Run,
    sampler: &Sampler,
    options: &'a Options,
    bounds: Bounds,
) -> Result<Outlook<'a>> {
    Ok(Outlook {
        pacing: sampler.pacing()?,
        latency: sampler.latency(),
        sizes: Sizes {
            train: run.train.len(),
            sealed: run.sealed.len(),
            checks: sampler.evaluator.suite.most_checks(),
            repeats: sampler.evaluator.repeats_differ(),
        },
        options,
        bounds,
        spent_usd: sampler.account.spent_usd(),
        rollouts_done: sampler.summaries.len(),
        iterations_done: 0,
        plan: run.plan,
    })
}

/// Notes when the run will end, and leaves a slow tier if that is too late.
pub fn mind_the_clock(
    run: &Run,
    sampler: &mut Sampler,
    options: &Options,
    bounds: Bounds,
    iterations_done: usize,
) -> Result<()> {
    let mut outlook = Outlook {
        iterations_done,
        ..outlook(run, sampler, options, bounds)?
    };
    sampler.expected_end = Some(Instant::now() + outlook.remainder().time);
    // What matters is the time that the money would last.
    outlook.pacing.room.seconds = f64::INFINITY;
    if sampler
        .lab
        .budget
        .schedule
        .hurry_for(outlook.remainder().time)
    {
        sampler.note(
            "the flex tier is too slow for the run to end in time, so calls go to the standard one",
        );
        sampler.forget_speed();
    }
    Ok(())
}

fn ensure_it_fits(outlook: &Outlook) -> Result<()> {
    match outlook.refusal() {
        Some(refusal) => Err(TooLittleMoney(NoResult(refusal)).into()),
        None => Ok(()),
    }
}

impl From<TooLittleMoney> for NoResult {
    fn from(lack: TooLittleMoney) -> Self {
        lack.0
    }
}
