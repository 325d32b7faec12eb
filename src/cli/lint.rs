use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::output::{Exit, Output};
use crate::library::lint::{Agent, Profile, Severity, lint};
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
    agent: Option<Agent>,
    /// The production profile: 80 lines, a version, a changelog and four sections
    #[arg(long)]
    strict: bool,
    /// Rules to switch off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    off: Vec<String>,
    /// The mildest finding that fails
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: Severity,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let files = find::all(&self.paths)?;
        let settings = Settings::unchecked(&[&self.paths[0].canonicalize()?])?.lint;
        let skills = lint(
            &files,
            &Profile {
                agent: self.agent,
                is_strict: self.strict || settings.strict,
                off: [self.off, settings.off].concat(),
            },
        )?;
        let tokens: usize = skills.iter().map(|skill| skill.description_tokens).sum();
        output.page(
            &json!({"skills": skills, "description_tokens": tokens}),
            || report::library::lint(&skills),
        )?;
        Ok(Exit::unless(
            skills
                .iter()
                .flat_map(|skill| &skill.findings)
                .any(|finding| finding.severity >= self.fail_on),
        ))
    }
}
