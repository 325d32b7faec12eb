//! What the agents' records and skillrace's store say of each skill's use. They are only read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::folder;
use super::homes::{self, Homes};
use super::transcripts::{self, Session, note_latest, parse_time};
use crate::file_io;
use crate::formats;
use crate::settings;
use crate::store::{Kind, Store};
use crate::workspace::{self, activity};

const MAX_RECORD_MB: u64 = 256;
const HERMES_FILE: &str = ".usage.json";
const HERMES_TIMES: [&str; 4] = [
    "last_used_at",
    "last_viewed_at",
    "last_patched_at",
    "created_at",
];

/// All that one agent has recorded.
#[derive(Default)]
pub struct Records {
    /// The last use of each skill that it has counted. Unlike sessions, counters never expire.
    pub counters: HashMap<String, Timestamp>,
    pub counters_written: Option<Timestamp>,
    pub sessions: Vec<Session>,
    /// The folders that it has been started in, if it keeps a list.
    pub projects: Vec<PathBuf>,
}

#[derive(Default)]
pub struct UsageHistory {
    pub claude: Records,
    pub codex: Records,
    /// By the folder of skills that they lie in.
    pub hermes: HashMap<PathBuf, Records>,
    /// By the skill's name in lower case, from any agent and any folder.
    pub last_used: HashMap<String, Timestamp>,
    pub pinned: HashSet<String>,
    /// When skillrace last worked on each skill's folder, apart from `verify`.
    pub last_evaluated: HashMap<PathBuf, Timestamp>,
    pub last_verified: HashMap<PathBuf, Timestamp>,
    /// Why some records could not be read. Any use may be hidden in them.
    pub gaps: Vec<String>,
}

impl UsageHistory {
    pub fn read(library: &Path, homes: &Homes) -> Self {
        let mut usage = Self::default();
        let outcome = usage.read_claude_counters(&homes.claude_state);
        usage.note_gap(outcome);
        usage.claude.sessions = usage.read_sessions(&homes.claude.join("projects"));
        for name in ["sessions", "archived_sessions"] {
            let sessions = usage.read_sessions(&homes.codex.join(name));
            usage.codex.sessions.extend(sessions);
        }
        for folder in hermes_folders(library, homes) {
            let outcome = usage.read_hermes_counters(folder);
            usage.note_gap(outcome);
        }
        let outcome = usage.read_store();
        usage.note_gap(outcome);
        usage.last_used = usage.latest_uses();
        usage
    }

    /// Every folder that an agent is known to have worked in.
    pub fn projects(&self) -> BTreeSet<&Path> {
        let sessions = self.claude.sessions.iter().chain(&self.codex.sessions);
        let folders = sessions.filter_map(|session| session.cwd.as_ref());
        folders
            .chain(&self.claude.projects)
            .map(PathBuf::as_path)
            .collect()
    }

    fn note_gap(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.gaps.push(format!("{error:#}"));
        }
    }

    fn read_sessions(&mut self, folder: &Path) -> Vec<Session> {
        let mut sessions = Vec::new();
        for session in transcripts::sessions_in(folder) {
            match session {
                Ok(session) => sessions.push(session),
                Err(error) => self.note_gap(Err(error)),
            }
        }
        sessions
    }

    fn read_claude_counters(&mut self, file: &Path) -> Result<()> {
        let Some(written) = folder::modified(file) else {
            return Ok(());
        };
        let state: Value = formats::json::read(file, MAX_RECORD_MB)?;
        self.claude.counters_written = Some(written);
        for (name, counter) in members(&state["skillUsage"]) {
            let time = time_of(&counter["lastUsedAt"]).unwrap_or(written);
            note_latest(&mut self.claude.counters, name, time);
        }
        for (project, _) in members(&state["projects"]) {
            self.claude.projects.push(homes::real(project.into()));
        }
        Ok(())
    }

    fn read_hermes_counters(&mut self, skills: PathBuf) -> Result<()> {
        let file = skills.join(HERMES_FILE);
        let Some(written) = folder::modified(&file) else {
            return Ok(());
        };
        let counters: Value = formats::json::read(&file, MAX_RECORD_MB)?;
        let written = committed_in_clone(&file)?.map_or(written, |time| time.min(written));
        let records = self.hermes.entry(skills).or_default();
        records.counters_written = Some(written);
        for (name, counter) in members(&counters) {
            for key in HERMES_TIMES {
                if !counter[key].is_null() {
                    let time = time_of(&counter[key]).unwrap_or(written);
                    note_latest(&mut records.counters, name, time);
                }
            }
            if counter["pinned"] == true {
                self.pinned.insert(name.to_lowercase());
            }
        }
        Ok(())
    }

    fn read_store(&mut self) -> Result<()> {
        let home = settings::home()?;
        // Opening a store would create one, and a plan changes nothing.
        if !home.join("store.sqlite").exists() {
            return Ok(());
        }
        for job in Store::open(&home)?.latest_jobs(1)? {
            let times = match job.kind {
                Kind::Curate => continue,
                Kind::Verify => &mut self.last_verified,
                _ => &mut self.last_evaluated,
            };
            let latest = times.entry(job.skill.into()).or_insert(job.started);
            *latest = job.started.max(*latest);
        }
        Ok(())
    }

    fn latest_uses(&self) -> HashMap<String, Timestamp> {
        let mut latest = HashMap::new();
        let agents = [&self.claude, &self.codex].into_iter();
        for records in agents.chain(self.hermes.values()) {
            let in_sessions = records.sessions.iter().flat_map(|it| &it.last_used);
            for (name, time) in in_sessions.chain(&records.counters) {
                // `plugin:name` may be this same skill, installed another way.
                let bare_name = name.rsplit([':', '/']).next().unwrap_or(name);
                note_latest(&mut latest, bare_name, *time);
            }
        }
        latest
    }
}

/// A clone's files are as new as the clone, however long ago the agent last wrote to them.
fn committed_in_clone(file: &Path) -> Result<Option<Timestamp>> {
    if !workspace::has_remote(&file.with_file_name("")) {
        return Ok(None);
    }
    Ok(activity::last_touched(&[file])?.remove(file))
}

/// The library may be a profile's own folder, or one category in it.
fn hermes_folders(library: &Path, homes: &Homes) -> BTreeSet<PathBuf> {
    let mut folders: BTreeSet<PathBuf> = library.ancestors().map(Path::to_owned).collect();
    folders.insert(homes::real(homes.hermes.join("skills")));
    for profile in file_io::children(&homes.hermes.join("profiles")) {
        folders.insert(homes::real(profile.join("skills")));
    }
    folders
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A date as text, or in milliseconds. A number too small for that must not pass for long ago.
fn time_of(value: &Value) -> Option<Timestamp> {
    const MIN_MILLISECONDS: i64 = 1_000_000_000_000;
    if let Some(text) = value.as_str() {
        return parse_time(text);
    }
    let milliseconds = value.as_f64()? as i64;
    if milliseconds < MIN_MILLISECONDS {
        return None;
    }
    Timestamp::from_millisecond(milliseconds).ok()
}
