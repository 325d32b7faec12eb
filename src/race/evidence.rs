//! What a run has learned about the current skill.

use super::effect::{self, Effects, RATES, RateDistribution, dot};
use super::lineage::Lineage;
use super::record::{TrackRecord, harm_probability};
use super::{GainPosterior, Sample};
use crate::stats::Tally;

/// Older edits are read again only at the end, so that an iteration's work does not grow with the
/// run.
const RECENT_EDITS: usize = 8;
/// A failure that was shown without result is this much less worth showing again.
const FADE: f64 = 0.75;
const MAX_SHOWN: usize = 4;
/// Each refresh passes beliefs one step further between edits and cells. These many let them settle.
const SWEEPS: usize = 4;
const LAST_SWEEPS: usize = 3;

struct KeptEdit {
    /// Its place among all edits.
    edit: usize,
    /// Of its tokens, in points.
    price: f64,
}

struct Failure {
    id: i64,
    case: usize,
    /// Whether the current skill gave this output. If not, it is only a reason to look.
    is_current: bool,
    /// The edit that gave this output, if it was dropped.
    dropped_edit: Option<usize>,
}

/// Every result so far, as beliefs about each check on each case.
pub struct Evidence {
    /// For each case, each of its checks as (lineage, cell).
    pub(super) cells: Vec<Vec<(usize, usize)>>,
    pub(super) lineages: Vec<Lineage>,
    /// For each lineage and cell: its posterior in the current skill.
    pub(super) beliefs: Vec<Vec<RateDistribution>>,
    pub(super) record: TrackRecord,
    pub(super) visits: Vec<usize>,
    pub(super) retired: Vec<bool>,
    pub(super) cell_points: f64,
    samples: Vec<Sample>,
    failures: Vec<Vec<Option<Failure>>>,
    has_failed: Vec<bool>,
    /// For each case: whether the current skill has been run on it.
    is_seen: Vec<bool>,
    pub(super) times_shown: Vec<Vec<i32>>,
    kept: Vec<KeptEdit>,
    own_tally: Tally,
}

impl Evidence {
    /// `layout[case][n]` numbers the case's nth check. Checks with one number are taken to move
    /// together.
    pub fn new(layout: Vec<Vec<usize>>) -> Self {
        Self::with_own_checks(layout, None)
    }

    /// As [`Self::new`], where the number `own` stands for checks that differ from case to case.
    pub fn with_own_checks(layout: Vec<Vec<usize>>, own: Option<usize>) -> Self {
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
            own == Some(check)
                || cells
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
            has_failed: vec![false; sizes.len()],
            is_seen: vec![false; cells.len()],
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
                if let Some(passed) = result {
                    self.lineages[check].observe(cell, passed);
                }
                self.own_tally.add(result);
            }
            self.remember(sample, None);
        }
        for _ in 0..SWEEPS {
            self.refresh(RECENT_EDITS);
        }
    }

    /// Counts a finished race, of which each lineage has been given its part.
    pub(super) fn add_race(&mut self, samples: &[Sample], price: f64, is_kept: bool) {
        let edit = self
            .lineages
            .first()
            .map_or(0, |lineage| lineage.edits.len() - 1);
        if is_kept {
            self.kept.push(KeptEdit { edit, price });
            self.own_tally = samples
                .iter()
                .flat_map(|sample| sample.results.clone())
                .collect();
            self.is_seen.fill(false);
            for failure in self.failures.iter_mut().flatten().flatten() {
                failure.is_current = false;
            }
        }
        for sample in samples {
            self.remember(sample, (!is_kept).then_some(edit));
        }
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
        let passing = |cells: &Vec<RateDistribution>| {
            100.0
                * (1.0
                    - cells.iter().map(|cell| dot(cell, &RATES)).sum::<f64>() / cells.len() as f64)
        };
        self.beliefs
            .iter()
            .zip(&self.has_failed)
            .map(
                |(cells, &has_failed)| {
                    if has_failed { passing(cells) } else { 100.0 }
                },
            )
            .collect()
    }

    /// The results of the current skill itself, its race included.
    pub fn own_tally(&self) -> Tally {
        self.own_tally
    }

    /// The ids of a few outputs of the current skill that fail the check with the most to gain, the
    /// likeliest to fail again first.
    pub fn failures_to_show(&self) -> Vec<i64> {
        let mut ids = Vec::new();
        for failure in self.ranked_failures(|failure| failure.is_current) {
            if !ids.contains(&failure.id) && ids.len() < MAX_SHOWN {
                ids.push(failure.id);
            }
        }
        ids
    }

    /// The cases that would be worth showing, had the current skill been seen to fail them. So far
    /// only an older version or a dropped edit has. Without `repeats`, none that it has been run on.
    pub fn cases_to_recheck(&self, repeats: bool) -> Vec<usize> {
        let is_open = |failure: &Failure| {
            let is_new_to_it = !self.is_seen[failure.case];
            failure.is_current || is_new_to_it || repeats && failure.dropped_edit.is_some()
        };
        let ranked = self.ranked_failures(is_open);
        let current = ranked.iter().filter(|failure| failure.is_current).count();
        let mut cases = Vec::new();
        for failure in ranked.iter().take(MAX_SHOWN) {
            let is_needed = current + cases.len() < MAX_SHOWN;
            if is_needed && !failure.is_current && !cases.contains(&failure.case) {
                cases.push(failure.case);
            }
        }
        cases
    }

    /// The wanted failures of the check with the most to gain, the likeliest to fail again first.
    fn ranked_failures(&self, is_wanted: impl Fn(&Failure) -> bool) -> Vec<&Failure> {
        let mut worst = Vec::new();
        let mut most_worth = 0.0;
        for (check, failures) in self.failures.iter().enumerate() {
            let mut ranked = Vec::new();
            for (cell, failure) in failures.iter().enumerate() {
                if let Some(failure) = failure
                    && is_wanted(failure)
                    && !self.retired[failure.case]
                {
                    ranked.push((self.worth_of(failure, check, cell), failure));
                }
            }
            let worth: f64 = ranked.iter().map(|(worth, _)| worth).sum();
            if worth >= most_worth {
                most_worth = worth;
                worst = ranked;
            }
        }
        worst.sort_by(|a, b| b.0.total_cmp(&a.0));
        worst.into_iter().map(|(_, failure)| failure).collect()
    }

    fn worth_of(&self, failure: &Failure, check: usize, cell: usize) -> f64 {
        let blameless = match failure.dropped_edit {
            Some(edit) => 1.0 - harm_probability(&self.lineages[check].edits[edit].posterior),
            None => 1.0,
        };
        self.rate(check, cell) * blameless * FADE.powi(self.times_shown[check][cell])
    }

    /// How many of the kept edits, from the first, make the best skill, now that all results are in.
    pub fn edits_that_held(&mut self) -> usize {
        for _ in 0..LAST_SWEEPS {
            self.refresh(usize::MAX);
        }
        let mut held = 0;
        let mut best_gain = 0.0;
        let mut gained = 0.0;
        for (version, &KeptEdit { edit, price }) in self.kept.iter().enumerate() {
            let gains: Vec<Effects> = self
                .lineages
                .iter()
                .map(|check| {
                    effect::gains(check.beliefs(version), check.is_pooled, self.cell_points)
                })
                .collect();
            let gain = GainPosterior::of(
                self.lineages
                    .iter()
                    .map(|check| &check.edits[edit].posterior)
                    .zip(&gains),
                price,
            );
            let is_harmless_deletion =
                self.lineages[0].edits[edit].exposure.is_deletion && gain.loss_probability < 0.5;
            gained += if is_harmless_deletion {
                gain.mean.max(0.0)
            } else {
                gain.mean
            };
            if gained >= best_gain {
                held = version + 1;
                best_gain = gained;
            }
        }
        held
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
        let is_current = dropped_edit.is_none();
        self.is_seen[sample.case] |= is_current;
        for (&(check, cell), result) in self.cells[sample.case].iter().zip(&sample.results) {
            let known = &mut self.failures[check][cell];
            let is_known_now = known.as_ref().is_some_and(|failure| failure.is_current);
            match result {
                // A dropped edit's failure does not displace one of the skill's own.
                Some(false) if is_current || known.is_none() => {
                    self.has_failed[check] = true;
                    *known = Some(Failure {
                        id: sample.id,
                        case: sample.case,
                        is_current,
                        dropped_edit,
                    });
                }
                Some(true) if is_current && !is_known_now => *known = None,
                _ => {}
            }
        }
        self.samples.push(sample.clone());
    }

    fn refresh(&mut self, recent: usize) {
        for lineage in &mut self.lineages {
            lineage.refresh(recent, self.record);
        }
        let edits = self.lineages.iter().flat_map(|lineage| &lineage.edits);
        self.record = TrackRecord::of(edits.map(|edit| (edit.exposure, &edit.posterior)));
        self.beliefs = self
            .lineages
            .iter()
            .map(|lineage| lineage.beliefs(self.kept.len()).collect())
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::{Aim, Rule, Trial};

    fn sample(id: i64, case: usize, passed: bool) -> Sample {
        Sample {
            id,
            case,
            results: vec![Some(passed)],
        }
    }

    fn race(evidence: &mut Evidence, samples: &[Sample], is_kept: bool) {
        let mut trial = Trial::new(evidence, Rule::Race, Aim::default());
        trial.observe(evidence, samples);
        evidence.conclude(trial, is_kept);
    }

    #[test]
    fn only_the_current_skills_failures_are_shown() {
        let mut evidence = Evidence::new(vec![vec![0]; 3]);
        evidence.observe(&[sample(0, 0, false), sample(1, 1, false), sample(2, 2, true)]);
        race(
            &mut evidence,
            &[sample(3, 0, false), sample(4, 2, false)],
            false,
        );
        let mut shown = evidence.failures_to_show();
        shown.sort_unstable();
        assert_eq!(shown, [0, 1]);

        race(
            &mut evidence,
            &[sample(5, 0, true), sample(6, 2, true)],
            true,
        );
        assert!(evidence.failures_to_show().is_empty());
        assert_eq!(evidence.cases_to_recheck(true), [1]);

        evidence.observe(&[sample(7, 1, false)]);
        assert_eq!(evidence.failures_to_show(), [7]);
        assert!(evidence.cases_to_recheck(true).is_empty());
    }
}
