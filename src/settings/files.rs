//! Where settings files are, and how one is read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::file_io;
use crate::formats;

pub const FILE: &str = "skillrace.toml";
const MAX_FILE_MB: u64 = 1;

/// The folder of all per-user state.
pub fn home() -> Result<PathBuf> {
    let home = match std::env::var_os("SKILLRACE_HOME") {
        Some(stated) if !stated.is_empty() => PathBuf::from(stated),
        _ => dirs::home_dir()
            .context("there is no home folder; set SKILLRACE_HOME")?
            .join(".skillrace"),
    };
    Ok(std::path::absolute(home)?)
}

pub fn user_file() -> Result<PathBuf> {
    Ok(home()?.join(FILE))
}

/// The nearest project file in or above the first of `folders` that has one.
pub fn project_file(folders: &[&Path]) -> Result<Option<PathBuf>> {
    let user_file = user_file()?.canonicalize().ok();
    for folder in folders {
        // What stands before a `..` in a path does not lie above it.
        let ancestors = folder.ancestors().take_while(|it| !it.ends_with(".."));
        for above in ancestors.filter_map(|above| above.canonicalize().ok()) {
            let file = above.join(FILE);
            if file.is_file() && Some(&file) != user_file.as_ref() {
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}

/// A file that does not exist reads as an empty one.
pub fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let source = if file.exists() {
        file_io::read(file, MAX_FILE_MB)?
    } else {
        String::new()
    };
    formats::toml::parse(&source, file)
}
