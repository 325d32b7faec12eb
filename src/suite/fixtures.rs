//! Copies of the files that cases bring, made when the suite is read. They may add up to more than
//! memory holds, so they are kept on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::file_io;
use crate::hash;

const MAX_FILE_MB: u64 = 20;

#[derive(Default)]
pub struct Fixtures {
    folder: Option<TempDir>,
    by_original: BTreeMap<PathBuf, Fixture>,
}

#[derive(Clone, Default)]
pub struct Fixture {
    pub digest: String,
    copy: PathBuf,
}

impl Fixtures {
    /// Copies the file at the real path `original`, unless it has been copied already.
    pub fn add(&mut self, original: &Path) -> Result<Fixture> {
        if let Some(fixture) = self.by_original.get(original) {
            return Ok(fixture.clone());
        }
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(TempDir::with_prefix("skillrace-")?),
        };
        let bytes = file_io::read_bytes(original, MAX_FILE_MB)?;
        let fixture = Fixture {
            digest: hash::hex([&bytes]),
            copy: folder.path().join(self.by_original.len().to_string()),
        };
        file_io::write_file(&fixture.copy, bytes)?;
        self.by_original.insert(original.into(), fixture.clone());
        Ok(fixture)
    }

    pub fn originals(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_original.keys()
    }
}

impl Fixture {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        file_io::read_bytes(&self.copy, MAX_FILE_MB)
    }
}
