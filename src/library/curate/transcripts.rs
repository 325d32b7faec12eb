//! The sessions that Claude Code and Codex write down, one JSON Lines file each.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rayon::prelude::*;
use regex::Regex;
use ruzstd::decoding::StreamingDecoder;
use serde_json::Value;

use super::{folder, homes};
use crate::text;

/// Each captures the name of a skill that is being used.
static USES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#""skill": ?"([^"]+)""#,
        r"<command-name>/?([^<]+)</command-name>",
        r#"/([^/"\s]+)/(?i:SKILL\.md)"#,
        r#"skills/([^/"\s]+)/"#,
    ]
    .map(text::pattern)
});
/// The line records something done, and not just something said.
static ACT: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#""tool_use"|<command-name>|_call"|<skill>"#));
static TIME: LazyLock<Regex> = LazyLock::new(|| text::pattern(r#""timestamp": ?"([^"]+)""#));

#[derive(Default)]
pub struct Session {
    /// The folder that the agent worked in.
    pub cwd: Option<PathBuf>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub last_used: HashMap<String, Timestamp>,
}

/// The sessions under `folder`, with an error for each that cannot be read.
pub fn sessions_in(folder: &Path) -> Vec<Result<Session>> {
    if !folder.exists() {
        return Vec::new();
    }
    let entries: Vec<_> = folder::entries(folder).collect();
    entries
        .into_par_iter()
        .filter_map(|entry| match entry {
            Ok(entry) if is_transcript(&entry) => Some(read(entry.path())),
            Ok(_) => None,
            Err(error) => Some(Err(error.into())),
        })
        .collect()
}

fn is_transcript(entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let endings = [".jsonl", ".jsonl.zst", ".jsonl.gz"];
    endings.iter().any(|ending| name.ends_with(ending)) && entry.path().is_file()
}

fn read(file: &Path) -> Result<Session> {
    let is_gzip = file.extension().is_some_and(|ending| ending == "gz");
    ensure!(!is_gzip, "{} is compressed with gzip", file.display());
    read_session(file).with_context(|| format!("cannot read {}", file.display()))
}

fn read_session(path: &Path) -> Result<Session> {
    let file = File::open(path)?;
    let written = Timestamp::try_from(file.metadata()?.modified()?)?;
    let mut file = BufReader::new(file);
    let mut session = Session::default();
    if path.extension().is_none_or(|ending| ending != "zst") {
        session.add_lines(file, written)?;
        return Ok(session);
    }
    // Codex compresses old sessions. A decoder reads one frame, and a file may hold several.
    while !file.fill_buf()?.is_empty() {
        let frame = StreamingDecoder::new(&mut file)?;
        session.add_lines(BufReader::new(frame), written)?;
    }
    Ok(session)
}

impl Session {
    fn add_lines(&mut self, lines: impl BufRead, written: Timestamp) -> Result<()> {
        for line in lines.split(b'\n') {
            self.add(&String::from_utf8_lossy(&line?), written);
        }
        Ok(())
    }

    /// A use with no time of its own is dated to when the file was `written`, the latest it can be.
    fn add(&mut self, line: &str, written: Timestamp) {
        // A tool's input may hold a `timestamp` too, and the latest is the safe one to believe.
        let times = TIME.captures_iter(line);
        let time = times.filter_map(|found| parse_time(&found[1])).max();
        self.started = self.started.or(time);
        self.ended = self.ended.max(time);
        if self.cwd.is_none() && line.contains("\"cwd\"") {
            self.cwd = cwd_in(line);
        }
        // The listing of all skills, which opens each conversation, is no use of them.
        if !ACT.is_match(line) || line.contains("<skills_instructions>") {
            return;
        }
        for found in USES.iter().flat_map(|pattern| pattern.captures_iter(line)) {
            note_latest(&mut self.last_used, &found[1], time.unwrap_or(written));
        }
    }
}

fn cwd_in(line: &str) -> Option<PathBuf> {
    let event: Value = serde_json::from_str(line).ok()?;
    let cwd = event["cwd"].as_str().or(event["payload"]["cwd"].as_str())?;
    Some(homes::real(cwd.into()))
}

/// Keeps the latest time for each name, whatever its letter case.
pub fn note_latest(times: &mut HashMap<String, Timestamp>, name: &str, time: Timestamp) {
    let latest = times.entry(name.to_lowercase()).or_insert(time);
    *latest = time.max(*latest);
}

/// A time with no zone is taken as UTC, which is near enough for counting days.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}
