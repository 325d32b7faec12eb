use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::flags;
use super::output::{Exit, Output};
use crate::file_io;
use crate::optimize::RunReport;
use crate::report::{self, Page, html};
use crate::store::Store;
use crate::{settings, text};

#[derive(clap::Args)]
#[command(override_usage = "skillrace report <SKILL> [OPTIONS]")]
pub struct Args {
    /// A skill's folder or SKILL.md, or a folder of skills
    skill: PathBuf,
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
        let skills = flags::skills_having(
            &[self.skill],
            "run",
            |skill| RunReport::exists(&store, skill),
            output,
        )?;
        let stories: Vec<RunReport> = skills
            .iter()
            .map(|skill| RunReport::of(&store, skill))
            .collect::<Result<_>>()?;
        let mut value = json!({"spent_usd": stories.iter().map(|story| story.spent_usd).sum::<f64>(), "skills": stories});
        if let Some(file) = self.html {
            ensure!(
                stories.len() == 1,
                "--html shows one skill's run; name one of the {}",
                stories.len()
            );
            let file = file.unwrap_or_else(|| format!("{}-report.html", stories[0].name).into());
            file_io::write_file(&file, html::run(&store, &stories[0])?)?;
            value["html"] = json!(file);
            return output.text(&value, || {
                format!("{}\n", text::printable(&file.to_string_lossy()))
            });
        }
        let mut page = Page::default();
        for story in &stories {
            page.append(report::run::story(story, self.diffs));
        }
        self.markdown
            .iter()
            .flatten()
            .try_for_each(|file| file_io::write_file(file, page.markdown()))?;
        output.text(&value, || {
            if self.markdown == Some(None) {
                page.markdown()
            } else {
                page.terminal()
            }
        })
    }
}
