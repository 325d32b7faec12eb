//! `curator-log.jsonl`: every move, one a line. It is also how the curator remembers a restore.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::Record;
use crate::file_io;
use crate::skill::Skill;
use crate::skill::find::ARCHIVE_DIR;

const LOG: &str = "curator-log.jsonl";
const MAX_LOG_MB: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Move {
    Archive,
    Merge,
    /// A person asked for the skill back.
    Restore,
    /// The skill came back because its merge was cut short.
    Undo,
}

/// The part of a line that is read again.
#[derive(Deserialize)]
struct Line {
    time: Timestamp,
    action: Move,
    skills: Vec<PathBuf>,
}

/// When a person last restored each of `skills`, by its folder. Any folder above a skill may have
/// been the library then.
pub fn restores(skills: &[Skill]) -> Result<HashMap<PathBuf, Timestamp>> {
    let above = skills.iter().flat_map(|it| it.dir.ancestors().skip(1));
    let libraries: BTreeSet<&Path> = above.collect();
    let mut restored = HashMap::new();
    for library in libraries {
        for line in restores_in(library)? {
            for skill in line.skills {
                let latest = restored.entry(library.join(skill)).or_insert(line.time);
                *latest = line.time.max(*latest);
            }
        }
    }
    Ok(restored)
}

fn restores_in(library: &Path) -> Result<Vec<Line>> {
    let file = library.join(ARCHIVE_DIR).join(LOG);
    if !file.exists() {
        return Ok(Vec::new());
    }
    let lines = file_io::read_bytes(&file, MAX_LOG_MB)?
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Line>(line).ok())
        .filter(|line| line.action == Move::Restore)
        .collect();
    Ok(lines)
}

pub fn add_move(archive: &Path, action: Move, record: &Record) -> Result<()> {
    let line = json!({
        "time": Timestamp::now(),
        "action": action,
        "skills": [record.origin],
        "folder": record.folder,
        "reason": record.reason,
    });
    append_lines(&archive.join(LOG), format!("{line}\n").as_bytes())
}

pub fn add_merge(archive: &Path, parents: &[&Path], into: &Path, reason: &str) -> Result<()> {
    let line = json!({
        "time": Timestamp::now(),
        "action": Move::Merge,
        "skills": parents,
        "into": into,
        "reason": reason,
    });
    append_lines(&archive.join(LOG), format!("{line}\n").as_bytes())
}

/// Starts on a line of its own, even if the file's last line was left open.
pub fn append_lines(path: &Path, lines: &[u8]) -> Result<()> {
    let mut options = OpenOptions::new();
    options.create(true).read(true).append(true);
    let cannot = || format!("cannot write {}", path.display());
    let mut file = options.open(path).with_context(cannot)?;
    if !ends_a_line(&file)? {
        file.write_all(b"\n").with_context(cannot)?;
    }
    file.write_all(lines).with_context(cannot)
}

fn ends_a_line(file: &fs::File) -> Result<bool> {
    let Some(last) = file.metadata()?.len().checked_sub(1) else {
        return Ok(true);
    };
    let mut byte = [0];
    file.read_exact_at(&mut byte, last)?;
    Ok(byte == *b"\n")
}
