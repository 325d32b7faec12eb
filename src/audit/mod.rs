//! Whether a suite can be trusted: what its checks and cases do on real outputs, and on made-up
//! ones.

mod findings;
mod habits;
mod labels;
pub mod prober;
mod probes;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::eval::{Evaluator, Lab, Measurement, Rollout, Scores};
use crate::stats::{self, Estimate, Grid, Tally};
use crate::store::{Kind, Summary};
use crate::suite::{Side, split};
use findings::AuditFinding;
use prober::Prober;

const MAX_CASES: usize = 60;
/// How often a run's final test is taken to repeat each sealed case.
const FINAL_TEST_REPEATS: usize = 4;

#[derive(Serialize)]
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
    pub findings: Vec<AuditFinding>,
}

/// The skill's real outputs, and their results.
struct Baseline {
    /// By repeat, and then by case.
    rollouts: Vec<Rollout>,
    grid: Grid,
}

pub async fn audit(
    lab: &Lab,
    evaluator: &Evaluator,
    repeats: usize,
    labels_file: Option<&Path>,
) -> Result<Audit> {
    let suite = &evaluator.suite;
    // They are read first, so that a mistake in them costs nothing.
    let labels = match labels_file {
        Some(file) => Some(labels::read(file, suite)?),
        None => None,
    };
    let account = lab.start_job(Kind::Audit, &evaluator.skill)?;
    let prober = Prober {
        lab,
        evaluator,
        account: &account,
        version: &evaluator.working_copy(),
    };
    let Baseline { rollouts, grid } = run_skill(&prober, repeats).await?;
    let checks = habits::tally_by_check(suite, &rollouts);
    let sealed = sealed_cases(lab, evaluator)?;
    let final_repeats = if evaluator.repeats_differ() {
        FINAL_TEST_REPEATS
    } else {
        1
    };
    let detectable_gain = stats::detectable_gain(&grid, sealed, final_repeats);

    let mut findings = habits::constant_checks(&checks);
    findings.extend(habits::twin_checks(suite, &rollouts));
    findings.extend(habits::flaky_cases(suite, &grid));
    findings.extend(habits::duplicate_cases(suite));
    findings.extend(habits::low_power(suite, sealed, detectable_gain));
    findings.extend(probes::nonsense(&prober).await?);

    let mut judge_consistency = None;
    if evaluator.judge.is_some() {
        judge_consistency = probes::judge_consistency(&prober, &rollouts).await?;
        findings.extend(judge_consistency.and_then(probes::inconsistent_judge));
        findings.extend(probes::temptations(&prober, &rollouts).await?);
    }
    let mut label_kappa = None;
    if let Some(labels) = labels {
        let agreement = labels::compare(&prober, &labels).await?;
        label_kappa = agreement.kappa;
        findings.extend(agreement.finding());
    }

    let summary = Summary {
        outputs: rollouts.len(),
        ..Summary::default()
    };
    lab.store.finish_job(account.job, &summary)?;
    Ok(Audit {
        name: evaluator.skill.name.clone(),
        spent_usd: lab.budget.spent_usd(),
        cases: suite.cases.len(),
        outputs: rollouts.len(),
        score: stats::score(&stats::grouped(&grid, suite.groups())).unwrap_or_default(),
        checks,
        detectable_gain,
        judge_consistency,
        label_kappa,
        findings,
    })
}

async fn run_skill(prober: &Prober<'_>, repeats: usize) -> Result<Baseline> {
    let evaluator = prober.evaluator;
    let cases = evaluator.sample(MAX_CASES);
    let mut rollouts = Vec::new();
    let mut scores = Scores::new(&prober.version.label, &evaluator.suite);
    for passes in [0..1, 1..repeats] {
        let measurement = Measurement {
            stage: "audit",
            versions: &[prober.version],
            cases: &cases,
            repeats: passes,
        };
        let measured = evaluator
            .measure(prober.lab, prober.account, &measurement, |rollout| {
                rollouts.push(rollout.clone());
            })
            .await;
        scores.absorb(&measured.trusted()?[0]);
        // Only the first pass shows whether a temperature of 0 is applied.
        if repeats <= 1 || !evaluator.repeats_differ() {
            break;
        }
    }
    rollouts.sort_by_key(|rollout| (rollout.repeat, rollout.case));
    Ok(Baseline {
        rollouts,
        grid: scores.grid,
    })
}

/// How many cases a run would seal.
fn sealed_cases(lab: &Lab, evaluator: &Evaluator) -> Result<usize> {
    let earlier = lab.store.sides(&evaluator.skill.key())?;
    let sides = split::sides(&evaluator.suite.cases, &earlier);
    Ok(sides.iter().filter(|&&side| side == Side::Test).count())
}
