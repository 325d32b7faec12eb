//! Which cases an edit is run on next.

use super::VersionId;
use super::evidence::{Evidence, Version};
use super::results::{CheckResults, smoothed_rate};
use crate::hash;

/// Up to `count` cases for an edit of the current version.
///
/// A mend shows only where the skill fails, and harm only where it passes, so each gets a fixed
/// share. Within a share, those come first whose result would say most about the gain.
pub fn next_cases(evidence: &Evidence, version: VersionId, count: usize) -> Vec<usize> {
    let is_failing = |case: usize| fails_a_target(evidence, version, case);
    let (mut failing, mut passing): (Vec<usize>, Vec<usize>) = ranked(evidence, version)
        .into_iter()
        .partition(|&case| is_failing(case));
    let visits = &evidence.versions[version].visits;
    let mut outputs: usize = visits.values().sum();
    let on_failing = visits.iter().filter(|(case, _)| is_failing(**case));
    let mut on_failing: usize = on_failing.map(|(_, visits)| visits).sum();

    let mut cases = Vec::new();
    while cases.len() < count {
        outputs += 1;
        let due = (evidence.terms.constants.failing_share * outputs as f64).round() as usize;
        let takes_failing = passing.is_empty() || on_failing < due && !failing.is_empty();
        let Some(case) = (if takes_failing {
            failing.pop()
        } else {
            passing.pop()
        }) else {
            break;
        };
        on_failing += usize::from(takes_failing);
        cases.push(case);
    }
    cases
}

/// The cases that can be run, the most telling last.
fn ranked(evidence: &Evidence, version: VersionId) -> Vec<usize> {
    let worths = evidence.effect_worths();
    let effects = evidence.effects(version).zip(worths);
    let stakes: Vec<f64> = effects
        .map(|(effect, worth)| (worth * effect.moments().variance).powi(2))
        .collect();

    let mut candidates = Vec::new();
    for case in evidence.cases() {
        let visits = evidence.visits(version, case);
        if visits > 0 && !evidence.terms.repeats {
            continue;
        }
        // A case that gave only errors would otherwise look like the one that is least known.
        let has_results = |check: &CheckResults| !check.cases[case].is_empty();
        let is_broken = evidence.visits(0, case) > 0 && !evidence.checks.iter().any(has_results);
        let of_check =
            |(check, stake): (usize, &f64)| stake * added_precision(evidence, check, case, visits);
        candidates.push(Candidate {
            case,
            is_sound: !is_broken,
            value: stakes.iter().enumerate().map(of_check).sum(),
            luck: hash::number([version.to_le_bytes(), case.to_le_bytes()]),
        });
    }
    candidates.sort_by(|a, b| {
        let by_soundness = a.is_sound.cmp(&b.is_sound);
        by_soundness
            .then(a.value.total_cmp(&b.value))
            .then(a.luck.cmp(&b.luck))
    });
    candidates.into_iter().map(|it| it.case).collect()
}

struct Candidate {
    case: usize,
    is_sound: bool,
    value: f64,
    /// Breaks ties, in another way for each edit.
    luck: u64,
}

/// By how much one more output on a case raises the precision of an effect on a check.
fn added_precision(evidence: &Evidence, check: usize, case: usize, visits: usize) -> f64 {
    let fit = evidence.case_fit(check, case);
    let results_an_output = evidence.checks[check].weights[case];
    let precision = |outputs: usize| {
        let results = outputs as f64 * results_an_output;
        if results == 0.0 {
            return 0.0;
        }
        let noise = fit.noise_of(results, &evidence.terms.constants);
        fit.sensitivity.powi(2) / (fit.ease.variance + noise)
    };
    precision(visits + 1) - precision(visits)
}

/// By the current version's own results if it has any, or else by those of the versions before.
fn fails_a_target(evidence: &Evidence, version: VersionId, case: usize) -> bool {
    let Version { aim, parent, .. } = &evidence.versions[version];
    let mut checks = evidence
        .checks
        .iter()
        .enumerate()
        .filter(|(check, _)| aim.is_at(*check));
    checks.any(|(_, results)| {
        let others = results.cases[case]
            .iter()
            .filter(|cell| cell.version != version);
        let rate = results
            .cell(case, *parent)
            .map_or_else(|| smoothed_rate(others), |cell| cell.rate());
        // The number of its results that are expected to fail.
        results.weights[case] * (1.0 - rate) >= 0.5
    })
}
