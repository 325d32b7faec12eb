//! When each skill was last used, from the agents' own records, which are only read.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use rayon::prelude::*;
use regex::Regex;
use serde_json::Value;

use crate::text;

/// A skill's tool call, a typed command, or a path to its file.
static USE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r#""skill": ?"([^"]+)"|<command-name>/?([^<]+)</command-name>|/([^/"\s]+)/SKILL\.md"#,
    )
});

#[derive(Default)]
pub struct Usage {
    pub last_used: HashMap<String, Timestamp>,
    pub pinned: HashSet<String>,
}

/// Transcripts last written before `since` are skipped: what they show would change nothing.
pub fn read(library: &Path, since: Timestamp) -> Usage {
    let (home, mut usage) = (dirs::home_dir().unwrap_or_default(), Usage::default());
    let folder = |variable: &str| std::env::var_os(variable).map(PathBuf::from);
    let (claude, codex) = (
        folder("CLAUDE_CONFIG_DIR"),
        folder("CODEX_HOME").unwrap_or(home.join(".codex")),
    );
    let json = |path: PathBuf| text::json::read::<Value>(&path, 256).unwrap_or_default();
    let mut uses: Vec<(String, Timestamp)> = Vec::new();

    let counters = json(claude.as_ref().unwrap_or(&home).join(".claude.json"));
    for (name, counter) in counters["skillUsage"].as_object().into_iter().flatten() {
        uses.extend(
            counter["lastUsedAt"]
                .as_i64()
                .and_then(|time| Timestamp::from_millisecond(time).ok())
                .map(|time| (name.clone(), time)),
        );
    }
    for hermes in [home.join(".hermes/skills"), library.to_owned()]
        .map(|skills| json(skills.join(".usage.json")))
    {
        for (name, record) in hermes.as_object().into_iter().flatten() {
            uses.extend(
                [
                    "last_used_at",
                    "last_viewed_at",
                    "last_patched_at",
                    "created_at",
                ]
                .iter()
                .filter_map(|key| Some((name.clone(), time_in(&record[key])?))),
            );
            usage
                .pinned
                .extend((record["pinned"] == true).then(|| name.clone()));
        }
    }
    let folders = [
        claude.unwrap_or(home.join(".claude")).join("projects"),
        codex.join("sessions"),
    ];
    let files = folders
        .iter()
        .flat_map(|folder| walkdir::WalkDir::new(folder).into_iter().flatten());
    let written = |entry: walkdir::DirEntry| {
        Some((
            Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok()?,
            entry.into_path(),
        ))
    };
    let transcripts: Vec<_> = files
        .filter(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "jsonl")
        })
        .filter_map(written)
        .filter(|file| file.0 >= since)
        .collect();
    uses.par_extend(
        transcripts
            .par_iter()
            .flat_map_iter(|(written, path)| uses_in(path, *written)),
    );

    for (name, time) in uses {
        let last = usage
            .last_used
            .entry(name.rsplit(':').next().unwrap_or(&name).to_owned())
            .or_insert(time);
        *last = time.max(*last);
    }
    usage
}

/// A time with no zone is taken as UTC, which is near enough for counting days.
fn time_in(value: &Value) -> Option<Timestamp> {
    value
        .as_str()
        .and_then(|time| time.parse().or_else(|_| format!("{time}Z").parse()).ok())
}

fn uses_in(transcript: &Path, written: Timestamp) -> Vec<(String, Timestamp)> {
    let mut uses = Vec::new();
    for line in File::open(transcript)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
    {
        let line = String::from_utf8_lossy(&line);
        // The listing of all skills, which opens each conversation, is no use of them.
        let is_act = ["\"tool_use\"", "<command-name>", "_call\"", "<skill>"]
            .iter()
            .any(|sign| line.contains(sign))
            && !line.contains("<skills_instructions>");
        if is_act && USE.is_match(&line) {
            let time = serde_json::from_str::<Value>(&line)
                .ok()
                .and_then(|event| time_in(&event["timestamp"]))
                .unwrap_or(written);
            uses.extend(
                USE.captures_iter(&line)
                    .map(|found| (found.extract::<1>().1[0].to_owned(), time)),
            );
        }
    }
    uses
}
