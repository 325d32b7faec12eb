//! The loop: propose an edit, commit it, race it, keep or reset, and at the end test the result on sealed cases.

mod baseline;
mod bump;
mod commit_message;
mod copying;
mod deletion;
mod edit;
mod final_test;
mod guards;
mod ideas;
pub mod manual;
mod memory;
pub mod merge;
mod pacing;
mod paragraphs;
mod preflight;
mod proposer;
mod racing;
mod record;
pub mod results;
mod results_file;
mod resume;
mod rollouts;
mod run_report;
mod search;
mod sources;
mod start;

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;

pub use record::{Iteration, Limits};
pub use resume::limits_of_unfinished;
pub use run_report::RunReport;

use crate::eval::Lab;
use crate::race::Rule;
use crate::settings::RunSettings;
use crate::skill::Skill;
use search::Search;
use start::Setup;

/// What the user asked of a run. What is `None` comes from the settings, or has its default.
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
    /// What the command was given, to be remembered for a resume.
    pub limits: Limits,
}

/// [`Options`] with nothing left open.
struct Bounds {
    round: usize,
    max_iterations: usize,
    target: f64,
    max_growth: f64,
}

impl Options {
    fn bounds(&self, settings: &RunSettings) -> Result<Bounds> {
        let bounds = Bounds {
            round: self.round.or(settings.n.map(Into::into)).unwrap_or(5),
            max_iterations: self
                .max_iterations
                .or(settings.max_iterations)
                .unwrap_or(30),
            target: self
                .target
                .or(settings.target.map(|target| target.0))
                .unwrap_or(90.0),
            max_growth: self
                .max_growth
                .or(settings.max_growth.map(|growth| growth.0))
                .unwrap_or(2.0),
        };
        anyhow::ensure!(
            (3..=1000).contains(&bounds.round),
            "a round needs at least 3 different inputs; set `n` from 3 to 1000"
        );
        anyhow::ensure!(
            bounds.target <= 100.0,
            "the target is a score from 0 to 100"
        );
        anyhow::ensure!(
            bounds.max_growth >= 1.0,
            "the growth limit is a multiple of the first size; set it to 1 or more"
        );
        Ok(bounds)
    }
}

/// Runs the skills side by side. `may_start` is asked once, after every baseline; `None` means that it said no.
pub async fn run(
    lab: &Lab,
    skills: Vec<Skill>,
    options: &Options,
    may_start: impl AsyncFnOnce() -> bool,
) -> Result<Option<Vec<(String, Result<RunReport>)>>> {
    let mut setups: Vec<Setup> = Vec::new();
    for skill in skills {
        setups.push(Setup::check(lab, skill, options, None)?);
    }
    // Skills that an interrupted command had finished are part of it still: they are not run again, and their spend counts.
    let interrupted = setups.iter().find_map(Setup::interrupted_command);
    let command = interrupted.unwrap_or_else(rand::random);
    let mut searches: Vec<Search> = setups
        .into_iter()
        .map(|setup| setup.open(command))
        .collect::<Result<_>>()?;

    let baselines = join_all(searches.iter_mut().map(Search::score_baseline)).await;
    if interrupted.is_none() && baselines.iter().any(Result::is_ok) && !may_start().await {
        return Ok(None);
    }
    let finish = async |(mut search, baseline): (Search, Result<()>)| {
        let result = async {
            baseline?;
            search.run_to_the_end().await
        }
        .await;
        search.account.close();
        let name = search.evaluator.skill.name.clone();
        lab.budget.notifier.send(&format!(
            "{name}: {}",
            result
                .as_ref()
                .map_or_else(|error| format!("{error:#}"), RunReport::headline)
        ));
        (name, result)
    };
    Ok(Some(
        join_all(searches.into_iter().zip(baselines).map(finish)).await,
    ))
}
