//! Iteration 0: price a few rollouts, size the run to its limits, and score the skill as it is.

use anyhow::{Result, ensure};

use super::options::{Bounds, Options};
use super::pacing::Pacing;
use super::record::{Run, Stop};
use super::sampler::{Sampler, Stage};
use crate::error::NoResult;
use crate::eval::{Rollout, Scores, Version};
use crate::model::Halt;
use crate::race::{Rule, SampleBudget};
use crate::suite::Case;
use crate::text::{self, usd};

pub const USUAL_RACE_ROLLOUTS: f64 = 20.0;
const MAX_PILOT_ROLLOUTS: usize = 8;
/// More than any plan uses of either side.
const MAX_CANDIDATE_CASES: usize = 1200;
/// With no limit in sight, a run is planned as if it could afford this much.
const AMPLE_ROLLOUTS: f64 = 400.0;
const AMPLE_FOR_AN_ITERATION: f64 = 40.0;
const MAX_PRUNING_POOL: usize = 200;
/// The baseline and each deletion that is kept take a whole pass.
const MAX_PRUNING_POOL_SHARE: f64 = 0.3;
const MAX_CUT_OFF_SHARE: f64 = 0.1;
const USEFUL_RACES: f64 = 5.0;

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

    let pilot_size = run.train.len().min(bounds.round).min(MAX_PILOT_ROLLOUTS);
    let pilot = roll(sampler, first, pilot_size).await?;
    sampler.pilot_usd = pilot.iter().map(|it| it.usd).sum::<f64>() / pilot.len() as f64;
    let sizes = Sizes {
        train: run.train.len(),
        test: if run.sealed.is_empty() {
            run.train.len()
        } else {
            run.sealed.len()
        },
        repeats: sampler.evaluator.repeats_differ(),
    };
    let pacing = sampler.pacing()?;
    let rollouts = pacing.capacity().rollouts + pilot.len() as f64;
    if pacing.capacity().limit == Stop::Budget && bounds.max_iterations > 0 {
        ensure_enough(rollouts, &pacing, sizes, bounds.round)?;
    }
    let plan = plan(rollouts, sizes, options, bounds);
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

/// What there is to plan with.
#[derive(Clone, Copy)]
struct Sizes {
    train: usize,
    test: usize,
    repeats: bool,
}

impl Sizes {
    fn plan(self, rollouts: f64) -> SampleBudget {
        SampleBudget::new(rollouts, self.train, self.test, self.repeats)
    }
}

fn plan(rollouts: f64, sizes: Sizes, options: &Options, bounds: Bounds) -> SampleBudget {
    let ample = AMPLE_ROLLOUTS + AMPLE_FOR_AN_ITERATION * bounds.max_iterations as f64;
    let mut plan = sizes.plan(rollouts.min(ample));
    if options.rule == Rule::Classic {
        plan.pool = sizes.train.min(bounds.round);
        plan.baseline = bounds.round;
    } else if options.prune {
        // Text that few cases need shows only on those cases.
        let affordable = (rollouts * MAX_PRUNING_POOL_SHARE) as usize;
        plan.pool = plan
            .pool
            .max(sizes.train.min(affordable).min(MAX_PRUNING_POOL));
        plan.baseline = plan.baseline.max(plan.pool);
    }
    plan
}

fn ensure_enough(rollouts: f64, pacing: &Pacing, sizes: Sizes, round: usize) -> Result<()> {
    let price = pacing.rollout.usd;
    let proposal = pacing.proposal_price();
    if price == 0.0 || rollouts >= SampleBudget::fewest_rollouts(sizes.train, round, proposal) {
        return Ok(());
    }
    let useful = useful_rollouts(sizes, proposal);
    let needed = (useful * price + pacing.headroom_usd) * pacing.room.shares as f64;
    let needed = (100.0 * needed).ceil() / 100.0 + 0.01;
    let remedy = match pacing.room.ceiling {
        Some(period) => format!(
            "the {period} ceiling leaves less than the {} that this takes; raise `{period}_usd` \
             under [limits]",
            usd(needed)
        ),
        None => format!("pass --budget {needed:.2} or more"),
    };
    let lack = NoResult(format!(
        "a rollout costs about {}, so the money left buys {}. A baseline, about five races and the \
         final test need {useful:.0}: {remedy}, or use a cheaper model",
        usd(price),
        text::plural(rollouts as usize, "rollout")
    ));
    Err(TooLittleMoney(lack).into())
}

impl From<TooLittleMoney> for NoResult {
    fn from(lack: TooLittleMoney) -> Self {
        lack.0
    }
}

/// The rollouts that pay for a plan's baseline and final test, and a few races of the usual length.
fn useful_rollouts(sizes: Sizes, proposal: f64) -> f64 {
    let races = USEFUL_RACES * (USUAL_RACE_ROLLOUTS + proposal);
    let mut rollouts = races;
    // A plan takes under half of what there is, so this settles within a few steps.
    for _ in 0..10 {
        let plan = sizes.plan(rollouts);
        rollouts = races + (plan.baseline + 2 * plan.final_test.rollouts) as f64;
    }
    rollouts
}
