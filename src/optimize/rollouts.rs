//! A search's rollouts: run a round at a time, stored, and read back into the same evidence after a crash.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::memory::Memory;
use super::record::Iteration;
use super::search::Search;
use crate::eval::{Batch, Rollout, RolloutRequest, Version};
use crate::model::Halt;
use crate::model::budget::Limit;
use crate::race::{Evidence, Rule, Sample, Trial};
use crate::stats::Tally;
use crate::suite::Case;
use crate::text;

/// The estimate leans toward the middle, so a score a little under the target is worth a look.
const NEAR_TARGET: f64 = 1.0;
const OWN_CHECKS: &str = "each case's own checks";

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Baseline,
    Race,
    /// A deletion on the cases that its race did not settle, and the current skill beside it.
    Sweep,
    Control,
    Confirm,
    /// The current skill on cases that only other versions were seen to fail.
    Recheck,
    Final,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Race => "race",
            Self::Sweep => "sweep",
            Self::Control => "control",
            Self::Confirm => "confirm",
            Self::Recheck => "recheck",
            Self::Final => "final",
        }
    }
}

/// What stays in memory of a rollout on a training case.
pub struct RolloutSummary {
    stage: String,
    iteration: usize,
    sample: Sample,
    pub usd: f64,
    pub error: Option<String>,
}

/// A case whose input and answer stand in the skill shows nothing about it.
pub fn is_quoted_in_skill(case: &Case, skill: &str) -> bool {
    let holds = |text: &str| text.lines().all(|line| skill.contains(line));
    case.expected()
        .is_some_and(|expected| holds(&case.input) && holds(expected))
}

impl Search<'_> {
    /// The checks as the race knows them: those of single cases count as one.
    pub fn check_names(&self) -> Vec<String> {
        let has_own = self
            .run
            .train
            .iter()
            .any(|&case| !self.evaluator.suite.cases[case].checks.is_empty());
        self.evaluator
            .suite
            .checks
            .iter()
            .map(|check| check.name.clone())
            .chain(has_own.then(|| OWN_CHECKS.into()))
            .collect()
    }

    /// Runs the orders, and returns what was graded before any limit, in a fixed order. Nothing is stored yet.
    pub async fn roll<'v>(
        &mut self,
        stage: Stage,
        iteration: usize,
        orders: Vec<RolloutRequest<'v>>,
    ) -> Result<(Vec<Rollout>, Option<Limit>), Halt> {
        let (mut rollouts, batch, started) = (
            Vec::new(),
            Batch {
                stage: stage.name(),
                iteration,
                is_resumable: true,
            },
            Instant::now(),
        );
        let (total, calls) = (orders.len(), self.account.calls());
        let take = |rollout| {
            rollouts.push(rollout);
            if matches!(stage, Stage::Baseline | Stage::Final) {
                let (skill, usd) = (&self.evaluator.skill.name, self.account.spent_usd());
                self.lab.watcher.progress(crate::eval::Progress {
                    skill,
                    activity: stage.name(),
                    done: rollouts.len(),
                    total,
                    score: None,
                    usd,
                });
            }
            Ok(())
        };
        let limit = match self
            .evaluator
            .fan_out(&self.account, batch, orders.into_iter(), take)
            .await
        {
            Ok(()) => None,
            Err(Halt::Limit(limit)) => Some(limit),
            Err(halt) => return Err(halt),
        };
        self.costs
            .time(self.account.calls() - calls, started.elapsed());
        rollouts
            .sort_by(|a, b| (a.repeat, a.case, &a.version).cmp(&(b.repeat, b.case, &b.version)));
        Ok((rollouts, limit))
    }

    /// Orders for training cases, given by their place in the pool. A case that comes again is its next repeat.
    pub fn orders<'v>(
        &self,
        stage: Stage,
        iteration: usize,
        version: &'v Version,
        places: &[usize],
    ) -> Vec<RolloutRequest<'v>> {
        let mut repeats = vec![0; self.run.train.len()];
        self.samples(stage, iteration)
            .iter()
            .for_each(|sample| repeats[sample.case] += 1);
        let order = |&place: &usize| {
            repeats[place] += 1;
            RolloutRequest {
                version,
                case: self.run.train[place],
                repeat: repeats[place] - 1,
                given: None,
            }
        };
        places.iter().map(order).collect()
    }

    pub async fn roll_round(
        &mut self,
        stage: Stage,
        iteration: usize,
        version: &Version,
        places: &[usize],
    ) -> Result<(Vec<Sample>, Option<Limit>), Halt> {
        let (rollouts, limit) = self
            .roll(
                stage,
                iteration,
                self.orders(stage, iteration, version, places),
            )
            .await?;
        Ok((self.store_rollouts(rollouts)?, limit))
    }

    /// Runs the cases if that leaves the final test its room, and says whether all were run.
    pub async fn roll_if_room(
        &mut self,
        stage: Stage,
        iteration: usize,
        version: &Version,
        places: &[usize],
    ) -> Result<bool, Halt> {
        if places.is_empty() {
            return Ok(true);
        }
        if self
            .binding_limit(places.len(), false, Duration::ZERO)?
            .is_some()
        {
            return Ok(false);
        }
        let (_, limit) = self.roll_round(stage, iteration, version, places).await?;
        Ok(limit.is_none())
    }

    /// The ids of outputs of the current skill that fail. Where only an older version or a dropped
    /// edit was seen to fail, the current skill is asked first, once an iteration.
    pub async fn current_failures(&mut self) -> Result<Vec<i64>, Halt> {
        let number = self.iterations.len() - 1;
        let cases = self
            .evidence
            .cases_to_recheck(self.evaluator.repeats_differ());
        if !self.options.prune
            && !cases.is_empty()
            && self.samples(Stage::Recheck, number).is_empty()
        {
            let version = self.evaluator.version("current", &self.text);
            self.roll_if_room(Stage::Recheck, number, &version, &cases)
                .await?;
            self.observe_stage(Stage::Recheck, number);
        }
        Ok(self.evidence.failures_to_show())
    }

    fn observe_stage(&mut self, stage: Stage, iteration: usize) {
        let samples = self.samples(stage, iteration);
        if !samples.is_empty() {
            self.evidence.observe(&samples);
        }
    }

    /// All that was seen of one case before `iteration`, under any version.
    pub fn earlier_samples(&self, case: usize, iteration: usize) -> Vec<Sample> {
        let earlier = self
            .rolled
            .iter()
            .filter(|rolled| rolled.iteration < iteration);
        let samples = earlier.map(|rolled| &rolled.sample);
        samples
            .filter(|sample| sample.case == case)
            .cloned()
            .collect()
    }

    /// All or none, so that a resumed race sees whole rounds and asks for the same cases next.
    pub fn store_rollouts(&mut self, rollouts: Vec<Rollout>) -> Result<Vec<Sample>> {
        let store = |rollout: Rollout| {
            let mut rolled = self.rolled_from(0, &rollout);
            let id = self.evaluator.record(&self.account, rollout)?;
            rolled.iter_mut().for_each(|rolled| rolled.sample.id = id);
            Ok(rolled)
        };
        let rolled: Vec<Option<RolloutSummary>> = self
            .lab
            .store
            .atomically(|| rollouts.into_iter().map(store).collect())?;
        let samples = rolled
            .iter()
            .flatten()
            .map(|rolled| rolled.sample.clone())
            .collect();
        self.rolled.extend(rolled.into_iter().flatten());
        Ok(samples)
    }

    fn rolled_from(&self, id: i64, rollout: &Rollout) -> Option<RolloutSummary> {
        let sample = Sample {
            id,
            case: self
                .run
                .train
                .iter()
                .position(|&case| case == rollout.case)?,
            results: rollout.results(),
        };
        let error = rollout
            .first_error()
            .map(|error| text::one_line(error, 300));
        Some(RolloutSummary {
            stage: rollout.stage.clone(),
            iteration: rollout.iteration,
            sample,
            usd: rollout.usd,
            error,
        })
    }

    pub fn load_rollouts(&mut self) -> Result<()> {
        let mut rolled = Vec::new();
        self.lab
            .store
            .each_rollout(self.account.job, |id, rollout: Rollout| {
                rolled.extend(self.rolled_from(id, &rollout));
                Ok(())
            })?;
        self.rolled = rolled;
        Ok(())
    }

    pub fn samples(&self, stage: Stage, iteration: usize) -> Vec<Sample> {
        let found = self
            .rolled
            .iter()
            .filter(|rolled| rolled.iteration == iteration && rolled.stage == stage.name());
        found.map(|rolled| rolled.sample.clone()).collect()
    }

    /// The results on these cases from the last kept edit up to, but not including, iteration `before`.
    pub fn recent_tally(&self, cases: &[usize], before: usize) -> Tally {
        let since = self
            .iterations
            .iter()
            .rposition(Iteration::is_kept)
            .unwrap_or(0);
        let recent = self.rolled.iter().filter(|rolled| {
            (since..before).contains(&rolled.iteration) && cases.contains(&rolled.sample.case)
        });
        recent
            .flat_map(|rolled| rolled.sample.results.iter().copied())
            .collect()
    }

    /// Builds the evidence from the stored rollouts, in the order in which the search counted them.
    pub fn replay(&mut self) -> Result<()> {
        let (suite, shared) = (&self.evaluator.suite, self.evaluator.suite.checks.len());
        let layout = self.run.train.iter().map(|&case| {
            (0..shared)
                .chain(suite.cases[case].checks.iter().map(|_| shared))
                .collect()
        });
        self.evidence = Evidence::with_own_checks(layout.collect(), Some(shared));
        self.memory = Memory::load(self)?;
        self.evidence.observe(&self.samples(Stage::Baseline, 0));
        for iteration in self
            .iterations
            .clone()
            .iter()
            .filter(|iteration| iteration.status.is_some())
        {
            if iteration.change.is_some() {
                let trial = self.trial_of(iteration);
                self.conclude(iteration, trial);
            }
            self.observe_stage(Stage::Confirm, iteration.number);
            self.observe_stage(Stage::Recheck, iteration.number);
        }
        Ok(())
    }

    /// The iteration's trial, with whatever has been run of it.
    pub fn trial_of(&mut self, iteration: &Iteration) -> Trial {
        iteration
            .examples
            .iter()
            .for_each(|&place| self.evidence.set_retired(place, true));
        let mut trial = Trial::new(&self.evidence, self.options.rule, iteration.aim.clone());
        trial.observe(&self.evidence, &self.samples(Stage::Race, iteration.number));
        trial
    }

    pub fn conclude(&mut self, iteration: &Iteration, trial: Trial) {
        iteration
            .examples
            .iter()
            .for_each(|&place| self.evidence.set_retired(place, iteration.is_kept()));
        if trial.tally().total > 0 {
            self.evidence.conclude(trial, iteration.is_kept());
        }
    }

    /// A race's own score was picked for being high, and a baseline's may be luck. So the target
    /// counts only after a fresh pass.
    pub async fn has_reached_target(&mut self) -> Result<bool, Halt> {
        let target = self.bounds.target;
        let last = &self.iterations[self.iterations.len() - 1];
        let number = last.number;
        let own = self.evidence.own_tally().pct().unwrap_or(0.0);
        if self.options.rule == Rule::Classic {
            return Ok(own >= target);
        }
        let is_near =
            own >= target || number > 0 && self.evidence.estimate() >= target - NEAR_TARGET;
        let is_worth_a_look = is_near && (number == 0 || last.is_kept());

        let mut samples = self.samples(Stage::Confirm, number);
        let has_begun = !samples.is_empty();
        if !self.evaluator.repeats_differ() {
            // The model would only say the same again.
            let stage = if number == 0 {
                Stage::Baseline
            } else {
                Stage::Race
            };
            samples.extend(self.samples(stage, number));
        }
        let counted = samples.len();
        let mut unasked: Vec<usize> = self.evidence.cases().collect();
        unasked.retain(|&case| samples.iter().all(|sample| sample.case != case));
        if !has_begun
            && (!is_worth_a_look
                || self
                    .binding_limit(unasked.len(), false, Duration::ZERO)?
                    .is_some())
        {
            return Ok(false);
        }

        let version = self.evaluator.version("current", &self.text);
        for round in unasked.chunks(2 * self.bounds.round) {
            if self.best_possible(&samples) < target {
                break;
            }
            self.show_progress("checking the target");
            let (round, limit) = self
                .roll_round(Stage::Confirm, number, &version, round)
                .await?;
            samples.extend(round);
            if let Some(limit) = limit {
                return Err(Halt::Limit(limit));
            }
        }
        if samples.len() > counted {
            self.evidence.observe(&samples[counted..]);
        }
        let tally = tally_of(&samples);
        let is_complete = samples.len() >= counted + unasked.len();
        Ok(is_complete && tally.is_trustworthy() && tally.pct() >= Some(target))
    }

    /// The score of one pass that began with `samples`, if all its other checks passed.
    fn best_possible(&self, samples: &[Sample]) -> f64 {
        let suite = &self.evaluator.suite;
        let cases = self
            .evidence
            .cases()
            .map(|place| &suite.cases[self.run.train[place]]);
        let checks: usize = cases.map(|case| suite.checks_of(case).count()).sum();
        let tally = tally_of(samples);
        100.0 * checks.saturating_sub(tally.total - tally.passed) as f64 / checks as f64
    }
}

fn tally_of(samples: &[Sample]) -> Tally {
    let results = samples.iter().flat_map(|sample| &sample.results);
    results.copied().collect()
}
