use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::flags::{self, ModelFlags, Tolerance};
use super::output::{Exit, Output};
use crate::eval::Evaluator;
use crate::file_io;
use crate::report;
use crate::{gate, verify};

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md, or a folder of skills
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<PathBuf>,
    /// Also grade a sample of one skill's real outputs, from a folder or a JSON Lines file
    #[arg(long, value_name = "PATH")]
    outputs: Option<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
    /// Write Markdown, for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    models: ModelFlags,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let selection = gate::select(&self.skills, None, None, None)?;
        flags::note_passed_over(selection.without_suite.len(), "suite", output);
        let mut skills = selection.skills;
        ensure!(
            self.outputs.is_none() || skills.len() <= 1,
            "--outputs are one skill's; name only that skill"
        );
        let lab = self.models.lab(&skills, output)?;
        skills.sort_by_cached_key(|skill| verify::last_verified(&lab.store, skill).unwrap_or(0));
        let bar = verify::bar(self.tolerance.points, skills.len());
        // Every skill is copied now, so that none changes while it waits for its turn.
        let evaluators: Vec<_> = skills
            .iter()
            .map(|skill| Evaluator::of(&lab, skill.clone()))
            .collect();

        let mut verified = Vec::new();
        let mut unverified = Vec::new();
        let mut failed = selection.unusable;
        for (skill, evaluator) in skills.iter().zip(evaluators) {
            let name = skill.name.clone();
            if lab.budget.has_refused() {
                unverified.push(name);
                continue;
            }
            let result = match evaluator {
                Ok(evaluator) => {
                    verify::verify(&lab, &evaluator, bar, self.outputs.as_deref()).await
                }
                Err(error) => Err(error),
            };
            match result {
                Ok(result) => verified.push(result),
                // Running out of budget is how a night's work on a large library ends.
                Err(_) if lab.budget.has_refused() && !verified.is_empty() => unverified.push(name),
                Err(error) => {
                    verify::give_up(&lab, skill, &format!("{error:#}"))?;
                    failed.push(gate::Unusable { name, error });
                }
            }
        }

        let mut exit = Exit::Done;
        let mut errors = Vec::new();
        let mut lines = unverified.clone();
        for gate::Unusable { name, error } in failed {
            errors.push(json!({"name": name, "error": format!("{error:#}")}));
            lines.push(format!("{name}: {error:#}"));
            unverified.push(name.clone());
            exit = exit.max(output.complain(&error.context(name)));
        }
        let value = json!({
            "spent_usd": lab.budget.spent_usd(),
            "skills": verified,
            "unverified": unverified,
            "errors": errors,
        });
        let page = || report::study::verified(&verified, &lines);
        output.page(&value, page)?;
        if let Some(file) = &self.markdown {
            file_io::write_file(file, page().markdown())?;
        }
        let has_drift = verified.iter().any(|skill| skill.drift);
        Ok(if has_drift { Exit::GateFailed } else { exit })
    }
}
