//! Carries out a plan, exactly or not at all.

use std::collections::HashMap;
use std::path::{Component, Path};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::archive::Archive;
use super::inventory::Inventory;
use super::plan::{self, Action, Assessment, CurationPlan, Umbrella};

/// `inventory` must have been taken while `archive` was held.
pub fn apply(plan: &CurationPlan, inventory: &Inventory, archive: &Archive) -> Result<()> {
    ensure!(
        plan.format == plan::FORMAT,
        "the plan has format {}; make a new one",
        plan.format
    );
    ensure!(
        plan.library == inventory.library,
        "the plan is for {}, not this folder",
        plan.library.display()
    );
    let review = Review {
        inventory,
        archive,
        places: places_by_path(&inventory.entries),
        planned: &plan.skills,
        planned_places: places_by_path(&plan.skills),
    };
    for action in &plan.actions {
        review
            .check(action)
            .map_err(|error| anyhow!("{error:#}; nothing was changed; make a new plan"))?;
    }
    for action in &plan.actions {
        carry_out(action, archive)?;
    }
    Ok(())
}

fn carry_out(action: &Action, archive: &Archive) -> Result<()> {
    let skills: Vec<&Path> = action.skills.iter().map(|skill| &*skill.path).collect();
    let Some(umbrella) = &action.into else {
        for skill in skills {
            archive.put_away(skill, &action.reason)?;
        }
        return Ok(());
    };
    let outcome = archive.merge(&skills, umbrella, &action.reason);
    if outcome.is_err() {
        archive.settle()?;
    }
    outcome
}

fn places_by_path(entries: &[Assessment]) -> HashMap<&Path, usize> {
    let paths = entries.iter().map(|entry| entry.path.as_path());
    paths.zip(0..).collect()
}

/// Compares the library as it was planned for with the library as it is.
struct Review<'a> {
    inventory: &'a Inventory,
    archive: &'a Archive,
    places: HashMap<&'a Path, usize>,
    planned: &'a [Assessment],
    planned_places: HashMap<&'a Path, usize>,
}

impl Review<'_> {
    fn check(&self, action: &Action) -> Result<()> {
        let mut leaving = Vec::new();
        for path in action.skills.iter().map(|skill| &skill.path) {
            let place = self.places.get(path.as_path());
            let gone = || format!("{} is gone since the plan was made", path.display());
            leaving.push(*place.with_context(gone)?);
        }
        for (&at, planned) in leaving.iter().zip(&action.skills) {
            let entry = &self.inventory.entries[at];
            ensure!(
                self.inventory.fingerprint(at)? == *planned,
                "{} has changed since the plan was made",
                entry.path.display()
            );
            if let Some(objection) = self.inventory.objection(at, &leaving) {
                bail!(objection);
            }
            ensure!(
                action.into.is_some() || self.is_still_idle(entry),
                "{} has been used since the plan was made",
                entry.name
            );
            self.archive.skill_files(&entry.path)?;
        }
        if let Some(umbrella) = &action.into {
            ensure!(
                self.has_room_for(umbrella, action),
                "a merged skill cannot go to {}",
                umbrella.path.display()
            );
        }
        Ok(())
    }

    fn is_still_idle(&self, now: &Assessment) -> bool {
        let Some(&at) = self.planned_places.get(now.path.as_path()) else {
            return false;
        };
        now.idle_days.is_some() && now.idle_days >= self.planned[at].idle_days
    }

    /// It must go beside one of its parents, to a place that is free once they have left.
    fn has_room_for(&self, umbrella: &Umbrella, action: &Action) -> bool {
        let path = &umbrella.path;
        let parents: Vec<&Path> = action.skills.iter().map(|skill| &*skill.path).collect();
        let is_inside = path
            .components()
            .all(|it| matches!(it, Component::Normal(_)));
        let is_beside_a_parent = parents.iter().any(|it| it.parent() == path.parent());
        let is_taken = self.inventory.library.join(path).symlink_metadata().is_ok();
        is_inside && is_beside_a_parent && (!is_taken || parents.contains(&path.as_path()))
    }
}
