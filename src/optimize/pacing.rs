//! Turns the money, calls and time that are left into rollouts, keeping back what the final test
//! needs.

use std::time::Duration;

use super::record::Stop;
use crate::model::budget::{Limit, Room};

/// A provider's speed varies more than its prices.
const TIME_MARGIN: f64 = 1.5;
/// So that rounding never costs a run its last round.
const ROUNDING: f64 = 1e-6;

/// What one piece of work takes of each limit.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub usd: f64,
    pub calls: f64,
    pub seconds: f64,
}

/// A run's means at one moment.
#[derive(Clone, Copy)]
pub struct Pacing {
    pub room: Room,
    pub rollout: Cost,
    pub proposal: Cost,
    /// Even the last call must be able to reserve its worst case.
    pub headroom_usd: f64,
    /// The rollouts that are set aside for the final test.
    pub reserve: f64,
}

/// How many rollouts the tightest limit allows, and which limit that is.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub rollouts: f64,
    pub limit: Stop,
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

impl Pacing {
    /// All that is left, the reserve included.
    pub fn capacity(&self) -> Capacity {
        self.capacity_after(Cost::default())
    }

    fn capacity_after(&self, first: Cost) -> Capacity {
        let usd = self.room.usd - self.headroom_usd - first.usd;
        let calls = self.room.calls - first.calls;
        let seconds = self.room.seconds - first.seconds;
        let mut tightest = Capacity::of(Stop::Budget, usd, self.rollout.usd);
        for other in [
            Capacity::of(Stop::Calls, calls, self.rollout.calls),
            Capacity::of(Stop::Time, seconds, TIME_MARGIN * self.rollout.seconds),
        ] {
            if other.rollouts < tightest.rollouts {
                tightest = other;
            }
        }
        tightest
    }

    /// The rollouts that the search can still have.
    pub fn spare(&self) -> f64 {
        self.capacity().rollouts - self.reserve + ROUNDING
    }

    pub fn can_afford(&self, rollouts: usize) -> bool {
        self.spare() >= rollouts as f64
    }

    /// The limit that leaves no room for a pause, a proposal and one round, if any does.
    pub fn binding_limit(&self, round: usize, pause: Duration) -> Option<Stop> {
        let mut first = self.proposal;
        first.seconds += pause.as_secs_f64();
        let capacity = self.capacity_after(first);
        let needed = self.reserve + round as f64;
        (capacity.rollouts + ROUNDING < needed).then_some(capacity.limit)
    }

    /// What a proposal costs, in rollouts.
    pub fn proposal_price(&self) -> f64 {
        if self.rollout.usd > 0.0 {
            self.proposal.usd / self.rollout.usd
        } else {
            0.0
        }
    }

    /// The rollouts that each of the iterations left can have.
    pub fn allowance(&self, iterations_left: usize) -> f64 {
        self.spare() / iterations_left.max(1) as f64
    }
}

impl Capacity {
    fn of(limit: Stop, left: f64, each: f64) -> Self {
        let rollouts = if left < 0.0 {
            0.0
        } else if each > 0.0 {
            left / each
        } else {
            f64::INFINITY
        };
        Self { rollouts, limit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pacing(usd: f64, calls: f64, seconds: f64) -> Pacing {
        let cost = |usd| Cost {
            usd,
            calls: 1.0,
            seconds: 1.0,
        };
        Pacing {
            room: Room {
                usd,
                calls,
                seconds,
                shares: 1,
                ceiling: None,
            },
            rollout: cost(0.1),
            proposal: cost(0.3),
            headroom_usd: 0.2,
            reserve: 10.0,
        }
    }

    #[test]
    fn an_iteration_must_fit_beside_the_final_test() {
        let limit =
            |usd, calls, seconds| pacing(usd, calls, seconds).binding_limit(5, Duration::ZERO);
        assert_eq!(limit(2.0, 16.0, 23.5), None);
        assert_eq!(limit(1.99, 16.0, 23.5), Some(Stop::Budget));
        assert_eq!(limit(2.0, 15.0, 23.5), Some(Stop::Calls));
        assert_eq!(limit(2.0, 16.0, 23.0), Some(Stop::Time));
    }
}
