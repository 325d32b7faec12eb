use std::path::PathBuf;

use anyhow::Result;

use super::flags::ModelFlags;
use super::output::{Exit, Output};
use crate::file_io;
use crate::formats;
use crate::library::curate::{self, CurationPlan, Inventory, archive::Archive};
use crate::report::{self, curate::Curated};
use crate::settings::{CurateSettings, NO_PROPOSER, Settings};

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
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Bring back every archived skill, and undo every merge
    #[arg(long, conflicts_with = "name")]
    all: bool,
}

impl Args {
    pub async fn execute(self, output: &Output) -> Result<Exit> {
        // The archive holds the library's lock, so it is opened before anything is read.
        let archive = if self.apply {
            Some(Archive::open(&self.dir)?)
        } else {
            None
        };
        let settings = Settings::unchecked(&[&self.dir.canonicalize().unwrap_or_default()])?;
        let days = CurateSettings {
            stale_days: self.stale_days.or(settings.curate.stale_days),
            archive_days: self.archive_days.or(settings.curate.archive_days),
        };
        let plan: CurationPlan = match &self.plan {
            Some(file) => formats::json::read(file, 256)?,
            None => self.make_plan(&settings, &days, output).await?,
        };
        if let Some(file) = &self.save {
            file_io::write_file(file, serde_json::to_string_pretty(&plan)?)?;
            let notice = format!("the plan is in {}", file.display());
            output.bars.say(&notice);
        }
        if let Some(archive) = archive {
            // A Ctrl-C during the planning must be seen before anything moves.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            let inventory = Inventory::take(&self.dir, &days, &self.bundled)?;
            curate::apply(&plan, &inventory, &archive)?;
        }
        let curated = Curated::new(&plan, self.apply, output.bars.spent_usd());
        output.page(&curated, || curated.page())
    }

    async fn make_plan(
        &self,
        settings: &Settings,
        days: &CurateSettings,
        output: &Output,
    ) -> Result<CurationPlan> {
        let inventory = Inventory::take(&self.dir, days, &self.bundled)?;
        let overrides = self.models.overrides();
        let choices = [
            &overrides.proposer,
            &settings.proposer,
            &overrides.model,
            &settings.model,
        ];
        let lab = match choices.into_iter().find_map(Option::as_deref) {
            None | Some(NO_PROPOSER) => None,
            Some(_) => Some(self.models.lab(&inventory.skills, output)?),
        };
        curate::plan(inventory, &self.bundled, lab.as_ref()).await
    }
}

impl RestoreArgs {
    pub fn execute(self, output: &Output) -> Result<Exit> {
        let archive = Archive::open(&self.dir)?;
        let result = match &self.name {
            Some(name) => archive.restore(name)?,
            None => archive.restore_all()?,
        };
        output.page(&result, || report::restore::page(&result))?;
        if result.left.is_empty() {
            Ok(Exit::Done)
        } else {
            Ok(Exit::BadInput)
        }
    }
}
