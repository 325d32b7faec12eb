use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::flags::ModelFlags;
use super::output::{Exit, Output};
use crate::draft::{self, SuiteTemplate};
use crate::report;
use crate::skill::Skill;

const MAX_ADDED_CASES: u64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md
    skill: PathBuf,
    /// Start from a template, with no model
    #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "text")]
    template: Option<SuiteTemplate>,
    /// Add this many cases to the suite that the skill has
    #[arg(long, value_name = "N", conflicts_with = "template")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_ADDED_CASES))]
    add: Option<usize>,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let skill = Skill::load_one(&self.skill)?;
        let overrides = self.models.overrides();
        let drafted = if let Some(template) = self.template {
            draft::from_template(&skill, template, &overrides)?
        } else {
            let lab = self.models.lab(std::slice::from_ref(&skill), output)?;
            match self.add {
                Some(count) => draft::more_cases(&lab, &skill, count, &overrides).await?,
                None => draft::first_suite(&lab, &skill, &overrides).await?,
            }
        };
        output.page(&drafted, || report::init::page(&drafted, &skill.dir))
    }
}
