//! Whether a skill's description makes it load when it should, among its siblings.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::error::NoResult;
use crate::eval::menu::{Menu, should_trigger};
use crate::eval::{Batch, Evaluator, Lab, Measurement, Progress, Rollout};
use crate::model::budget::Account;
use crate::optimize::{self, Options};
use crate::skill::{Document, Skill};
use crate::stats::{self, Estimate, Grid, Paired, Tally};

const STAGE: &str = "triggers";
const DESCRIPTIONS_TO_TRY: usize = 6;

#[derive(Serialize)]
pub struct Triggered {
    pub name: String,
    pub siblings: usize,
    pub precision: Option<Estimate>,
    pub recall: Option<Estimate>,
    pub errors: usize,
    pub queries: Vec<QueryResult>,
    pub suggestion: Option<Suggestion>,
}

#[derive(Default, Serialize)]
pub struct QueryResult {
    pub query: String,
    pub should_trigger: bool,
    pub triggers: usize,
    pub runs: usize,
    /// How often each sibling was loaded in its place.
    pub stolen_by: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub description: String,
    /// The share of right decisions, before and after.
    pub test: Paired,
    /// False if there were too few queries to hold any back.
    pub is_sealed: bool,
    /// The command that applies it, unless it measured worse.
    pub merge_command: Option<String>,
}

/// Runs every query. `evaluator` has a description as its subject.
pub async fn measure(
    lab: &Lab,
    account: &Account,
    evaluator: &Evaluator,
    repeats: usize,
) -> Result<Triggered> {
    let menu = evaluator
        .menu
        .as_ref()
        .context("the subject is no description")?;
    let mut counts = Counts::of(evaluator, menu);
    // The first pass shows whether a temperature of 0 is applied.
    counts.run(lab, account, 0..1).await?;
    if evaluator.repeats_differ() {
        counts.run(lab, account, 1..repeats).await?;
    }
    let first_error = counts.first_error.unwrap_or_default();
    ensure!(
        counts.tally.is_trustworthy(),
        NoResult(format!(
            "too many queries gave an error for a result. The first: {first_error}"
        ))
    );
    Ok(Triggered {
        name: evaluator.skill.name.clone(),
        siblings: menu.siblings.len(),
        precision: share(&counts.queries, |query| query.triggers),
        recall: share(&counts.queries, |query| {
            if query.should_trigger { query.runs } else { 0 }
        }),
        errors: counts.tally.errors,
        queries: counts.queries,
        suggestion: None,
    })
}

/// The rightful triggers, as a share of what `total` counts.
fn share(queries: &[QueryResult], total: impl Fn(&QueryResult) -> usize) -> Option<Estimate> {
    let mut grid = Grid::new();
    for query in queries {
        grid.push(vec![Tally {
            passed: if query.should_trigger {
                query.triggers
            } else {
                0
            },
            total: total(query),
            errors: 0,
        }]);
    }
    stats::score(&grid)
}

struct Counts<'a> {
    evaluator: &'a Evaluator,
    menu: &'a Menu,
    queries: Vec<QueryResult>,
    tally: Tally,
    first_error: Option<String>,
}

impl<'a> Counts<'a> {
    fn of(evaluator: &'a Evaluator, menu: &'a Menu) -> Self {
        let queries = evaluator.suite.cases.iter().map(|case| QueryResult {
            query: case.input.clone(),
            should_trigger: should_trigger(case),
            ..QueryResult::default()
        });
        Self {
            evaluator,
            menu,
            queries: queries.collect(),
            tally: Tally::default(),
            first_error: None,
        }
    }

    async fn run(&mut self, lab: &Lab, account: &Account, repeats: Range<usize>) -> Result<()> {
        let evaluator = self.evaluator;
        let total = self.queries.len() * repeats.end;
        let what = Measurement {
            stage: STAGE,
            versions: &[&evaluator.working_copy()],
            cases: &evaluator.sample(usize::MAX),
            repeats,
        };
        let take = |rollout| {
            self.add(&rollout);
            lab.watcher.progress(Progress {
                time_left: None,
                skill: &evaluator.skill.name,
                activity: STAGE,
                done: self.tally.total + self.tally.errors,
                total,
                score: None,
                usd: lab.budget.spent_usd(),
            });
            Ok(())
        };
        Ok(evaluator
            .fan_out(account, Batch::once(STAGE), what.orders(), take)
            .await?)
    }

    fn add(&mut self, rollout: &Rollout) {
        self.tally.add(rollout.grades[0].passed);
        let Some(Ok(loaded)) = rollout.output.as_ref().map(|reply| self.menu.loaded(reply)) else {
            self.first_error
                .get_or_insert_with(|| rollout.grades[0].reason.clone());
            return;
        };
        let query = &mut self.queries[rollout.case];
        query.runs += 1;
        if self.menu.is_among(&loaded) {
            query.triggers += 1;
        } else if query.should_trigger {
            for sibling in self
                .menu
                .siblings
                .iter()
                .filter(|it| loaded.contains(&it.name))
            {
                *query.stolen_by.entry(sibling.name.clone()).or_default() += 1;
            }
        }
    }
}

/// Runs the loop on a description. `None` if no other beat it.
pub async fn suggest(lab: &Lab, description: &Skill) -> Result<Option<Suggestion>> {
    let options = Options {
        max_iterations: Some(DESCRIPTIONS_TO_TRY),
        target: Some(100.0),
        ..Options::default()
    };
    let finished = optimize::run(lab, vec![description.clone()], &options, async || true).await?;
    let Some(finished) = finished.into_iter().flatten().next() else {
        return Ok(None);
    };
    let report = finished.result?;
    let (Some(test), true) = (report.test, report.kept > 0) else {
        return Ok(None);
    };
    Ok(Some(Suggestion {
        description: Document::split(&report.main_text).description(),
        test,
        is_sealed: report.is_sealed,
        merge_command: report.merge_command,
    }))
}
