use std::path::PathBuf;

use anyhow::Result;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::compare::{Design, compare};
use crate::report;
use crate::skill::Skill;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md
    skill: PathBuf,
    /// Git revisions, files, `current` or `none`. The others are compared with the first
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "none,current"
    )]
    versions: Vec<String>,
    /// The models to run them on [default: the model]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    models: Vec<String>,
    /// The suites to grade them with [default: the skill's]
    #[arg(long, alias = "suite", value_name = "A,B", value_delimiter = ',')]
    suites: Vec<PathBuf>,
    /// How often each case is run
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::repeats())]
    repeats: usize,
    /// Grade the outputs that earlier evals and comparisons stored, and generate none
    #[arg(long)]
    stored: bool,
    /// Also write a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    flags: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let skill = Skill::load_one(&self.skill)?;
        let lab = self.flags.lab(std::slice::from_ref(&skill), output)?;
        let design = Design {
            versions: self.versions,
            models: self.models,
            suites: self.suites,
            repeats: self.repeats,
            uses_stored_outputs: self.stored,
        };
        let comparison = compare(&lab, &skill, &design).await?;
        output.page(&comparison, || report::compare::page(&comparison))?;
        output.html(self.html.as_deref(), &report::compare::page(&comparison))?;
        Ok(Exit::Done)
    }
}
