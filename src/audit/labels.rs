//! The user's own grades, and how far the suite's agree with them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::findings::{AuditFinding, AuditRule};
use super::prober::{Probe, Prober};
use crate::stats;
use crate::suite::Suite;
use crate::suite::table::Table;

const MIN_KAPPA: f64 = 0.6;

/// Whether the user says that an output passes a check.
pub struct Label {
    output: LabelledOutput,
    check: String,
    passes: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LabelledOutput {
    case: usize,
    text: String,
}

pub struct Agreement {
    pub kappa: Option<f64>,
    compared: usize,
    differing: usize,
}

pub fn read(path: &Path, suite: &Suite) -> Result<Vec<Label>> {
    let shown = path.display();
    let table = Table::read(path, &["case"])?;
    ensure!(
        !table.rows.is_empty(),
        "{shown} holds no labels; add a row for each"
    );
    let columns = ["case", "output", "check", "label"].map(|name| table.column(name));
    let [Some(case), Some(output), Some(check), Some(label)] = columns else {
        bail!("{shown}:1: labels need the columns case, output, check and label");
    };
    let mut labels = Vec::new();
    for row in &table.rows {
        let cells = [case, output, check, label].map(|column| row.cells[column].trim());
        labels.push(parse_row(cells, suite).context(format!("{shown}:{}", row.line))?);
    }
    Ok(labels)
}

fn parse_row([id, output, check, label]: [&str; 4], suite: &Suite) -> Result<Label> {
    let case = suite.cases.iter().position(|case| case.id == id);
    let case = case.with_context(|| format!("the suite has no case `{id}`"))?;
    let mut checks = suite.checks_of(&suite.cases[case]);
    ensure!(
        checks.any(|it| it.name == check),
        "case {id} has no check `{check}`"
    );
    let passes = match label.to_lowercase().as_str() {
        "pass" | "yes" | "true" | "1" => true,
        "fail" | "no" | "false" | "0" => false,
        other => bail!("a label is `pass` or `fail`, not `{other}`"),
    };
    Ok(Label {
        output: LabelledOutput {
            case,
            text: output.to_owned(),
        },
        check: check.to_owned(),
        passes,
    })
}

/// Grades each labelled output once, however many labels it has.
pub async fn compare(prober: &Prober<'_>, labels: &[Label]) -> Result<Agreement> {
    let mut by_output: BTreeMap<&LabelledOutput, Vec<&Label>> = BTreeMap::new();
    for label in labels {
        by_output.entry(&label.output).or_default().push(label);
    }
    let probes = by_output.keys().map(|it| Probe::saying(it.case, &it.text));
    let graded = prober.grade("labels", probes.collect()).await?;

    let mut pairs = Vec::new();
    for (labels, rollout) in by_output.values().zip(&graded) {
        for label in labels {
            let grade = rollout.grades.iter().find(|it| it.check == label.check);
            if let Some(passed) = grade.and_then(|grade| grade.passed) {
                pairs.push((label.passes, passed));
            }
        }
    }
    Ok(Agreement {
        kappa: stats::kappa(&pairs),
        compared: pairs.len(),
        differing: pairs.iter().filter(|(user, suite)| user != suite).count(),
    })
}

impl Agreement {
    pub fn finding(&self) -> Option<AuditFinding> {
        let kappa = self.kappa.filter(|&kappa| kappa < MIN_KAPPA)?;
        Some(AuditRule::DisagreesWithLabels.found(format!(
            "the grades differ from {} of your {} labels (kappa {kappa:.2})",
            self.differing, self.compared
        )))
    }
}
