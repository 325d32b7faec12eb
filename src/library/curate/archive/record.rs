//! What is needed to bring an archived folder back. It is stored beside it, as `<folder>.json`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::file_io;
use crate::formats;

pub const FORMAT: u32 = 1;
const MAX_RECORD_MB: u64 = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub folder: String,
    pub origin: PathBuf,
    pub time: Timestamp,
    pub reason: String,
    pub skill_files: Vec<PathBuf>,
    /// The note in the folder is ours, and not a file of the skill's with the same name.
    pub has_note: bool,
    /// The merge that it went into, or whose result it is.
    pub merge: Option<Merge>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Merge {
    pub id: String,
    pub into: PathBuf,
    pub is_result: bool,
}

impl Record {
    /// The oldest first.
    pub fn all_in(archive: &Path) -> Result<Vec<Self>> {
        let mut records: Vec<Self> = file_io::children(archive)
            .iter()
            .filter(|file| file.extension().is_some_and(|ending| ending == "json"))
            .filter_map(|file| formats::json::read(file, MAX_RECORD_MB).ok())
            .collect();
        for record in &records {
            record.validate()?;
        }
        records.sort_by_key(|record| record.time);
        Ok(records)
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            self.format <= FORMAT,
            "{} was archived by a newer skillrace; upgrade skillrace",
            self.folder
        );
        let mut paths = vec![Path::new(&self.folder), &self.origin];
        paths.extend(self.skill_files.iter().map(PathBuf::as_path));
        paths.extend(self.merge.iter().map(|merge| merge.into.as_path()));
        let mut parts = paths.into_iter().flat_map(Path::components);
        ensure!(
            parts.all(|part| matches!(part, Component::Normal(_))),
            "the record of {} names a path outside the library",
            self.folder
        );
        Ok(())
    }

    pub fn file_in(&self, archive: &Path) -> PathBuf {
        archive.join(format!("{}.json", self.folder))
    }

    /// Whole or not at all.
    pub fn save_in(&self, archive: &Path) -> Result<()> {
        let draft = archive.join(".record");
        let mut file = File::create(&draft)?;
        file.write_all(serde_json::to_string_pretty(self)?.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, self.file_in(archive))?;
        Ok(())
    }

    /// The merge that took this skill's place.
    pub fn merged_into(&self) -> Option<&Merge> {
        self.merge.as_ref().filter(|merge| !merge.is_result)
    }

    /// Whether this is a merged skill that was archived when its merge was undone.
    pub fn is_undone_result(&self) -> bool {
        self.merge.as_ref().is_some_and(|merge| merge.is_result)
    }

    /// For a person who comes across the folder.
    pub fn note(&self) -> String {
        let mut note = format!("Archived from {}: {}\n", self.origin.display(), self.reason);
        if let Some(merge) = self.merged_into() {
            note += &format!("Merged into {}.\n", merge.into.display());
        }
        note + "`skillrace restore` brings it back.\n"
    }
}
