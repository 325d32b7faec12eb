use anyhow::Result;
use serde_json::json;

use super::flags::RunChoice;
use super::output::{Exit, Output};
use crate::optimize::merge::{MergeOptions, Merged, merge};
use crate::store::Store;
use crate::{settings, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunChoice,
    /// Raise the skill's minor version and add a changelog line
    #[arg(long)]
    bump: bool,
    /// Take the latest edits even if they measured worse, or no final test compared them
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let store = Store::open(&settings::home()?)?;
        let options = MergeOptions {
            raises_version: self.bump,
            force: self.force,
        };
        let mut merged: Vec<Merged> = Vec::new();
        let mut exit = Exit::Done;
        for skill in self.run.subjects(&store, output)? {
            match merge(&store, &skill, options) {
                Ok(result) => merged.push(result),
                Err(error) => exit = exit.max(output.complain(&error)),
            }
        }
        output.text(&json!({"skills": merged}), || {
            merged
                .iter()
                .map(|result| text::printable(&format!("{}: {}\n", result.name, result.message)))
                .collect()
        })?;
        let is_refused = merged.iter().any(|result| result.status.is_refusal());
        Ok(exit.max(Exit::unless(is_refused)))
    }
}
