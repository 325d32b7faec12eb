use std::path::PathBuf;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::eval::Bench;
use crate::report::{self, junit};
use crate::study::gate::{self, Contender, Gate, Results, Scored};
use crate::study::shards::{Shard, ShardFile};
use crate::text;

/// Enough to keep a provider busy with small suites, and few enough that a budget which runs out leaves whole results.
const SKILLS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, or a folder of skills
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::repeats())]
    repeats: usize,
    /// Fail under this score
    #[arg(long, value_name = "PCT", value_parser = flags::percent)]
    min_score: Option<f64>,
    /// Fail on a regression from this revision that the data supports
    #[arg(long, value_name = "GIT_REF")]
    against: Option<String>,
    /// Also run the cases with no skill
    #[arg(long)]
    without_skill: bool,
    /// Only the skills that changed since the branch left this revision
    #[arg(long, value_name = "GIT_REF")]
    changed_since: Option<String>,
    /// Run one part of the cases, with its part of the budget, and print JSON for `join`
    #[arg(long, value_name = "K/N", conflicts_with_all = ["junit", "markdown"])]
    shard: Option<Shard>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    models: ModelFlags,
}

#[derive(clap::Args)]
pub struct JoinArgs {
    /// What each shard printed
    #[arg(required = true, value_name = "FILE")]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    files: Files,
}

#[derive(clap::Args)]
struct Files {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write Markdown, for a job summary or a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let mut skills = flags::skills_with_suites(&self.skills, output)?;
        if let Some(revision) = &self.changed_since {
            skills = gate::changed(skills, &self.skills, revision)?;
        }
        let gate = Gate {
            repeats: self.repeats,
            min_score: self.min_score,
            against: self.against,
            without_skill: self.without_skill,
        };
        let lab =
            self.models
                .lab_for_shard(&skills, self.shard.map(|shard| shard.count), output)?;
        let contenders: Vec<_> = skills
            .into_iter()
            .map(|skill| Contender::new(Bench::of(&lab, skill)?, &gate))
            .collect::<Result<_>>()?;
        let results: Vec<Results> = stream::iter(&contenders)
            .map(|contender| contender.measure(&lab, &gate, self.shard))
            .buffered(SKILLS_AT_ONCE)
            .try_collect()
            .await?;
        drop(contenders);
        let Some(shard) = self.shard else {
            return self
                .files
                .conclude(results, &gate, lab.budget.spent_usd(), output);
        };
        let halt = results.iter().find_map(|results| results.halt.clone());
        output.stream(|out| {
            Ok(serde_json::to_writer(
                out,
                &ShardFile::new(shard, gate, lab.budget.spent_usd(), results),
            )?)
        })?;
        Ok(halt.map_or(Exit::Done, |halt| {
            output.complain(&crate::error::NoResult(halt).into())
        }))
    }
}

impl JoinArgs {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let whole = ShardFile::join(&self.shards)?;
        self.files
            .conclude(whole.results, &whole.gate, whole.spent_usd, output)
    }
}

#[derive(Serialize)]
struct Evaluation<'a> {
    spent_usd: f64,
    skills: &'a [Scored],
}

impl Files {
    fn conclude(
        &self,
        results: Vec<Results>,
        gate: &Gate,
        spent_usd: f64,
        output: &Output,
    ) -> Result<Exit> {
        let skills: Vec<Scored> = results
            .into_iter()
            .map(|results| results.judged_by(gate))
            .collect();
        let page = || report::study::evals(&skills, gate, spent_usd);
        output.page(
            &Evaluation {
                spent_usd,
                skills: &skills,
            },
            page,
        )?;
        self.junit
            .iter()
            .try_for_each(|file| text::write_file(file, junit::xml(&skills)?))?;
        self.markdown
            .iter()
            .try_for_each(|file| text::write_file(file, page().markdown()))?;
        let errors = skills.iter().filter_map(|skill| {
            Some(
                output.complain(
                    &crate::error::NoResult(format!("{}: {}", skill.name, skill.error.as_ref()?))
                        .into(),
                ),
            )
        });
        Ok(errors.max().unwrap_or(Exit::unless(
            skills.iter().any(|skill| !skill.failures.is_empty()),
        )))
    }
}
