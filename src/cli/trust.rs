use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::output::{Exit, Output};
use crate::report;
use crate::settings::{self, trust};

#[derive(clap::Args)]
pub struct Args {
    /// A folder in the project
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let file = settings::project_file(&[&self.dir.canonicalize().unwrap_or_default()])?;
        let file = file.with_context(|| {
            format!(
                "there is no {} in or above {}",
                settings::FILE,
                self.dir.display()
            )
        })?;
        let granted = trust::grant(&file)?;
        let result = json!({"file": file, "granted": granted});
        output.page(&result, || report::trust::page(&file, &granted))
    }
}
