//! Grades outputs from real use with the suite's shared checks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde_json::Value;

use crate::audit::probes::{Prober, saying};
use crate::eval::{Evaluator, Lab, Scores, Version};
use crate::file_io;
use crate::formats;
use crate::model::budget::Account;
use crate::stats::{self, Estimate};
use crate::suite::{Case, Suite};

const MAX_OUTPUTS: usize = 50;

/// An evaluator whose cases are a sample of real outputs, with those of the suite's shared checks that apply to them.
pub fn evaluator_for(lab: &Lab, evaluator: &Evaluator, path: &Path) -> Result<Evaluator> {
    let mut records: Vec<(String, Value)> = Vec::new();
    if path.is_dir() {
        let files = walkdir::WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = files.filter(|file| {
            file.file_type().is_file() && !file.file_name().as_encoded_bytes().starts_with(b".")
        });
        records.extend(files.map(|file| (file.path().display().to_string(), Value::Null)));
    } else {
        records.extend(
            formats::json::lines(&file_io::read(path, 256)?, path)?
                .into_iter()
                .map(|(line, record)| (format!("{}:{line}", path.display()), record)),
        );
    }
    records.shuffle(&mut SmallRng::seed_from_u64(lab.seed));
    let mut suite = Suite::of_checks(path, Suite::of(&evaluator.skill)?.checks);
    for (origin, record) in records.into_iter().take(MAX_OUTPUTS) {
        let record = if record.is_null() {
            serde_json::json!({"output": file_io::read(Path::new(&origin), 16)?})
        } else {
            record
        };
        let fields = record
            .as_object()
            .filter(|fields| fields.contains_key("output"))
            .with_context(|| {
                format!("{origin}: a record needs an `output`, and may have an `input`")
            })?;
        let defaults = [
            ("input".to_owned(), "(The request was not recorded.)".into()),
            ("id".to_owned(), origin.clone().into()),
        ];
        let fields = fields
            .clone()
            .into_iter()
            .filter(|field| !["files", "check", "checks", "split"].contains(&field.0.as_str()));
        suite.cases.push(Case::from_fields(
            defaults.into_iter().chain(fields),
            origin,
        )?);
    }
    suite.checks.retain(|check| {
        !check.needs_agent()
            && suite
                .cases
                .iter()
                .all(|case| check.validate_for(case).is_ok())
    });
    ensure!(
        !suite.cases.is_empty(),
        "{} holds no outputs",
        path.display()
    );
    ensure!(
        !suite.checks.is_empty(),
        "no check of {} applies to the outputs in {}; give each record the variables that the checks use",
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
    let outputs = evaluator
        .suite
        .cases
        .iter()
        .map(|case| saying(case.variable("output").unwrap_or_default()))
        .enumerate()
        .collect();
    let mut sheet = Scores::new("real", &evaluator.suite);
    Prober {
        lab,
        evaluator,
        account,
        version,
    }
    .grade("real outputs", outputs)
    .await?
    .iter()
    .for_each(|rollout| sheet.add(rollout, &evaluator.suite));
    Ok(stats::score(&sheet.grid))
}
