//! The flags that every command with a model shares, and how commands pick their skills.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{BoolishValueParser, RangedU64ValueParser};

use super::output::Output;
use crate::eval::{Allowance, Lab};
use crate::optimize::{self, GivenLimits, RunReport};
use crate::settings::{self, Amount, Overrides, Span};
use crate::skill::{Skill, find};
use crate::stats::regression::DEFAULT_TOLERANCE;
use crate::store::Store;
use crate::suite::Suite;

#[derive(clap::Args)]
#[command(next_help_heading = "Models and limits")]
pub struct ModelFlags {
    /// The model that runs the skill, as provider:model
    #[arg(long, env = "SKILLRACE_MODEL", hide_env_values = true)]
    model: Option<String>,
    /// The model that writes, or `none` [default: the model]
    #[arg(
        long,
        env = "SKILLRACE_PROPOSER",
        hide_env_values = true,
        value_name = "MODEL"
    )]
    proposer: Option<String>,
    /// The model that answers judge checks [default: the proposer]
    #[arg(
        long,
        env = "SKILLRACE_JUDGE",
        hide_env_values = true,
        value_name = "MODEL"
    )]
    judge: Option<String>,
    /// The most that the whole command may spend [default: 5]
    #[arg(long, value_name = "USD")]
    budget: Option<Amount>,
    /// The most calls, retries included [default: 300 with an agent]
    #[arg(long, value_name = "N")]
    max_calls: Option<u64>,
    /// The most time, such as 90m
    #[arg(long, value_name = "TIME")]
    max_time: Option<Span>,
    /// Calls at once to one provider [default: 16, or 4 programs]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Fixes the choice of cases and, on this machine's models, the sampling [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Agree, for this command, to what the project's skillrace.toml asks for
    #[arg(long, env = "SKILLRACE_TRUST_PROJECT", hide_env_values = true, value_parser = BoolishValueParser::new())]
    trust_project: bool,
}

impl ModelFlags {
    pub fn overrides(&self) -> Overrides {
        let given = |name: &Option<String>| name.clone().filter(|name| !name.is_empty());
        Overrides {
            model: given(&self.model),
            proposer: given(&self.proposer),
            judge: given(&self.judge),
            concurrency: self.concurrency,
            trust_project: self.trust_project,
        }
    }

    /// The limits that were given. Where none was, and `is_resumable`, a skill's unfinished run
    /// has its own, and this command takes those on.
    pub fn keep_limits(
        &mut self,
        skills: &[Skill],
        is_resumable: bool,
        output: &Output,
    ) -> Result<GivenLimits> {
        let given = GivenLimits {
            usd: self.budget.map(|usd| usd.0),
            calls: self.max_calls,
        };
        if !is_resumable {
            return Ok(given);
        }
        let store = Store::open(&settings::home()?)?;
        let earlier = optimize::limits_of_unfinished(&store, skills)?;
        if let (None, Some(usd)) = (given.usd, earlier.usd) {
            self.budget = Some(Amount(usd));
            let usd = crate::text::usd(usd);
            output
                .bars
                .say(&format!("keeping the budget of {usd}; --budget changes it"));
        }
        if let (None, Some(calls)) = (given.calls, earlier.calls) {
            self.max_calls = Some(calls);
            output.bars.say(&format!(
                "keeping the limit of {calls} calls; --max-calls changes it"
            ));
        }
        Ok(given)
    }

    pub fn lab(&self, skills: &[Skill], output: &Output) -> Result<Lab> {
        self.lab_with(skills, self.allowance(), output)
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            usd: self.budget.map(|usd| usd.0),
            calls: self.max_calls,
            time: self.max_time.map(|time| time.0),
            ..Allowance::default()
        }
    }

    pub fn lab_with(&self, skills: &[Skill], allowance: Allowance, output: &Output) -> Result<Lab> {
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        Lab::open(
            skills,
            self.overrides(),
            allowance,
            seed,
            output.bars.clone(),
        )
        .inspect(|lab| output.bars.follow(&lab.budget))
    }
}

#[derive(clap::Args)]
pub struct SuiteFlag {
    /// A suite that is not beside the skill or the instruction file
    #[arg(long = "suite", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl SuiteFlag {
    /// The subjects that `paths` name, each with its suite.
    pub fn subjects(&self, paths: &[PathBuf], output: &Output) -> Result<Vec<Skill>> {
        let Some(suite) = &self.file else {
            return skills_with_suites(paths, output);
        };
        let skills = Skill::load_all(paths)?.into_iter();
        Ok(skills.map(|skill| skill.with_suite(Some(suite))).collect())
    }
}

/// Which of a skill's runs `merge` and `report` mean.
#[derive(clap::Args)]
pub struct RunChoice {
    /// A skill's folder or SKILL.md, a folder of skills, or a file of instructions
    skill: PathBuf,
    /// Take the run of `triggers --suggest`
    #[arg(long)]
    description: bool,
}

impl RunChoice {
    pub fn subjects(&self, store: &Store, output: &Output) -> Result<Vec<Skill>> {
        let subject = |skill: &Skill| {
            if self.description {
                skill.as_description()
            } else {
                skill.clone()
            }
        };
        let has_run = |skill: &Skill| RunReport::exists(store, &subject(skill));
        let skills = skills_having(std::slice::from_ref(&self.skill), "run", has_run, output)?;
        Ok(skills.iter().map(subject).collect())
    }
}

/// What `eval` and `verify` share.
#[derive(clap::Args)]
pub struct Tolerance {
    /// The loss that is allowed
    #[arg(long = "tolerance", value_name = "POINTS", default_value_t = DEFAULT_TOLERANCE, value_parser = percent)]
    pub points: f64,
}

pub fn repeats() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1000)
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|pct| (0.0..=100.0).contains(pct))
        .ok_or("give a score from 0 to 100")
}

/// In a folder of skills, those that lack what the command needs are passed over, as long as some have it.
pub fn skills_having(
    paths: &[PathBuf],
    what: &str,
    has: impl Fn(&Skill) -> bool,
    output: &Output,
) -> Result<Vec<Skill>> {
    let mut files = Vec::new();
    for path in paths {
        let found = find::named(std::slice::from_ref(path))?;
        let (with, without): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|file| Skill::read(file).map_or(true, |skill| has(&skill)));
        if !with.is_empty() {
            note_passed_over(without.len(), what, output);
        }
        files.extend(if with.is_empty() { without } else { with });
    }
    Skill::load_all(&files)
}

pub fn skills_with_suites(paths: &[PathBuf], output: &Output) -> Result<Vec<Skill>> {
    skills_having(
        paths,
        "suite",
        |skill| Suite::is_intended_in(&skill.dir),
        output,
    )
}

pub fn note_passed_over(count: usize, what: &str, output: &Output) {
    if count > 0 {
        let skills = crate::text::plural(count, "skill");
        output
            .bars
            .say(&format!("passing over {skills} with no {what}"));
    }
}
