//! A skill's whole folder, with links taken as links.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use crate::skill::is_apparatus;
use crate::text;

const MOST_FILE_MB: u64 = 1024;

pub fn entries(dir: &Path) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
    WalkDir::new(dir)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    Ok(match path.symlink_metadata()?.file_type() {
        kind if kind.is_symlink() => fs::read_link(path)?.into_os_string().into_encoded_bytes(),
        kind if kind.is_file() => text::read_bytes(path, MOST_FILE_MB)?,
        _ => Vec::new(),
    })
}

/// Changes with any name, byte, mode or link in the folder.
pub fn digest(dir: &Path) -> Result<String> {
    let line = |entry: Result<DirEntry, walkdir::Error>| {
        let entry = entry?;
        Ok(text::hash([
            entry
                .path()
                .strip_prefix(dir)?
                .as_os_str()
                .as_encoded_bytes(),
            &entry.path().symlink_metadata()?.mode().to_le_bytes(),
            &contents(entry.path())?,
        ]))
    };
    Ok(text::hash(
        entries(dir).map(line).collect::<Result<Vec<_>>>()?,
    ))
}

pub fn last_modified(dir: &Path) -> Option<Timestamp> {
    entries(dir)
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok())
        .max()
}

/// The text files near the top of the folder, and the real paths of its links.
pub fn texts_and_links(dir: &Path) -> (Vec<String>, Vec<PathBuf>) {
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0
            || entry
                .file_name()
                .to_str()
                .is_some_and(|name| !is_apparatus(name) && name != "node_modules")
    };
    let entries: Vec<DirEntry> = WalkDir::new(dir)
        .max_depth(3)
        .into_iter()
        .filter_entry(is_wanted)
        .flatten()
        .collect();
    let texts = entries
        .iter()
        .filter_map(|entry| text::read(entry.path(), 1).ok())
        .collect();
    (
        texts,
        entries
            .iter()
            .filter(|entry| entry.path_is_symlink())
            .filter_map(|entry| entry.path().canonicalize().ok())
            .collect(),
    )
}

/// Copies a parent's files into a merged skill, its evals under `evals/from-<name>`. Two different files of one name are an error.
pub fn carry_over(parent: &Path, merged: &Path) -> Result<()> {
    for entry in entries(parent) {
        let entry = entry?;
        let name = entry.path().strip_prefix(parent)?;
        let top = name.iter().next().unwrap_or_default().to_string_lossy();
        let target = match name.strip_prefix("evals") {
            Ok(inside) => merged
                .join("evals")
                .join(format!(
                    "from-{}",
                    parent.file_name().unwrap_or_default().display()
                ))
                .join(inside),
            Err(_) if top.eq_ignore_ascii_case("skill.md") || is_apparatus(&top) => continue,
            Err(_) => merged.join(name),
        };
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
