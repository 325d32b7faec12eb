use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::report::{self, Page};
use crate::store::{Kind, Summary};
use crate::suite::triggers;
use crate::triggers::TriggerTest;
use crate::triggers::suggest::suggest;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, or a folder of skills
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// The queries [default: evals/trigger-evals.json]
    #[arg(long, value_name = "FILE")]
    queries: Option<PathBuf>,
    /// How often each query is run
    #[arg(long, value_name = "N", default_value = "3", value_parser = flags::repeats())]
    repeats: usize,
    /// Race better descriptions, and print the winner
    #[arg(long)]
    suggest: bool,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let skills = flags::skills_having(
            &self.skills,
            "queries",
            |skill| self.queries.is_some() || triggers::locate(skill).is_ok(),
            output,
        )?;
        let lab = self.models.lab(&skills, output)?;
        let tests: Vec<TriggerTest> = skills
            .into_iter()
            .map(|skill| TriggerTest::new(&lab, skill, self.queries.as_deref()))
            .collect::<Result<_>>()?;
        let (mut results, mut page, mut exit) = (Vec::new(), Page::default(), Exit::Done);
        for test in &tests {
            let (writer, account) = (
                self.suggest
                    .then(|| lab.writer(&test.settings))
                    .transpose()?,
                lab.start_job(Kind::Triggers, &test.skill)?,
            );
            let runs = test
                .measure(
                    &lab,
                    &account,
                    &test.skill.text,
                    &(0..test.queries.len()).collect::<Vec<_>>(),
                    self.repeats,
                )
                .await?;
            let mut result = test.summarize(&runs);
            if let Some(writer) = writer {
                match suggest(&lab, &account, test, &writer, &runs).await {
                    Ok(suggestion) => result.suggestion = suggestion,
                    Err(error) => {
                        exit = output
                            .complain(&error.context("the search for a description did not finish"))
                    }
                }
            }
            lab.store.finish_job(account.job, &Summary::default())?;
            account.close();
            page.append(report::study::triggers(
                &result,
                self.suggest && exit == Exit::Done,
            ));
            results.push(result);
        }
        output
            .page(
                &json!({"spent_usd": lab.budget.spent_usd(), "skills": results}),
                || page,
            )
            .map(|_| exit)
    }
}
