//! Many searches of one kind of world, summed up.

use rayon::prelude::*;

use crate::search::{Design, Outcome, search};
use crate::world::Kind;

const USUAL_BUDGET: f64 = 1000.0;
const SECONDS_A_CALL: f64 = 30.0;

pub struct Summary {
    pub outcomes: Vec<Outcome>,
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

impl Summary {
    /// A world with a small budget is quick, and gets more seeds.
    pub fn of(kind: Kind, seeds: u64, design: Design) -> Self {
        let seeds = (seeds as f64 * USUAL_BUDGET / kind.budget) as u64;
        let outcomes = (0..seeds)
            .into_par_iter()
            .map(|seed| search(kind, seed, design));
        Self {
            outcomes: outcomes.collect(),
        }
    }

    fn average(&self, value: impl Fn(&Outcome) -> f64) -> f64 {
        mean(self.outcomes.iter().map(value))
    }

    pub fn gain(&self) -> f64 {
        self.average(|it| it.true_gain)
    }

    /// The standard error of the gain.
    pub fn error(&self) -> f64 {
        let gain = self.gain();
        (self.average(|it| (it.true_gain - gain).powi(2)) / self.outcomes.len() as f64).sqrt()
    }

    /// The share of runs that are called improved.
    pub fn improved(&self) -> f64 {
        self.average(|it| f64::from(it.claim.is_some_and(|claim| claim.low > 0.0)))
    }

    /// The share of the edits that do nothing which `merge` would bring.
    pub fn idle_merged(&self) -> f64 {
        self.average(|it| it.idle_merged as f64) / self.average(|it| it.idle as f64)
    }

    pub fn minutes(&self) -> f64 {
        self.average(|it| it.waves as f64) * SECONDS_A_CALL / 60.0
    }
}
