//! Every skill of a library, how long it has lain idle, and what forbids touching it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{folder, relative, usage};
use crate::library::mentions::mentions;
use crate::settings::CurateSettings;
use crate::skill::{Skill, find};
use crate::text::{self, json::plain};
use crate::workspace::history;

/// Read from the text, so that a pin holds even in frontmatter that does not parse.
static PIN: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(?i)\bpinned["']?\s*:\s*["']?(true|yes|on)\b"#));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Stale,
    /// Idle for long enough to be archived.
    Unused,
    /// Neither git nor an agent says anything of it.
    Unknown,
    Pinned,
    /// Outside the library, or a plugin's.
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

pub struct Inventory {
    pub library: PathBuf,
    pub skills: Vec<Skill>,
    /// One for each of `skills`.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<(PathBuf, String)>,
    /// For each skill, the skills that refer to it.
    referrers: Vec<Vec<usize>>,
    /// The links among the library's folders, by the real path that each leads to.
    links: HashMap<PathBuf, PathBuf>,
}

impl Inventory {
    pub fn take(library: &Path, settings: &CurateSettings, bundled: &[PathBuf]) -> Result<Self> {
        ensure!(
            library.is_dir(),
            "{} is no folder; name a folder of skills",
            library.display()
        );
        let (stale, archive) = (
            i64::from(settings.stale_days.unwrap_or(60)),
            i64::from(settings.archive_days.unwrap_or(120)),
        );
        let (library, now) = (library.canonicalize()?, Timestamp::now());
        let (mut skills, mut unreadable) = (Vec::new(), Vec::new());
        for (file, read) in find::below(&library)?
            .into_par_iter()
            .map(|file| (file.clone(), Skill::read(&file)))
            .collect::<Vec<_>>()
        {
            read.map_or_else(
                |error| {
                    unreadable.push((
                        relative(&library, &file.with_file_name("")),
                        format!("{error:#}"),
                    ))
                },
                |skill| skills.push(skill),
            );
        }
        let commits = history::last_touched(
            &library,
            &skills
                .iter()
                .map(|skill| skill.dir.as_path())
                .collect::<Vec<_>>(),
        )?;
        let usage = usage::read(
            &library,
            now.checked_sub(SignedDuration::from_hours(24 * archive.max(stale)))
                .unwrap_or(Timestamp::MIN),
        );
        let bundled: Vec<PathBuf> = bundled
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .collect();
        let entry = |skill: &Skill| {
            let names = names_of(skill);
            let used = names
                .iter()
                .filter_map(|name| usage.last_used.get(name))
                .max()
                .copied();
            // Outside git, a file's date can show recent work, but an old date shows nothing.
            let changed = commits
                .get(&skill.dir)
                .copied()
                .or_else(|| used.and_then(|_| folder::last_modified(&skill.dir)));
            let idle_days = used
                .max(changed)
                .map(|last| now.duration_since(last).as_hours() / 24);
            let (state, reason) = match (protection(&library, skill, &bundled), idle_days) {
                _ if is_pinned(skill) || names.iter().any(|name| usage.pinned.contains(name)) => {
                    (State::Pinned, "pinned".into())
                }
                (Some(reason), _) => (State::Protected, reason.into()),
                (None, None) => (
                    State::Unknown,
                    "git does not track it and no agent has a record of it; archive it yourself if you do not use it"
                        .into(),
                ),
                (None, Some(days)) => (
                    if days >= archive {
                        State::Unused
                    } else if days >= stale {
                        State::Stale
                    } else {
                        State::Active
                    },
                    format!("no commit or recorded use for {days} days"),
                ),
            };
            Entry {
                name: skill.name.clone(),
                path: relative(&library, &skill.named_dir),
                state,
                idle_days,
                reason,
            }
        };
        let (entries, referrers) = (skills.par_iter().map(entry).collect(), referrers(&skills));
        let is_outside_skills = |entry: &walkdir::DirEntry| {
            entry.path_is_symlink()
                || entry.depth() == 0
                || entry.file_name() != ".git" && find::skill_file(entry.path()).is_none()
        };
        let links = walkdir::WalkDir::new(&library)
            .into_iter()
            .filter_entry(is_outside_skills)
            .flatten()
            .filter(|entry| entry.path_is_symlink());
        let links = links
            .filter_map(|link| {
                Some((
                    link.path().canonicalize().ok()?,
                    relative(&library, link.path()),
                ))
            })
            .collect();
        Ok(Self {
            library,
            skills,
            entries,
            unreadable,
            referrers,
            links,
        })
    }

    /// Why this skill's folder must not be moved unasked, if there is a reason.
    pub fn objection(&self, at: usize) -> Option<String> {
        self.objection_apart_from(at, &[])
    }

    /// As [`Self::objection`], where the skills `leaving` with it may refer to it.
    pub fn objection_apart_from(&self, at: usize, leaving: &[usize]) -> Option<String> {
        let (entry, dir) = (&self.entries[at], &self.skills[at].dir);
        if matches!(entry.state, State::Pinned | State::Protected) {
            return Some(format!("{} is {}", entry.name, entry.reason));
        }
        if find::below(dir).is_ok_and(|inside| inside.len() > 1) {
            return Some(format!("the folder of {} holds other skills", entry.name));
        }
        let outer = dir
            .ancestors()
            .skip(1)
            .take_while(|above| above.starts_with(&self.library))
            .find(|above| find::skill_file(above).is_some());
        if let Some(outer) = outer {
            return Some(format!(
                "{} is part of {}",
                entry.name,
                outer.file_name().unwrap_or_default().display()
            ));
        }
        if let Some(link) = self.links.get(dir) {
            return Some(format!(
                "the link {} leads to {}",
                link.display(),
                entry.name
            ));
        }
        let referrer = self.referrers[at]
            .iter()
            .find(|other| !leaving.contains(other))?;
        Some(format!(
            "{} refers to {}",
            self.entries[*referrer].name, entry.name
        ))
    }

    pub fn fingerprint(&self, at: usize) -> Result<(PathBuf, String)> {
        Ok((
            self.entries[at].path.clone(),
            folder::digest(&self.skills[at].dir)?,
        ))
    }
}

pub fn is_pinned(skill: &Skill) -> bool {
    let document = skill.document();
    PIN.is_match(if document.yaml.is_some() {
        document.head
    } else {
        document.body
    })
}

fn names_of(skill: &Skill) -> Vec<String> {
    [skill.name.clone()]
        .into_iter()
        .chain(skill.document().fields().get("name").map(plain))
        .collect()
}

fn protection(library: &Path, skill: &Skill, bundled: &[PathBuf]) -> Option<&'static str> {
    let is_plugin = |folder: &Path| {
        [".claude-plugin", ".codex-plugin"]
            .iter()
            .any(|name| folder.join(name).is_dir())
            || folder.ends_with(".claude/plugins")
    };
    if skill.dir == library {
        Some("the library's own folder")
    } else if skill.dir != skill.named_dir {
        Some("reached through a link, so it lies outside the library")
    } else if bundled.iter().any(|folder| skill.dir.starts_with(folder)) {
        Some("bundled")
    } else {
        skill
            .dir
            .ancestors()
            .any(is_plugin)
            .then_some("part of a plugin")
    }
}

fn referrers(skills: &[Skill]) -> Vec<Vec<usize>> {
    let mut named: HashMap<String, Vec<usize>> = HashMap::new();
    skills.iter().enumerate().for_each(|(at, skill)| {
        names_of(skill)
            .into_iter()
            .for_each(|name| named.entry(name.to_lowercase()).or_default().push(at))
    });
    let by_folder: HashMap<&Path, usize> = skills
        .iter()
        .enumerate()
        .map(|(at, skill)| (skill.dir.as_path(), at))
        .collect();
    let referred = |skill: &Skill| {
        let (own, (texts, link_targets)) = (names_of(skill), folder::texts_and_links(&skill.dir));
        let mut targets: Vec<usize> = link_targets
            .iter()
            .filter_map(|target| target.ancestors().find_map(|folder| by_folder.get(folder)))
            .copied()
            .collect();
        for text in &texts {
            targets.extend(
                mentions(text, |name| {
                    named.contains_key(name)
                        && !own.iter().any(|own| own.eq_ignore_ascii_case(name))
                })
                .flat_map(|mention| &named[&mention.name]),
            );
        }
        targets.sort_unstable();
        targets.dedup();
        targets
    };
    let mut referrers = vec![Vec::new(); skills.len()];
    for (from, targets) in skills
        .par_iter()
        .map(referred)
        .collect::<Vec<_>>()
        .into_iter()
        .enumerate()
    {
        targets
            .into_iter()
            .filter(|&to| to != from)
            .for_each(|to| referrers[to].push(from));
    }
    referrers
}
