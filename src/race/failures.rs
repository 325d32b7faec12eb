//! Which of the current version's failures the proposer is shown.

use super::Sample;
use super::evidence::Evidence;
use crate::hash;

const MAX_SHOWN: usize = 4;
const EDIT_OUTPUTS_TO_ONE_OF_ITS_OWN: usize = 3;

impl Evidence {
    /// The ids of a few failing outputs of the current version. They fail the same check where they
    /// can, and cases that have been shown less come first, so that those which nothing mends do not
    /// crowd out the rest.
    pub fn failures_to_show(&self) -> Vec<i64> {
        let mut times_shown = vec![0; self.checks.first().map_or(0, |check| check.cases.len())];
        for id in self.versions.iter().flat_map(|version| &version.aim.shown) {
            if let Some(&case) = self.case_of_output.get(id) {
                times_shown[case] += 1;
            }
        }
        let known = &self.versions[self.current()].failures;
        let mut failures: Vec<&Sample> = self.cases().filter_map(|case| known.get(&case)).collect();
        let check = self.check_to_work_on(&failures);
        failures.sort_by_cached_key(|failure| {
            let is_elsewhere = !self
                .failed_checks(failure)
                .any(|failed| Some(failed) == check);
            let luck = hash::number([
                self.versions.len().to_le_bytes(),
                failure.case.to_le_bytes(),
            ]);
            (is_elsewhere, times_shown[failure.case], luck)
        });
        failures
            .iter()
            .take(MAX_SHOWN)
            .map(|failure| failure.id)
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
        cases.truncate(self.terms.round.max(2 * MAX_SHOWN));
        cases
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::{Aim, Race, Rule, Terms};

    #[test]
    fn each_edit_is_shown_other_failures_and_only_the_current_versions() {
        let failing = |ids: std::ops::Range<i64>| -> Vec<Sample> {
            ids.map(|id| Sample {
                id,
                case: id as usize % 8,
                results: vec![Some(false)],
            })
            .collect()
        };
        let mut evidence = Evidence::new(vec![vec![0]; 8], Terms::new(Rule::Race, 5, true));
        evidence.observe(0, &failing(0..8));
        let mut shown = evidence.failures_to_show();
        let dropped = Race::start(
            &mut evidence,
            Aim {
                shown: shown.clone(),
                ..Aim::default()
            },
        );
        evidence.observe(dropped.version, &failing(8..16));
        shown.extend(evidence.failures_to_show());
        shown.sort_unstable();
        assert_eq!(shown, Vec::from_iter(0..8));
    }
}
