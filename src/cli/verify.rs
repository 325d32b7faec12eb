use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::flags::{self, ModelFlags};
use super::output::{Exit, Output};
use crate::report;
use crate::study::verify;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, or a folder of skills
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// Also grade a sample of one skill's real outputs, from a folder or a JSON Lines file
    #[arg(long, value_name = "PATH")]
    outputs: Option<PathBuf>,
    /// Write Markdown, for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let mut skills = flags::skills_with_suites(&self.skills, output)?;
        ensure!(
            self.outputs.is_none() || skills.len() == 1,
            "--outputs are one skill's; name only that skill"
        );
        let lab = self.models.lab(&skills, output)?;
        skills.sort_by_cached_key(|skill| verify::last_verified(&lab.store, skill).unwrap_or(0));
        let (mut verified, mut unverified, mut exit) = (Vec::new(), Vec::new(), Exit::Done);
        for skill in skills {
            let name = skill.name.clone();
            if lab.budget.has_refused() {
                unverified.push(name);
                continue;
            }
            match verify::verify(&lab, skill.clone(), self.outputs.as_deref()).await {
                Ok(result) => verified.push(result),
                // Running out of budget is how a night's work on a large library ends.
                Err(_) if lab.budget.has_refused() && !verified.is_empty() => unverified.push(name),
                Err(error) => {
                    verify::give_up(&lab, &skill, &format!("{error:#}"))?;
                    exit = exit.max(output.complain(&error.context(name.clone())));
                    unverified.push(name);
                }
            }
        }
        let value = json!({"spent_usd": lab.budget.spent_usd(), "skills": verified, "unverified": unverified});
        let page = || report::study::verified(&verified, &unverified);
        output.page(&value, page)?;
        self.markdown
            .iter()
            .try_for_each(|file| text::write_file(file, page().markdown()))?;
        Ok(if verified.iter().any(|skill| skill.drift) {
            Exit::GateFailed
        } else {
            exit
        })
    }
}
