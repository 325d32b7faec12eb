//! The curator. It plans by default, acts only on evidence, and never deletes.

mod apply;
pub mod archive;
mod folder;
mod inventory;
mod merging;
mod overlap;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use apply::apply;
pub use inventory::{Entry, Inventory, State};

use crate::eval::Lab;
use merging::Finding;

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

#[derive(Serialize, Deserialize)]
pub struct Proposal {
    pub skills: Vec<PathBuf>,
    pub reason: String,
}

/// With a `lab`, a model is asked about each cluster of similar skills. Nothing in the library changes.
pub async fn plan(inventory: Inventory, bundled: &[PathBuf], lab: Option<&Lab>) -> Result<Plan> {
    let (mut actions, mut proposals, mut distinct) = (Vec::new(), Vec::new(), Vec::new());
    let overlaps = overlap::find(&inventory, bundled)?;
    for (at, entry) in inventory
        .entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| matches!(entry.state, State::Unused | State::Unknown))
    {
        match inventory.objection(at) {
            None if entry.state == State::Unused => actions.push(Action {
                skills: vec![inventory.fingerprint(at)?],
                reason: entry.reason.clone(),
                into: None,
            }),
            objection => proposals.push(Proposal {
                skills: vec![entry.path.clone()],
                reason: [Some(entry.reason.clone()), objection]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(", but "),
            }),
        }
    }
    proposals.extend(inventory.unreadable.iter().map(|(path, cause)| Proposal {
        skills: vec![path.clone()],
        reason: cause.clone(),
    }));
    proposals.extend(overlaps.redundant);
    let mut merger = lab
        .map(|lab| merging::Merger::new(lab, &inventory))
        .transpose()?;
    for (cluster, likeness) in &overlaps.clusters {
        let paths: Vec<PathBuf> = cluster
            .iter()
            .map(|&at| inventory.entries[at].path.clone())
            .collect();
        if paths.iter().any(|path| {
            actions
                .iter()
                .any(|action| action.skills.iter().any(|skill| skill.0 == *path))
        }) {
            continue;
        }
        let outcome = match &mut merger {
            Some(merger) => merger.consider(cluster).await?,
            None => Finding::Doubtful("no model was asked about them".into()),
        };
        match outcome {
            Finding::Merge(action) => actions.push(action),
            Finding::Distinct(reason) => distinct.push(Proposal {
                skills: paths,
                reason,
            }),
            Finding::Doubtful(doubt) => proposals.push(Proposal {
                skills: paths,
                reason: format!("{likeness}; {doubt}"),
            }),
        }
    }
    let (by_prefix, by_content) = (overlaps.by_prefix, overlaps.by_content);
    Ok(Plan {
        format: PLAN_FORMAT,
        library: inventory.library,
        skills: inventory.entries,
        by_prefix,
        by_content,
        actions,
        needs_a_person: proposals,
        distinct,
    })
}

fn relative(library: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(library).unwrap_or(path).to_owned()
}
