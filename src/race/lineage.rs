//! All that is known about one check, through every version of the skill and every edit tried on them.
//!
//! Results of a dropped edit that changed nothing describe its parent too, and later results show what a kept edit
//! really did. Expectation propagation (Minka, 2001) carries both.

use std::array::from_fn;

use super::effect::{
    self, EVEN, EditFactor, Effects, RateDistribution, Standing, divide, multiply, normalize,
};
use super::record::{Exposure, TrackRecord};

const FIRST_ODDS: RateDistribution = [0.14, 0.17, 0.16, 0.12, 0.12, 0.11, 0.1, 0.08];
/// The first odds count as this many cells.
const PRIOR_CELLS: f64 = 5.0;

struct Version {
    /// For each cell: what its ancestors say, and what its own and its descendants' results say.
    inherited: Vec<RateDistribution>,
    seen: Vec<RateDistribution>,
}

/// One edit's bearing on this check.
pub struct Link {
    pub exposure: Exposure,
    pub odds: Effects,
    parent: usize,
    is_kept: bool,
    cells: Vec<LinkedCell>,
}

struct LinkedCell {
    cell: usize,
    shown: bool,
    seen: RateDistribution,
    told_parent: RateDistribution,
}

pub struct Lineage {
    versions: Vec<Version>,
    pub links: Vec<Link>,
    /// It stands for several checks of each case.
    pub is_pooled: bool,
}

impl Lineage {
    pub fn new(cells: usize, is_pooled: bool) -> Self {
        Self {
            versions: vec![Version {
                inherited: vec![FIRST_ODDS; cells],
                seen: vec![EVEN; cells],
            }],
            links: Vec::new(),
            is_pooled,
        }
    }

    /// Each cell's odds in a version: 0 is the first, and each kept edit makes the next.
    pub fn beliefs(&self, version: usize) -> impl Iterator<Item = RateDistribution> {
        let version = &self.versions[version];
        version
            .inherited
            .iter()
            .zip(&version.seen)
            .map(|(inherited, seen)| multiply(inherited, seen))
    }

    pub fn observe(&mut self, cell: usize, passed: bool) {
        let current = self.versions.len() - 1;
        let seen = &mut self.versions[current].seen[cell];
        *seen = multiply(seen, &effect::likelihood(passed));
    }

    /// Adds an edit, given for each cell whether it was shown and what was seen of it, if anything.
    pub fn add(
        &mut self,
        exposure: Exposure,
        odds: Effects,
        cells: impl Iterator<Item = (bool, Option<RateDistribution>)>,
        is_kept: bool,
    ) {
        let linked = |(cell, (shown, seen)): (usize, (bool, Option<RateDistribution>))| {
            Some(LinkedCell {
                cell,
                shown,
                seen: seen.or(is_kept.then_some(EVEN))?,
                told_parent: EVEN,
            })
        };
        let cells: Vec<_> = cells.enumerate().filter_map(linked).collect();
        let parent = self.versions.len() - 1;
        if is_kept {
            self.versions.push(Version {
                inherited: vec![EVEN; cells.len()],
                seen: cells.iter().map(|cell| cell.seen).collect(),
            });
        }
        self.links.push(Link {
            exposure,
            odds,
            parent,
            is_kept,
            cells,
        });
    }

    /// Reads the last `recent` edits again in the light of everything else.
    pub fn refresh(&mut self, recent: usize, record: TrackRecord) {
        let links = self.links.len().saturating_sub(recent)..self.links.len();
        links
            .clone()
            .rev()
            .for_each(|link| self.pass_through(link, record));
        self.learn_first_odds();
        for link in links {
            if self.links[link].is_kept {
                self.pass_through(link, record);
            }
        }
    }

    fn learn_first_odds(&mut self) {
        let start = FIRST_ODDS.map(|odds| odds * PRIOR_CELLS);
        let counts = self
            .beliefs(0)
            .fold(start, |sum, cell| from_fn(|level| sum[level] + cell[level]));
        self.versions[0].inherited.fill(normalize(counts));
    }

    fn pass_through(&mut self, link: usize, record: TrackRecord) {
        let link = &mut self.links[link];
        let (earlier, later) = self.versions.split_at_mut(link.parent + 1);
        let (parent, mut child) = (
            &mut earlier[link.parent],
            later.first_mut().filter(|_| link.is_kept),
        );
        let bridge = |linked: &LinkedCell| {
            parent.seen[linked.cell] = divide(&parent.seen[linked.cell], &linked.told_parent);
            let before = multiply(&parent.inherited[linked.cell], &parent.seen[linked.cell]);
            EditFactor::new(
                &before,
                Standing {
                    is_shown: linked.shown,
                    is_pooled: self.is_pooled,
                },
                child
                    .as_ref()
                    .map_or(&linked.seen, |child| &child.seen[linked.cell]),
            )
        };
        let bridges: Vec<EditFactor> = link.cells.iter().map(bridge).collect();
        link.odds = bridges
            .iter()
            .fold(record.prior(link.exposure), |odds, bridge| {
                effect::update(&odds, &bridge.fit)
            });
        for (linked, bridge) in link.cells.iter_mut().zip(&bridges) {
            linked.told_parent = bridge.backward(&link.odds);
            parent.seen[linked.cell] = multiply(&parent.seen[linked.cell], &linked.told_parent);
            if let Some(child) = &mut child {
                child.inherited[linked.cell] = bridge.forward(&link.odds);
            }
        }
    }
}
