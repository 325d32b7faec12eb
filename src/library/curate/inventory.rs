//! Every skill of a library, how long it has lain idle, and what forbids touching it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rayon::prelude::*;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Idle};
use super::homes::Homes;
use super::idleness::{self, Activity};
use super::protection::{Protection, is_pinned};
use super::referrers::Referrers;
use super::surroundings::Surroundings;
use super::usage::Usage;
use super::{Proposal, archive, days_between, folder, names_of, relative};
use crate::settings::CurateSettings;
use crate::skill::{Skill, find};

const DEFAULT_STALE_DAYS: u32 = 60;
const DEFAULT_ARCHIVE_DAYS: u32 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Stale,
    /// An agent's records show it idle for long enough to be archived.
    Unused,
    /// It may be idle, but no records show it.
    Unknown,
    Pinned,
    /// It belongs to something else, such as a plugin or a submodule.
    Protected,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    pub state: State,
    pub idle_days: Option<i64>,
    pub reason: String,
}

impl Entry {
    pub fn is_fixed(&self) -> bool {
        matches!(self.state, State::Pinned | State::Protected)
    }
}

pub struct Inventory {
    pub library: PathBuf,
    pub skills: Vec<Skill>,
    /// One for each of `skills`.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<Proposal>,
    referrers: Referrers,
    /// When a person last restored each folder.
    restored: HashMap<PathBuf, Timestamp>,
}

impl Inventory {
    pub fn take(library: &Path, settings: &CurateSettings, bundled: &[PathBuf]) -> Result<Self> {
        ensure!(
            library.is_dir(),
            "{} is no folder; name a folder of skills",
            library.display()
        );
        let library = library.canonicalize()?;
        let files = find::below(&library)?;
        let readings: Vec<Result<Skill>> = files.par_iter().map(|it| Skill::read(it)).collect();
        let mut skills = Vec::new();
        let mut unreadable = Vec::new();
        for (file, reading) in files.iter().zip(readings) {
            match reading {
                Ok(skill) => skills.push(skill),
                Err(error) => unreadable.push(Proposal {
                    skills: vec![relative(&library, &file.with_file_name(""))],
                    reason: format!("{error:#}"),
                }),
            }
        }

        let homes = Homes::locate();
        let usage = Usage::read(&library, &homes);
        let restored = archive::restores(&skills)?;
        let activities = idleness::activities(&library, &skills, &usage, &restored)?;
        let archive_days = settings.archive_days.unwrap_or(DEFAULT_ARCHIVE_DAYS).into();
        let assessor = Assessor {
            library: &library,
            usage: &usage,
            protection: Protection::new(&library, bundled)?,
            evidence: Evidence::gather(&library, &homes, &usage, archive_days),
            stale_days: settings.stale_days.unwrap_or(DEFAULT_STALE_DAYS).into(),
            archive_days,
            now: Timestamp::now(),
        };
        let entries = skills
            .par_iter()
            .zip(&activities)
            .map(|(skill, activity)| assessor.entry(skill, activity))
            .collect();

        let surroundings = Surroundings::search(&library, &homes, &usage.projects());
        Ok(Self {
            referrers: Referrers::find(&library, &skills, &surroundings),
            library,
            skills,
            entries,
            unreadable,
            restored,
        })
    }

    /// Why this skill's folder must not be moved unasked, if there is a reason. The skills
    /// `leaving`, of which it is one, may refer to each other.
    pub fn objection(&self, at: usize, leaving: &[usize]) -> Option<String> {
        let skill = &self.skills[at];
        let entry = &self.entries[at];
        let name = &entry.name;
        if entry.is_fixed() {
            return Some(format!("{name} is {}", entry.reason));
        }
        if let Some(time) = self.restored.get(&skill.dir) {
            return Some(format!("{name} was restored on {}", time.strftime("%F")));
        }
        if find::below(&skill.dir).is_ok_and(|inside| inside.len() > 1) {
            return Some(format!("the folder of {name} holds other skills"));
        }
        if let Some(outer) = self.skill_around(&skill.dir) {
            let outer_name = outer.file_name().unwrap_or_default();
            return Some(format!("{name} is part of {}", outer_name.display()));
        }
        if entry.path.to_str().is_none() {
            return Some(format!("the path of {name} is not UTF-8"));
        }
        let folders = [skill.dir.clone(), skill.dir.with_file_name("")];
        if folders
            .iter()
            .any(|it| access(it, Access::WRITE_OK).is_err())
        {
            return Some(format!("{name} is read-only"));
        }
        self.referrers.first(skill, leaving)
    }

    /// A `SKILL.md` at the library's top does not make the whole library one skill.
    fn skill_around<'a>(&self, dir: &'a Path) -> Option<&'a Path> {
        dir.ancestors()
            .skip(1)
            .take_while(|above| *above != self.library)
            .find(|above| find::skill_file(above).is_some())
    }

    pub fn paths(&self, places: &[usize]) -> Vec<PathBuf> {
        let entries = places.iter().map(|&at| &self.entries[at]);
        entries.map(|entry| entry.path.clone()).collect()
    }

    pub fn fingerprint(&self, at: usize) -> Result<(PathBuf, String)> {
        let digest = folder::digest(&self.skills[at].dir)?;
        Ok((self.entries[at].path.clone(), digest))
    }
}

/// Gives each skill its state.
struct Assessor<'a> {
    library: &'a Path,
    usage: &'a Usage,
    protection: Protection,
    evidence: Evidence,
    stale_days: i64,
    archive_days: i64,
    now: Timestamp,
}

impl Assessor<'_> {
    fn entry(&self, skill: &Skill, activity: &Activity) -> Entry {
        let (state, reason) = self.state(skill, activity);
        Entry {
            name: skill.name.clone(),
            path: relative(self.library, &skill.named_dir),
            state,
            idle_days: activity.last.map(|last| days_between(last, self.now)),
            reason,
        }
    }

    /// With the reason for it.
    fn state(&self, skill: &Skill, activity: &Activity) -> (State, String) {
        let names = names_of(skill);
        if is_pinned(skill) || names.iter().any(|name| self.usage.pinned.contains(name)) {
            return (State::Pinned, "pinned".into());
        }
        if let Some(reason) = self.protection.of(skill) {
            return (State::Protected, reason.into());
        }
        let Some(since) = activity.last else {
            let reason = "git does not track it and no agent has a record of it; \
                          archive it yourself if you do not use it";
            return (State::Unknown, reason.into());
        };
        let days = days_between(since, self.now);
        let idle = format!("no commit or recorded use for {days} days");
        if days < self.archive_days {
            let is_stale = days >= self.stale_days;
            return (
                if is_stale {
                    State::Stale
                } else {
                    State::Active
                },
                idle,
            );
        }
        // `verify` sweeps whole libraries, so it shows no use, but someone does watch this skill.
        if let Some(&verified) = self.usage.last_verified.get(&skill.dir)
            && days_between(verified, self.now) < self.archive_days
        {
            return (State::Unknown, format!("{idle}, but `verify` checks it"));
        }
        let disuse = self.evidence.of_disuse(&Idle {
            dir: &skill.dir,
            names: &names,
            since,
            is_tracked: activity.is_tracked,
        });
        match disuse {
            Ok(agent) => (State::Unused, format!("{idle}, as {agent}'s records show")),
            Err(doubt) => (State::Unknown, format!("{idle}, but {doubt}")),
        }
    }
}
