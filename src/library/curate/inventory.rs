//! Every skill of a library, how long it has lain idle, and what forbids touching it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rayon::prelude::*;
use rustix::fs::{Access, access};

use super::archive;
use super::dates::days_between;
use super::evidence::{DisuseEvidence, Idle};
use super::folder::{self, relative};
use super::homes::Homes;
use super::idleness::{self, Activity};
use super::names::names_of;
use super::plan::{Assessment, PlannedSkill, Proposal, State};
use super::protection::{Protection, is_pinned};
use super::referrers::Referrers;
use super::surroundings::Surroundings;
use super::usage::UsageHistory;
use crate::settings::CurateSettings;
use crate::skill::{Skill, find};

const DEFAULT_STALE_DAYS: u32 = 60;
const DEFAULT_ARCHIVE_DAYS: u32 = 120;

pub struct Inventory {
    pub library: PathBuf,
    pub skills: Vec<Skill>,
    /// One for each of `skills`.
    pub entries: Vec<Assessment>,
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
        let usage = UsageHistory::read(&library, &homes);
        let restored = archive::restores(&skills)?;
        let activities = idleness::activities(&library, &skills, &usage, &restored)?;
        let archive_days = settings.archive_days.unwrap_or(DEFAULT_ARCHIVE_DAYS).into();
        let assessor = Assessor {
            library: &library,
            usage: &usage,
            protection: Protection::new(&library, bundled)?,
            evidence: DisuseEvidence::gather(&library, &homes, &usage, archive_days),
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

    pub fn fingerprint(&self, at: usize) -> Result<PlannedSkill> {
        Ok(PlannedSkill {
            path: self.entries[at].path.clone(),
            digest: folder::digest(&self.skills[at].dir)?,
        })
    }
}

struct ReasonedState {
    state: State,
    reason: String,
}

impl State {
    fn because(self, reason: impl Into<String>) -> ReasonedState {
        ReasonedState {
            state: self,
            reason: reason.into(),
        }
    }
}

/// Gives each skill its state.
struct Assessor<'a> {
    library: &'a Path,
    usage: &'a UsageHistory,
    protection: Protection,
    evidence: DisuseEvidence,
    stale_days: i64,
    archive_days: i64,
    now: Timestamp,
}

impl Assessor<'_> {
    fn entry(&self, skill: &Skill, activity: &Activity) -> Assessment {
        let ReasonedState { state, reason } = self.state(skill, activity);
        Assessment {
            name: skill.name.clone(),
            path: relative(self.library, &skill.named_dir),
            state,
            idle_days: activity.last.map(|last| days_between(last, self.now)),
            reason,
        }
    }

    fn state(&self, skill: &Skill, activity: &Activity) -> ReasonedState {
        let names = names_of(skill);
        if is_pinned(skill) || names.iter().any(|name| self.usage.pinned.contains(name)) {
            return State::Pinned.because("pinned");
        }
        if let Some(reason) = self.protection.of(skill) {
            return State::Protected.because(reason);
        }
        let Some(since) = activity.last else {
            let reason = "git does not track it and no agent has a record of it; \
                          archive it yourself if you do not use it";
            return State::Unknown.because(reason);
        };
        let days = days_between(since, self.now);
        let idle = format!("no commit or recorded use for {days} days");
        if days < self.stale_days.min(self.archive_days) {
            return State::Active.because(idle);
        }
        if days < self.archive_days {
            return State::Stale.because(idle);
        }
        // `verify` sweeps whole libraries, so it shows no use, but someone does watch this skill.
        if let Some(&verified) = self.usage.last_verified.get(&skill.dir)
            && days_between(verified, self.now) < self.archive_days
        {
            return State::Unknown.because(format!("{idle}, but `verify` checks it"));
        }
        let disuse = self.evidence.of_disuse(&Idle {
            dir: &skill.dir,
            names: &names,
            since,
            is_tracked: activity.is_tracked,
        });
        match disuse {
            Ok(agent) => State::Unused.because(format!("{idle}, as {agent}'s records show")),
            Err(doubt) => State::Unknown.because(format!("{idle}, but {doubt}")),
        }
    }
}
