//! Iteration 0: price a few rollouts, size the run to its limits, and score the skill as it is.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::preflight::USUAL_RACE_ROLLOUTS;
use super::record::{Iteration, Status, Stop};
use super::rollouts::{Stage, is_quoted_in_skill};
use super::search::Search;
use crate::error::NoResult;
use crate::eval::{Rollout, Scores, Version};
use crate::model::Halt;
use crate::race::{Rule, SampleBudget};
use crate::stats;
use crate::text;
use crate::text::usd;

const MAX_PILOT_ROLLOUTS: usize = 8;
/// More than any plan uses of either side.
const MAX_CANDIDATE_CASES: usize = 1200;
/// With no limit in sight, a run is planned as if it could afford this much.
const AMPLE_ROLLOUTS: f64 = 400.0;
const AMPLE_FOR_AN_ITERATION: f64 = 40.0;

const MAX_PRUNING_POOL: usize = 200;
/// The baseline and each deletion that is kept take a whole pass.
const MAX_PRUNING_POOL_SHARE: f64 = 0.3;
const USEFUL_RACES: f64 = 5.0;

impl Search<'_> {
    pub async fn score_baseline(&mut self) -> Result<()> {
        if !self.iterations.is_empty() {
            return Ok(());
        }
        let scored = self.score_and_record().await;
        if scored.is_err() {
            self.account.close();
        }
        scored
    }

    async fn score_and_record(&mut self) -> Result<()> {
        let (mut train, mut sealed) = (
            std::mem::take(&mut self.run.train),
            std::mem::take(&mut self.run.sealed),
        );
        for side in [&mut train, &mut sealed] {
            side.truncate(MAX_CANDIDATE_CASES);
            side.retain(|&case| !is_quoted_in_skill(&self.evaluator.suite.cases[case], &self.text));
        }
        ensure!(
            !train.is_empty(),
            "every training case of {} stands in the skill with its answer; add other cases",
            self.evaluator.suite.path.display()
        );
        (self.run.train, self.run.sealed) = (train, sealed);

        let version = self.evaluator.version("first", &self.text);
        let pilot = self
            .roll_baseline(
                &version,
                self.run
                    .train
                    .len()
                    .min(self.bounds.round)
                    .min(MAX_PILOT_ROLLOUTS),
            )
            .await?;
        self.costs.pilot_usd =
            pilot.iter().map(|rollout| rollout.usd).sum::<f64>() / pilot.len() as f64;
        let plan = self.plan(pilot.len())?;
        self.run.train.truncate(plan.pool);
        // The pilot's replies are stored, so it is not paid for again.
        let rollouts = self.roll_baseline(&version, plan.baseline).await?;
        let mut sheet = Scores::new("first", &self.evaluator.suite);
        rollouts
            .iter()
            .for_each(|rollout| sheet.add(rollout, &self.evaluator.suite));
        sheet.doubt().map_or(Ok(()), |doubt| Err(NoResult(doubt)))?;

        self.run.plan = Some(plan);
        let (tally, outputs, store) = (
            stats::total(&sheet.grid),
            sheet.outputs,
            self.lab.store.clone(),
        );
        let hypothesis = "the skill as it was".into();
        let first = Iteration {
            status: Some(Status::Baseline),
            hypothesis,
            tally,
            outputs,
            ..Iteration::default()
        };
        store.atomically(|| {
            self.store_rollouts(rollouts)?;
            self.save_run()?;
            self.replay()?;
            self.record(first)
        })?;
        self.preflight(&sheet)?
            .iter()
            .for_each(|line| self.note(line));
        Ok(())
    }

    async fn roll_baseline(&mut self, version: &Version, count: usize) -> Result<Vec<Rollout>> {
        let places: Vec<usize> = (0..self.run.train.len()).cycle().take(count).collect();
        match self
            .roll(
                Stage::Baseline,
                0,
                self.orders(Stage::Baseline, 0, version, &places),
            )
            .await?
        {
            (rollouts, None) => Ok(rollouts),
            (_, Some(limit)) => {
                Err(anyhow::Error::from(Halt::Limit(limit)).context("there is no baseline yet"))
            }
        }
    }

    fn plan(&self, pilot: usize) -> Result<SampleBudget> {
        let (left, limit) = self.rollouts_left(false, Duration::ZERO)?;
        let (rollouts, train, each) = (
            left + pilot as f64,
            self.run.train.len(),
            self.rollout_usd(),
        );
        let repeats = self.evaluator.repeats_differ();
        let test = if self.run.sealed.is_empty() {
            train
        } else {
            self.run.sealed.len()
        };
        if limit == Stop::Budget && each > 0.0 && self.bounds.max_iterations > 0 {
            let fewest =
                SampleBudget::fewest_rollouts(train, self.bounds.round, self.proposal_usd() / each);
            let room = self.account.room()?;
            let useful = useful_rollouts(train, test, self.proposal_usd() / each, repeats);
            let needed = (useful * each + self.headroom_usd()) * room.shares as f64;
            let needed = (100.0 * needed).ceil() / 100.0 + 0.01;
            let remedy = match room.ceiling {
                Some(period) => format!(
                    "the {period} ceiling leaves less than the {} that this takes; raise `{period}_usd` under [limits]",
                    usd(needed)
                ),
                None => format!("pass --budget {needed:.2} or more"),
            };
            let lack = || {
                format!(
                    "a rollout costs about {}, so the money left buys {}. A baseline, about five races and the final test need {useful:.0}: {remedy}, or use a cheaper model",
                    usd(each),
                    text::plural(rollouts as usize, "rollout")
                )
            };
            if rollouts < fewest {
                // The same command with no --budget should get the default, and not this one again.
                let mut refused = self.run.clone();
                refused.limits.usd = None;
                self.lab.store.save_state(self.account.job, &refused)?;
                return Err(NoResult(lack()).into());
            }
        }
        let ample = AMPLE_ROLLOUTS + AMPLE_FOR_AN_ITERATION * self.bounds.max_iterations as f64;
        let mut plan = SampleBudget::new(rollouts.min(ample), train, test, repeats);
        if self.options.prune {
            // Text that few cases need shows only on those cases.
            let affordable = (rollouts * MAX_PRUNING_POOL_SHARE) as usize;
            plan.pool = plan.pool.max(train.min(affordable).min(MAX_PRUNING_POOL));
            plan.baseline = plan.baseline.max(plan.pool);
        }
        Ok(if self.options.rule == Rule::Classic {
            SampleBudget {
                pool: train.min(self.bounds.round),
                baseline: self.bounds.round,
                ..plan
            }
        } else {
            plan
        })
    }
}

/// The rollouts that pay for a plan's baseline and final test, and a few races of the usual length.
fn useful_rollouts(train: usize, test: usize, proposal: f64, repeats: bool) -> f64 {
    let races = USEFUL_RACES * (USUAL_RACE_ROLLOUTS + proposal);
    let mut rollouts = races;
    // A plan takes under half of what there is, so this settles within a few steps.
    for _ in 0..10 {
        let plan = SampleBudget::new(rollouts, train, test, repeats);
        rollouts = races + (plan.baseline + 2 * plan.final_test.rollouts) as f64;
    }
    rollouts
}
