//! Which outputs the proposer is shown.

use std::collections::HashMap;

use super::evidence::Evidence;
use super::{Sample, VersionId};
use crate::hash;

const NARROW_FAILURES: usize = 4;
const BROAD_FAILURES: usize = 16;
/// Passes make up the rest of a broad look's cases, and are never fewer than [`BROAD_PASSES`].
const BROAD_CASES: usize = 12;
const BROAD_PASSES: usize = 3;
/// A case that no version has passed after this many edits saw it comes last.
const SHOWN_IN_VAIN: usize = 2;
const EDIT_OUTPUTS_TO_ONE_OF_ITS_OWN: usize = 3;

/// What the author of the next edit is shown.
#[derive(Clone, Debug, Default)]
pub struct Look {
    /// All are the current version's.
    pub failures: Vec<Output>,
    /// Outputs that passed every check.
    pub passes: Vec<Output>,
    /// It has failures of every kind, for an edit that mends all the causes that recur.
    pub is_broad: bool,
}

/// An output, and the version that made it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    /// As in [`Sample::id`].
    pub id: i64,
    /// Its author.
    pub version: VersionId,
}

/// A check of a case that an edit has mended or broken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// As in [`Sample::case`].
    pub case: usize,
    /// Its number in the layout.
    pub check: usize,
    /// Or else it is broken.
    pub is_mended: bool,
}

impl Look {
    /// The ids of the failures, for [`super::Aim::shown`].
    pub fn shown(&self) -> Vec<i64> {
        self.failures.iter().map(|output| output.id).collect()
    }
}

impl Evidence {
    /// The first look is broad, and so is the one after a broad edit that was kept and left much
    /// to mend. Any other is at a few failures of one check, since every output shown is paid for.
    pub fn look(&self) -> Look {
        let current = self.current();
        let mut failures = self.failures_in_turn();
        let last_look = self
            .versions
            .iter()
            .rposition(|it| !it.aim.shown.is_empty());
        let has_paid_off = last_look == Some(current) && self.versions[current].aim.is_broad;
        let is_broad = last_look.is_none() || has_paid_off && failures.len() > NARROW_FAILURES;
        let mut wanted_passes = 1;
        if is_broad {
            self.spread_over_kinds(&mut failures);
            failures.truncate(BROAD_FAILURES);
            wanted_passes = BROAD_CASES.saturating_sub(failures.len()).max(BROAD_PASSES);
        } else {
            failures.truncate(NARROW_FAILURES);
        }

        // A pass and a failure of one case differ in little but the cause.
        let twins = failures.iter().filter_map(|it| self.latest_pass(it.case));
        let mut passes: Vec<Output> = twins
            .take(if is_broad { BROAD_PASSES } else { 1 })
            .collect();
        passes.extend(
            self.passes_of_other_cases(&failures)
                .into_iter()
                .take(wanted_passes),
        );
        if !is_broad {
            passes.truncate(wanted_passes);
        }
        let failures = failures.iter().map(|it| Output {
            id: it.id,
            version: current,
        });
        Look {
            failures: failures.collect(),
            passes,
            is_broad,
        }
    }

    /// The current version's latest failure and latest pass of every case.
    pub fn all_outputs(&self) -> Vec<Output> {
        let version = self.current();
        let seen = &self.versions[version];
        let mut ids = Vec::new();
        for case in self.cases() {
            ids.extend(seen.failures.get(&case).map(|failure| failure.id));
            ids.extend(seen.passes.get(&case));
        }
        ids.into_iter().map(|id| Output { id, version }).collect()
    }

    /// Where most of an edit's results differ from most of its parent's.
    pub fn shifts(&self, version: VersionId) -> Vec<Shift> {
        let parent = self.versions[version].parent;
        let mut shifts = Vec::new();
        for case in self.cases() {
            for (check, results) in self.checks.iter().enumerate() {
                if let Some(after) = results.cell(case, version)
                    && let Some(before) = results.cell(case, parent)
                    && (after.rate() - before.rate()).abs() > 0.5
                {
                    let is_mended = after.rate() > before.rate();
                    shifts.push(Shift {
                        case,
                        check,
                        is_mended,
                    });
                }
            }
        }
        shifts
    }

    /// The current version's failures: those of the check to work on first, and among them the cases
    /// that have been shown least.
    fn failures_in_turn(&self) -> Vec<&Sample> {
        let mut times_shown = HashMap::<usize, usize>::new();
        for id in self.versions.iter().flat_map(|version| &version.aim.shown) {
            if let Some(&case) = self.case_of_output.get(id) {
                *times_shown.entry(case).or_default() += 1;
            }
        }
        let known = &self.versions[self.current()].failures;
        let mut failures: Vec<&Sample> = self.cases().filter_map(|case| known.get(&case)).collect();
        let check = self.check_to_work_on(&failures);
        failures.sort_by_cached_key(|failure| {
            let times_shown = times_shown.get(&failure.case).copied().unwrap_or(0);
            let is_stubborn = times_shown >= SHOWN_IN_VAIN && !self.has_ever_passed(failure);
            let is_elsewhere = !self
                .failed_checks(failure)
                .any(|failed| Some(failed) == check);
            (
                is_stubborn,
                is_elsewhere,
                times_shown,
                self.luck_of(failure.case),
            )
        });
        failures
    }

    /// Whether some version has passed one of the checks that this output failed, on its case.
    fn has_ever_passed(&self, failure: &Sample) -> bool {
        let mut checks = self.failed_checks(failure);
        checks.any(|check| {
            self.checks[check].cases[failure.case]
                .iter()
                .any(|cell| cell.passed > 0.0)
        })
    }

    /// Orders cases in another way for each edit.
    fn luck_of(&self, case: usize) -> u64 {
        hash::number([self.versions.len().to_le_bytes(), case.to_le_bytes()])
    }

    /// One failure of each set of failed checks, then a second of each, and so on.
    fn spread_over_kinds<'a>(&'a self, failures: &mut Vec<&'a Sample>) {
        let mut counts = HashMap::<Vec<usize>, usize>::new();
        let mut ranked = Vec::new();
        for &failure in failures.iter() {
            let count = counts
                .entry(self.failed_checks(failure).collect())
                .or_default();
            *count += 1;
            ranked.push((*count, failure));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        *failures = ranked.into_iter().map(|(_, failure)| failure).collect();
    }

    /// The current version's if it has one, or else the newest version's that has.
    fn latest_pass(&self, case: usize) -> Option<Output> {
        let newest_first = (0..self.versions.len()).rev();
        [self.current()]
            .into_iter()
            .chain(newest_first)
            .find_map(|version| {
                let id = *self.versions[version].passes.get(&case)?;
                Some(Output { id, version })
            })
    }

    fn passes_of_other_cases(&self, failures: &[&Sample]) -> Vec<Output> {
        let version = self.current();
        let passes = &self.versions[version].passes;
        let mut cases: Vec<usize> = self
            .cases()
            .filter(|case| passes.contains_key(case))
            .collect();
        cases.retain(|&case| failures.iter().all(|failure| failure.case != case));
        cases.sort_by_cached_key(|&case| self.luck_of(case));
        cases
            .into_iter()
            .map(|case| Output {
                id: passes[&case],
                version,
            })
            .collect()
    }

    /// Of the checks that are known to fail, the one with the most points to gain for each edit that
    /// has tried in vain since the last keep.
    fn check_to_work_on(&self, failures: &[&Sample]) -> Option<usize> {
        let scores = self.estimate_by_check();
        let worths = self.worths();
        let promise = |check: &usize| {
            let since_keep = self.versions.iter().skip(self.current() + 1);
            let tries = since_keep
                .filter(|version| version.aim.targets.contains(check))
                .count();
            worths[*check] * (100.0 - scores[*check]) / (1 + tries) as f64
        };
        let failing = failures
            .iter()
            .flat_map(|failure| self.failed_checks(failure));
        failing.max_by(|a, b| promise(a).total_cmp(&promise(b)))
    }

    /// Cases that the current version has not been run on and should be, the likeliest to fail first.
    /// It needs failures to show. And when the edits made on it score low, only its own outputs can
    /// tell whether they are bad or it was lucky.
    pub fn cases_to_recheck(&self) -> Vec<usize> {
        let current = self.current();
        let known = &self.versions[current].failures;
        let has_failures = self.cases().any(|case| known.contains_key(&case));
        let on_its_edits: usize = (current + 1..self.versions.len())
            .map(|version| self.outputs(version))
            .sum();
        let is_due = on_its_edits > EDIT_OUTPUTS_TO_ONE_OF_ITS_OWN * self.outputs(current);
        if has_failures && !is_due {
            return Vec::new();
        }
        let chance_of_passing = |case: usize| -> f64 {
            let checks = self.checks.iter().enumerate();
            checks
                .map(|(check, results)| self.pass_rate(check, case).powf(results.weights[case]))
                .product()
        };
        let mut cases: Vec<usize> = self
            .cases()
            .filter(|&case| self.visits(current, case) == 0)
            .collect();
        cases.sort_by(|&a, &b| chance_of_passing(a).total_cmp(&chance_of_passing(b)));
        cases.truncate(self.terms.round.max(2 * NARROW_FAILURES));
        cases
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::race::{Aim, Race, Rule, Terms};

    /// An output's id is its case, plus 100 for each version. `failed` names the check that it fails.
    fn run(
        evidence: &mut Evidence,
        version: VersionId,
        cases: Range<usize>,
        failed: fn(usize) -> Option<usize>,
    ) {
        let sample = |case| Sample {
            id: (100 * version + case) as i64,
            case,
            results: (0..2)
                .map(|check| Some(failed(case) != Some(check)))
                .collect(),
        };
        evidence.observe(version, &Vec::from_iter(cases.map(sample)));
    }

    fn baseline(failed: fn(usize) -> Option<usize>) -> Evidence {
        let mut evidence = Evidence::new(vec![vec![0, 1]; 40], Terms::new(Rule::Race, 5, true));
        run(&mut evidence, 0, 0..40, failed);
        evidence
    }

    fn edit_after_a_look(evidence: &mut Evidence) -> VersionId {
        let look = evidence.look();
        let aim = Aim {
            shown: look.shown(),
            is_broad: look.is_broad,
            ..Aim::default()
        };
        Race::start(evidence, aim).version
    }

    #[test]
    fn the_first_look_has_the_rare_kind_of_failure_too_and_twelve_cases_at_least() {
        let look = baseline(|case| (case < 35).then_some(usize::from(case == 7))).look();
        assert!(look.is_broad && look.shown().contains(&7));
        assert_eq!([look.failures.len(), look.passes.len()], [16, 3]);
        let look = baseline(|case| (case < 2).then_some(0)).look();
        assert_eq!([look.failures.len(), look.passes.len()], [2, 10]);
    }

    #[test]
    fn a_look_is_broad_again_only_after_a_broad_edit_that_was_kept() {
        let mut evidence = baseline(|_| Some(0));
        let broad = edit_after_a_look(&mut evidence);
        run(&mut evidence, broad, 0..20, |case| (case < 8).then_some(0));
        assert_eq!(evidence.look().failures.len(), NARROW_FAILURES);
        evidence.move_to(broad);
        assert!(evidence.look().is_broad);
        assert!(evidence.look().failures.iter().all(|it| it.id / 100 == 1));
        edit_after_a_look(&mut evidence);
        assert!(!evidence.look().is_broad);
    }

    #[test]
    fn cases_that_nothing_mends_give_way_to_one_that_some_edit_has() {
        let mut evidence = baseline(|case| (case < 9).then_some(usize::from(case == 8)));
        let dropped = edit_after_a_look(&mut evidence);
        run(&mut evidence, dropped, 8..10, |case| {
            (case == 9).then_some(0)
        });
        let shift = |case, check, is_mended| Shift {
            case,
            check,
            is_mended,
        };
        assert_eq!(
            evidence.shifts(dropped),
            [shift(8, 1, true), shift(9, 0, false)]
        );
        for _ in 0..2 {
            assert!(!evidence.look().shown().contains(&8));
            edit_after_a_look(&mut evidence);
        }
        let look = evidence.look();
        assert_eq!(look.shown()[0], 8);
        assert_eq!(
            look.passes,
            [Output {
                id: 108,
                version: dropped
            }]
        );
    }
}
