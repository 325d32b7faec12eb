//! The end of a search: the kept edits are judged again on all that the run has seen, and those that
//! the evidence does not carry are taken out.

use super::racing;
use super::record::{Iteration, StoredRun};
use super::sampler::Sampler;
use crate::race::Evidence;
use crate::skill::patch::Patch;
use crate::skill::reorder;

pub const NOT_CARRIED: &str = "kept at first, but later results showed no gain";

/// The run's iterations after that. An edit that stays has a patch that applies without the others.
pub fn prune(stored: &StoredRun, evidence: &mut Evidence, sampler: &Sampler) -> Vec<Iteration> {
    let first = stored.run.first();
    let mut iterations = stored.iterations.clone();
    evidence.prune(|number| {
        let mut kept: Vec<&mut Iteration> =
            iterations.iter_mut().filter(|it| it.is_kept()).collect();
        let place = kept.partition_point(|it| it.number < number);
        let patches: Vec<Patch> = kept.iter().filter_map(|it| it.patch.clone()).collect();
        let Some(others) = reorder::without(&first, &patches, place) else {
            return false;
        };
        kept.remove(place).discard(NOT_CARRIED.into());
        for (iteration, patch) in kept.into_iter().zip(others) {
            iteration.patch = Some(patch);
        }
        true
    });
    for iteration in iterations.iter_mut().filter(|it| it.is_kept()) {
        racing::reconsider(iteration, evidence, sampler);
    }
    iterations
}
