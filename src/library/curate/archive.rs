//! `_archived/`. A record is written before a folder moves, and every step is a rename, so a kill loses nothing and
//! the next command can finish or undo what was under way.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inventory::is_pinned;
use super::{Umbrella, folder};
use crate::model::budget::today;
use crate::process;
use crate::skill::Skill;
use crate::skill::find::{self, ARCHIVE_DIR};
use crate::suite::SUITE_FILE;
use crate::text;

const FORMAT: u32 = 1;
const NOTE: &str = "WHY-ARCHIVED.txt";
const LOG: &str = "curator-log.jsonl";
/// Added to each `SKILL.md`, so that agents which scan subfolders do not load it.
const HIDDEN: &str = "archived";

/// Stored beside the archived folder, as `<folder>.json`.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    format: u32,
    folder: String,
    origin: PathBuf,
    time: Timestamp,
    reason: String,
    skill_files: Vec<PathBuf>,
    has_note: bool,
    /// The merge that it went into, or whose result it is.
    merge: Option<Merge>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Merge {
    id: String,
    into: PathBuf,
    is_result: bool,
}

#[derive(Serialize)]
pub struct Restored {
    pub restored: Vec<PathBuf>,
    /// The result of a merge that was undone.
    pub archived: Option<PathBuf>,
}

pub struct Archive {
    library: PathBuf,
    dir: PathBuf,
    _lock: File,
}

impl Archive {
    /// Takes the library's lock, and settles whatever a killed command left half done.
    pub fn open(library: &Path) -> Result<Self> {
        let library = library.canonicalize().with_context(|| {
            format!(
                "{} does not exist; name a folder of skills",
                library.display()
            )
        })?;
        let lock = process::lock(File::open(&library)?).with_context(|| {
            format!(
                "another skillrace is working on {}; wait for it",
                library.display()
            )
        })?;
        let archive = Self {
            dir: library.join(ARCHIVE_DIR),
            library,
            _lock: lock,
        };
        archive.settle().map(|()| archive)
    }

    /// Finishes an archiving that was cut short, and undoes such a merge.
    pub fn settle(&self) -> Result<()> {
        for record in self.records()? {
            let is_half_merged = record
                .merge
                .as_ref()
                .is_some_and(|merge| self.staging(&merge.id).exists());
            match (self.dir.join(&record.folder).exists(), is_half_merged) {
                (false, _) => fs::remove_file(self.record_file(&record))?,
                (true, true) => self.bring_back(&record)?,
                (true, false) => self.hide(&record)?,
            }
        }
        // A merge that was being built holds only copies.
        let mut leftovers = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(".merging-"));
        Ok(leftovers.try_for_each(|entry| fs::remove_dir_all(entry.path()))?)
    }

    /// The oldest first.
    fn records(&self) -> Result<Vec<Record>> {
        let files = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut records: Vec<Record> = files
            .filter(|file| {
                file.extension()
                    .is_some_and(|extension| extension == "json")
            })
            .filter_map(|file| text::json::read(&file, 16).ok())
            .collect();
        for record in &records {
            ensure!(
                record.format <= FORMAT,
                "{} was archived by a newer skillrace; upgrade skillrace",
                record.folder
            );
            let paths = [Path::new(&record.folder), &record.origin]
                .into_iter()
                .chain(record.skill_files.iter().map(PathBuf::as_path))
                .chain(record.merge.iter().map(|merge| merge.into.as_path()));
            ensure!(
                paths
                    .flat_map(Path::components)
                    .all(|part| matches!(part, Component::Normal(_))),
                "the record of {} names a path outside the library",
                record.folder
            );
        }
        records.sort_by_key(|record| record.time);
        Ok(records)
    }

    fn record_file(&self, record: &Record) -> PathBuf {
        self.dir.join(format!("{}.json", record.folder))
    }

    fn staging(&self, id: &str) -> PathBuf {
        self.dir.join(format!(".merging-{id}"))
    }

    /// The files in a skill's folder that must be hidden, if they can be.
    pub fn skill_files(&self, skill: &Path) -> Result<Vec<PathBuf>> {
        let source = self.library.join(skill);
        let files = folder::entries(&source).flatten().filter(|entry| {
            entry.file_name().eq_ignore_ascii_case("skill.md") && !entry.file_type().is_dir()
        });
        let checked = |entry: walkdir::DirEntry| {
            let hidden = entry.path().with_added_extension(HIDDEN);
            ensure!(
                hidden.symlink_metadata().is_err(),
                "{} is in the way of archiving; rename it",
                hidden.display()
            );
            Ok(super::relative(&source, entry.path()))
        };
        files.map(checked).collect()
    }

    pub fn put_away(&self, skill: &Path, reason: &str) -> Result<()> {
        self.move_in(skill, reason, None)
    }

    fn move_in(&self, skill: &Path, reason: &str, merge: Option<Merge>) -> Result<()> {
        let (source, name) = (
            self.library.join(skill),
            format!(
                "{}-{}",
                today(),
                skill.file_name().unwrap_or_default().display()
            ),
        );
        let mut names = [name.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}-{number}")));
        let is_free = |name: &String| {
            ["", ".json"].iter().all(|suffix| {
                self.dir
                    .join(format!("{name}{suffix}"))
                    .symlink_metadata()
                    .is_err()
            })
        };
        let skill_files = self.skill_files(skill)?;
        let (folder, has_note) = (
            names.find(is_free).unwrap_or_default(),
            source.join(NOTE).symlink_metadata().is_err(),
        );
        let record = Record {
            format: FORMAT,
            folder,
            origin: skill.to_owned(),
            time: Timestamp::now(),
            reason: reason.into(),
            skill_files,
            has_note,
            merge,
        };

        fs::create_dir_all(&self.dir)?;
        let mut file = File::create(self.dir.join(".record"))?;
        file.write_all(serde_json::to_string_pretty(&record)?.as_bytes())
            .and_then(|()| file.sync_all())?;
        fs::rename(self.dir.join(".record"), self.record_file(&record))?;
        fs::rename(&source, self.dir.join(&record.folder))
            .with_context(|| format!("cannot move {}", source.display()))?;
        self.hide(&record)?;
        self.log("archive", &record)
    }

    fn hide(&self, record: &Record) -> Result<()> {
        let folder = self.dir.join(&record.folder);
        for file in record.skill_files.iter().map(|file| folder.join(file)) {
            rename_if_there(&file, &file.with_added_extension(HIDDEN))?;
        }
        if record.has_note && !folder.join(NOTE).exists() {
            let into = record
                .merge
                .iter()
                .filter(|merge| !merge.is_result)
                .map(|merge| format!("Merged into {}.\n", merge.into.display()))
                .collect::<String>();
            fs::write(
                folder.join(NOTE),
                format!(
                    "Archived from {}: {}\n{into}`skillrace restore` brings it back.\n",
                    record.origin.display(),
                    record.reason
                ),
            )?;
        }
        Ok(())
    }

    fn bring_back(&self, record: &Record) -> Result<()> {
        let (folder, target) = (
            self.dir.join(&record.folder),
            self.library.join(&record.origin),
        );
        ensure!(
            target.symlink_metadata().is_err(),
            "{} exists, and restore never overwrites; move it away first",
            target.display()
        );
        for file in record.skill_files.iter().map(|file| folder.join(file)) {
            rename_if_there(&file.with_added_extension(HIDDEN), &file)?;
        }
        if record.has_note && folder.join(NOTE).exists() {
            fs::remove_file(folder.join(NOTE))?;
        }
        fs::create_dir_all(target.with_file_name(""))?;
        fs::rename(folder, target)?;
        fs::remove_file(self.record_file(record))?;
        self.log("restore", record)
    }

    /// Builds the merged skill, archives its parents, and only then moves it into the library.
    pub fn merge(&self, parents: &[&Path], umbrella: &Umbrella, reason: &str) -> Result<()> {
        let merge = Merge {
            id: format!("{:016x}", rand::random::<u64>()),
            into: umbrella.path.clone(),
            is_result: false,
        };
        let staging = self.staging(&merge.id);
        fs::create_dir_all(&staging)?;
        parents
            .iter()
            .try_for_each(|parent| folder::carry_over(&self.library.join(parent), &staging))?;
        parents
            .iter()
            .try_for_each(|parent| self.move_in(parent, reason, Some(merge.clone())))?;
        text::write_file(&staging.join(SUITE_FILE), &umbrella.suite)?;
        text::write_file(&staging.join("SKILL.md"), &umbrella.text)?;
        fs::rename(staging, self.library.join(&umbrella.path))?;
        self.append_to_log(json!({"time": Timestamp::now(), "action": "merge", "skills": parents, "into": umbrella.path, "reason": reason}))
    }

    /// Brings back the skill last archived under `name`. If it was merged, or `name` is a merge's result, the merge is
    /// undone: the result is archived, with any later edits, and all its parents return.
    pub fn restore(&self, name: &str) -> Result<Restored> {
        let mut archived = None;
        let (records, name) = (self.records()?, name.trim_end_matches('/'));
        let is_called = |path: &Path| !name.is_empty() && path.ends_with(name);
        let is_result =
            |record: &Record| record.merge.as_ref().is_some_and(|merge| merge.is_result);
        let named = records.iter().filter(|record| {
            record.folder == name
                || is_called(&record.origin)
                || record
                    .merge
                    .as_ref()
                    .is_some_and(|merge| is_called(&merge.into))
        });
        let record = named
            .max_by_key(|record| (!is_result(record), record.time))
            .with_context(|| {
                let names: Vec<&str> = records
                    .iter()
                    .map(|record| record.folder.as_str())
                    .collect();
                format!(
                    "nothing named `{name}` is archived in {}; it holds: {}",
                    self.library.display(),
                    if names.is_empty() {
                        "nothing".into()
                    } else {
                        text::one_line(&names.join(", "), 600)
                    }
                )
            })?;
        let Some(merge) = record.merge.as_ref().filter(|merge| !merge.is_result) else {
            return self.bring_back(record).map(|()| Restored {
                restored: vec![record.origin.clone()],
                archived,
            });
        };
        let (results, parents): (Vec<&Record>, Vec<&Record>) = records
            .iter()
            .filter(|other| {
                other
                    .merge
                    .as_ref()
                    .is_some_and(|other| other.id == merge.id)
            })
            .partition(|other| is_result(other));
        if let Some(taken) = parents.iter().find(|parent| {
            parent.origin != merge.into
                && self.library.join(&parent.origin).symlink_metadata().is_ok()
        }) {
            anyhow::bail!(
                "{} exists, and restore never overwrites; move it away first",
                taken.origin.display()
            );
        }
        let result = self.library.join(&merge.into);
        if results.is_empty() && result.exists() {
            let is_pinned = find::skill_file(&result)
                .and_then(|file| Skill::read(&file).ok())
                .is_some_and(|skill| is_pinned(&skill));
            ensure!(
                !is_pinned,
                "undoing the merge would archive {}, which is pinned; unpin it or move it away first",
                merge.into.display()
            );
            archived = Some(merge.into.clone());
            self.move_in(
                &merge.into,
                "its merge was undone",
                Some(Merge {
                    is_result: true,
                    ..merge.clone()
                }),
            )?;
        }
        let restored = parents
            .into_iter()
            .map(|parent| self.bring_back(parent).map(|()| parent.origin.clone()))
            .collect::<Result<_>>()?;
        Ok(Restored { restored, archived })
    }

    fn log(&self, action: &str, record: &Record) -> Result<()> {
        self.append_to_log(json!({"time": Timestamp::now(), "action": action, "skills": [record.origin], "folder": record.folder, "reason": record.reason}))
    }

    fn append_to_log(&self, entry: serde_json::Value) -> Result<()> {
        Ok(OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.dir.join(LOG))?
            .write_all(format!("{entry}\n").as_bytes())?)
    }
}

fn rename_if_there(from: &Path, to: &Path) -> Result<()> {
    if from.symlink_metadata().is_ok() && to.symlink_metadata().is_err() {
        fs::rename(from, to).with_context(|| format!("cannot rename {}", from.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::seeded() })]

        #[test]
        fn a_restored_folder_has_the_same_bytes_modes_and_links(
            files in prop::collection::btree_map("([ab é]/){0,2}(SKILL\\.md|WHY-ARCHIVED\\.txt|[c-e.]{1,3}x)", (any::<Vec<u8>>(), 0o600..0o777_u32, any::<bool>()), 0..8),
        ) {
            let library = tempfile::tempdir().unwrap();
            let skill = library.path().join("group/skill");
            text::write_file(&skill.join("skill.md"), "Body").unwrap();
            for (name, (bytes, mode, is_link)) in files {
                text::write_file(&skill.join(&name), bytes).unwrap();
                fs::set_permissions(skill.join(&name), PermissionsExt::from_mode(mode)).unwrap();
                if is_link {
                    symlink("../nowhere", skill.join(name + ".link")).unwrap();
                }
            }
            let before = folder::digest(&skill).unwrap();
            Archive::open(library.path()).unwrap().put_away(Path::new("group/skill"), "unused").unwrap();
            prop_assert!(!folder::entries(library.path()).any(|entry| entry.unwrap().file_name().eq_ignore_ascii_case("skill.md")));
            Archive::open(library.path()).unwrap().restore("skill").unwrap();
            prop_assert_eq!(folder::digest(&skill).unwrap(), before);
        }
    }
}
