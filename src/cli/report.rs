use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use super::flags::RunChoice;
use super::output::{Exit, Output};
use crate::file_io;
use crate::optimize::RunReport;
use crate::report::{self, Page, html};
use crate::store::Store;
use crate::{settings, text};

#[derive(clap::Args)]
#[command(override_usage = "skillrace report <SKILL> [OPTIONS]")]
pub struct Args {
    #[command(flatten)]
    run: RunChoice,
    /// Print Markdown, or write it to a file
    #[arg(long, value_name = "FILE")]
    markdown: Option<Option<PathBuf>>,
    /// Write one self-contained page [default: NAME-report.html]
    #[arg(long, value_name = "FILE", conflicts_with = "markdown")]
    html: Option<Option<PathBuf>>,
    /// Show every iteration's diff, dropped ones too
    #[arg(long)]
    diffs: bool,
}

impl Args {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let store = Store::open(&settings::home()?)?;
        let mut reports = Vec::new();
        for skill in self.run.subjects(&store, output)? {
            reports.push(RunReport::of(&store, &skill)?);
        }
        let spent_usd: f64 = reports.iter().map(|report| report.spent_usd).sum();
        let mut value = json!({"spent_usd": spent_usd, "skills": reports});
        if let Some(file) = self.html {
            let [report] = &reports[..] else {
                bail!(
                    "--html shows one skill's run; name one of the {}",
                    reports.len()
                );
            };
            let file = file.unwrap_or_else(|| format!("{}-report.html", report.name).into());
            file_io::write_file(&file, html::run(&store, report)?)?;
            value["html"] = json!(file);
            return output.text(&value, || text::printable(&file.to_string_lossy()) + "\n");
        }
        let mut page = Page::default();
        for report in &reports {
            page.append(report::run::page(report, self.diffs));
        }
        if let Some(Some(file)) = &self.markdown {
            file_io::write_file(file, page.markdown())?;
        }
        output.text(&value, || match self.markdown {
            Some(None) => page.markdown(),
            _ => page.terminal(),
        })
    }
}
