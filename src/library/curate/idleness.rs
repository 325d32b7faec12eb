//! When each skill last showed a sign of life.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use rayon::prelude::*;

use super::folder;
use super::names::names_of;
use super::usage::UsageHistory;
use crate::skill::{Skill, links};
use crate::workspace::{activity, tracking};

pub struct Activity {
    /// The latest use, evaluation, restore or change. `None` if nothing dates the skill.
    pub last: Option<Timestamp>,
    pub is_tracked: bool,
}

/// One for each of `skills`. `restored` has the time of each restore, by the skill's folder.
pub fn activities(
    library: &Path,
    skills: &[Skill],
    usage: &UsageHistory,
    restored: &HashMap<PathBuf, Timestamp>,
) -> Result<Vec<Activity>> {
    let project = tracking::root_around(library);
    let linked: Vec<Vec<PathBuf>> = skills
        .par_iter()
        .map(|skill| linked_outside(skill, project.as_deref()))
        .collect();
    let dirs = skills.iter().map(|skill| &skill.dir);
    let all_paths = dirs.chain(linked.iter().flatten()).map(PathBuf::as_path);
    let touched = activity::last_touched(&all_paths.collect::<Vec<_>>())?;

    let mut activities = Vec::new();
    for (skill, linked) in skills.iter().zip(&linked) {
        let mut times: Vec<Timestamp> = Vec::new();
        for name in names_of(skill) {
            times.extend(usage.last_used.get(&name));
        }
        times.extend(usage.last_evaluated.get(&skill.dir));
        times.extend(restored.get(&skill.dir));
        times.extend(touched.get(&skill.dir));
        // Outside git, a file's date can show recent work, but an old date alone shows nothing.
        if !times.is_empty() {
            for path in linked.iter().chain([&skill.dir]) {
                let committed = touched.get(path).copied();
                times.extend(committed.or_else(|| folder::last_modified(path)));
            }
        }
        activities.push(Activity {
            last: times.into_iter().max(),
            is_tracked: touched.contains_key(&skill.dir),
        });
    }
    Ok(activities)
}

/// What the skill's links and text lead to outside its folder. Work on those is work on the skill.
fn linked_outside(skill: &Skill, project: Option<&Path>) -> Vec<PathBuf> {
    let mut targets = folder::link_targets(&skill.dir);
    for link in links::links(skill.document().body) {
        let mut places = vec![skill.dir.join(&link.path)];
        // A bare name, such as `package.json`, is what a skill works on, not what it is made of.
        if link.is_explicit || link.path.contains('/') {
            places.extend(project.map(|root| root.join(&link.path)));
        }
        let file = places.into_iter().find(|place| place.is_file());
        targets.extend(file.and_then(|file| file.canonicalize().ok()));
    }
    targets.retain(|target| !target.starts_with(&skill.dir) && !skill.dir.starts_with(target));
    targets
}
