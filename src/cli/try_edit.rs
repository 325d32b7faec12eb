use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::{ModelFlags, SuiteFlag};
use super::output::{Exit, Output};
use super::run::RaceFlags;
use crate::optimize::manual::{self, Attempt};
use crate::report;
use crate::skill::Skill;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, or a file of instructions
    skill: PathBuf,
    /// The edit's hypothesis. Without it, the current failures are shown
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// Take the edited skill from this file, not from its folder
    #[arg(long, value_name = "FILE", requires = "message")]
    from: Option<PathBuf>,
    /// A check that the edit should mend; may be repeated
    #[arg(long, value_name = "NAME", requires = "message")]
    check: Vec<String>,
    /// Close the series with one test on the sealed cases
    #[arg(long, conflicts_with_all = ["message", "fresh"])]
    finish: bool,
    #[command(flatten)]
    suite: SuiteFlag,
    #[command(flatten)]
    race: RaceFlags,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(mut self, output: &Output) -> Result<Exit> {
        let skill = Skill::load_one(&self.skill)?.with_suite(self.suite.file.as_deref());
        let text = self
            .from
            .map(|file| Skill::load(&file))
            .transpose()?
            .map(|edited| edited.text);
        let skills = std::slice::from_ref(&skill);
        let mut options = self.race.options();
        options.is_manual = true;
        options.limits = self.models.keep_limits(skills, !options.fresh, output)?;
        let lab = self.models.lab(skills, output)?;
        if self.finish {
            let finished = manual::finish(&lab, skill, &options).await?;
            return output.page(
                &json!({"spent_usd": finished.spent_usd, "skills": [finished]}),
                || report::run::page(&finished, false),
            );
        }
        let attempt = self.message.map(|hypothesis| Attempt {
            hypothesis,
            targets: self.check,
            text,
        });
        let series = manual::advance(&lab, skill, &options, attempt).await?;
        output.page(&series, || report::run::series(&series))
    }
}
