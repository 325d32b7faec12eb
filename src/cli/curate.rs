use std::path::PathBuf;

use anyhow::Result;

use super::flags::ModelFlags;
use super::output::{Exit, Output};
use crate::library::curate::{self, Inventory, Plan, archive::Archive};
use crate::report::Page;
use crate::report::library::Curated;
use crate::settings::{CurateSettings, Settings};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of skills
    dir: PathBuf,
    /// Act, without asking about each skill
    #[arg(long)]
    apply: bool,
    /// Write the plan to a file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Use a saved plan in place of making one
    #[arg(long, value_name = "FILE", conflicts_with = "save")]
    plan: Option<PathBuf>,
    /// A folder of an agent's own skills, only read; may be repeated
    #[arg(long, value_name = "DIR")]
    bundled: Vec<PathBuf>,
    /// Idle days after which a skill is stale [default: 60]
    #[arg(long, value_name = "N")]
    stale_days: Option<u32>,
    /// Idle days after which it is archived [default: 120]
    #[arg(long, value_name = "N")]
    archive_days: Option<u32>,
    #[command(flatten)]
    models: ModelFlags,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The folder of skills
    dir: PathBuf,
    /// An archived skill, its folder in _archived, or the result of a merge
    name: String,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        let archive = self.apply.then(|| Archive::open(&self.dir)).transpose()?;
        let (settings, overrides) = (
            Settings::unchecked(&[&self.dir.canonicalize().unwrap_or_default()])?,
            self.models.overrides(),
        );
        let days = CurateSettings {
            stale_days: self.stale_days.or(settings.curate.stale_days),
            archive_days: self.archive_days.or(settings.curate.archive_days),
        };
        let plan: Plan = match &self.plan {
            Some(file) => text::json::read(file, 256)?,
            None => {
                let inventory = Inventory::take(&self.dir, &days, &self.bundled)?;
                let writer = [
                    &overrides.proposer,
                    &settings.proposer,
                    &overrides.model,
                    &settings.model,
                ]
                .into_iter()
                .find_map(Option::as_deref);
                let lab = writer
                    .filter(|name| *name != "none")
                    .map(|_| self.models.lab(&inventory.skills, output))
                    .transpose()?;
                curate::plan(inventory, &self.bundled, lab.as_ref()).await?
            }
        };
        self.save
            .iter()
            .try_for_each(|file| text::write_file(file, serde_json::to_string_pretty(&plan)?))?;
        self.save.iter().for_each(|file| {
            output
                .bars
                .say(&format!("the plan is in {}", file.display()))
        });
        if let Some(archive) = archive {
            // A Ctrl-C during the planning must be seen before anything moves.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            curate::apply(
                &plan,
                &Inventory::take(&self.dir, &days, &self.bundled)?,
                &archive,
            )?;
        }
        let curated = Curated::new(&plan, self.apply, output.bars.spent_usd());
        output.page(&curated, || curated.page())
    }
}

impl RestoreArgs {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let (result, mut page) = (
            Archive::open(&self.dir)?.restore(&self.name)?,
            Page::default(),
        );
        page.list(
            "Restored",
            result.restored.iter().map(|path| path.to_string_lossy()),
        );
        page.list(
            "Archived, since its merge is undone",
            result.archived.iter().map(|path| path.to_string_lossy()),
        );
        output.page(&result, || page)
    }
}
