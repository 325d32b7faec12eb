//! Reads and writes whole files, with errors that name them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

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
    fs::read(path).with_context(cannot)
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
    // UTF-16 without a byte order mark decodes as UTF-8 that is full of zeros.
    let first_fault = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER));
    if let Some(at) = first_fault {
        return Err(line_at(&text, at));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces a file whole or not at all, keeping its permissions and any link to it.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    write_beside_and_rename(path, contents).with_context(|| cannot_write(path))
}

fn write_beside_and_rename(path: &Path, contents: &[u8]) -> Result<()> {
    let real = fs::canonicalize(path)?;
    let permissions = fs::metadata(&real)?.permissions();
    let mut draft = tempfile::NamedTempFile::new_in(real.parent().context("no folder")?)?;
    draft.write_all(contents)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(real)?;
    Ok(())
}

/// Writes a file that the user asked for, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| cannot_write(path))?;
    fs::write(path, contents).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// What lies directly in `dir`, in order. Nothing if it cannot be read.
pub fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The real path of the folder that holds `file`, even if the file itself is a link.
pub fn real_folder_of(file: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(file)?.with_file_name("");
    Ok(folder.canonicalize()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_becomes_a_line_feed_and_a_byte_order_mark_goes() {
        let text = decode("\u{feff}a\r\nb\rc\n".as_bytes());
        assert_eq!(text.unwrap(), "a\nb\nc\n");
    }

    #[test]
    fn another_encoding_is_refused_at_its_line() {
        assert_eq!(decode(b"a\ncaf\xe9"), Err(2));
        assert_eq!(decode(b"a\0b\0"), Err(1));
    }
}
