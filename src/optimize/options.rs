//! What the user asks of a run.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::record::GivenLimits;
use crate::race::{Rule, SampleBudget};
use crate::settings::RunSettings;

const DEFAULT_ROUND: usize = 5;
const DEFAULT_ITERATIONS: usize = 30;
const DEFAULT_TARGET: f64 = 90.0;
const DEFAULT_GROWTH: f64 = 2.0;
/// About a page. Twice a skill of three lines is no room to work in.
const MIN_DEFAULT_CHARS: usize = 3000;

/// What is `None` comes from the settings, or has its default.
#[derive(Clone, Default)]
pub struct Options {
    pub round: Option<usize>,
    pub max_iterations: Option<usize>,
    pub target: Option<f64>,
    pub max_growth: Option<f64>,
    pub interval: Duration,
    pub patience: Option<usize>,
    pub rule: Rule,
    pub prune: bool,
    pub rewrite_first: bool,
    pub continue_from_tip: bool,
    pub fresh: bool,
    /// The edits come from `skillrace try`.
    pub is_manual: bool,
    /// Patterns for more files that edits may touch.
    pub edit_globs: Vec<String>,
    /// What the command was given, to be remembered for a resume.
    pub limits: GivenLimits,
}

/// The numbers of [`Options`], with nothing left open.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The least outputs in a round.
    pub round: usize,
    is_round_stated: bool,
    pub max_iterations: usize,
    pub target: f64,
    max_growth: Option<f64>,
}

impl Bounds {
    pub fn of(options: &Options, settings: &RunSettings) -> Result<Self> {
        let round = options.round.or(settings.n.map(Into::into));
        let max_iterations = options.max_iterations.or(settings.max_iterations);
        let target = options.target.or(settings.target.map(|it| it.0));
        let bounds = Self {
            round: round.unwrap_or(DEFAULT_ROUND),
            is_round_stated: round.is_some(),
            max_iterations: max_iterations.unwrap_or(DEFAULT_ITERATIONS),
            target: target.unwrap_or(DEFAULT_TARGET),
            max_growth: options.max_growth.or(settings.max_growth.map(|it| it.0)),
        };
        ensure!(
            (3..=1000).contains(&bounds.round),
            "a round needs at least 3 different inputs; set `n` from 3 to 1000"
        );
        ensure!(
            bounds.target <= 100.0,
            "the target is a score from 0 to 100"
        );
        ensure!(
            bounds.max_growth.is_none_or(|growth| growth >= 1.0),
            "the growth limit is a multiple of the first size; set it to 1 or more"
        );
        Ok(bounds)
    }

    /// The outputs in a round of a race. Unless the user has set that, it grows with the plan.
    pub fn round_in(&self, plan: Option<SampleBudget>, rule: Rule) -> usize {
        match plan {
            Some(plan) if rule == Rule::Race && !self.is_round_stated => plan.round.max(self.round),
            _ => self.round,
        }
    }

    /// The most characters that a subject of this first size may grow to.
    pub fn max_chars(&self, first_chars: usize) -> usize {
        let grown = |growth: f64| (first_chars as f64 * growth) as usize;
        match self.max_growth {
            Some(growth) => grown(growth),
            None => grown(DEFAULT_GROWTH).max(MIN_DEFAULT_CHARS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_growth_limit_has_a_floor() {
        let limit = |max_growth, first_chars| {
            let options = Options {
                max_growth,
                ..Options::default()
            };
            let bounds = Bounds::of(&options, &RunSettings::default()).unwrap();
            bounds.max_chars(first_chars)
        };
        assert_eq!(limit(None, 100), 3000);
        assert_eq!(limit(None, 5000), 10_000);
        assert_eq!(limit(Some(2.0), 100), 200);
    }
}
