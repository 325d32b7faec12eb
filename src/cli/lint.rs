use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::output::{Exit, Output};
use crate::file_io;
use crate::library::lint::{LintScope, Profile, Severity, TargetAgent, lint};
use crate::report;
use crate::settings::Settings;
use crate::skill::find;

#[derive(clap::Args)]
pub struct Args {
    /// Skills, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Use one agent's rules [default: the specification's, with every agent's keys]
    #[arg(long)]
    agent: Option<TargetAgent>,
    /// The production profile: 80 lines, a version, a changelog and four sections
    #[arg(long)]
    strict: bool,
    /// Rules to switch off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    off: Vec<String>,
    /// Leave out the skills in folders that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Also write the findings as SARIF, for GitHub's annotations
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// The mildest finding that fails
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: Severity,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        // If this run fails, an earlier run's findings must not pass for its own.
        if let Some(file) = self.sarif.as_ref().filter(|file| file.is_file()) {
            file_io::write_file(file, "")?;
        }
        let files = find::all(&self.paths)?;
        let here = std::env::current_dir()?;
        let first = here.join(&self.paths[0]);
        let settings = Settings::unchecked(&[&first.canonicalize().unwrap_or(first)])?;

        let mut glob_bases = vec![here.clone()];
        glob_bases.extend(settings.project_dir);
        glob_bases.extend(self.paths.iter().map(|path| here.join(path)));
        let mut settings = settings.lint;
        settings.off.extend(self.off);
        settings.exclude.extend(self.exclude);
        let scope = LintScope::new(&settings, glob_bases)?;
        let profile = Profile {
            agent: self.agent,
            is_strict: self.strict || settings.strict,
        };

        let skills = lint(&files, &profile, &scope);
        if let Some(file) = &self.sarif {
            file_io::write_file(file, format!("{:#}\n", report::sarif::lint(&skills, &here)))?;
        }
        let excluded = files.len() - skills.len();
        let tokens: usize = skills.iter().map(|skill| skill.description_tokens).sum();
        let result = json!({"skills": skills, "description_tokens": tokens, "excluded": excluded});
        output.page(&result, || report::lint::page(&skills, excluded))?;
        let mut findings = skills.iter().flat_map(|skill| &skill.findings);
        let has_failed = findings.any(|finding| finding.severity >= self.fail_on);
        Ok(Exit::unless(has_failed))
    }
}
