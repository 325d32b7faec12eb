//! Scores versions on cases, keeping the counts in memory and the outputs in the store.

use std::time::Instant;

use super::{Batch, Evaluator, Lab, Progress, Rollout, RolloutRequest, Scores, Version};
use crate::error::NoResult;
use crate::model::Halt;
use crate::model::budget::Account;
use crate::stats::{self, Estimate, Paired};

/// What to run: each version on each case, once for each repeat.
pub struct Measurement<'a> {
    pub stage: &'a str,
    pub versions: &'a [&'a Version],
    pub cases: &'a [usize],
    pub repeats: std::ops::Range<usize>,
}

impl<'a> Measurement<'a> {
    /// Versions take turns, so that a provider's drift falls on all alike.
    pub fn orders(&self) -> impl Iterator<Item = RolloutRequest<'a>> + use<'a> {
        let Self {
            versions, cases, ..
        } = *self;
        let repeats = self.repeats.clone();
        let places = repeats.flat_map(move |repeat| cases.iter().map(move |&case| (repeat, case)));
        places.flat_map(move |(repeat, case)| {
            versions.iter().map(move |&version| RolloutRequest {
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
    pub sheets: Vec<Scores>,
    pub halt: Option<Halt>,
}

impl Measured {
    /// The sheets, if all of them can be relied on.
    pub fn trusted(self) -> anyhow::Result<Vec<Scores>> {
        if let Some(halt) = self.halt {
            return Err(halt.into());
        }
        if let Some(doubt) = self.sheets.iter().find_map(Scores::doubt) {
            return Err(NoResult(doubt).into());
        }
        Ok(self.sheets)
    }
}

impl Evaluator {
    /// The cases to use where `most` are enough: all, or a sample that is the same every time.
    pub fn sample(&self, most: usize) -> Vec<usize> {
        let mut cases: Vec<usize> = (0..self.suite.cases.len()).collect();
        cases.sort_by_cached_key(|&case| self.suite.cases[case].key());
        cases.truncate(most);
        cases.sort_unstable();
        cases
    }

    /// A sheet's score, with an interval for cases like the suite's.
    pub fn score(&self, sheet: &Scores) -> Option<Estimate> {
        stats::score(&stats::grouped(&sheet.grid, self.suite.groups()))
    }

    /// The gain from one sheet to another, with an interval for cases like the suite's.
    pub fn paired(&self, before: &Scores, after: &Scores) -> Option<Paired> {
        stats::paired_in_groups(&before.grid, &after.grid, self.suite.groups())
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
        orders: impl Iterator<Item = RolloutRequest<'a>>,
        mut look: impl FnMut(&Rollout),
    ) -> Measured {
        let mut sheets: Vec<Scores> = what
            .versions
            .iter()
            .map(|version| Scores::new(&version.label, &self.suite))
            .collect();
        let total = what.versions.len() * what.cases.len() * what.repeats.len();
        let mut done = 0;
        let started = Instant::now();
        let take = |mut rollout: Rollout| {
            for sheet in sheets.iter_mut().filter(|it| it.label == rollout.version) {
                sheet.add(&rollout, &self.suite);
            }
            look(&rollout);
            done += 1;
            lab.watcher.progress(Progress {
                skill: &self.skill.name,
                activity: what.stage,
                done,
                total,
                score: None,
                time_left: Some(
                    started
                        .elapsed()
                        .mul_f64(total.saturating_sub(done) as f64 / done as f64),
                ),
                usd: lab.budget.spent_usd(),
            });
            self.record(account, &mut rollout)?;
            Ok(())
        };
        let halt = self
            .fan_out(account, Batch::once(what.stage), orders, take)
            .await
            .err();
        for sheet in &sheets {
            for line in sheet.hindrances() {
                lab.note_once(&self.skill, &format!("{}: {line}", sheet.label));
            }
        }
        Measured { sheets, halt }
    }
}
