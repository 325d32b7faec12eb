//! What a run will cost, try and be able to prove. The same arithmetic sizes the run, so it is as
//! right as the prices that it is given.

use std::time::Duration;

use serde::Serialize;

use super::options::{Bounds, Options};
use super::pacing::Pacing;
use super::record::Stop;
use crate::race::{FinalTest, Rule, SampleBudget};
use crate::stats::{self, Grid};
use crate::text::{self, plural, usd};

/// With no limit in sight, a run is planned as if it could afford this much.
const AMPLE_ROLLOUTS: f64 = 400.0;
const AMPLE_FOR_AN_ITERATION: f64 = 40.0;
const MAX_PRUNING_POOL: usize = 200;
/// The baseline and each deletion that is kept take a whole pass.
const MAX_PRUNING_POOL_SHARE: f64 = 0.3;
/// A budget that we name pays for this many edits, with a margin for prices that vary.
const USEFUL_EDITS: f64 = 5.0;
const NAMED_BUDGET_MARGIN: f64 = 1.1;
const POINTS_WORTH_PROVING: f64 = 10.0;
const MAX_CASES_WORTH_NAMING: usize = 1000;

/// The cases that there are to plan with.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub train: usize,
    pub sealed: usize,
    /// The most that one case has.
    pub checks: usize,
    pub repeats: bool,
}

/// How long calls take, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Latency {
    pub model: f64,
    pub judge: f64,
    pub proposer: f64,
    pub concurrency: usize,
}

/// All that a forecast rests on.
pub struct Outlook<'a> {
    pub pacing: Pacing,
    pub latency: Latency,
    pub sizes: Sizes,
    pub options: &'a Options,
    pub bounds: Bounds,
    /// What has been done and paid for.
    pub spent_usd: f64,
    pub rollouts_done: usize,
    pub iterations_done: usize,
    /// Set once the run has been sized.
    pub plan: Option<SampleBudget>,
}

/// Of the whole run, unless it reaches its target first.
#[derive(Serialize)]
pub struct Forecast {
    pub rollout_usd: f64,
    pub proposal_usd: f64,
    pub edits: usize,
    pub rollouts: usize,
    pub usd: f64,
    /// These two are of what is still to come.
    pub calls: usize,
    pub seconds: f64,
    /// What will end the search.
    pub stop: Stop,
    /// The sealed cases that the final test will use, and the least gain in points that it could
    /// prove. That is `None` if no case is sealed.
    pub test_cases: usize,
    pub provable_gain: Option<f64>,
    /// `None` if no budget would, with these cases.
    pub budget_to_prove_10: Option<f64>,
    pub sealed_cases_to_prove_10: Option<usize>,
    /// Why the run would not start, if it would not.
    pub refusal: Option<String>,
}

/// What is still to come.
pub struct Remainder {
    edits: f64,
    rollouts: f64,
    test: FinalTest,
    pub time: Duration,
}

impl Sizes {
    /// With no sealed cases, the final test uses the training ones.
    fn test(self) -> usize {
        if self.sealed == 0 {
            self.train
        } else {
            self.sealed
        }
    }
}

impl Outlook<'_> {
    /// All the rollouts that the limits allow, those done included.
    fn rollouts(&self) -> f64 {
        self.pacing.capacity().rollouts + self.rollouts_done as f64
    }

    pub fn plan(&self) -> SampleBudget {
        self.plan.unwrap_or_else(|| self.plan_for(self.rollouts()))
    }

    fn plan_for(&self, rollouts: f64) -> SampleBudget {
        let Sizes { train, repeats, .. } = self.sizes;
        let ample = AMPLE_ROLLOUTS + AMPLE_FOR_AN_ITERATION * self.bounds.max_iterations as f64;
        let mut plan = SampleBudget::new(rollouts.min(ample), train, self.sizes.test(), repeats);
        if self.options.rule == Rule::Classic {
            plan.pool = train.min(self.bounds.round);
            plan.baseline = self.bounds.round;
        } else if self.options.prune {
            // Text that few cases need shows only on those cases.
            let affordable = (rollouts * MAX_PRUNING_POOL_SHARE) as usize;
            plan.pool = plan.pool.max(train.min(affordable).min(MAX_PRUNING_POOL));
            plan.baseline = plan.baseline.max(plan.pool);
        }
        plan
    }

    /// The rollouts of an iteration, if each can have `allowance`.
    fn race_length(&self, plan: SampleBudget, allowance: f64) -> f64 {
        let round = self
            .bounds
            .round_in(Some(plan), self.options.rule)
            .min(plan.pool.max(1)) as f64;
        let length =
            SampleBudget::race_length(round, allowance, self.sizes.repeats, self.sizes.checks);
        match self.options.rule {
            Rule::Classic => self.bounds.round as f64,
            Rule::Race if self.sizes.repeats => length,
            Rule::Race => length.min(plan.pool as f64),
        }
    }

    pub fn remainder(&self) -> Remainder {
        let plan = self.plan();
        let baseline_left = plan.baseline.saturating_sub(self.rollouts_done) as f64;
        let left = (self.pacing.capacity().rollouts - baseline_left).max(0.0);
        let spare = (left - 2.0 * plan.final_test.rollouts as f64).max(0.0);
        let iterations_left = self
            .bounds
            .max_iterations
            .saturating_sub(self.iterations_done) as f64;
        let race = self.race_length(plan, spare / iterations_left.max(1.0));
        let each = race + self.pacing.proposal_price();
        let edits = (spare / each).min(iterations_left).round();
        let for_the_test = (left - edits * each).max(left - spare);
        let searched = self.rollouts_done as f64 + baseline_left + edits * race;
        let test = FinalTest::after(
            searched,
            for_the_test,
            self.sizes.test(),
            self.sizes.repeats,
        );

        let round = self.bounds.round_in(Some(plan), self.options.rule) as f64;
        let an_iteration =
            self.latency.proposer + (race / round).max(1.0) * self.seconds_for(round);
        let test_rollouts = 2.0 * test.rollouts as f64;
        let seconds = self.seconds_for(baseline_left)
            + edits * an_iteration
            + self.seconds_for(test_rollouts);
        Remainder {
            edits,
            rollouts: baseline_left + edits * race + test_rollouts,
            test,
            time: Duration::from_secs_f64(seconds),
        }
    }

    /// Whether the clock will end the search, before the money or the iterations do.
    pub fn is_short_of_time(&self) -> bool {
        let edits = self.iterations_done + self.remainder().edits as usize;
        self.pacing.capacity().limit == Stop::Time && edits < self.bounds.max_iterations
    }

    /// The judge works on one wave of answers while the model writes the next.
    fn seconds_for(&self, rollouts: f64) -> f64 {
        let Latency {
            model,
            judge,
            concurrency,
            ..
        } = self.latency;
        let waves = (rollouts / concurrency.max(1) as f64).ceil();
        waves * model.max(judge) + waves.min(1.0) * model.min(judge)
    }

    /// `scores` are the skill's, or like them.
    pub fn forecast(&self, scores: &Grid) -> Forecast {
        let Remainder {
            edits,
            rollouts,
            test,
            time,
        } = self.remainder();
        let Pacing {
            rollout,
            proposal,
            room,
            ..
        } = self.pacing;
        let edits_in_all = self.iterations_done + edits as usize;
        let is_sealed = self.sizes.sealed > 0;
        let proves_10 = |test: FinalTest| provable_gain(scores, test) <= POINTS_WORTH_PROVING;
        let ample_test = |cases| FinalTest::within(f64::INFINITY, cases, self.sizes.repeats);
        Forecast {
            rollout_usd: rollout.usd,
            proposal_usd: proposal.usd,
            edits: edits_in_all,
            rollouts: self.rollouts_done + rollouts as usize,
            usd: self.spent_usd + (rollouts * rollout.usd + edits * proposal.usd).min(room.usd),
            calls: (rollouts * rollout.calls + edits * proposal.calls) as usize,
            seconds: time.as_secs_f64(),
            stop: if edits_in_all < self.bounds.max_iterations {
                self.pacing.capacity().limit
            } else {
                Stop::Iterations
            },
            test_cases: if is_sealed { test.cases } else { 0 },
            provable_gain: is_sealed.then(|| provable_gain(scores, test)),
            budget_to_prove_10: self.least_budget(|rollouts| {
                is_sealed && proves_10(self.plan_for(rollouts).final_test)
            }),
            sealed_cases_to_prove_10: (2..=MAX_CASES_WORTH_NAMING)
                .find(|&cases| proves_10(ample_test(cases))),
            refusal: self.refusal(),
        }
    }

    /// The least `--budget` whose rollouts are enough, and pay for a few edits too.
    fn least_budget(&self, is_enough: impl Fn(f64) -> bool) -> Option<f64> {
        let pays_for_edits = |rollouts: f64| {
            let plan = self.plan_for(rollouts);
            let an_edit = self.race_length(plan, 0.0) + self.pacing.proposal_price();
            rollouts
                >= (plan.baseline + 2 * plan.final_test.rollouts) as f64 + USEFUL_EDITS * an_edit
        };
        let mut sizes = (0..250).map(|step| 20.0 * 1.04_f64.powi(step));
        let rollouts = sizes.find(|&rollouts| pays_for_edits(rollouts) && is_enough(rollouts))?;
        let Pacing {
            rollout,
            headroom_usd,
            room,
            ..
        } = self.pacing;
        let usd =
            (NAMED_BUDGET_MARGIN * rollouts * rollout.usd + headroom_usd) * room.shares as f64;
        Some((100.0 * usd).ceil() / 100.0)
    }

    /// Why the money does not pay for a run, if it does not.
    pub fn refusal(&self) -> Option<String> {
        let pacing = &self.pacing;
        let rollouts = self.rollouts();
        let fewest = SampleBudget::fewest_rollouts(
            self.sizes.train,
            self.bounds.round,
            pacing.proposal_price(),
        );
        let is_short_of_money = pacing.capacity().limit == Stop::Budget && pacing.rollout.usd > 0.0;
        if self.plan.is_some()
            || self.bounds.max_iterations == 0
            || !is_short_of_money
            || rollouts >= fewest
        {
            return None;
        }
        let needed = self.least_budget(|_| true)?;
        let remedy = match pacing.room.ceiling {
            Some(period) => format!(
                "the {period} ceiling leaves less than the {} that this takes; raise `{period}_usd` \
                 under [limits]",
                usd(needed)
            ),
            None => format!("pass --budget {needed:.2} or more"),
        };
        Some(format!(
            "a rollout costs about {}, so the money left buys {}. That is too few for a baseline, \
             about five races and the final test: {remedy}, or use a cheaper model",
            usd(pacing.rollout.usd),
            plural(rollouts as usize, "rollout")
        ))
    }
}

fn provable_gain(scores: &Grid, test: FinalTest) -> f64 {
    stats::detectable_gain(scores, test.cases, test.rollouts / test.cases.max(1))
}

impl Forecast {
    pub fn time(&self) -> String {
        text::duration(Duration::from_secs_f64(self.seconds))
    }

    /// What it would take to prove 10 points, unless this run can.
    pub fn way_to_prove_10(&self) -> Option<String> {
        if self
            .provable_gain
            .is_some_and(|gain| gain <= POINTS_WORTH_PROVING)
        {
            return None;
        }
        Some(
            match (self.budget_to_prove_10, self.sealed_cases_to_prove_10) {
                (Some(budget), _) if self.rollout_usd > 0.0 => {
                    format!("--budget {budget:.2} could prove 10 points")
                }
                (Some(_), _) => "more calls or more time could prove 10 points".into(),
                (None, Some(cases)) => format!(
                    "no budget proves 10 points here: that takes about {cases} sealed cases"
                ),
                (None, None) => "no budget proves 10 points here".into(),
            },
        )
    }
}
