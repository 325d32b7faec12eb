//! What a run has learned about the current skill.

use super::effect::{self, Effects, Odds, RATES, dot};
use super::lineage::Lineage;
use super::record::{TrackRecord, harm_odds};
use super::{Outlook, Sample, Trial};
use crate::stats::Tally;

/// Older edits are read again only at the end, so that an iteration's work does not grow with the run.
const RECENT_EDITS: usize = 8;
/// A failure that was shown without result is this much less worth showing again.
const FADE: f64 = 0.75;
const MOST_SHOWN: usize = 4;

struct Failure {
    id: i64,
    case: usize,
    /// The edit that gave this output, if it was dropped.
    dropped_edit: Option<usize>,
}

/// Every result so far, as beliefs about each check on each case.
pub struct Evidence {
    /// For each case, each of its checks as (lineage, cell).
    pub(super) cells: Vec<Vec<(usize, usize)>>,
    pub(super) lineages: Vec<Lineage>,
    /// For each lineage and cell: its odds in the current skill.
    pub(super) beliefs: Vec<Vec<Odds>>,
    pub(super) record: TrackRecord,
    pub(super) visits: Vec<usize>,
    pub(super) retired: Vec<bool>,
    pub(super) cell_points: f64,
    samples: Vec<Sample>,
    failures: Vec<Vec<Option<Failure>>>,
    times_shown: Vec<Vec<i32>>,
    /// For each kept edit: its place among all edits, and the price of its tokens.
    kept: Vec<(usize, f64)>,
    own_tally: Tally,
}

impl Evidence {
    /// `layout[case][n]` numbers the case's nth check. Checks with one number are taken to move together.
    pub fn new(layout: Vec<Vec<usize>>) -> Self {
        let mut sizes = vec![0; layout.iter().flatten().max().map_or(0, |last| last + 1)];
        let mut place = |check: usize| {
            sizes[check] += 1;
            (check, sizes[check] - 1)
        };
        let cells: Vec<Vec<_>> = layout
            .into_iter()
            .map(|checks| checks.into_iter().map(&mut place).collect())
            .collect();
        let is_pooled = |check: usize| {
            cells
                .iter()
                .any(|case| case.iter().filter(|cell| cell.0 == check).count() > 1)
        };
        let mut evidence = Self {
            lineages: sizes
                .iter()
                .enumerate()
                .map(|(check, &size)| Lineage::new(size, is_pooled(check)))
                .collect(),
            beliefs: Vec::new(),
            record: TrackRecord::of(std::iter::empty()),
            visits: vec![0; cells.len()],
            retired: vec![false; cells.len()],
            cell_points: 100.0 / sizes.iter().sum::<usize>().max(1) as f64,
            cells,
            samples: Vec::new(),
            failures: sizes
                .iter()
                .map(|&size| (0..size).map(|_| None).collect())
                .collect(),
            times_shown: sizes.iter().map(|&size| vec![0; size]).collect(),
            kept: Vec::new(),
            own_tally: Tally::default(),
        };
        evidence.refresh(0);
        evidence
    }

    /// Counts results of the current skill itself.
    pub fn observe(&mut self, samples: &[Sample]) {
        for sample in samples {
            for (&(check, cell), &result) in self.cells[sample.case].iter().zip(&sample.results) {
                result
                    .into_iter()
                    .for_each(|passed| self.lineages[check].observe(cell, passed));
                self.own_tally.add(result);
            }
            self.remember(sample, None);
        }
        (0..4).for_each(|_| self.refresh(RECENT_EDITS));
    }

    /// Counts a finished race. A kept edit becomes the current skill.
    pub fn conclude(&mut self, trial: Trial, is_kept: bool) {
        let edit = self
            .lineages
            .first()
            .map_or(0, |lineage| lineage.links.len());
        for (check, raced) in trial.checks.iter().enumerate() {
            let cells = raced.cells.iter().map(|cell| (cell.shown, cell.seen));
            self.lineages[check].add(raced.exposure, raced.odds, cells, is_kept);
            self.times_shown[check]
                .iter_mut()
                .zip(&raced.cells)
                .for_each(|(times, cell)| *times += i32::from(cell.shown));
        }
        if is_kept {
            self.kept.push((edit, trial.price));
            self.own_tally = trial.tally();
        }
        trial
            .samples
            .iter()
            .for_each(|sample| self.remember(sample, (!is_kept).then_some(edit)));
        self.refresh(RECENT_EDITS);
    }

    /// Stops sampling and showing a case whose answer now stands in the skill, or starts again.
    pub fn set_retired(&mut self, case: usize, is_retired: bool) {
        self.retired[case] = is_retired;
    }

    /// The cases that still count.
    pub fn cases(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&case| !self.retired[case])
    }

    /// The current skill's expected score on all cases.
    pub fn estimate(&self) -> f64 {
        self.estimate_on(self.cases())
    }

    /// The current skill's expected score on these cases.
    pub fn estimate_on(&self, cases: impl Iterator<Item = usize>) -> f64 {
        let rates: Vec<f64> = cases
            .flat_map(|case| &self.cells[case])
            .map(|&(check, cell)| self.rate(check, cell))
            .collect();
        100.0 * (1.0 - rates.iter().sum::<f64>() / rates.len().max(1) as f64)
    }

    /// The current skill's expected score on each check, or 100 where it has never failed.
    pub fn estimate_by_check(&self) -> Vec<f64> {
        let passing = |cells: &Vec<Odds>| {
            100.0
                * (1.0
                    - cells.iter().map(|cell| dot(cell, &RATES)).sum::<f64>() / cells.len() as f64)
        };
        let has_failed = |failures: &Vec<Option<Failure>>| failures.iter().any(Option::is_some);
        self.beliefs
            .iter()
            .zip(&self.failures)
            .map(|(cells, failures)| {
                if has_failed(failures) {
                    passing(cells)
                } else {
                    100.0
                }
            })
            .collect()
    }

    /// The results of the current skill itself, its race included.
    pub fn own_tally(&self) -> Tally {
        self.own_tally
    }

    /// The ids of a few outputs that fail the check with the most to gain, the likeliest to fail again first.
    pub fn failures_to_show(&self) -> Vec<i64> {
        let of_check = |check: usize| {
            let worth = |(cell, failure): (usize, &Option<Failure>)| {
                let failure = failure
                    .as_ref()
                    .filter(|failure| !self.retired[failure.case])?;
                let blameless = failure.dropped_edit.map_or(1.0, |edit| {
                    1.0 - harm_odds(&self.lineages[check].links[edit].odds)
                });
                Some((
                    self.rate(check, cell) * blameless * FADE.powi(self.times_shown[check][cell]),
                    failure.id,
                ))
            };
            let mut failures: Vec<(f64, i64)> = self.failures[check]
                .iter()
                .enumerate()
                .filter_map(worth)
                .collect();
            failures.sort_by(|a, b| b.0.total_cmp(&a.0));
            (
                failures.iter().map(|failure| failure.0).sum::<f64>(),
                failures,
            )
        };
        let worst = (0..self.lineages.len())
            .map(of_check)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or_default();
        let mut ids = Vec::new();
        for (_, id) in worst.1 {
            if !ids.contains(&id) && ids.len() < MOST_SHOWN {
                ids.push(id);
            }
        }
        ids
    }

    /// How many of the kept edits, from the first, make the best skill, now that all results are in.
    pub fn edits_that_held(&mut self) -> usize {
        (0..3).for_each(|_| self.refresh(usize::MAX));
        let (mut best, mut gained) = ((0, 0.0), 0.0);
        for (version, &(edit, price)) in self.kept.iter().enumerate() {
            let gains: Vec<Effects> = self
                .lineages
                .iter()
                .map(|check| {
                    effect::gains(check.beliefs(version), check.is_pooled, self.cell_points)
                })
                .collect();
            let outlook = Outlook::of(
                self.lineages
                    .iter()
                    .map(|check| &check.links[edit].odds)
                    .zip(&gains),
                price,
            );
            let is_harmless_deletion =
                self.lineages[0].links[edit].exposure.is_deletion && outlook.loss_odds < 0.5;
            gained += if is_harmless_deletion {
                outlook.mean.max(0.0)
            } else {
                outlook.mean
            };
            if gained >= best.1 {
                best = (version + 1, gained);
            }
        }
        best.0
    }

    /// The cells that the outputs with these ids failed.
    pub(super) fn failed_cells(&self, ids: &[i64]) -> Vec<(usize, usize)> {
        let samples = self
            .samples
            .iter()
            .filter(|sample| ids.contains(&sample.id));
        let results =
            samples.flat_map(|sample| self.cells[sample.case].iter().zip(&sample.results));
        results
            .filter(|(_, result)| **result == Some(false))
            .map(|(&cell, _)| cell)
            .collect()
    }

    fn rate(&self, check: usize, cell: usize) -> f64 {
        dot(&self.beliefs[check][cell], &RATES)
    }

    fn remember(&mut self, sample: &Sample, dropped_edit: Option<usize>) {
        self.visits[sample.case] += 1;
        for (&(check, cell), _) in self.cells[sample.case]
            .iter()
            .zip(&sample.results)
            .filter(|(_, result)| **result == Some(false))
        {
            // A failure that a dropped edit may have caused does not displace one of the skill's own.
            let known = &mut self.failures[check][cell];
            if dropped_edit.is_none_or(|edit| {
                known.is_none() || harm_odds(&self.lineages[check].links[edit].odds) < 0.2
            }) {
                *known = Some(Failure {
                    id: sample.id,
                    case: sample.case,
                    dropped_edit,
                });
            }
        }
        self.samples.push(sample.clone());
    }

    fn refresh(&mut self, recent: usize) {
        self.lineages
            .iter_mut()
            .for_each(|lineage| lineage.refresh(recent, self.record));
        let links = self.lineages.iter().flat_map(|lineage| &lineage.links);
        self.record = TrackRecord::of(links.map(|link| (link.exposure, &link.odds)));
        self.beliefs = self
            .lineages
            .iter()
            .map(|lineage| lineage.beliefs(self.kept.len()).collect())
            .collect();
    }
}
