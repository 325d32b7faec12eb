//! A skill's whole folder, with links taken as links.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use crate::file_io;
use crate::hash;
use crate::skill::{find, is_apparatus};

const MAX_FILE_MB: u64 = 1024;
const MAX_TEXT_MB: u64 = 1;
/// How deep "near the top" of a folder goes.
const MAX_SHALLOW_DEPTH: usize = 3;

pub fn entries(dir: &Path) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
    WalkDir::new(dir)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    Ok(match path.symlink_metadata()?.file_type() {
        kind if kind.is_symlink() => fs::read_link(path)?.into_os_string().into_encoded_bytes(),
        kind if kind.is_file() => file_io::read_bytes(path, MAX_FILE_MB)?,
        _ => Vec::new(),
    })
}

/// Changes with any name, byte, mode or link in the folder.
pub fn digest(dir: &Path) -> Result<String> {
    let mut hashes = Vec::new();
    for entry in entries(dir) {
        let path = entry?.into_path();
        let name = path.strip_prefix(dir)?.as_os_str().as_encoded_bytes();
        let mode = path.symlink_metadata()?.mode().to_le_bytes();
        hashes.push(hash::hex([name, &mode, &contents(&path)?]));
    }
    Ok(hash::hex(hashes))
}

/// `path` from `dir`, or as it is if it lies elsewhere.
pub fn relative(dir: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(dir).unwrap_or(path).to_owned()
}

pub fn modified(path: &Path) -> Option<Timestamp> {
    Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()
}

/// When the newest file at or under `path` was written.
pub fn last_modified(path: &Path) -> Option<Timestamp> {
    newest_file(WalkDir::new(path))
}

/// As [`last_modified`], for a folder that may be huge.
pub fn last_modified_near_top(dir: &Path) -> Option<Timestamp> {
    newest_file(WalkDir::new(dir).max_depth(MAX_SHALLOW_DEPTH + 1))
}

fn newest_file(walk: WalkDir) -> Option<Timestamp> {
    walk.into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| modified(entry.path()))
        .max()
}

/// The text files near the top of a skill.
pub fn texts(dir: &Path) -> Vec<String> {
    own_entries(dir)
        .filter(|entry| entry.depth() <= MAX_SHALLOW_DEPTH)
        .filter_map(|entry| file_io::read(entry.path(), MAX_TEXT_MB).ok())
        .collect()
}

/// The real paths that a skill's links lead to.
pub fn link_targets(dir: &Path) -> Vec<PathBuf> {
    own_entries(dir)
        .filter(DirEntry::path_is_symlink)
        .filter_map(|entry| entry.path().canonicalize().ok())
        .collect()
}

/// What a skill's folder holds, apart from its evals and any skills nested in it.
fn own_entries(dir: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let walk = WalkDir::new(dir).min_depth(1).into_iter();
    walk.filter_entry(is_own).flatten()
}

fn is_own(entry: &DirEntry) -> bool {
    let path = entry.path();
    let is_foreign_folder = entry.file_type().is_dir()
        && (find::is_passed_over(path) || find::skill_file(path).is_some());
    !is_foreign_folder && !is_apparatus(&entry.file_name().to_string_lossy())
}

/// Where the file `name` of a parent goes in a merged skill, if it goes there at all.
pub fn carried_name(parent: &Path, name: &Path) -> Option<PathBuf> {
    if let Ok(inside) = name.strip_prefix("evals") {
        let mut folder = OsString::from("evals/from-");
        folder.push(parent.file_name().unwrap_or_default());
        return Some(Path::new(&folder).iter().chain(inside).collect());
    }
    let top = name.iter().next().unwrap_or_default().to_string_lossy();
    if top.eq_ignore_ascii_case("skill.md") || is_apparatus(&top) {
        return None;
    }
    Some(name.to_owned())
}

/// Copies a parent's files into a merged skill. Two different files of one name are an error.
pub fn carry_over(parent: &Path, merged: &Path) -> Result<()> {
    for entry in entries(parent) {
        let entry = entry?;
        let name = entry.path().strip_prefix(parent)?;
        let Some(new_name) = carried_name(parent, name) else {
            continue;
        };
        let target = merged.join(new_name);
        if let Ok(present) = target.symlink_metadata() {
            ensure!(
                present.file_type() == entry.path().symlink_metadata()?.file_type()
                    && contents(&target)? == contents(entry.path())?,
                "they have different files named {}",
                name.display()
            );
        } else if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.path_is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
