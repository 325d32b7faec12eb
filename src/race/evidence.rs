//! All that a run has seen, under every version, and what the model makes of it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use super::fit::{Edit, Fit};
use super::prior::Effect;
use super::regression::CaseFit;
use super::results::CheckResults;
use super::{Aim, GainPosterior, Sample, Terms, VersionId};
use crate::stats::Tally;

/// An addition must earn a point for this many tokens, since every use of the skill pays for them.
const TOKENS_A_POINT: f64 = 250.0;
/// In points. With many checks, luck on one of them would otherwise pay for an edit.
const LEAST_PRICE: f64 = 0.5;
/// Older dropped edits leave the model, whose cost grows with the cube of its versions.
const MAX_DROPPED_IN_FIT: usize = 64;

/// The versions form a tree. The kept edits are the path from the first version to the current one.
pub struct Evidence {
    pub(super) terms: Terms,
    /// For each case, the check that each of its results counts toward.
    layout: Vec<Vec<usize>>,
    pub(super) checks: Vec<CheckResults>,
    pub(super) versions: Vec<Version>,
    current: VersionId,
    /// Cases that stand in the skill as examples, and so show nothing.
    is_retired: Vec<bool>,
    pub(super) case_of_output: HashMap<i64, usize>,
    /// Made when it is first needed after a change.
    model: OnceCell<Model>,
}

#[derive(Default)]
pub(super) struct Version {
    pub parent: VersionId,
    pub aim: Aim,
    /// By case: how many outputs it has.
    pub visits: BTreeMap<usize, usize>,
    /// By case: its latest output that failed.
    pub failures: BTreeMap<usize, Sample>,
    /// By case: the id of its latest output that passed every check.
    pub passes: BTreeMap<usize, i64>,
    pub tally: Tally,
    is_void: bool,
}

struct Model {
    fit: Fit,
    /// Each version's place in the fit, if it has one.
    places: Vec<Option<usize>>,
}

impl Evidence {
    /// `layout` has, for each case, the number of the check that each of its results belongs to.
    /// Checks that only one case has should share a number.
    pub fn new(layout: Vec<Vec<usize>>, terms: Terms) -> Self {
        let count = layout
            .iter()
            .flatten()
            .max()
            .map_or(0, |highest| highest + 1);
        let mut checks = Vec::new();
        for check in 0..count {
            let weight = |case: &Vec<usize>| case.iter().filter(|&&it| it == check).count() as f64;
            checks.push(CheckResults::new(layout.iter().map(weight).collect()));
        }
        Self {
            terms,
            is_retired: vec![false; layout.len()],
            layout,
            checks,
            versions: vec![Version::default()],
            current: 0,
            case_of_output: HashMap::new(),
            model: OnceCell::new(),
        }
    }

    /// The version that has all the kept edits.
    pub fn current(&self) -> VersionId {
        self.current
    }

    /// Keeps an edit, or goes back to an earlier version.
    pub fn move_to(&mut self, version: VersionId) {
        self.current = version;
        self.model.take();
    }

    /// Adds an edit of the current version.
    pub(super) fn add_edit(&mut self, aim: Aim) -> VersionId {
        self.versions.push(Version {
            parent: self.current,
            aim,
            ..Version::default()
        });
        self.model.take();
        self.versions.len() - 1
    }

    /// Counts outputs of a version.
    pub fn observe(&mut self, version: VersionId, samples: &[Sample]) {
        let seen = &mut self.versions[version];
        for sample in samples {
            *seen.visits.entry(sample.case).or_default() += 1;
            self.case_of_output.insert(sample.id, sample.case);
            if sample.results.contains(&Some(false)) {
                seen.failures.insert(sample.case, sample.clone());
            } else if !sample.results.contains(&None) {
                seen.passes.insert(sample.case, sample.id);
            }
            for (&check, &result) in self.layout[sample.case].iter().zip(&sample.results) {
                seen.tally.add(result);
                if let Some(has_passed) = result {
                    self.checks[check].add(sample.case, version, has_passed);
                }
            }
            self.model.take();
        }
    }

    /// A case that the skill quotes with its answer stops counting.
    pub fn set_retired(&mut self, case: usize, is_retired: bool) {
        self.is_retired[case] = is_retired;
        self.model.take();
    }

    /// The cases that count.
    pub fn cases(&self) -> impl Iterator<Item = usize> {
        (0..self.layout.len()).filter(|&case| !self.is_retired[case])
    }

    /// The plain counts of a version.
    pub fn tally(&self, version: VersionId) -> Tally {
        self.versions[version].tally
    }

    /// How many outputs a version has.
    pub fn outputs(&self, version: VersionId) -> usize {
        self.versions[version].visits.values().sum()
    }

    pub(super) fn visits(&self, version: VersionId, case: usize) -> usize {
        self.versions[version]
            .visits
            .get(&case)
            .copied()
            .unwrap_or(0)
    }

    /// The checks that an output failed.
    pub(super) fn failed_checks<'a>(&'a self, sample: &'a Sample) -> impl Iterator<Item = usize> {
        let results = self.layout[sample.case].iter().zip(&sample.results);
        results
            .filter(|(_, result)| **result == Some(false))
            .map(|(&check, _)| check)
    }

    /// The kept edits, the first one first.
    pub fn kept(&self) -> Vec<VersionId> {
        let mut kept = Vec::new();
        let mut version = self.current;
        while version > 0 {
            kept.push(version);
            version = self.versions[version].parent;
        }
        kept.reverse();
        kept
    }

    /// Whether an edit has done better than its parent on any check of any case that both were run
    /// on. The model cannot tell a tie from a small gain, and the present version wins ties.
    pub(super) fn has_mended(&self, version: VersionId) -> bool {
        let Version { parent, visits, .. } = &self.versions[version];
        let is_mended = |results: &CheckResults, case: usize| {
            let cells = results.cell(case, version).zip(results.cell(case, *parent));
            cells.is_some_and(|(after, before)| after.rate() > before.rate())
        };
        let mut checks = self.checks.iter();
        checks.any(|results| visits.keys().any(|&case| is_mended(results, case)))
    }

    // What the model says.

    fn model(&self) -> &Model {
        self.model.get_or_init(|| {
            let places = self.places_in_the_fit();
            let mut edits = Vec::new();
            for (version, place) in self.versions.iter().zip(&places).skip(1) {
                if let (Some(_), Some(parent)) = (place, places[version.parent]) {
                    let aims = (0..self.checks.len()).map(|check| version.aim.is_at(check));
                    edits.push(Edit {
                        parent,
                        aims: aims.collect(),
                        is_void: version.is_void,
                    });
                }
            }
            let mut results: Vec<_> = self
                .checks
                .iter()
                .map(|check| check.renumbered(&places))
                .collect();
            for check in &mut results {
                for (cells, _) in check
                    .cases
                    .iter_mut()
                    .zip(&self.is_retired)
                    .filter(|(_, is_retired)| **is_retired)
                {
                    cells.clear();
                }
            }
            Model {
                fit: Fit::of(&results, &edits, &self.terms),
                places,
            }
        })
    }

    /// The current version and the newest ones are in the fit, with all their ancestors.
    fn places_in_the_fit(&self) -> Vec<Option<usize>> {
        let count = self.versions.len();
        let mut is_needed: Vec<bool> = (0..count)
            .map(|version| version + MAX_DROPPED_IN_FIT >= count)
            .collect();
        is_needed[self.current] = true;
        for version in (0..count).rev() {
            if is_needed[version] {
                is_needed[self.versions[version].parent] = true;
            }
        }
        let mut places = 0..;
        is_needed
            .into_iter()
            .map(|is_needed| if is_needed { places.next() } else { None })
            .collect()
    }

    /// An edit's effect on each check. It must be a kept edit or a recent one.
    pub(super) fn effects(&self, version: VersionId) -> impl Iterator<Item = Effect> {
        let model = self.model();
        let place = model.places[version].expect("a version that is in the fit");
        model
            .fit
            .checks
            .iter()
            .map(move |check| check.effects[place - 1])
    }

    pub(super) fn case_fit(&self, check: usize, case: usize) -> CaseFit {
        self.model().fit.checks[check].regression.cases[case]
    }

    /// The points of the whole score that each check is worth.
    pub(super) fn worths(&self) -> Vec<f64> {
        let weight =
            |check: &CheckResults| self.cases().map(|case| check.weights[case]).sum::<f64>();
        let total: f64 = self.checks.iter().map(weight).sum();
        self.checks
            .iter()
            .map(|check| 100.0 * weight(check) / total.max(1.0))
            .collect()
    }

    /// The points that an effect of 1 on each check is worth. On a pooled check, it moves one of
    /// each case's results.
    pub(super) fn effect_worths(&self) -> Vec<f64> {
        let worths = self.worths().into_iter().zip(&self.checks);
        worths
            .map(|(worth, check)| worth / check.breadth())
            .collect()
    }

    /// What an edit must gain to be worth its place in the skill.
    fn price(&self, aim: &Aim) -> f64 {
        if aim.is_deletion {
            return 0.0;
        }
        let checks: f64 = self.checks.iter().map(CheckResults::breadth).sum();
        let flat = self.terms.constants.edit_price / checks;
        flat.max(LEAST_PRICE) + aim.tokens.max(0) as f64 / TOKENS_A_POINT
    }

    /// What a kept or recent edit is worth, over its parent.
    pub fn gain(&self, version: VersionId) -> GainPosterior {
        let price = self.price(&self.versions[version].aim);
        GainPosterior::of(self.effects(version).zip(self.effect_worths()), price)
    }

    /// The points that it is expected to gain on each check.
    pub fn gain_by_check(&self, version: VersionId) -> Vec<f64> {
        let effects = self.effects(version).zip(self.effect_worths());
        effects
            .map(|(effect, worth)| worth * effect.moments().mean)
            .collect()
    }

    /// What a new edit with this aim would be worth before it is run.
    pub(super) fn fresh_gain(&self, aim: &Aim) -> GainPosterior {
        let fit = &self.model().fit;
        let effect = |check| {
            if aim.is_at(check) {
                fit.fresh_aimed
            } else {
                fit.fresh_aside
            }
        };
        let effects = (0..self.checks.len()).map(effect);
        GainPosterior::of(effects.zip(self.effect_worths()), self.price(aim))
    }

    /// The current version's pass rate on a case: its own results, with the model's view as one more.
    pub(super) fn pass_rate(&self, check: usize, case: usize) -> f64 {
        let model = self.model();
        let place = model.places[self.current].expect("the current version is in the fit");
        let predicted = model.fit.checks[check].regression.predict(place, case);
        match self.checks[check].cell(case, self.current) {
            Some(cell) if self.terms.repeats => (cell.passed + predicted) / (cell.total + 1.0),
            Some(cell) => cell.rate(),
            None => predicted,
        }
    }

    fn score_of(&self, checks: std::ops::Range<usize>, cases: &[usize]) -> f64 {
        let mut passed = 0.0;
        let mut total = 0.0;
        for check in checks {
            for &case in cases {
                let weight = self.checks[check].weights[case];
                passed += weight * self.pass_rate(check, case);
                total += weight;
            }
        }
        100.0 * passed / f64::max(total, 1.0)
    }

    /// What the current version is believed to score on these cases, from 0 to 100.
    pub fn estimate_on(&self, cases: &[usize]) -> f64 {
        self.score_of(0..self.checks.len(), cases)
    }

    /// The same on all cases.
    pub fn estimate(&self) -> f64 {
        self.estimate_on(&Vec::from_iter(self.cases()))
    }

    /// The same for each check.
    pub fn estimate_by_check(&self) -> Vec<f64> {
        let cases = Vec::from_iter(self.cases());
        (0..self.checks.len())
            .map(|check| self.score_of(check..check + 1, &cases))
            .collect()
    }

    // Second thoughts. The edits after a kept one are measured on top of it, so they test it too.

    /// Whether a kept edit now looks worse than none. A deletion needs only to do no harm.
    fn is_regretted(&self, version: VersionId) -> bool {
        let gain = self.gain(version);
        if self.versions[version].aim.is_deletion {
            gain.loss_probability > 0.5
        } else {
            gain.mean < 0.0 || !self.has_mended(version)
        }
    }

    /// Goes back past the last kept edits for as long as they look worse than none. Returns them.
    pub fn take_back_regretted(&mut self) -> Vec<VersionId> {
        let mut taken_back = Vec::new();
        while self.current > 0 && self.is_regretted(self.current) {
            taken_back.push(self.current);
            self.move_to(self.versions[self.current].parent);
        }
        taken_back
    }

    /// Takes out the kept edits that the evidence does not carry, the weakest first, wherever
    /// `take_out` can do that to the text. Two edits may share one gain, so after each the rest are
    /// judged anew.
    pub fn prune(&mut self, mut take_out: impl FnMut(VersionId) -> bool) {
        let mut stuck = Vec::new();
        loop {
            let mut doubted = self.kept();
            doubted.retain(|version| !stuck.contains(version) && self.is_doubted(*version));
            let worth = |version: &VersionId| self.gain(*version).worth_probability;
            let Some(weakest) = doubted
                .into_iter()
                .min_by(|a, b| worth(a).total_cmp(&worth(b)))
            else {
                return;
            };
            if take_out(weakest) {
                self.versions[weakest].is_void = true;
                self.model.take();
                // It may have been what held another in place.
                stuck.clear();
            } else {
                stuck.push(weakest);
            }
        }
    }

    fn is_doubted(&self, version: VersionId) -> bool {
        let Version { aim, is_void, .. } = &self.versions[version];
        let is_unlikely = || self.gain(version).worth_probability < self.terms.constants.stay_bar;
        !is_void && (self.is_regretted(version) || !aim.is_deletion && is_unlikely())
    }
}

#[cfg(test)]
mod tests;
