//! Carries out a plan, exactly or not at all.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use super::archive::Archive;
use super::{Inventory, PLAN_FORMAT, Plan};

/// `inventory` must have been taken while `archive` was held.
pub fn apply(plan: &Plan, inventory: &Inventory, archive: &Archive) -> Result<()> {
    ensure!(
        plan.format == PLAN_FORMAT,
        "the plan has format {}; make a new one",
        plan.format
    );
    ensure!(
        plan.library == inventory.library,
        "the plan is for {}, not this folder",
        plan.library.display()
    );
    let again = "nothing was changed; make a new plan";
    for action in &plan.actions {
        let place = |path: &Path| {
            inventory
                .entries
                .iter()
                .position(|entry| entry.path == path)
                .with_context(|| {
                    format!(
                        "{} is gone since the plan was made; {again}",
                        path.display()
                    )
                })
        };
        let places: Vec<usize> = action
            .skills
            .iter()
            .map(|skill| place(&skill.0))
            .collect::<Result<_>>()?;
        for (&at, planned) in places.iter().zip(&action.skills) {
            ensure!(
                inventory.fingerprint(at)? == *planned,
                "{} has changed since the plan was made; {again}",
                planned.0.display()
            );
            inventory
                .objection_apart_from(at, &places)
                .map_or(Ok(()), |objection| {
                    Err(anyhow::anyhow!("{objection}; {again}"))
                })?;
        }
        for &at in &places {
            let (now, then) = (
                &inventory.entries[at],
                plan.skills
                    .iter()
                    .find(|entry| entry.path == inventory.entries[at].path),
            );
            let is_still_idle =
                then.is_some_and(|then| now.idle_days >= then.idle_days && now.idle_days.is_some());
            ensure!(
                action.into.is_some() || is_still_idle,
                "{} has been used since the plan was made; {again}",
                now.name
            );
            archive.skill_files(&now.path).with_context(|| again)?;
        }
        if let Some(umbrella) = &action.into {
            let is_beside_a_parent = umbrella
                .path
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
                && action
                    .skills
                    .iter()
                    .any(|skill| skill.0.parent() == umbrella.path.parent());
            let is_free = inventory
                .library
                .join(&umbrella.path)
                .symlink_metadata()
                .is_err()
                || action.skills.iter().any(|skill| skill.0 == umbrella.path);
            ensure!(
                is_beside_a_parent && is_free,
                "a merged skill cannot go to {}; {again}",
                umbrella.path.display()
            );
        }
    }
    for action in &plan.actions {
        let skills: Vec<&Path> = action
            .skills
            .iter()
            .map(|skill| skill.0.as_path())
            .collect();
        match &action.into {
            Some(umbrella) => archive
                .merge(&skills, umbrella, &action.reason)
                .or_else(|error| archive.settle().and(Err(error)))?,
            None => skills
                .iter()
                .try_for_each(|skill| archive.put_away(skill, &action.reason))?,
        }
    }
    Ok(())
}
