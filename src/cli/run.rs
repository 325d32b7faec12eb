use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::{self, ModelFlags, SuiteFlag};
use super::output::{Exit, Output};
use crate::eval::Allowance;
use crate::optimize::{self, Finished, Options};
use crate::race::Rule;
use crate::report::{self, Page};
use crate::settings::{Amount, Span};

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, a folder of skills, or a file of instructions
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// The most edits to try for each skill [default: 30]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u32>,
    /// Stop at this score [default: 90]
    #[arg(long, value_name = "PCT", value_parser = flags::percent)]
    target: Option<f64>,
    #[command(flatten)]
    suite: SuiteFlag,
    #[command(flatten)]
    race: RaceFlags,
    /// The least time between iterations
    #[arg(long, value_name = "TIME")]
    interval: Option<Span>,
    /// Stop after this many iterations in a row with no keep
    #[arg(long, value_name = "N")]
    patience: Option<std::num::NonZeroUsize>,
    /// How an edit is judged
    #[arg(long, value_enum, default_value_t)]
    rule: Rule,
    /// More files that edits may change, such as 'scripts/*.py'; may be repeated
    #[arg(long, value_name = "GLOB")]
    edit: Vec<String>,
    /// Only shorten the skill, at a score that holds
    #[arg(long, conflicts_with = "rewrite_first")]
    prune: bool,
    /// Make the first candidate a rewrite of the whole body
    #[arg(long)]
    rewrite_first: bool,
    /// Go on from the last run's unmerged result
    #[arg(long = "continue")]
    continue_from_tip: bool,
    /// Say what the run would cost and could prove; call no model and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before starting
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    models: ModelFlags,
}

/// What `run` and `try` share.
#[derive(clap::Args)]
pub struct RaceFlags {
    /// Outputs in a round [default: 5 to 16, by the budget]
    #[arg(short)]
    n: Option<usize>,
    /// The most that the skill may grow to, as a multiple of its first size [default: 2, or 3,000 characters]
    #[arg(long, value_name = "TIMES")]
    max_growth: Option<Amount>,
    /// Set unfinished work aside and start anew
    #[arg(long)]
    pub fresh: bool,
}

impl RaceFlags {
    pub fn options(&self) -> Options {
        Options {
            round: self.n,
            max_growth: self.max_growth.map(|growth| growth.0),
            fresh: self.fresh,
            ..Options::default()
        }
    }
}

impl Args {
    pub async fn execute(mut self, output: &Output) -> Result<Exit> {
        let skills = self.suite.subjects(&self.skills, output)?;
        let limits = self
            .models
            .keep_limits(&skills, !self.race.fresh && !self.dry_run, output)?;
        let allowance = Allowance {
            is_unattended: true,
            is_dry: self.dry_run,
            ..self.models.allowance()
        };
        let lab = self.models.lab_with(&skills, allowance, output)?;
        let options = Options {
            limits,
            max_iterations: self.max_iterations.map(|most| most as usize),
            target: self.target,
            interval: self.interval.map(|interval| interval.0).unwrap_or_default(),
            patience: self.patience.map(Into::into),
            rule: self.rule,
            edit_globs: self.edit,
            prune: self.prune,
            rewrite_first: self.rewrite_first,
            continue_from_tip: self.continue_from_tip,
            ..self.race.options()
        };
        if self.dry_run {
            let skills = optimize::dry_run(&lab, skills, &options)?;
            let value = json!({"spent_usd": 0.0, "skills": skills});
            return output.page(&value, || report::forecast::page(&skills));
        }
        let is_watched = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let may_start = async || self.yes || !is_watched || agrees(output).await;
        let Some(results) = optimize::run(&lab, skills, &options, may_start).await? else {
            let value = json!({"spent_usd": lab.budget.spent_usd(), "skills": []});
            return output.text(&value, || {
                "Not started. The same command goes on from this baseline.\n".into()
            });
        };
        let mut page = Page::default();
        let mut skills = Vec::new();
        let mut exit = Exit::Done;
        for Finished { name, result } in results {
            match result {
                Ok(report) => {
                    page.append(report::run::page(&report, false));
                    skills.push(json!(report));
                }
                Err(error) => {
                    skills.push(json!({"name": name, "error": format!("{error:#}")}));
                    exit = exit.max(output.complain(&error.context(name)));
                }
            }
        }
        let value = json!({"spent_usd": lab.budget.spent_usd(), "skills": skills});
        output.page(&value, || page)?;
        Ok(exit)
    }
}

async fn agrees(output: &Output) -> bool {
    output.bars.clear();
    eprint!("Start? [Y/n] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    let Ok(Some(Ok(answer))) = answer else {
        return false;
    };
    ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
