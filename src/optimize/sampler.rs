//! A search's rollouts: run a round at a time, stored, and read back after a crash.

use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use strum::{EnumString, IntoStaticStr};

use super::forecast::Latency;
use super::pacing::{Cost, Pacing};
use crate::eval::{Batch, Evaluator, Lab, Progress, Rollout, RolloutRequest, Version};
use crate::model::Halt;
use crate::model::budget::{Account, Limit};
use crate::race::{self, Sample};
use crate::stats::Tally;
use crate::suite::Case;
use crate::text;

/// The skill grows, so recent rollouts price the next ones best.
const RECENT_ROLLOUTS: usize = 200;

/// What a run's rollouts are for.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Baseline,
    Race,
    /// A deletion, on the cases that its race did not settle.
    Sweep,
    /// The current skill, on cases of an edit's race or sweep.
    Control,
    /// A fresh pass that must bear out the target.
    Confirm,
    /// The current skill, on cases that it is likely to fail, to have failures to show.
    Recheck,
    Final,
}

/// One stage of one iteration.
#[derive(Clone, Copy, PartialEq)]
pub struct Phase {
    pub stage: Stage,
    pub iteration: usize,
}

impl Stage {
    pub fn of(self, iteration: usize) -> Phase {
        Phase {
            stage: self,
            iteration,
        }
    }
}

/// What stays in memory of a rollout on a training case.
pub struct RolloutSummary {
    pub phase: Phase,
    pub sample: Sample,
    usd: f64,
    error: Option<String>,
}

/// What came back, and the limit that cut it short, if one did.
pub struct Round<T> {
    pub results: Vec<T>,
    pub limit: Option<Limit>,
}

pub struct Sampler<'a> {
    pub lab: &'a Lab,
    pub evaluator: Evaluator,
    pub account: Rc<Account>,
    /// The training cases that races use, by their place in the suite. A [`Sample`] names its case
    /// by its place in this pool.
    pub pool: Vec<usize>,
    pub summaries: Vec<RolloutSummary>,
    /// The rollouts that are set aside for the final test.
    pub reserve: f64,
    pub proposal: Cost,
    /// The price of a rollout before any is stored.
    pub pilot_usd: f64,
    /// When the run is expected to end.
    pub expected_end: Option<Instant>,
    timed_calls: u64,
    timed_seconds: f64,
}

impl<'a> Sampler<'a> {
    pub fn new(lab: &'a Lab, evaluator: Evaluator, account: Rc<Account>, pool: Vec<usize>) -> Self {
        Self {
            lab,
            evaluator,
            account,
            pool,
            summaries: Vec::new(),
            reserve: 0.0,
            proposal: Cost::default(),
            pilot_usd: 0.0,
            expected_end: None,
            timed_calls: 0,
            timed_seconds: 0.0,
        }
    }

    /// Reads back what an interrupted command had stored.
    pub fn load(&mut self) -> Result<()> {
        let store = self.lab.store.clone();
        store.each_rollout(self.account.job, |id, rollout: Rollout| {
            let summary = self.summary_of(id, &rollout)?;
            self.summaries.extend(summary);
            Ok(())
        })
    }

    pub fn case(&self, place: usize) -> &Case {
        &self.evaluator.suite.cases[self.pool[place]]
    }

    pub fn note(&self, line: &str) {
        self.lab.watcher.note(&self.evaluator.skill.name, line);
    }

    /// Runs the requests, and returns what was graded in a fixed order. Nothing is stored yet.
    pub async fn run(
        &mut self,
        phase: Phase,
        requests: Vec<RolloutRequest<'_>>,
    ) -> Result<Round<Rollout>, Halt> {
        let batch = Batch {
            stage: phase.stage.into(),
            iteration: phase.iteration,
            is_resumable: true,
        };
        let started = Instant::now();
        let paused_before = self.lab.budget.schedule.paused();
        let calls_before = self.account.calls();
        let total = requests.len();
        let mut results = Vec::new();
        let take = |rollout| {
            results.push(rollout);
            if matches!(phase.stage, Stage::Baseline | Stage::Final) {
                self.show_progress(batch.stage, results.len(), total, None);
            }
            Ok(())
        };
        let fan_out = self
            .evaluator
            .fan_out(&self.account, batch, requests.into_iter(), take);
        let limit = match fan_out.await {
            Ok(()) => None,
            Err(Halt::Limit(limit)) => Some(limit),
            Err(halt) => return Err(halt),
        };
        self.timed_calls += self.account.calls() - calls_before;
        let paused = self.lab.budget.schedule.paused() - paused_before;
        self.timed_seconds += started.elapsed().saturating_sub(paused).as_secs_f64();
        results.sort_by_cached_key(|it| (it.repeat, it.case, it.version.clone()));
        log(batch, &results);
        Ok(Round { results, limit })
    }

    /// The calls so far say nothing of how fast the next will be.
    pub fn forget_speed(&mut self) {
        self.timed_calls = 0;
        self.timed_seconds = 0.0;
        self.proposal.seconds = 0.0;
    }

    pub fn show_progress(&self, activity: &str, done: usize, total: usize, score: Option<f64>) {
        self.lab.watcher.progress(Progress {
            time_left: self
                .expected_end
                .map(|end| end.saturating_duration_since(Instant::now())),
            skill: &self.evaluator.skill.name,
            activity,
            done,
            total,
            score,
            usd: self.account.spent_usd(),
        });
    }

    /// Requests for these places in the pool. A case that comes again is its next repeat.
    pub fn requests<'v>(
        &self,
        phase: Phase,
        version: &'v Version,
        places: &[usize],
    ) -> Vec<RolloutRequest<'v>> {
        let mut repeats = vec![0; self.pool.len()];
        for sample in self.samples(phase) {
            repeats[sample.case] += 1;
        }
        let mut requests = Vec::new();
        for &place in places {
            requests.push(RolloutRequest {
                version,
                case: self.pool[place],
                repeat: repeats[place],
                given: None,
            });
            repeats[place] += 1;
        }
        requests
    }

    /// Runs these places in the pool, and stores the results.
    pub async fn sample(
        &mut self,
        phase: Phase,
        version: &Version,
        places: &[usize],
    ) -> Result<Round<Sample>, Halt> {
        let requests = self.requests(phase, version, places);
        let round = self.run(phase, requests).await?;
        Ok(Round {
            results: self.store(round.results)?,
            limit: round.limit,
        })
    }

    /// Runs an edit and its controls at once, and stores the results.
    pub async fn race(
        &mut self,
        iteration: usize,
        edited: &Version,
        current: &Version,
        round: &race::Round,
    ) -> Result<Option<Limit>, Halt> {
        let phase = Stage::Race.of(iteration);
        let mut requests = self.requests(phase, edited, &round.edited);
        requests.extend(self.requests(Stage::Control.of(iteration), current, &round.controls));
        let mut round = self.run(phase, requests).await?;
        for rollout in round
            .results
            .iter_mut()
            .filter(|it| it.version == current.label)
        {
            rollout.stage = <&str>::from(Stage::Control).into();
        }
        self.store(round.results)?;
        Ok(round.limit)
    }

    /// As [`Self::sample`], if that leaves the final test its room. Says whether all were run.
    pub async fn sample_if_affordable(
        &mut self,
        phase: Phase,
        version: &Version,
        places: &[usize],
    ) -> Result<bool, Halt> {
        if places.is_empty() {
            return Ok(true);
        }
        if !self.pacing()?.can_afford(places.len()) {
            return Ok(false);
        }
        Ok(self.sample(phase, version, places).await?.limit.is_none())
    }

    /// All or none, so that a resumed race sees whole rounds and asks for the same cases next.
    pub fn store(&mut self, rollouts: Vec<Rollout>) -> Result<Vec<Sample>> {
        let mut summaries = Vec::new();
        self.lab.store.atomically(|| {
            for mut rollout in rollouts {
                let id = self.evaluator.record(&self.account, &mut rollout)?;
                summaries.extend(self.summary_of(id, &rollout)?);
            }
            Ok(())
        })?;
        let samples = summaries.iter().map(|it| it.sample.clone()).collect();
        self.summaries.extend(summaries);
        Ok(samples)
    }

    /// `None` for a case outside the pool.
    fn summary_of(&self, id: i64, rollout: &Rollout) -> Result<Option<RolloutSummary>> {
        let Some(place) = self.pool.iter().position(|&case| case == rollout.case) else {
            return Ok(None);
        };
        let stage: Stage = rollout.stage.parse()?;
        Ok(Some(RolloutSummary {
            phase: stage.of(rollout.iteration),
            sample: Sample {
                id,
                case: place,
                results: rollout.results(),
            },
            usd: rollout.usd,
            error: rollout
                .first_error()
                .map(|error| text::one_line(error, 300)),
        }))
    }

    pub fn samples(&self, phase: Phase) -> Vec<Sample> {
        let found = self.summaries.iter().filter(|it| it.phase == phase);
        found.map(|it| it.sample.clone()).collect()
    }

    /// All that was seen in these iterations, under any version.
    pub fn samples_in(&self, iterations: std::ops::Range<usize>) -> impl Iterator<Item = &Sample> {
        let found = self
            .summaries
            .iter()
            .filter(move |it| iterations.contains(&it.phase.iteration));
        found.map(|it| &it.sample)
    }

    pub fn last_error(&self) -> &str {
        let mut newest_first = self.summaries.iter().rev();
        newest_first
            .find_map(|it| it.error.as_deref())
            .unwrap_or_default()
    }

    pub fn latency(&self) -> Latency {
        let model = &self.evaluator.model;
        let judge = self.evaluator.judge.as_ref();
        Latency {
            model: model.usual_seconds(),
            judge: judge.map_or(0.0, |judge| judge.usual_seconds()),
            proposer: self
                .proposal
                .seconds
                .max(self.proposal.calls * model.usual_seconds()),
            concurrency: model.concurrency(),
        }
    }

    pub fn pacing(&self) -> Result<Pacing> {
        let recent = &self.summaries[self.summaries.len().saturating_sub(RECENT_ROLLOUTS)..];
        let mut usd = self.pilot_usd;
        if !recent.is_empty() {
            usd = recent.iter().map(|it| it.usd).sum::<f64>() / recent.len() as f64;
        }
        let calls = 1.0 + f64::from(self.evaluator.judge.is_some());
        Ok(Pacing {
            room: self.account.room()?,
            rollout: Cost {
                usd,
                calls,
                seconds: calls * self.timed_seconds / self.timed_calls.max(1) as f64,
            },
            proposal: self.proposal,
            headroom_usd: self.evaluator.headroom_usd(),
            reserve: self.reserve,
        })
    }
}

/// Counts only: the log may be shown to whoever proposes edits, and a batch may be the sealed one.
fn log(batch: Batch, rollouts: &[Rollout]) {
    let tally: Tally = rollouts.iter().flat_map(Rollout::results).collect();
    tracing::debug!(
        "iter {} {}: {} passed {} of {} checks, with {}",
        batch.iteration,
        batch.stage,
        text::plural(rollouts.len(), "output"),
        tally.passed,
        tally.total,
        text::plural(tally.errors, "error")
    );
}

pub fn tally_of<'s>(samples: impl IntoIterator<Item = &'s Sample>) -> Tally {
    let results = samples.into_iter().flat_map(|sample| &sample.results);
    results.copied().collect()
}
