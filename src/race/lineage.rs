//! All that is known about one check, through every version of the skill and every edit tried.
//!
//! Results of a dropped edit that changed nothing describe its parent too, and later results show
//! what a kept edit really did. Expectation propagation (Minka, 2001) carries both.

use super::effect::{
    self, CellContext, EditFactor, Effects, RateDistribution, UNIFORM, divide, multiply, normalize,
};
use super::record::{Exposure, TrackRecord};

/// What a cell's rate is taken to be before there are any results.
const FIRST_PRIOR: RateDistribution = [0.14, 0.17, 0.16, 0.12, 0.12, 0.11, 0.1, 0.08];
/// `FIRST_PRIOR` counts as this many cells.
const PRIOR_CELLS: f64 = 5.0;

/// What is known of each cell in one version of the skill.
struct VersionBeliefs {
    /// What the earlier versions say.
    inherited: Vec<RateDistribution>,
    /// What its own results say, and those of every edit made from it.
    seen: Vec<RateDistribution>,
}

impl VersionBeliefs {
    /// `inherited · seen`, normalized.
    fn of_cell(&self, cell: usize) -> RateDistribution {
        multiply(&self.inherited[cell], &self.seen[cell])
    }
}

/// One edit's bearing on this check.
pub struct TriedEdit {
    pub exposure: Exposure,
    /// The probability of each effect, given all results.
    pub posterior: Effects,
    /// The version that was edited. If the edit was kept, it made the next one.
    parent: usize,
    is_kept: bool,
    cells: Vec<EditedCell>,
}

struct EditedCell {
    index: usize,
    is_shown: bool,
    /// The likelihood of its results in the edit's race.
    seen: RateDistribution,
    /// The last message to the parent, which has to be taken back before the next is sent.
    told_parent: RateDistribution,
}

pub struct Lineage {
    versions: Vec<VersionBeliefs>,
    /// Every edit, kept or dropped, in order.
    pub edits: Vec<TriedEdit>,
    /// It stands for several checks of each case.
    pub is_pooled: bool,
}

impl Lineage {
    pub fn new(cells: usize, is_pooled: bool) -> Self {
        let first = VersionBeliefs {
            inherited: vec![FIRST_PRIOR; cells],
            seen: vec![UNIFORM; cells],
        };
        Self {
            versions: vec![first],
            edits: Vec::new(),
            is_pooled,
        }
    }

    /// Each cell's rate in a version: 0 is the first, and each kept edit makes the next.
    pub fn beliefs(&self, version: usize) -> impl Iterator<Item = RateDistribution> {
        let version = &self.versions[version];
        (0..version.seen.len()).map(|cell| version.of_cell(cell))
    }

    /// Counts one result of the current version.
    pub fn observe(&mut self, cell: usize, passed: bool) {
        let current = self.versions.len() - 1;
        let seen = &mut self.versions[current].seen[cell];
        *seen = multiply(seen, &effect::likelihood(passed));
    }

    /// Adds an edit, given for each cell whether it was shown, and what was seen of it if it ran.
    pub fn add(
        &mut self,
        exposure: Exposure,
        posterior: Effects,
        cells: impl Iterator<Item = (bool, Option<RateDistribution>)>,
        is_kept: bool,
    ) {
        let mut edited = Vec::new();
        for (index, (is_shown, seen)) in cells.enumerate() {
            // A dropped edit will never be run again, so its cells with no results say nothing.
            if is_kept || seen.is_some() {
                edited.push(EditedCell {
                    index,
                    is_shown,
                    seen: seen.unwrap_or(UNIFORM),
                    told_parent: UNIFORM,
                });
            }
        }
        let parent = self.versions.len() - 1;
        if is_kept {
            self.versions.push(VersionBeliefs {
                inherited: vec![UNIFORM; edited.len()],
                seen: edited.iter().map(|cell| cell.seen).collect(),
            });
        }
        self.edits.push(TriedEdit {
            exposure,
            posterior,
            parent,
            is_kept,
            cells: edited,
        });
    }

    /// Reads the last `recent` edits again in the light of everything else: backward to carry
    /// results to the earlier versions, then forward to carry beliefs to the later ones.
    pub fn refresh(&mut self, recent: usize, record: TrackRecord) {
        let end = self.edits.len();
        let start = end.saturating_sub(recent);
        for edit in (start..end).rev() {
            self.pass_messages(edit, record);
        }
        self.learn_first_prior();
        for edit in start..end {
            if self.edits[edit].is_kept {
                self.pass_messages(edit, record);
            }
        }
    }

    /// One check's cells tend to be alike, so each starts from what all of them have shown:
    /// `PRIOR_CELLS · FIRST_PRIOR + Σ beliefs`, normalized.
    fn learn_first_prior(&mut self) {
        let mut counts = FIRST_PRIOR.map(|probability| probability * PRIOR_CELLS);
        for belief in self.beliefs(0) {
            counts = effect::add(&counts, &belief);
        }
        self.versions[0].inherited.fill(normalize(counts));
    }

    /// Works out one edit's effect afresh, and tells the versions on both sides of it.
    fn pass_messages(&mut self, edit_index: usize, record: TrackRecord) {
        let edit = &mut self.edits[edit_index];
        let child_index = edit.parent + 1;

        let mut factors = Vec::with_capacity(edit.cells.len());
        for cell in &edit.cells {
            // The edit must not be judged against what it told its parent itself.
            let parent = &mut self.versions[edit.parent];
            parent.seen[cell.index] = divide(&parent.seen[cell.index], &cell.told_parent);
            let before = parent.of_cell(cell.index);
            let seen_after = if edit.is_kept {
                &self.versions[child_index].seen[cell.index]
            } else {
                &cell.seen
            };
            let context = CellContext {
                is_shown: cell.is_shown,
                is_pooled: self.is_pooled,
            };
            factors.push(EditFactor::new(&before, context, seen_after));
        }

        let mut posterior = record.prior(edit.exposure);
        for factor in &factors {
            posterior = effect::update(&posterior, &factor.fit);
        }
        edit.posterior = posterior;

        for (cell, factor) in edit.cells.iter_mut().zip(&factors) {
            cell.told_parent = factor.backward(&posterior);
            let parent = &mut self.versions[edit.parent];
            parent.seen[cell.index] = multiply(&parent.seen[cell.index], &cell.told_parent);
            if edit.is_kept {
                self.versions[child_index].inherited[cell.index] = factor.forward(&posterior);
            }
        }
    }
}

#[cfg(test)]
mod tests;
