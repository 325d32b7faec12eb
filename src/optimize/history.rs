//! What earlier runs of a skill have tried.

use anyhow::Result;

use super::guards::Guards;
use super::record::{Iteration, IterationStatus, StoredRun};
use crate::hash;
use crate::skill::{Skill, Snapshot};
use crate::store::Store;

const MAX_EARLIER_RUNS: usize = 10;

#[derive(Default)]
pub struct EarlierEdits {
    /// The oldest first.
    pub edits: Vec<EarlierEdit>,
    /// Every page of notes that their proposers wrote.
    pub notes: Vec<String>,
}

pub struct EarlierEdit {
    pub iteration: Iteration,
    /// It was measured as this run measures.
    is_comparable: bool,
}

impl EarlierEdits {
    pub fn load(store: &Store, skill: &Skill, own: &StoredRun, guards: &Guards) -> Result<Self> {
        let mut edits = Vec::new();
        let mut notes = Vec::new();
        for stored in StoredRun::all(store, skill)?.take(1 + MAX_EARLIER_RUNS) {
            let stored = stored?;
            if stored.job.id == own.job.id {
                continue;
            }
            let is_comparable = stored.run.conditions == own.run.conditions;
            for iteration in stored.iterations.into_iter().rev() {
                notes.extend(iteration.notes.clone());
                let was_raced =
                    iteration.is_kept() || iteration.status == Some(IterationStatus::Discard);
                let words = format!("{}\n{}", iteration.hypothesis, iteration.diff);
                if was_raced && !guards.quotes_a_sealed_case(&words) {
                    edits.push(EarlierEdit {
                        iteration,
                        is_comparable,
                    });
                }
            }
        }
        edits.reverse();
        Ok(Self { edits, notes })
    }

    /// The edits that were dropped under this run's conditions, and so are not worth another try.
    pub fn dropped(&self) -> impl Iterator<Item = &Iteration> {
        let comparable = self.edits.iter().filter(|edit| edit.is_comparable);
        comparable
            .map(|edit| &edit.iteration)
            .filter(|it| !it.is_kept() && !it.is_out_of_reach)
    }
}

/// Names the version that an edit is made on.
pub fn base_of(snapshot: &Snapshot) -> String {
    let digests = snapshot.files.values().map(|blob| blob.digest.as_str());
    hash::hex([&*snapshot.text].into_iter().chain(digests))
}
