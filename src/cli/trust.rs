use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::output::{Exit, Output};
use crate::report::Page;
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
        let (granted, mut page) = (trust::grant(&file)?, Page::default());
        page.text(format!(
            "{} {}",
            file.display(),
            if granted.is_empty() {
                "asks for nothing that needs trust."
            } else {
                "may now:"
            }
        ))
        .list("", &granted);
        output.page(&json!({"file": file, "granted": granted}), || page)
    }
}
