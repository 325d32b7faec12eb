//! The curator. It plans by default, acts only on evidence, and never deletes.

mod apply;
pub mod archive;
mod evidence;
mod folder;
mod homes;
mod idleness;
mod inventory;
mod merging;
mod overlap;
mod protection;
mod referrers;
mod surroundings;
mod transcripts;
mod usage;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use apply::apply;
pub use inventory::{Entry, Inventory, State};

use crate::eval::Lab;
use crate::formats::json::plain;
use crate::skill::Skill;
use merging::{Finding, Merger};
use overlap::Likeness;

const PLAN_FORMAT: u32 = 1;

/// What the curator would do. Paths are from the library's folder.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    format: u32,
    pub library: PathBuf,
    pub skills: Vec<Entry>,
    pub by_prefix: BTreeMap<String, Vec<PathBuf>>,
    pub by_content: Vec<Vec<PathBuf>>,
    pub actions: Vec<Action>,
    pub needs_a_person: Vec<Proposal>,
    /// The clusters that the model would not merge, with its reasons.
    pub distinct: Vec<Proposal>,
}

#[derive(Serialize, Deserialize)]
pub struct Action {
    /// The skills to archive, each with the hash of its whole folder when the plan was made.
    pub skills: Vec<(PathBuf, String)>,
    pub reason: String,
    /// For a merge: the skill that takes their place.
    pub into: Option<Umbrella>,
}

#[derive(Serialize, Deserialize)]
pub struct Umbrella {
    pub path: PathBuf,
    pub text: String,
    /// Its `suite.toml`, which holds all its parents' cases.
    pub suite: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub skills: Vec<PathBuf>,
    pub reason: String,
}

/// With a `lab`, a model is asked about each cluster of similar skills. The library is only read.
pub async fn plan(inventory: Inventory, bundled: &[PathBuf], lab: Option<&Lab>) -> Result<Plan> {
    let overlaps = overlap::find(&inventory, bundled)?;
    let mut plan = Plan {
        format: PLAN_FORMAT,
        library: inventory.library.clone(),
        skills: Vec::new(),
        by_prefix: overlaps.by_prefix,
        by_content: overlaps.by_content,
        actions: Vec::new(),
        needs_a_person: Vec::new(),
        distinct: Vec::new(),
    };
    let archived = plan.add_idle_skills(&inventory)?;
    plan.needs_a_person.extend(inventory.unreadable.clone());
    plan.needs_a_person.extend(overlaps.redundant);

    let mut merger = lab.map(|lab| Merger::new(lab, &inventory)).transpose()?;
    for cluster in &overlaps.clusters {
        if cluster.skills.iter().any(|at| archived.contains(at)) {
            continue;
        }
        let finding = match &mut merger {
            Some(merger) => merger.consider(&cluster.skills).await?,
            // Only a reader can tell whether a shared prefix means a shared job.
            None if cluster.likeness == Likeness::Prefix => continue,
            None => Finding::Doubtful("no model was asked about them".into()),
        };
        let skills = inventory.paths(&cluster.skills);
        match finding {
            Finding::Merge(action) => plan.actions.push(action),
            Finding::Distinct(reason) => plan.distinct.push(Proposal { skills, reason }),
            Finding::Doubtful(doubt) => {
                let reason = format!("{}; {doubt}", cluster.likeness.describe());
                plan.needs_a_person.push(Proposal { skills, reason });
            }
        }
    }
    plan.skills = inventory.entries;
    Ok(plan)
}

impl Plan {
    /// Returns the places, in the inventory, of those that are to be archived.
    fn add_idle_skills(&mut self, inventory: &Inventory) -> Result<HashSet<usize>> {
        let mut archived = HashSet::new();
        for (at, entry) in inventory.entries.iter().enumerate() {
            let mut reason = entry.reason.clone();
            if !matches!(entry.state, State::Unused | State::Unknown) {
                continue;
            }
            match inventory.objection(at, &[at]) {
                None if entry.state == State::Unused => {
                    archived.insert(at);
                    self.actions.push(Action {
                        skills: vec![inventory.fingerprint(at)?],
                        reason,
                        into: None,
                    });
                    continue;
                }
                None => {}
                Some(objection) if entry.state == State::Unused => {
                    reason = format!("{reason}, but {objection}");
                }
                Some(objection) => reason = format!("{reason}; also, {objection}"),
            }
            let skills = vec![entry.path.clone()];
            self.needs_a_person.push(Proposal { skills, reason });
        }
        Ok(archived)
    }
}

fn relative(library: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(library).unwrap_or(path).to_owned()
}

/// Whole days.
fn days_between(earlier: Timestamp, later: Timestamp) -> i64 {
    later.duration_since(earlier).as_hours() / 24
}

/// In lower case. Some agents call a skill by its folder, and others by its frontmatter.
fn names_of(skill: &Skill) -> Vec<String> {
    let mut names = vec![skill.name.to_lowercase()];
    if let Some(name) = skill.document().fields().get("name") {
        names.push(plain(name).trim().to_lowercase());
    }
    names.retain(|name| !name.is_empty());
    names
}
