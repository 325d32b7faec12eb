//! Scores versions on cases, keeping the counts in memory and the outputs in the store.

use serde::{Deserialize, Serialize};

use super::{Batch, Bench, Lab, Order, Progress, Rollout, Version};
use crate::error::NoResult;
use crate::model::Halt;
use crate::model::budget::Account;
use crate::stats::{self, Grid, Tally};
use crate::suite::Suite;
use crate::text;

/// One version's results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sheet {
    pub label: String,
    /// For every case of the suite; a case that was not run has no checks.
    pub grid: Grid,
    /// The names of the checks with which every row starts.
    pub shared_checks: Vec<String>,
    pub outputs: usize,
    pub usd: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub first_error: Option<String>,
}

impl Sheet {
    pub fn new(label: &str, suite: &Suite) -> Self {
        Self {
            label: label.into(),
            grid: vec![Vec::new(); suite.cases.len()],
            shared_checks: suite
                .checks
                .iter()
                .map(|check| check.name.clone())
                .collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, rollout: &Rollout) {
        let row = &mut self.grid[rollout.case];
        row.resize(rollout.grades.len(), Tally::default());
        row.iter_mut()
            .zip(&rollout.grades)
            .for_each(|(tally, grade)| tally.add(grade.passed));
        let usage = rollout
            .output
            .as_ref()
            .and_then(|output| output.usage)
            .unwrap_or_default();
        self.outputs += 1;
        self.usd += rollout.usd;
        self.input_tokens += usage.input;
        self.output_tokens += usage.output;
        self.first_error = self.first_error.take().or(rollout
            .first_error()
            .map(|error| text::one_line(error, 400)));
    }

    pub fn by_shared_check(&self) -> impl Iterator<Item = (&String, Tally)> {
        self.shared_checks.iter().enumerate().map(|(place, name)| {
            (
                name,
                self.grid
                    .iter()
                    .filter_map(|case| case.get(place))
                    .copied()
                    .sum(),
            )
        })
    }

    /// Why the results cannot be trusted, if they cannot.
    pub fn doubt(&self) -> Option<String> {
        let (tally, broken) = (
            stats::total(&self.grid),
            self.by_shared_check()
                .find(|(_, tally)| tally.errors > tally.total),
        );
        let what = match broken {
            _ if tally.total + tally.errors == 0 => return Some("there are no cases with checks, so there is no score; add some, or draft them with `skillrace init SKILL --add 40`".into()),
            _ if !tally.is_trustworthy() => format!("{} of {} checks gave an error", tally.errors, tally.errors + tally.total),
            Some((name, tally)) => format!("the check `{name}` gave an error {} of {} times", tally.errors, tally.errors + tally.total),
            None => return None,
        };
        Some(format!(
            "{what}, which is too many for a score. The first: {}",
            self.first_error.as_deref().unwrap_or_default()
        ))
    }
}

/// What to run: each version on each case, once for each repeat.
pub struct Measurement<'a> {
    pub stage: &'a str,
    pub versions: &'a [&'a Version],
    pub cases: &'a [usize],
    pub repeats: std::ops::Range<usize>,
}

impl<'a> Measurement<'a> {
    /// Versions take turns, so that a provider's drift falls on all alike.
    pub fn orders(&self) -> impl Iterator<Item = Order<'a>> + use<'a> {
        let (versions, cases) = (self.versions, self.cases);
        let places = self
            .repeats
            .clone()
            .flat_map(move |repeat| cases.iter().map(move |&case| (repeat, case)));
        places.flat_map(move |(repeat, case)| {
            versions.iter().map(move |&version| Order {
                version,
                case,
                repeat,
                given: None,
            })
        })
    }
}

/// One sheet for each version, and why they are incomplete, if they are.
pub struct Measured {
    pub sheets: Vec<Sheet>,
    pub halt: Option<Halt>,
}

impl Measured {
    /// The sheets, if all of them can be relied on.
    pub fn trusted(self) -> anyhow::Result<Vec<Sheet>> {
        self.halt.map_or(Ok(()), Err)?;
        self.sheets
            .iter()
            .find_map(Sheet::doubt)
            .map_or(Ok(self.sheets), |doubt| Err(NoResult(doubt).into()))
    }
}

impl Bench {
    /// The cases to use where `most` are enough: all, or a sample that is the same every time.
    pub fn sample(&self, most: usize) -> Vec<usize> {
        let mut cases: Vec<usize> = (0..self.suite.cases.len()).collect();
        cases.sort_by_cached_key(|&case| self.suite.cases[case].key());
        cases.truncate(most);
        cases.sort_unstable();
        cases
    }

    /// `look` sees each rollout before it is stored.
    pub async fn measure(
        &self,
        lab: &Lab,
        account: &Account,
        what: &Measurement<'_>,
        look: impl FnMut(&Rollout),
    ) -> Measured {
        self.measure_orders(lab, account, what, what.orders(), look)
            .await
    }

    /// As [`Self::measure`], for orders that the caller has given stored outputs.
    pub async fn measure_orders<'a>(
        &self,
        lab: &Lab,
        account: &Account,
        what: &Measurement<'_>,
        orders: impl Iterator<Item = Order<'a>>,
        mut look: impl FnMut(&Rollout),
    ) -> Measured {
        let mut sheets: Vec<Sheet> = what
            .versions
            .iter()
            .map(|version| Sheet::new(&version.label, &self.suite))
            .collect();
        let (mut done, total) = (
            0,
            what.versions.len() * what.cases.len() * what.repeats.len(),
        );
        let take = |rollout: Rollout| {
            sheets
                .iter_mut()
                .filter(|sheet| sheet.label == rollout.version)
                .for_each(|sheet| sheet.add(&rollout));
            look(&rollout);
            done += 1;
            lab.watcher.progress(Progress {
                skill: &self.skill.name,
                activity: what.stage,
                done,
                total,
                score: None,
                usd: lab.budget.spent_usd(),
            });
            self.record(account, rollout).map(drop)
        };
        let halt = self
            .fan_out(account, Batch::once(what.stage), orders, take)
            .await
            .err();
        Measured { sheets, halt }
    }
}
