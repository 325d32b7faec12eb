//! An eval as JUnit XML.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::stats::Tally;
use crate::study::gate::Scored;
use crate::text::printable;

/// For each skill: its gate, then one test for each case.
pub fn xml(skills: &[Scored]) -> Result<String> {
    let mut report = Report::new("skillrace");
    for skill in skills {
        let test = |name: &str, trouble: Option<(NonSuccessKind, &str)>| {
            let mut status = trouble.map_or_else(TestCaseStatus::success, |(kind, _)| {
                TestCaseStatus::non_success(kind)
            });
            if let Some((_, message)) = trouble {
                status
                    .set_message(printable(message.lines().next().unwrap_or_default()))
                    .set_description(printable(message));
            }
            let mut test = TestCase::new(printable(name), status);
            test.set_classname(printable(&skill.name));
            test
        };
        let (mut suite, failures) = (
            TestSuite::new(printable(&skill.name)),
            skill.failures.join("\n"),
        );
        let failure =
            (!failures.is_empty()).then_some((NonSuccessKind::Failure, failures.as_str()));
        suite.add_test_case(test(
            "gate",
            skill
                .error
                .as_deref()
                .map(|error| (NonSuccessKind::Error, error))
                .or(failure),
        ));
        for (case, (row, id)) in skill
            .results
            .now
            .grid
            .iter()
            .zip(&skill.results.case_ids)
            .enumerate()
            .filter(|(_, (row, _))| !row.is_empty())
        {
            let tally: Tally = row.iter().copied().sum();
            let kind = if tally.passed < tally.total {
                NonSuccessKind::Failure
            } else {
                NonSuccessKind::Error
            };
            // Under a gate that passed, an imperfect case must not turn the build red.
            let reason = skill.results.reasons.get(&case);
            let mut test = test(
                &format!("case {id}"),
                reason
                    .filter(|_| !skill.has_passed_gates)
                    .map(|reason| (kind, reason.as_str())),
            );
            if let Some(reason) = reason.filter(|_| skill.has_passed_gates) {
                test.set_system_out(printable(reason));
            }
            suite.add_test_case(test);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}
