use std::path::PathBuf;

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::flags::{self, ModelFlags, SuiteFlag, Tolerance};
use super::output::{Exit, Output};
use crate::error::NoResult;
use crate::eval::{Allowance, Evaluator, Lab};
use crate::file_io;
use crate::formats;
use crate::gate::shards::{Evaluation, Part, Shard, ShardFile};
use crate::gate::{self, Contender, Gate, Results, Scored, Unusable};
use crate::report::{self, junit};
use crate::workspace::past::{Past, Point};

/// Enough to keep a provider busy with small suites, and few enough that a budget which runs out leaves whole results.
const SKILLS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, a folder of skills, or a file of instructions
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::repeats())]
    repeats: usize,
    /// Fail under this score
    #[arg(long, value_name = "PCT", value_parser = flags::percent)]
    min_score: Option<f64>,
    /// Fail if the cases are proven to do worse than at this revision
    #[arg(long, value_name = "GIT_REF")]
    against: Option<String>,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    suite: SuiteFlag,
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
        self.files.mark_unfinished()?;
        let evaluation = self.evaluate(output).await;
        let evaluation = evaluation.inspect_err(|error| self.files.write_error(error))?;
        let Some(shard) = self.shard else {
            return self.files.conclude(evaluation, output);
        };
        let mut exit = Exit::Done;
        for results in &evaluation.results {
            if let Some(cause) = &results.halt {
                exit = exit.max(output.complain(&error_of(results, cause)));
            }
        }
        let file = ShardFile::new(shard, evaluation);
        output.stream(|out| Ok(formats::json::write_line(out, &file)?))?;
        Ok(exit)
    }

    async fn evaluate(&self, output: &Output) -> Result<Evaluation> {
        let gate = Gate {
            repeats: self.repeats,
            min_score: self.min_score,
            against: self.against.clone(),
            tolerance: self.tolerance.points,
            without_skill: self.without_skill,
        };
        let against = self.against.as_ref();
        let against = against.map(|name| Past::new(name, Point::TheRevision));
        let fork = self.changed_since.as_ref();
        let fork = fork.map(|name| Past::new(name, Point::TheFork));
        let selection = gate::select(
            &self.skills,
            self.suite.file.as_deref(),
            fork.as_ref(),
            against.as_ref(),
        )?;
        flags::note_passed_over(selection.without_suite.len(), "suite", output);

        let shards = self.shard.map(|shard| shard.count);
        let lab = self.models.lab_with(
            &selection.skills,
            Allowance {
                shards,
                ..self.models.allowance()
            },
            output,
        )?;
        let mut contenders = Vec::new();
        let mut unusable = selection.unusable;
        for skill in selection.skills {
            let name = skill.name.clone();
            match Evaluator::of(&lab, skill)
                .and_then(|evaluator| Contender::new(evaluator, against.as_ref()))
            {
                Ok(contender) => contenders.push(contender),
                Err(error) => unusable.push(Unusable { name, error }),
            }
        }
        let mut results = self.measure(&lab, &gate, &contenders).await;
        results.extend(
            unusable
                .iter()
                .map(|skill| no_results(&skill.name, &skill.error)),
        );
        Ok(Evaluation {
            gate,
            spent_usd: lab.budget.spent_usd(),
            results,
            without_suite: selection.without_suite,
        })
    }

    async fn measure(&self, lab: &Lab, gate: &Gate, contenders: &[Contender]) -> Vec<Results> {
        let comparisons = contenders.iter().filter_map(Contender::rival);
        let bar = gate.bar(comparisons.count());
        let mut measurements = Vec::new();
        let mut cases_before = 0;
        for contender in contenders {
            let part = self.shard.map(|shard| Part {
                shard,
                cases_before,
            });
            cases_before += contender.evaluator.suite.cases.len();
            measurements.push(async move {
                let results = Box::pin(contender.measure(lab, gate, bar, part)).await;
                results.unwrap_or_else(|error| no_results(&contender.evaluator.skill.name, &error))
            });
        }
        let results = stream::iter(measurements).buffered(SKILLS_AT_ONCE);
        results.collect().await
    }
}

impl JoinArgs {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let whole = ShardFile::join(&self.shards);
        let whole = whole.inspect_err(|error| self.files.write_error(error))?;
        self.files.conclude(whole, output)
    }
}

fn no_results(name: &str, error: &anyhow::Error) -> Results {
    Results {
        name: name.to_owned(),
        halt: Some(format!("{error:#}")),
        is_bad_input: Exit::of(error) == Exit::BadInput,
        ..Results::default()
    }
}

fn error_of(results: &Results, cause: &str) -> anyhow::Error {
    let message = format!("{}: {cause}", results.name);
    if results.is_bad_input {
        anyhow!(message)
    } else {
        NoResult(message).into()
    }
}

impl Files {
    fn conclude(&self, evaluation: Evaluation, output: &Output) -> Result<Exit> {
        let Evaluation {
            gate,
            spent_usd,
            results,
            without_suite,
        } = evaluation;
        let skills = gate::judge(results, &gate);
        self.write(&skills, &without_suite, &gate, spent_usd)?;
        let mut value = json!({
            "spent_usd": spent_usd,
            "skills": skills,
            "without_suite": without_suite,
        });
        if !skills.is_empty() && skills.iter().all(|skill| skill.tally.runs() == 0) {
            value["error"] = json!(skills[0].error);
        }
        output.page(&value, || {
            report::gate::page(&skills, &without_suite, &gate, spent_usd)
        })?;

        let mut exit = Exit::unless(skills.iter().any(|skill| !skill.failures.is_empty()));
        for skill in &skills {
            if let Some(cause) = &skill.error {
                exit = exit.max(output.complain(&error_of(&skill.results, cause)));
            }
        }
        Ok(exit)
    }

    fn write(
        &self,
        skills: &[Scored],
        without_suite: &[String],
        gate: &Gate,
        spent_usd: f64,
    ) -> Result<()> {
        if let Some(file) = &self.junit {
            file_io::write_file(file, junit::xml(skills, without_suite, gate)?)?;
        }
        if let Some(file) = &self.markdown {
            let page = report::gate::page(skills, without_suite, gate, spent_usd);
            file_io::write_file(file, page.markdown())?;
        }
        Ok(())
    }

    /// If the command is killed, an earlier one's green report must not be left to stand for it.
    fn mark_unfinished(&self) -> Result<()> {
        let older = Self {
            junit: self.junit.clone().filter(|file| is_plain_file(file)),
            markdown: self.markdown.clone().filter(|file| is_plain_file(file)),
        };
        older.write_no_result(&anyhow!("the command did not finish"))
    }

    /// The error itself is about to be shown, and matters more than a failure to write it down.
    fn write_error(&self, error: &anyhow::Error) {
        self.write_no_result(error).ok();
    }

    fn write_no_result(&self, error: &anyhow::Error) -> Result<()> {
        let gate = Gate::default();
        let skills = gate::judge(vec![no_results("skillrace", error)], &gate);
        self.write(&skills, &[], &gate, 0.0)
    }
}

/// Not `/dev/stdout`, say, which cannot be written over.
fn is_plain_file(path: &std::path::Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}
