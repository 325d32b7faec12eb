use std::path::PathBuf;

use anyhow::Result;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::audit::audit;
use crate::eval::Evaluator;
use crate::report;
use crate::skill::Skill;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md
    skill: PathBuf,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value = "3", value_parser = flags::repeats())]
    repeats: usize,
    /// Your own grades, as a CSV with the columns case, output, check and label
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Also write a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    suite: flags::SuiteFlag,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let skill = Skill::load_one(&self.skill)?.with_suite(self.suite.file.as_deref());
        let lab = self.models.lab(std::slice::from_ref(&skill), output)?;
        let mut evaluator = Evaluator::of(&lab, skill)?;
        evaluator.repeats_verdicts = true;
        let audit = audit(&lab, &evaluator, self.repeats, self.labels.as_deref()).await?;
        output.page(&audit, || report::audit::page(&audit))?;
        output.html(self.html.as_deref(), &report::audit::page(&audit))?;
        Ok(Exit::Done)
    }
}
