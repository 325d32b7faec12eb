//! Grades outputs from real use with the suite's shared checks.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde_json::{Map, Value, json};
use walkdir::WalkDir;

use crate::audit::prober::{Probe, Prober};
use crate::eval::{Evaluator, Lab, Scores, Version};
use crate::file_io;
use crate::formats;
use crate::model::budget::Account;
use crate::stats::{self, Estimate};
use crate::suite::{Case, Check, Suite};

const MAX_OUTPUTS: usize = 50;
const MAX_OUTPUT_MB: u64 = 16;
const MAX_LINES_FILE_MB: u64 = 256;
/// In a suite these would steer how a case is run, which a record must not do.
const SUITE_ONLY_FIELDS: [&str; 4] = ["files", "check", "checks", "split"];

enum RealOutput {
    /// It is read only if it is sampled.
    File(PathBuf),
    Record {
        origin: String,
        record: Value,
    },
}

/// An evaluator whose cases are a sample of real outputs, with those of the suite's shared checks
/// that apply to them.
pub fn evaluator_for(lab: &Lab, evaluator: &Evaluator, path: &Path) -> Result<Evaluator> {
    let mut outputs = if path.is_dir() {
        files_in(path)
    } else {
        records_in(path)?
    };
    outputs.shuffle(&mut SmallRng::seed_from_u64(lab.seed));
    outputs.truncate(MAX_OUTPUTS);
    let mut suite = Suite::of_checks(path, Suite::of(&evaluator.skill)?.checks);
    for output in outputs {
        suite.cases.push(output.into_case()?);
    }
    suite.checks.retain(|check| applies(check, &suite.cases));
    ensure!(
        !suite.cases.is_empty(),
        "{} holds no outputs",
        path.display()
    );
    ensure!(
        !suite.checks.is_empty(),
        "no check of {} applies to the outputs in {}; \
         give each record the variables that the checks use",
        evaluator.skill.name,
        path.display()
    );
    Evaluator::new(
        lab,
        evaluator.skill.clone(),
        suite,
        evaluator.settings.clone(),
    )
}

pub async fn grade(
    lab: &Lab,
    evaluator: &Evaluator,
    account: &Account,
    version: &Version,
) -> Result<Option<Estimate>> {
    let suite = &evaluator.suite;
    let mut probes = Vec::new();
    for (at, case) in suite.cases.iter().enumerate() {
        let output = case.variable("output").unwrap_or_default();
        probes.push(Probe::saying(at, output));
    }
    let prober = Prober {
        lab,
        evaluator,
        account,
        version,
    };
    let mut scores = Scores::new("real", suite);
    for rollout in prober.grade("real outputs", probes).await? {
        scores.add(&rollout, suite);
    }
    Ok(stats::score(&scores.grid))
}

fn files_in(folder: &Path) -> Vec<RealOutput> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
    {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if entry.file_type().is_file() && !is_hidden {
            files.push(RealOutput::File(entry.into_path()));
        }
    }
    files
}

fn records_in(file: &Path) -> Result<Vec<RealOutput>> {
    let source = file_io::read(file, MAX_LINES_FILE_MB)?;
    let mut records = Vec::new();
    for (line, record) in formats::json::lines(&source, file)? {
        let origin = format!("{}:{line}", file.display());
        records.push(RealOutput::Record { origin, record });
    }
    Ok(records)
}

impl RealOutput {
    /// The output becomes the case's variable `output`.
    fn into_case(self) -> Result<Case> {
        match self {
            Self::File(file) => {
                let record = json!({"output": file_io::read(&file, MAX_OUTPUT_MB)?});
                case_from(&record, file.display().to_string())
            }
            Self::Record { origin, record } => case_from(&record, origin),
        }
    }
}

fn case_from(record: &Value, origin: String) -> Result<Case> {
    let mut fields: Map<String, Value> = record.as_object().cloned().unwrap_or_default();
    ensure!(
        fields.contains_key("output"),
        "{origin}: a record needs an `output`, and may have an `input`"
    );
    fields.retain(|name, _| !SUITE_ONLY_FIELDS.contains(&name.as_str()));
    let defaults = [
        ("input".to_owned(), "(The request was not recorded.)".into()),
        ("id".to_owned(), origin.as_str().into()),
    ];
    Case::from_fields(defaults.into_iter().chain(fields), origin)
}

/// A real output is only a text, with whatever variables its record has.
fn applies(check: &Check, cases: &[Case]) -> bool {
    let has_variables = cases
        .iter()
        .all(|case| case.ensure_variables_for(check).is_ok());
    has_variables && !check.needs_agent()
}
