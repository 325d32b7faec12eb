//! Whether the records show that a skill went unused, as opposed to saying nothing about it.
//!
//! Any record of a use keeps a skill. Showing disuse takes more: an agent that could load the skill
//! must have kept records all through the idle time, and must still be in use.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::dates::days_between;
use super::folder;
use super::homes::{self, Homes};
use super::transcripts::Session;
use super::usage::{Records, UsageHistory};
use crate::skill::find;
use crate::workspace;

/// An agent that has not run for longer may have been given up for one whose records we lack.
const MAX_SILENT_DAYS: i64 = 30;
/// A handful of sessions says little about a skill that none of them needed.
const MIN_SESSION_DAYS: usize = 10;

/// An agent that shares folders of skills with the others, but whose records are not read.
struct UnreadAgent {
    name: &'static str,
    /// From the user's home.
    state: &'static str,
    loads: &'static [&'static str],
}

const UNREAD_AGENTS: [UnreadAgent; 3] = [
    UnreadAgent {
        name: "Gemini CLI",
        state: ".gemini",
        loads: &[".agents/skills"],
    },
    UnreadAgent {
        name: "OpenClaw",
        state: ".openclaw",
        loads: &[".agents/skills"],
    },
    UnreadAgent {
        name: "OpenCode",
        state: ".local/share/opencode",
        loads: &[".agents/skills", ".claude/skills"],
    },
];

/// A skill that has shown no sign of life for long.
pub struct Idle<'a> {
    pub dir: &'a Path,
    /// In lower case.
    pub names: &'a [String],
    pub since: Timestamp,
    /// Git tracks it, and so shows that it has existed all that time.
    pub is_tracked: bool,
}

/// The skills that a witness could have loaded.
enum Reach {
    /// Those in a folder that the agent reads wherever it runs.
    User(PathBuf),
    /// Those in a folder that it reads in one project.
    Project(PathBuf),
    /// A private library in no agent's folder, from which it may have been given skills by name.
    Elsewhere,
}

/// One agent's records, as far as they bear on the skills in one place.
struct Witness {
    agent: &'static str,
    reach: Reach,
    /// The skills whose last use it has on record.
    names: HashSet<String>,
    last_ran: Option<Timestamp>,
    /// When its sessions within that reach started and ended.
    session_times: BTreeSet<Timestamp>,
}

pub struct DisuseEvidence {
    witnesses: Vec<Witness>,
    /// For folders of skills, why uses of them may have gone unseen.
    blind_spots: Vec<BlindSpot>,
    min_days: i64,
    now: Timestamp,
}

struct BlindSpot {
    folder: PathBuf,
    cause: String,
}

impl DisuseEvidence {
    /// `min_days` is how long the records must show a skill to have gone unused.
    pub fn gather(library: &Path, homes: &Homes, usage: &UsageHistory, min_days: i64) -> Self {
        let mut evidence = Self {
            witnesses: Vec::new(),
            blind_spots: Vec::new(),
            min_days,
            now: Timestamp::now(),
        };
        let claude = Loader {
            agent: "Claude Code",
            records: &usage.claude,
            user_folders: vec![homes.claude.join("skills")],
            project_folder: Some(".claude/skills"),
        };
        let codex = Loader {
            agent: "Codex",
            records: &usage.codex,
            user_folders: vec![
                homes.codex.join("skills"),
                homes.user.join(".agents/skills"),
            ],
            project_folder: Some(".agents/skills"),
        };
        let hermes = usage.hermes.iter().map(|(folder, records)| Loader {
            agent: "Hermes",
            records,
            user_folders: vec![folder.clone()],
            project_folder: None,
        });
        // A published library's users are on other machines.
        let is_private = !workspace::has_remote(library);
        for loader in [claude, codex].into_iter().chain(hermes) {
            evidence.witnesses.extend(loader.witnesses(library));
            if is_private {
                evidence.witnesses.push(loader.witness_elsewhere());
            }
        }
        if let Some(gap) = usage.gaps.first() {
            evidence.blind_spots.push(BlindSpot {
                folder: library.to_owned(),
                cause: format!("some records cannot be read ({gap})"),
            });
        }
        for agent in &UNREAD_AGENTS {
            evidence.note_unread_agent(agent, library, &homes.user);
        }
        evidence
    }

    /// The agent whose records show that the skill went unused, or else why nothing shows it.
    pub fn of_disuse(&self, skill: &Idle) -> Result<&'static str, String> {
        let mut spots = self.blind_spots.iter();
        if let Some(spot) = spots.find(|spot| skill.dir.starts_with(&spot.folder)) {
            return Err(spot.cause.clone());
        }
        let mut witnesses = self.witnesses.iter();
        match witnesses.find(|witness| witness.shows_disuse(skill, self.min_days, self.now)) {
            Some(witness) => Ok(witness.agent),
            None => Err("no agent's records of it cover that time, so it may be in use".into()),
        }
    }

    fn note_unread_agent(&mut self, agent: &UnreadAgent, library: &Path, home: &Path) {
        let last_ran = folder::last_modified_near_top(&home.join(agent.state));
        if last_ran.is_none_or(|time| days_between(time, self.now) > self.min_days) {
            return;
        }
        for top in library.ancestors().chain([home]) {
            for folder in agent.loads {
                self.blind_spots.push(BlindSpot {
                    folder: homes::real(top.join(folder)),
                    cause: format!("{} loads it too, and its records are not read", agent.name),
                });
            }
        }
    }
}

/// An agent, and the folders that it loads skills from.
struct Loader<'a> {
    agent: &'static str,
    records: &'a Records,
    user_folders: Vec<PathBuf>,
    /// From the top of a project.
    project_folder: Option<&'static str>,
}

impl Loader<'_> {
    fn witnesses(&self, library: &Path) -> Vec<Witness> {
        let all_sessions: Vec<&Session> = self.records.sessions.iter().collect();
        let user_folders: Vec<PathBuf> =
            self.user_folders.iter().cloned().map(homes::real).collect();
        let mut witnesses = Vec::new();
        for folder in &user_folders {
            witnesses.push(self.witness(Reach::User(folder.clone()), &all_sessions));
        }
        for project in library.ancestors() {
            if let Some(name) = self.project_folder
                && let Ok(folder) = project.join(name).canonicalize()
                && !user_folders.contains(&folder)
            {
                witnesses.extend(self.witness_in(project, folder));
            }
        }
        witnesses
    }

    /// `None` if the agent is known to have worked only in other projects.
    fn witness_in(&self, project: &Path, folder: PathBuf) -> Option<Witness> {
        let mut sessions = Vec::new();
        let mut known: Vec<&PathBuf> = self.records.projects.iter().collect();
        for session in &self.records.sessions {
            let Some(cwd) = &session.cwd else { continue };
            known.push(cwd);
            if cwd.starts_with(project) {
                sessions.push(session);
            }
        }
        if !known.is_empty() && !known.iter().any(|cwd| cwd.starts_with(project)) {
            return None;
        }
        Some(self.witness(Reach::Project(folder), &sessions))
    }

    fn witness_elsewhere(&self) -> Witness {
        let sessions: Vec<&Session> = self.records.sessions.iter().collect();
        let mut witness = self.witness(Reach::Elsewhere, &sessions);
        // Where the agent has a skill of that name itself, the record is about that one.
        for folder in &self.user_folders {
            for file in find::below(folder).unwrap_or_default() {
                let name = file.parent().and_then(Path::file_name).unwrap_or_default();
                witness.names.remove(&name.to_string_lossy().to_lowercase());
            }
        }
        witness
    }

    fn witness(&self, reach: Reach, sessions: &[&Session]) -> Witness {
        let mut names: HashSet<String> = self.records.counters.keys().cloned().collect();
        let mut session_times = BTreeSet::new();
        for session in sessions {
            names.extend(session.last_used.keys().cloned());
            session_times.extend(session.started);
            session_times.extend(session.ended);
        }
        let last_session = session_times.last().copied();
        Witness {
            agent: self.agent,
            reach,
            names,
            last_ran: last_session.max(self.records.counters_written),
            session_times,
        }
    }
}

impl Witness {
    fn shows_disuse(&self, skill: &Idle, min_days: i64, now: Timestamp) -> bool {
        let Some(last_ran) = self.last_ran else {
            return false;
        };
        let silent_days = days_between(last_ran, now);
        if silent_days > MAX_SILENT_DAYS || !self.could_load(skill.dir) {
            return false;
        }
        match self.watching_since(skill) {
            Some(start) => days_between(start, now) - silent_days >= min_days,
            None => false,
        }
    }

    fn could_load(&self, dir: &Path) -> bool {
        match &self.reach {
            Reach::User(folder) | Reach::Project(folder) => dir.starts_with(folder),
            Reach::Elsewhere => !dir.ancestors().any(is_an_agents_folder),
        }
    }

    /// From when a use of the skill would be in these records.
    fn watching_since(&self, skill: &Idle) -> Option<Timestamp> {
        // Records expire from the oldest on, so if an old use is still there, a later one would be.
        if skill.names.iter().any(|name| self.names.contains(name)) {
            return Some(skill.since);
        }
        // With no record of the skill itself, only whole sessions beside it can show disuse.
        if !skill.is_tracked {
            return None;
        }
        let present_since = match self.reach {
            Reach::Project(_) => skill.since,
            // It may have been cloned yesterday, however old its commits are.
            Reach::User(_) => folder::last_modified(skill.dir)?.max(skill.since),
            Reach::Elsewhere => return None,
        };
        let mut days = HashSet::new();
        for time in self.session_times.range(present_since..) {
            days.insert(days_between(Timestamp::UNIX_EPOCH, *time));
            if days.len() >= MIN_SESSION_DAYS {
                let first_session = *self.session_times.first()?;
                return Some(first_session.max(present_since));
            }
        }
        None
    }
}

/// Such as `.claude/skills` or `.github/skills`.
fn is_an_agents_folder(dir: &Path) -> bool {
    let above = dir.parent().and_then(Path::file_name).unwrap_or_default();
    dir.ends_with("skills") && above.as_encoded_bytes().starts_with(b".")
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn days_ago(days: i64) -> Timestamp {
        NOW - SignedDuration::from_hours(24 * days)
    }

    fn witness(names: &[&str], sessions: impl IntoIterator<Item = i64>) -> Witness {
        let session_times: BTreeSet<Timestamp> = sessions.into_iter().map(days_ago).collect();
        Witness {
            agent: "Claude Code",
            reach: Reach::Project("/p/.claude/skills".into()),
            names: names.iter().map(|name| name.to_string()).collect(),
            last_ran: session_times.last().copied(),
            session_times,
        }
    }

    fn shows_disuse(witness: &Witness, dir: &str) -> bool {
        let skill = Idle {
            dir: Path::new(dir),
            names: &["a".into()],
            since: days_ago(200),
            is_tracked: true,
        };
        witness.shows_disuse(&skill, 120, NOW)
    }

    #[test]
    fn an_old_use_counts_only_while_the_agent_still_runs() {
        let dir = "/p/.claude/skills/a";
        assert!(shows_disuse(&witness(&["a"], [200, 3]), dir));
        assert!(!shows_disuse(&witness(&["a"], [200, 45]), dir));
    }

    #[test]
    fn with_no_use_on_record_many_sessions_must_span_the_time() {
        let dir = "/p/.claude/skills/a";
        assert!(shows_disuse(&witness(&[], (0..150).step_by(7)), dir));
        assert!(!shows_disuse(&witness(&[], 0..30), dir));
        assert!(!shows_disuse(&witness(&["b"], [300, 0]), dir));
    }

    #[test]
    fn an_agent_says_nothing_of_a_skill_that_it_cannot_load() {
        let mut witness = witness(&["a"], 0..300);
        assert!(!shows_disuse(&witness, "/p/.github/skills/a"));
        witness.reach = Reach::Elsewhere;
        assert!(!shows_disuse(&witness, "/p/.github/skills/a"));
        assert!(shows_disuse(&witness, "/p/library/a"));
    }
}
