//! Turns the money, calls and time that are left into rollouts, keeping back what the final test needs.

use std::time::Duration;

use anyhow::Result;

use super::record::Stop;
use super::search::Search;
use crate::model::Request;
use crate::model::budget::Limit;
use crate::race::Pace;

/// The skill grows, so recent rollouts price the next ones best.
const RECENT_ROLLOUTS: usize = 200;
/// Until one has been paid for, a proposal is taken to cost this share of its worst case.
const USUAL_SHARE_OF_WORST: f64 = 0.2;
/// A provider's speed varies more than its prices.
const TIME_MARGIN: f64 = 1.5;

#[derive(Default)]
pub struct Costs {
    timed_calls: u64,
    seconds: f64,
    longest_proposal: f64,
    /// The price of a rollout before any is stored.
    pub pilot_usd: f64,
}

impl Costs {
    pub fn time(&mut self, calls: u64, taken: Duration) {
        self.timed_calls += calls;
        self.seconds += taken.as_secs_f64();
    }

    pub fn time_proposal(&mut self, taken: Duration) {
        self.longest_proposal = self.longest_proposal.max(taken.as_secs_f64());
    }
}

impl From<Limit> for Stop {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Budget { .. } | Limit::Ceiling { .. } => Self::Budget,
            Limit::Calls(_) => Self::Calls,
            Limit::Time => Self::Time,
        }
    }
}

impl Search<'_> {
    pub fn rollout_usd(&self) -> f64 {
        let recent = &self.rolled[self.rolled.len().saturating_sub(RECENT_ROLLOUTS)..];
        if recent.is_empty() {
            self.costs.pilot_usd
        } else {
            recent.iter().map(|rolled| rolled.usd).sum::<f64>() / recent.len() as f64
        }
    }

    pub fn proposal_usd(&self) -> f64 {
        let paid: Vec<f64> = self
            .iterations
            .iter()
            .map(|iteration| iteration.proposal_usd)
            .filter(|&usd| usd > 0.0)
            .collect();
        let guess = || {
            self.proposers.first().map_or(0.0, |model| {
                USUAL_SHARE_OF_WORST
                    * model.worst_usd(&Request {
                        prompt: self.text.clone(),
                        ..Request::default()
                    })
            })
        };
        if paid.is_empty() {
            guess()
        } else {
            paid.iter().sum::<f64>() / paid.len() as f64
        }
    }

    pub fn calls_a_rollout(&self) -> f64 {
        if self.evaluator.judge.is_some() {
            2.0
        } else {
            1.0
        }
    }

    /// Even the last call must be able to reserve its worst case.
    pub fn headroom_usd(&self) -> f64 {
        self.evaluator.model.headroom_usd().max(
            self.evaluator
                .judge
                .as_ref()
                .map_or(0.0, |judge| judge.headroom_usd()),
        )
    }

    /// How many rollouts the tightest limit allows after a proposal and a pause, and which limit that is.
    pub fn rollouts_left(&self, after_proposal: bool, pause: Duration) -> Result<(f64, Stop)> {
        let (room, proposals) = (
            self.account.room()?,
            f64::from(after_proposal && !self.proposers.is_empty()),
        );
        let seconds_each = TIME_MARGIN * self.calls_a_rollout() * self.costs.seconds
            / self.costs.timed_calls.max(1) as f64;
        let within = |left: f64, each: f64| {
            if left < 0.0 {
                0.0
            } else if each > 0.0 {
                left / each
            } else {
                f64::INFINITY
            }
        };
        let limits = [
            (
                within(
                    room.usd - self.headroom_usd() - proposals * self.proposal_usd(),
                    self.rollout_usd(),
                ),
                Stop::Budget,
            ),
            (
                within(room.calls - proposals, self.calls_a_rollout()),
                Stop::Calls,
            ),
            (
                within(
                    room.seconds - pause.as_secs_f64() - proposals * self.costs.longest_proposal,
                    seconds_each,
                ),
                Stop::Time,
            ),
        ];
        Ok(limits
            .into_iter()
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or(limits[0]))
    }

    pub fn kept_back(&self) -> f64 {
        self.run
            .plan
            .map_or(0.0, |plan| 2.0 * plan.final_test.rollouts as f64)
    }

    /// The limit that leaves no room for this many more rollouts beside the final test, if any does.
    pub fn binding_limit(
        &self,
        rollouts: usize,
        after_proposal: bool,
        pause: Duration,
    ) -> Result<Option<Stop>> {
        let (left, stop) = self.rollouts_left(after_proposal, pause)?;
        Ok((left + 1e-6 < self.kept_back() + rollouts as f64).then_some(stop))
    }

    pub fn pace(&self) -> Result<Pace> {
        let iterations_left = (self.bounds.max_iterations + 2)
            .saturating_sub(self.iterations.len())
            .max(1);
        let proposal = if self.rollout_usd() > 0.0 {
            self.proposal_usd() / self.rollout_usd()
        } else {
            0.0
        };
        Ok(Pace {
            per_iteration: (self.rollouts_left(false, Duration::ZERO)?.0 - self.kept_back())
                / iterations_left as f64,
            proposal,
        })
    }
}
