//! The part of an audit that needs no further call: how checks and cases behave on real outputs.

use std::collections::BTreeMap;

use super::findings::{AuditFinding, AuditRule, some_of};
use crate::eval::Rollout;
use crate::stats::{self, Grid, Tally};
use crate::suite::Suite;
use crate::text::{self, plural};
use crate::words::similar;

/// With fewer results than this, all alike may be chance.
const WANTED_RESULTS: usize = 8;
/// A tiny suite never has that many, so this many will do for it.
const MIN_RESULTS: usize = 3;
const SAME_THING_KAPPA: f64 = 0.9;
/// In points. A suite that cannot prove a gain of this size is too small.
const USEFUL_GAIN: f64 = 10.0;
const MAX_GROUP_BYTES: usize = 80;

/// A shared check goes by its name, and a case's own by the case's too.
pub fn tally_by_check(suite: &Suite, rollouts: &[Rollout]) -> BTreeMap<String, Tally> {
    let mut tallies: BTreeMap<String, Tally> = BTreeMap::new();
    for rollout in rollouts {
        for (place, grade) in rollout.grades.iter().enumerate() {
            let label = if place < suite.checks.len() {
                grade.check.clone()
            } else {
                format!("{} of case {}", grade.check, rollout.case_id)
            };
            tallies.entry(label).or_default().add(grade.passed);
        }
    }
    tallies
}

/// Checks that always pass, and checks that always fail.
pub fn constant_checks(checks: &BTreeMap<String, Tally>) -> Vec<AuditFinding> {
    let max_results = checks.values().map(|tally| tally.total).max().unwrap_or(0);
    let enough = max_results.clamp(MIN_RESULTS, WANTED_RESULTS);
    let mut passing = Vec::new();
    let mut failing = Vec::new();
    for (name, tally) in checks.iter().filter(|(_, tally)| tally.total >= enough) {
        if tally.passed == tally.total {
            passing.push(name);
        } else if tally.passed == 0 {
            failing.push(name);
        }
    }
    let mut findings = Vec::new();
    if !passing.is_empty() {
        let message = format!("{} passed every time", some_of(&passing));
        findings.push(AuditRule::AlwaysPasses.found(message));
    }
    if !failing.is_empty() {
        let message = format!("{} failed every time", some_of(&failing));
        findings.push(AuditRule::AlwaysFails.found(message));
    }
    findings
}

/// Pairs of shared checks that measure the same thing.
pub fn twin_checks(suite: &Suite, rollouts: &[Rollout]) -> Vec<AuditFinding> {
    let checks = &suite.checks;
    let mut findings = Vec::new();
    for first in 0..checks.len() {
        for second in first + 1..checks.len() {
            if let Some(kappa) = kappa_of_checks(rollouts, first, second)
                && kappa >= SAME_THING_KAPPA
            {
                findings.push(AuditRule::SameThing.found(format!(
                    "`{}` and `{}` pass and fail together (kappa {kappa:.2})",
                    checks[first].name, checks[second].name
                )));
            }
        }
    }
    findings
}

/// `None` unless there are enough passes and enough failures to compare.
fn kappa_of_checks(rollouts: &[Rollout], first: usize, second: usize) -> Option<f64> {
    let grades = rollouts.iter().map(|rollout| &rollout.grades);
    let pairs: Vec<(bool, bool)> = grades
        .filter_map(|grades| grades[first].passed.zip(grades[second].passed))
        .collect();
    let passes = pairs.iter().filter(|(passed, _)| *passed).count();
    let failures = pairs.len() - passes;
    if passes.min(failures) < MIN_RESULTS {
        return None;
    }
    stats::kappa(&pairs)
}

pub fn flaky_cases(suite: &Suite, grid: &Grid) -> Option<AuditFinding> {
    let mut ids = Vec::new();
    for (case, results) in suite.cases.iter().zip(grid) {
        if is_flaky(results) {
            ids.push(&case.id);
        }
    }
    if ids.is_empty() {
        return None;
    }
    Some(AuditRule::FlakyCases.found(format!(
        "half or more of the checks change from run to run on {}: {}",
        plural(ids.len(), "case"),
        some_of(&ids)
    )))
}

fn is_flaky(checks: &[Tally]) -> bool {
    let changing = checks
        .iter()
        .filter(|tally| tally.passed > 0 && tally.passed < tally.total);
    !checks.is_empty() && 2 * changing.count() >= checks.len()
}

pub fn duplicate_cases(suite: &Suite) -> Option<AuditFinding> {
    let mut groups = Vec::new();
    for group in similar::groups(suite.groups()) {
        let ids: Vec<&str> = group.iter().map(|&at| &*suite.cases[at].id).collect();
        groups.push(text::one_line(&ids.join(" = "), MAX_GROUP_BYTES));
    }
    if groups.is_empty() {
        return None;
    }
    let message = format!("these cases are nearly the same: {}", some_of(&groups));
    Some(AuditRule::Duplicates.found(message))
}

pub fn low_power(suite: &Suite, sealed: usize, detectable_gain: f64) -> Option<AuditFinding> {
    if detectable_gain <= USEFUL_GAIN {
        return None;
    }
    let message = if sealed == 0 {
        let cases = plural(suite.cases.len(), "case");
        format!("with {cases} none is sealed, so a run can prove no gain")
    } else {
        let cases = plural(sealed, "sealed case");
        format!("with {cases}, a run cannot prove gains under about {detectable_gain:.0} points")
    };
    Some(AuditRule::LowPower.found(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(passed: usize, total: usize) -> Tally {
        Tally {
            passed,
            total,
            errors: 0,
        }
    }

    #[test]
    fn a_check_with_few_results_is_not_called_constant() {
        let checks = BTreeMap::from([
            ("often".to_owned(), tally(20, 20)),
            ("seldom".to_owned(), tally(3, 3)),
            ("mixed".to_owned(), tally(9, 20)),
        ]);
        let findings = constant_checks(&checks);
        let messages: Vec<&str> = findings.iter().map(|it| it.message.as_str()).collect();
        assert_eq!(messages, ["`often` passed every time"]);
    }

    #[test]
    fn a_case_is_flaky_if_half_of_its_checks_change() {
        assert!(is_flaky(&[tally(1, 3), tally(3, 3)]));
        assert!(!is_flaky(&[tally(1, 3), tally(3, 3), tally(0, 3)]));
        assert!(!is_flaky(&[]));
    }
}
