//! Makes a plan. The library is only read.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::inventory::Inventory;
use super::merging::{MergeOutcome, MergePlanner};
use super::overlap::{self, Likeness};
use super::plan::{self, Action, CurationPlan, Proposal, State};
use crate::eval::Lab;

/// With a `lab`, a model is asked about each cluster of similar skills.
pub async fn plan(
    inventory: Inventory,
    bundled: &[PathBuf],
    lab: Option<&Lab>,
) -> Result<CurationPlan> {
    let overlaps = overlap::find(&inventory, bundled)?;
    let mut plan = CurationPlan {
        format: plan::FORMAT,
        library: inventory.library.clone(),
        skills: Vec::new(),
        by_prefix: overlaps.by_prefix,
        by_content: overlaps.by_content,
        actions: Vec::new(),
        needs_a_person: Vec::new(),
        distinct: Vec::new(),
    };
    let archived = add_idle_skills(&mut plan, &inventory)?;
    plan.needs_a_person.extend(inventory.unreadable.clone());
    plan.needs_a_person.extend(overlaps.redundant);

    let mut planner = match lab {
        Some(lab) => Some(MergePlanner::new(lab, &inventory)?),
        None => None,
    };
    for cluster in &overlaps.clusters {
        if cluster.skills.iter().any(|at| archived.contains(at)) {
            continue;
        }
        let outcome = match &mut planner {
            Some(planner) => planner.consider(&cluster.skills).await?,
            // Only a reader can tell whether a shared prefix means a shared job.
            None if cluster.likeness == Likeness::Prefix => continue,
            None => MergeOutcome::Doubtful("no model was asked about them".into()),
        };
        let skills = inventory.paths(&cluster.skills);
        match outcome {
            MergeOutcome::Merge(action) => plan.actions.push(action),
            MergeOutcome::Distinct(reason) => plan.distinct.push(Proposal { skills, reason }),
            MergeOutcome::Doubtful(doubt) => {
                let reason = format!("{}; {doubt}", cluster.likeness.describe());
                plan.needs_a_person.push(Proposal { skills, reason });
            }
        }
    }
    plan.skills = inventory.entries;
    Ok(plan)
}

/// Returns the places, in the inventory, of those that are to be archived.
fn add_idle_skills(plan: &mut CurationPlan, inventory: &Inventory) -> Result<HashSet<usize>> {
    let mut archived = HashSet::new();
    for (at, entry) in inventory.entries.iter().enumerate() {
        if !matches!(entry.state, State::Unused | State::Unknown) {
            continue;
        }
        let idle = &entry.reason;
        let reason = match (entry.state, inventory.objection(at, &[at])) {
            (State::Unused, None) => {
                archived.insert(at);
                plan.actions.push(Action {
                    skills: vec![inventory.fingerprint(at)?],
                    reason: idle.clone(),
                    into: None,
                });
                continue;
            }
            (State::Unused, Some(objection)) => format!("{idle}, but {objection}"),
            (_, Some(objection)) => format!("{idle}; also, {objection}"),
            (_, None) => idle.clone(),
        };
        let skills = vec![entry.path.clone()];
        plan.needs_a_person.push(Proposal { skills, reason });
    }
    Ok(archived)
}
