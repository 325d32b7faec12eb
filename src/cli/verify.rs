use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::flags::{self, ModelFlags, Tolerance};
use super::output::{Exit, Output};
use crate::eval::{Allowance, Evaluator, Lab};
use crate::file_io;
use crate::gate::{self, Unusable};
use crate::report;
use crate::skill::Skill;
use crate::verify::{self, Verified};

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

/// What became of each skill.
#[derive(Default)]
struct Sweep {
    verified: Vec<Verified>,
    /// The names of those that the budget did not reach.
    postponed: Vec<String>,
    failed: Vec<Unusable>,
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
        let allowance = Allowance {
            is_unattended: true,
            ..self.models.allowance()
        };
        let lab = self.models.lab_with(&skills, allowance, output)?;
        skills.sort_by_cached_key(|skill| verify::last_verified(&lab.store, skill).unwrap_or(0));
        let sweep = self.verify_each(&lab, &skills).await?;

        let mut exit = Exit::Done;
        let mut errors = Vec::new();
        let mut unverified = sweep.postponed.clone();
        let mut explained = sweep.postponed;
        for Unusable { name, error } in selection.unusable.into_iter().chain(sweep.failed) {
            errors.push(json!({"name": name, "error": format!("{error:#}")}));
            explained.push(format!("{name}: {error:#}"));
            unverified.push(name.clone());
            let own_exit = output.complain(&error.context(name));
            exit = exit.max(own_exit);
        }
        let result = json!({
            "spent_usd": lab.budget.spent_usd(),
            "skills": sweep.verified,
            "unverified": unverified,
            "errors": errors,
        });
        let page = report::verify::page(&sweep.verified, &explained);
        output.text(&result, || page.terminal())?;
        if let Some(file) = &self.markdown {
            file_io::write_file(file, page.markdown())?;
        }
        let has_drift = sweep.verified.iter().any(|skill| skill.measured.drift);
        Ok(if has_drift { Exit::GateFailed } else { exit })
    }

    async fn verify_each(&self, lab: &Lab, skills: &[Skill]) -> Result<Sweep> {
        let bar = verify::bar(self.tolerance.points, skills.len());
        // Every skill is copied now, so that none changes while it waits for its turn.
        let evaluators: Vec<Result<Evaluator>> = skills
            .iter()
            .map(|skill| Evaluator::of(lab, skill.clone()))
            .collect();
        let mut sweep = Sweep::default();
        for (skill, evaluator) in skills.iter().zip(evaluators) {
            let name = skill.name.clone();
            if lab.budget.has_refused() {
                sweep.postponed.push(name);
                continue;
            }
            let result = match evaluator {
                Ok(evaluator) => {
                    verify::verify(lab, &evaluator, bar, self.outputs.as_deref()).await
                }
                Err(error) => Err(error),
            };
            match result {
                Ok(verified) => sweep.verified.push(verified),
                // Running out of budget is how a night's work on a large library ends.
                Err(_) if lab.budget.has_refused() && !sweep.verified.is_empty() => {
                    sweep.postponed.push(name);
                }
                Err(error) => {
                    verify::give_up(lab, skill, &format!("{error:#}"))?;
                    sweep.failed.push(Unusable { name, error });
                }
            }
        }
        Ok(sweep)
    }
}
