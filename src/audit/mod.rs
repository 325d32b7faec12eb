//! Whether a suite can be trusted: what its checks and cases do on real outputs.

pub mod probes;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::eval::{Evaluator, Lab, Measurement, Rollout, Scores};
use crate::stats::{self, Estimate, Grid, Tally};
use crate::store::{Kind, Summary};
use crate::suite::{Side, split};
use crate::text;
use crate::text::plural;
use crate::words::similar;
use probes::Labels;

const MAX_CASES: usize = 60;
/// With fewer results than this, all alike may be chance.
const MIN_RESULTS: usize = 8;
const SAME_THING_KAPPA: f64 = 0.9;
const USEFUL_GAIN: f64 = 10.0;

#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub message: String,
    pub remedy: &'static str,
}

#[derive(Default, Serialize)]
pub struct Audit {
    pub name: String,
    pub spent_usd: f64,
    pub cases: usize,
    pub outputs: usize,
    pub score: Estimate,
    pub checks: BTreeMap<String, Tally>,
    pub detectable_gain: f64,
    /// The share of verdicts that the judge gave again when asked again.
    pub judge_consistency: Option<f64>,
    pub label_kappa: Option<f64>,
    pub findings: Vec<Finding>,
}

pub async fn audit(
    lab: &Lab,
    evaluator: &Evaluator,
    repeats: usize,
    labels: Option<&Path>,
) -> Result<Audit> {
    let labels = labels
        .map(|path| Labels::read(path, &evaluator.suite))
        .transpose()?;
    let (account, version) = (
        lab.start_job(Kind::Audit, &evaluator.skill)?,
        evaluator.working_copy(),
    );
    let (cases, mut rollouts) = (evaluator.sample(MAX_CASES), Vec::new());
    let mut sheet = Scores::new(&version.label, &evaluator.suite);
    // The first pass shows whether a temperature of 0 is applied, and so whether repeats can differ.
    for passes in [0..1, 1..repeats] {
        if passes.start > 0 && (passes.is_empty() || !evaluator.repeats_differ()) {
            break;
        }
        let what = Measurement {
            stage: "audit",
            versions: &[&version],
            cases: &cases,
            repeats: passes,
        };
        let keep = |rollout: &Rollout| rollouts.push(rollout.clone());
        let measured = evaluator.measure(lab, &account, &what, keep).await;
        sheet.absorb(&measured.trusted()?[0]);
    }
    let grid = sheet.grid;
    rollouts.sort_by_key(|rollout| (rollout.repeat, rollout.case));

    let score = stats::score(&stats::grouped(&grid, evaluator.suite.groups())).unwrap_or_default();
    let mut audit = Audit {
        name: evaluator.skill.name.clone(),
        cases: evaluator.suite.cases.len(),
        outputs: rollouts.len(),
        score,
        ..Audit::default()
    };
    audit.constant_checks(evaluator, &rollouts);
    audit.twin_checks(evaluator, &rollouts);
    audit.flaky_cases(evaluator, &grid);
    audit.duplicates(evaluator);
    audit.power(lab, evaluator, &grid)?;
    probes::run(
        &mut audit,
        &probes::Prober {
            lab,
            evaluator,
            account: &account,
            version: &version,
        },
        &rollouts,
        labels,
    )
    .await?;
    lab.store.finish_job(
        account.job,
        &Summary {
            outputs: rollouts.len(),
            ..Summary::default()
        },
    )?;
    Ok(Audit {
        spent_usd: lab.budget.spent_usd(),
        ..audit
    })
}

/// A shared check by its name, and a case's own by the case's too.
pub(super) fn check_label(evaluator: &Evaluator, rollout: &Rollout, place: usize) -> String {
    let name = &rollout.grades[place].check;
    if place < evaluator.suite.checks.len() {
        name.clone()
    } else {
        format!("{name} of case {}", rollout.case_id)
    }
}

pub(super) fn some_of(names: &[String]) -> String {
    let more = if names.len() > 8 {
        format!(" and {} more", names.len() - 8)
    } else {
        String::new()
    };
    names
        .iter()
        .take(8)
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
        + &more
}

impl Audit {
    pub(super) fn report(&mut self, rule: &'static str, message: String, remedy: &'static str) {
        self.findings.push(Finding {
            rule,
            message,
            remedy,
        });
    }

    fn constant_checks(&mut self, evaluator: &Evaluator, rollouts: &[Rollout]) {
        for rollout in rollouts {
            rollout
                .grades
                .iter()
                .enumerate()
                .for_each(|(place, grade)| {
                    self.checks
                        .entry(check_label(evaluator, rollout, place))
                        .or_default()
                        .add(grade.passed)
                });
        }
        let fewest = MIN_RESULTS
            .min(
                self.checks
                    .values()
                    .map(|tally| tally.total)
                    .max()
                    .unwrap_or(0),
            )
            .max(3);
        let at = |pct: f64| {
            self.checks
                .iter()
                .filter(|(_, tally)| tally.total >= fewest && tally.pct() == Some(pct))
                .map(|(name, _)| name.clone())
                .collect::<Vec<_>>()
        };
        for (names, rule, verb, remedy) in [
            (
                at(100.0),
                "always-passes",
                "passed",
                "It can catch a regression but show no gain. Add cases that are hard for it, or make it stricter.",
            ),
            (
                at(0.0),
                "always-fails",
                "failed",
                "Read a few outputs: either the check is wrong, or the skill never asks for this.",
            ),
        ] {
            if !names.is_empty() {
                self.report(
                    rule,
                    format!("{} {verb} every time", some_of(&names)),
                    remedy,
                );
            }
        }
    }

    fn twin_checks(&mut self, evaluator: &Evaluator, rollouts: &[Rollout]) {
        let checks = &evaluator.suite.checks;
        for (a, b) in (0..checks.len()).flat_map(|a| (a + 1..checks.len()).map(move |b| (a, b))) {
            let pairs: Vec<_> = rollouts
                .iter()
                .filter_map(|rollout| rollout.grades[a].passed.zip(rollout.grades[b].passed))
                .collect();
            let failures = pairs.iter().filter(|pair| !pair.0).count();
            if let Some(kappa) = stats::kappa(&pairs).filter(|&kappa| {
                kappa >= SAME_THING_KAPPA && failures.min(pairs.len() - failures) >= 3
            }) {
                let message = format!(
                    "`{}` and `{}` pass and fail together (kappa {kappa:.2})",
                    checks[a].name, checks[b].name
                );
                self.report(
                    "same-thing",
                    message,
                    "One quality counts twice. Drop one check, or add cases that tell them apart.",
                );
            }
        }
    }

    fn flaky_cases(&mut self, evaluator: &Evaluator, grid: &Grid) {
        let is_flaky = |row: &Vec<Tally>| {
            !row.is_empty()
                && 2 * row
                    .iter()
                    .filter(|cell| (1..cell.total).contains(&cell.passed))
                    .count()
                    >= row.len()
        };
        let ids: Vec<String> = grid
            .iter()
            .zip(&evaluator.suite.cases)
            .filter(|(row, _)| is_flaky(row))
            .map(|(_, case)| case.id.clone())
            .collect();
        if !ids.is_empty() {
            let message = format!(
                "half or more of the checks change from run to run on {}: {}",
                plural(ids.len(), "case"),
                some_of(&ids)
            );
            self.report("flaky-cases", message, "If the input allows several good answers, make it or the checks more exact. Otherwise use --repeats in the gate.");
        }
    }

    fn duplicates(&mut self, evaluator: &Evaluator) {
        let groups = similar::groups(evaluator.suite.groups());
        let named = |group: &Vec<usize>| {
            text::one_line(
                &group
                    .iter()
                    .map(|&case| evaluator.suite.cases[case].id.as_str())
                    .collect::<Vec<_>>()
                    .join(" = "),
                80,
            )
        };
        if !groups.is_empty() {
            let message = format!(
                "these cases are nearly the same: {}",
                some_of(&groups.iter().map(named).collect::<Vec<_>>())
            );
            self.report(
                "duplicates",
                message,
                "They cost as much as several cases, and prove as much as one. Keep one of each, and add different cases.",
            );
        }
    }

    fn power(&mut self, lab: &Lab, evaluator: &Evaluator, grid: &Grid) -> Result<()> {
        let sealed = split::sides(
            &evaluator.suite.cases,
            &lab.store.sides(&evaluator.skill.key())?,
        )
        .into_iter()
        .filter(|&side| side == Side::Test)
        .count();
        self.detectable_gain =
            stats::detectable_gain(grid, sealed, if evaluator.repeats_differ() { 4 } else { 1 });
        let message = match sealed {
            0 => format!(
                "with {} none is sealed, so a run can prove no gain",
                plural(self.cases, "case")
            ),
            _ => format!(
                "with {}, a run cannot prove gains under about {:.0} points",
                plural(sealed, "sealed case"),
                self.detectable_gain
            ),
        };
        if self.detectable_gain > USEFUL_GAIN {
            self.report(
                "low-power",
                message,
                "Four times the cases halve that. `skillrace init SKILL --add 40` drafts more.",
            );
        }
        Ok(())
    }
}
