//! YAML 1.2, as agents read it: `no` is a word, not a boolean.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::file_io;

const MAX_FILE_MB: u64 = 64;

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(Box::new)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let source = file_io::read(path, MAX_FILE_MB)?;
    parse(&source).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line());
        anyhow!("{}:{line}: {error}", path.display())
    })
}
