//! Moves folders into the archive and out of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::ignored::IgnoredFiles;
use super::layout::{HIDDEN, NOTE, STAGING_PREFIX};
use super::log::{self, Move};
use super::record::{self, Merge, Record};
use crate::file_io;
use crate::library::curate::folder::{self, relative};
use crate::library::curate::plan::Umbrella;
use crate::model::budget::today;
use crate::process;
use crate::skill::find::ARCHIVE_DIR;
use crate::suite::SUITE_FILE;
use crate::workspace::tracking::Tracking;

/// Leaves room for a date, a number and `.json` in the 255 bytes that a file's name may have.
const MAX_NAME_BYTES: usize = 200;

pub struct Archive {
    pub(super) library: PathBuf,
    pub(super) dir: PathBuf,
    /// `None` outside git.
    tracking: Option<Tracking>,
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
            // A damaged repository must not stop a restore. Archiving stops at its inventory.
            tracking: Tracking::around(&library).unwrap_or(None),
            library,
            _lock: lock,
        };
        archive.settle()?;
        Ok(archive)
    }

    /// Finishes an archiving that was cut short, and undoes such a merge.
    pub fn settle(&self) -> Result<()> {
        for record in Record::all_in(&self.dir)? {
            let is_half_merged = record
                .merge
                .as_ref()
                .is_some_and(|merge| self.staging(merge).exists());
            if !self.dir.join(&record.folder).exists() {
                fs::remove_file(record.file_in(&self.dir))?;
            } else if is_half_merged {
                self.bring_back(&record, Move::Undo)?;
            } else {
                self.hide(&record)?;
            }
        }
        // A merge that was being built holds only copies.
        for path in file_io::children(&self.dir) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(STAGING_PREFIX) {
                fs::remove_dir_all(&path)?;
            }
        }
        Ok(())
    }

    fn ignored_files(&self) -> IgnoredFiles<'_> {
        IgnoredFiles {
            library: &self.library,
            archive: &self.dir,
            tracking: self.tracking.as_ref(),
        }
    }

    fn staging(&self, merge: &Merge) -> PathBuf {
        self.dir.join(format!("{STAGING_PREFIX}{}", merge.id))
    }

    /// The files in a skill's folder that must be hidden, if they can be.
    pub fn skill_files(&self, skill: &Path) -> Result<Vec<PathBuf>> {
        let source = self.library.join(skill);
        let mut files = Vec::new();
        for entry in folder::entries(&source).flatten() {
            if !entry.file_name().eq_ignore_ascii_case("skill.md") || entry.file_type().is_dir() {
                continue;
            }
            let hidden = entry.path().with_added_extension(HIDDEN);
            ensure!(
                !is_there(&hidden),
                "{} is in the way of archiving; rename it",
                hidden.display()
            );
            files.push(relative(&source, entry.path()));
        }
        Ok(files)
    }

    pub fn put_away(&self, skill: &Path, reason: &str) -> Result<()> {
        self.move_in(skill, reason, None)
    }

    pub(super) fn move_in(&self, skill: &Path, reason: &str, merge: Option<Merge>) -> Result<()> {
        let record = Record {
            format: record::FORMAT,
            folder: self.free_name(skill),
            origin: skill.to_owned(),
            time: Timestamp::now(),
            reason: reason.into(),
            skill_files: self.skill_files(skill)?,
            has_note: !is_there(&self.library.join(skill).join(NOTE)),
            merge,
        };
        self.move_as_recorded(&record)
            .with_context(|| format!("cannot archive {}", skill.display()))
    }

    fn move_as_recorded(&self, record: &Record) -> Result<()> {
        fs::create_dir_all(&self.dir)?;
        self.ignored_files().keep_in_archive(record)?;
        record.save_in(&self.dir)?;
        let source = self.library.join(&record.origin);
        fs::rename(source, self.dir.join(&record.folder))?;
        self.hide(record)?;
        log::add_move(&self.dir, Move::Archive, record)
    }

    fn free_name(&self, skill: &Path) -> String {
        let whole = skill.file_name().unwrap_or_default().to_string_lossy();
        let short = &whole[..whole.floor_char_boundary(MAX_NAME_BYTES)];
        let first_choice = format!("{}-{short}", today());
        let mut name = first_choice.clone();
        let mut number = 1;
        while is_there(&self.dir.join(&name)) || is_there(&self.dir.join(format!("{name}.json"))) {
            number += 1;
            name = format!("{first_choice}-{number}");
        }
        name
    }

    fn hide(&self, record: &Record) -> Result<()> {
        let folder = self.dir.join(&record.folder);
        for name in &record.skill_files {
            let file = folder.join(name);
            rename_if_there(&file, &file.with_added_extension(HIDDEN))?;
        }
        if record.has_note && !folder.join(NOTE).exists() {
            fs::write(folder.join(NOTE), record.note())?;
        }
        Ok(())
    }

    pub(super) fn ensure_free(&self, skill: &Path) -> Result<()> {
        let target = self.library.join(skill);
        ensure!(
            !is_there(&target),
            "{} exists, and restore never overwrites; move it away first",
            target.display()
        );
        Ok(())
    }

    pub(super) fn bring_back(&self, record: &Record, action: Move) -> Result<()> {
        self.ensure_free(&record.origin)?;
        // First, so that no kill can leave a restored skill that the curator does not know as one.
        log::add_move(&self.dir, action, record)?;
        let folder = self.dir.join(&record.folder);
        for name in &record.skill_files {
            let file = folder.join(name);
            rename_if_there(&file.with_added_extension(HIDDEN), &file)?;
        }
        if record.has_note && folder.join(NOTE).exists() {
            fs::remove_file(folder.join(NOTE))?;
        }
        let target = self.library.join(&record.origin);
        fs::create_dir_all(target.with_file_name(""))
            .and_then(|()| fs::rename(folder, &target))
            .with_context(|| format!("cannot restore {}", target.display()))?;
        fs::remove_file(record.file_in(&self.dir))?;
        Ok(())
    }

    /// Builds the merged skill, archives its parents, and only then moves it into the library.
    pub fn merge(&self, parents: &[&Path], umbrella: &Umbrella, reason: &str) -> Result<()> {
        let merge = Merge {
            id: format!("{:016x}", rand::random::<u64>()),
            into: umbrella.path.clone(),
            is_result: false,
        };
        let staging = self.staging(&merge);
        fs::create_dir_all(&staging)?;
        self.ignored_files().ignore_staging()?;
        for parent in parents {
            folder::carry_over(&self.library.join(parent), &staging)?;
        }
        self.ignored_files().keep_in_merge(parents, &staging)?;
        for parent in parents {
            self.move_in(parent, reason, Some(merge.clone()))?;
        }
        file_io::write_file(&staging.join(SUITE_FILE), &umbrella.suite)?;
        file_io::write_file(&staging.join("SKILL.md"), &umbrella.text)?;
        fs::rename(staging, self.library.join(&umbrella.path))?;
        log::add_merge(&self.dir, parents, &umbrella.path, reason)
    }
}

/// Even a dead link is.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn rename_if_there(from: &Path, to: &Path) -> Result<()> {
    if is_there(from) && !is_there(to) {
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
            files in prop::collection::btree_map(
                "([ab é]/){0,2}(SKILL\\.md|WHY-ARCHIVED\\.txt|[c-e.]{1,3}x)",
                (any::<Vec<u8>>(), 0o600..0o777_u32, any::<bool>()),
                0..8,
            ),
        ) {
            let library = tempfile::tempdir().unwrap();
            let skill = library.path().join("group/skill");
            file_io::write_file(&skill.join("skill.md"), "Body").unwrap();
            for (name, (bytes, mode, is_link)) in files {
                file_io::write_file(&skill.join(&name), bytes).unwrap();
                fs::set_permissions(skill.join(&name), PermissionsExt::from_mode(mode)).unwrap();
                if is_link {
                    symlink("../nowhere", skill.join(name + ".link")).unwrap();
                }
            }
            let before = folder::digest(&skill).unwrap();
            let archive = Archive::open(library.path()).unwrap();
            archive.put_away(Path::new("group/skill"), "unused").unwrap();
            for entry in folder::entries(library.path()) {
                prop_assert!(!entry.unwrap().file_name().eq_ignore_ascii_case("skill.md"));
            }
            archive.restore("skill").unwrap();
            prop_assert_eq!(folder::digest(&skill).unwrap(), before);
        }
    }
}
