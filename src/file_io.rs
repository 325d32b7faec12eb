//! Reads and writes whole files, with errors that name them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::text::line_at;

pub const MEGABYTE: u64 = 1 << 20;

/// A file's bytes, refused if there are more than `max_mb` megabytes of them.
pub fn read_bytes(path: &Path, max_mb: u64) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(cannot)?;
    ensure!(
        metadata.is_file(),
        "{} is not a regular file",
        path.display()
    );
    ensure!(
        metadata.len() <= max_mb * MEGABYTE,
        "{} is over the limit of {max_mb} MB",
        path.display()
    );
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .with_context(cannot)?;
    Ok(bytes)
}

/// A file of UTF-8, or of UTF-16 with a byte order mark, with every line ending in `\n`.
pub fn read(path: &Path, max_mb: u64) -> Result<String> {
    decode(&read_bytes(path, max_mb)?).map_err(|line| {
        let path = path.display();
        anyhow::anyhow!("{path}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })
}

/// As [`read`], from bytes. The error is the first line that is no such text.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        return Err(line_at(&text, at));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces a file whole or not at all, keeping its permissions and any link to it.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = fs::canonicalize(path)?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
        draft.write_all(contents)?;
        draft
            .as_file()
            .set_permissions(fs::metadata(&path)?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that the user asked for, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, contents))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
