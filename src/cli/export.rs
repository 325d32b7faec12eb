use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::output::{Exit, Output};
use crate::export;
use crate::formats;
use crate::settings;
use crate::skill::Skill;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// A skill's folder or SKILL.md
    skill: PathBuf,
    /// Print CSV, with a row for each check, in place of JSON Lines
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Every stored rollout, not only the latest command's
    #[arg(long)]
    all: bool,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let skill = Skill::load_one(&self.skill)?;
        let store = Store::open(&settings::home()?)?;
        let jobs = export::jobs(&store, &skill, self.all)?;
        if output.is_json {
            let mut rows = Vec::new();
            export::each_object(&store, &skill, &jobs, |row| {
                rows.push(row);
                Ok(())
            })?;
            return output.text(&json!({"rollouts": rows}), String::new);
        }
        if self.csv {
            return output.stream(|out| export::write_csv(&store, &skill, &jobs, out));
        }
        output.stream(|out| {
            export::each_object(&store, &skill, &jobs, |row| {
                Ok(formats::json::write_line(out, &row)?)
            })
        })
    }
}
