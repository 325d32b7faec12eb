//! An eval as JUnit XML.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::gate::{findings, worse_cases};
use crate::gate::{Gate, Scored};
use crate::stats::Tally;
use crate::text::printable;

/// For each skill: its gate, then one test for each case.
pub fn xml(skills: &[Scored], without_suite: &[String], gate: &Gate) -> Result<String> {
    let mut report = Report::new("skillrace");
    for skill in skills {
        let mut suite = TestSuite::new(printable(&skill.name));
        suite.add_test_case(gate_test(skill, gate));
        for (case, row) in skill.results.now.grid.iter().enumerate() {
            if !row.is_empty() {
                suite.add_test_case(case_test(skill, case));
            }
        }
        report.add_test_suite(suite);
    }
    for name in without_suite {
        let mut status = TestCaseStatus::skipped();
        status.set_message("it has no suite");
        let mut suite = TestSuite::new(printable(name));
        suite.add_test_case(test(name, "gate", status));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn gate_test(skill: &Scored, gate: &Gate) -> TestCase {
    let causes: Vec<&str> = skill
        .error
        .iter()
        .chain(&skill.failures)
        .map(AsRef::as_ref)
        .collect();
    let status = if skill.error.is_some() {
        trouble(NonSuccessKind::Error, &causes.join("\n"))
    } else if !skill.failures.is_empty() {
        trouble(NonSuccessKind::Failure, &causes.join("\n"))
    } else {
        TestCaseStatus::success()
    };
    let mut lines = findings(skill, gate);
    lines.extend(worse_cases(skill));
    for what in &skill.left_out {
        lines.push(format!("left out: {what}"));
    }
    let mut test = test(&skill.name, "gate", status);
    test.set_system_out(printable(&lines.join("\n")));
    test
}

fn case_test(skill: &Scored, case: usize) -> TestCase {
    let name = format!("case {}", skill.results.case_ids[case]);
    let mut test = test(&skill.name, &name, TestCaseStatus::success());
    let Some(reason) = skill.results.reasons.get(&case) else {
        return test;
    };
    let tally: Tally = skill.results.now.grid[case].iter().copied().sum();
    if skill.has_passed_gates {
        // Under a gate that passed, an imperfect case must not turn the build red.
        test.set_system_out(printable(reason));
    } else if tally.passed < tally.total {
        test.status = trouble(NonSuccessKind::Failure, reason);
    } else {
        test.status = trouble(NonSuccessKind::Error, reason);
    }
    test
}

fn test(skill: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut test = TestCase::new(printable(name), status);
    test.set_classname(printable(skill));
    test
}

fn trouble(kind: NonSuccessKind, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(printable(message.lines().next().unwrap_or_default()));
    status.set_description(printable(message));
    status
}
