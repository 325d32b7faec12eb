use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::eval::Evaluator;
use crate::report::{self, Page};
use crate::store::{Kind, Summary};
use crate::{suite, triggers};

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
    /// Race better descriptions, for `merge --description` to apply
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
            |skill| self.queries.is_some() || suite::triggers::locate(skill).is_ok(),
            output,
        )?;
        let lab = self.models.lab(&skills, output)?;
        let mut evaluators = Vec::new();
        for skill in &skills {
            let description = skill.as_description().with_suite(self.queries.as_deref());
            let evaluator = Evaluator::of(&lab, description)?;
            if self.suggest {
                // Before any money is spent.
                lab.writer(&evaluator.settings)?;
            }
            evaluators.push(evaluator);
        }
        let mut results = Vec::new();
        let mut page = Page::default();
        let mut exit = Exit::Done;
        for (skill, evaluator) in skills.iter().zip(&evaluators) {
            let account = lab.start_job(Kind::Triggers, skill)?;
            let mut result = triggers::measure(&lab, &account, evaluator, self.repeats).await?;
            lab.store.finish_job(account.job, &Summary::default())?;
            account.close();
            if self.suggest {
                match triggers::suggest(&lab, &evaluator.skill).await {
                    Ok(suggestion) => result.suggestion = suggestion,
                    Err(error) => {
                        let error = error.context("the search for a description did not finish");
                        exit = output.complain(&error);
                    }
                }
            }
            let has_searched = self.suggest && exit == Exit::Done;
            page.append(report::triggers::page(&result, has_searched));
            if let Some(command) = result
                .suggestion
                .as_ref()
                .and_then(|it| it.merge_command.as_ref())
            {
                page.command("Take it with:", command);
            }
            results.push(result);
        }
        let value = json!({"spent_usd": lab.budget.spent_usd(), "skills": results});
        output.page(&value, || page)?;
        Ok(exit)
    }
}
