//! `run` over one or more subjects: every baseline first, then the searches side by side.

use anyhow::Result;
use futures_util::future::join_all;
use tracing::Instrument;

use super::options::Options;
use super::run_report::RunReport;
use super::search::Search;
use super::setup::Setup;
use crate::eval::Lab;
use crate::skill::Skill;

pub struct Finished {
    pub name: String,
    pub result: Result<RunReport>,
}

/// `may_start` is asked once, after the baselines. `None` means that it said no.
pub async fn run(
    lab: &Lab,
    skills: Vec<Skill>,
    options: &Options,
    may_start: impl AsyncFnOnce() -> bool,
) -> Result<Option<Vec<Finished>>> {
    let mut setups = Vec::new();
    for skill in skills {
        setups.push(Setup::check(lab, skill, options)?);
    }
    // Skills that an interrupted command had finished are part of it still: they are not run again,
    // and their spend counts.
    let interrupted = setups.iter().find_map(Setup::interrupted_command);
    let command = interrupted.unwrap_or_else(rand::random);
    let mut searches = Vec::new();
    for setup in setups {
        searches.push(setup.open(command)?);
    }

    let baselines = join_all(searches.iter_mut().map(|search| {
        let log = search.log.clone();
        search.prepare().instrument(log)
    }))
    .await;
    let needs_consent = interrupted.is_none() && baselines.iter().any(Result::is_ok);
    if needs_consent && !may_start().await {
        return Ok(None);
    }
    let endings = searches
        .into_iter()
        .zip(baselines)
        .map(|(search, baseline)| {
            let log = search.log.clone();
            finish(lab, search, baseline).instrument(log)
        });
    Ok(Some(join_all(endings).await))
}

async fn finish(lab: &Lab, mut search: Search<'_>, baseline: Result<()>) -> Finished {
    let result = match baseline {
        Ok(()) => search.run_to_the_end().await,
        Err(error) => Err(error),
    };
    search.sampler.account.close();
    let name = search.sampler.evaluator.skill.name.clone();
    let ending = match &result {
        Ok(report) => report.headline(),
        Err(error) => format!("{error:#}"),
    };
    tracing::info!("the run ends: {ending}");
    lab.budget.notifier.send(&format!("{name}: {ending}"));
    Finished { name, result }
}
