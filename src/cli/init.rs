use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::flags::ModelFlags;
use super::output::{Exit, Output};
use crate::draft;
use crate::report::Page;
use crate::skill::Skill;
use crate::text;
use crate::text::plural;
use crate::text::shell_path;

const USUAL_CASES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md
    skill: PathBuf,
    /// Start from a template, with no model
    #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "text", value_parser = draft::TEMPLATES.map(|template| template.0))]
    template: Option<String>,
    /// Add this many cases to the suite that the skill has
    #[arg(long, value_name = "N", conflicts_with = "template", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    add: Option<usize>,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let (skill, overrides) = (Skill::load_one(&self.skill)?, self.models.overrides());
        let drafted = match &self.template {
            Some(kind) => draft::from_template(&skill, kind, &overrides)?,
            None => {
                let lab = self.models.lab(std::slice::from_ref(&skill), output)?;
                draft::with_model(
                    &lab,
                    &skill,
                    self.add.unwrap_or(USUAL_CASES),
                    self.add.is_some(),
                    &overrides,
                )
                .await?
            }
        };
        let mut page = Page::default();
        page.title(format!(
            "{}: {} and {}, for {}",
            drafted.name,
            plural(drafted.checks, "check"),
            plural(drafted.cases, "case"),
            text::usd(drafted.spent_usd)
        ));
        page.list(
            "",
            drafted
                .written
                .iter()
                .map(|file| format!("wrote {}", shell_path(file))),
        );
        page.command(
            "The suite is model-written. Read it and correct it, then:",
            &format!("skillrace run {}", shell_path(&skill.dir)),
        );
        output.page(&drafted, || page)
    }
}
