//! Versions by models by suites. Each output is generated once and graded by every suite that has its case.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::eval::{Evaluator, Lab, Measurement, Rollout, RolloutRequest, Version};
use crate::model::Reply;
use crate::skill::{Skill, find};
use crate::stats::{self, Estimate};
use crate::store::{Kind, Summary};
use crate::suite::Suite;
use crate::text;
use crate::workspace::past::{Past, Point};

pub struct Design {
    /// The first is the one that the others are compared with.
    pub versions: Vec<String>,
    pub models: Vec<String>,
    pub suites: Vec<PathBuf>,
    pub repeats: usize,
    pub uses_stored_outputs: bool,
}

#[derive(Serialize)]
pub struct Cell {
    pub version: String,
    pub model: String,
    pub suite: String,
    pub score: Estimate,
    /// Over the first version, case by case.
    pub gain: Option<Estimate>,
    /// What one output cost to generate, whenever that was.
    pub usd_per_output: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub spent_usd: f64,
    pub cells: Vec<Cell>,
    pub findings: Vec<String>,
}

/// By model and its sampling, version hash, case hash and repeat.
type Outputs = HashMap<(String, String, String, usize), Reply>;

fn sampled(model: &str, temperature: Option<f64>, max_tokens: u32) -> String {
    format!("{model} {temperature:?} {max_tokens}")
}

fn remember(outputs: &mut Outputs, rollout: &Rollout) {
    if let Some(output) = rollout.output.as_ref().filter(|_| !rollout.lacks_files) {
        outputs
            .entry((
                sampled(
                    &rollout.model,
                    rollout.temperature,
                    rollout.max_output_tokens,
                ),
                rollout.skill_hash.clone(),
                rollout.case_hash.clone(),
                rollout.repeat,
            ))
            .or_insert_with(|| output.clone());
    }
}

pub async fn compare(lab: &Lab, skill: &Skill, design: &Design) -> Result<Comparison> {
    let names: HashSet<&String> = design.versions.iter().collect();
    ensure!(
        names.len() == design.versions.len(),
        "a version is named twice in --versions"
    );
    let evaluators = evaluators(lab, skill, design)?;
    // A chat model and an agent are given different parts of a folder, so each evaluator has its own.
    let mut versions_by_evaluator = Vec::new();
    for evaluator in &evaluators {
        let versions = design
            .versions
            .iter()
            .map(|name| version_named(evaluator, name));
        versions_by_evaluator.push(versions.collect::<Result<Vec<Version>>>()?);
    }
    let mut outputs = if design.uses_stored_outputs {
        stored_outputs(lab, skill)?
    } else {
        Outputs::new()
    };
    let (account, mut cells, mut count) = (lab.start_job(Kind::Compare, skill)?, Vec::new(), 0);
    for (evaluator, versions) in evaluators.iter().zip(&versions_by_evaluator) {
        let versions: Vec<&Version> = versions.iter().collect();
        let cases = evaluator.sample(usize::MAX);
        let what = Measurement {
            stage: "compare",
            versions: &versions,
            cases: &cases,
            repeats: 0..design.repeats,
        };
        let key = |order: &RolloutRequest| {
            let temperature = evaluator.model.applied_temperature();
            (
                sampled(
                    &evaluator.model.name,
                    temperature,
                    evaluator.model.sampling.max_tokens,
                ),
                evaluator.hash_of(order.version).clone(),
                evaluator.suite.cases[order.case].key(),
                order.repeat,
            )
        };
        let orders: Vec<RolloutRequest> = what
            .orders()
            .map(|order| RolloutRequest {
                given: outputs.get(&key(&order)).cloned(),
                ..order
            })
            .collect();
        if let Some(missing) = orders
            .iter()
            .find(|order| design.uses_stored_outputs && order.given.is_none())
        {
            let case = &evaluator.suite.cases[missing.case].id;
            anyhow::bail!(
                "no output of `{}` on {} is stored for case {case}; run without --stored first",
                missing.version.label,
                evaluator.model.name
            );
        }
        let sheets = evaluator
            .measure_orders(lab, &account, &what, orders.into_iter(), |rollout| {
                remember(&mut outputs, rollout)
            })
            .await
            .trusted()?;
        for (sheet, version) in sheets.iter().zip(&versions) {
            let paid: f64 = what
                .orders()
                .filter(|order| order.version.label == version.label)
                .filter_map(|order| outputs.get(&key(&order)))
                .map(|reply| reply.usd)
                .sum();
            count += sheet.outputs;
            cells.push(Cell {
                version: version.label.clone(),
                model: evaluator.model.name.clone(),
                suite: text::shell_path(&evaluator.suite.path),
                score: evaluator.score(sheet).unwrap_or_default(),
                gain: evaluator
                    .paired(&sheets[0], sheet)
                    .map(|paired| paired.gain)
                    .filter(|_| version.label != versions[0].label),
                usd_per_output: paid / sheet.outputs as f64,
                input_tokens: sheet.input_tokens,
                output_tokens: sheet.output_tokens,
            });
        }
    }
    lab.store.finish_job(
        account.job,
        &Summary {
            outputs: count,
            ..Summary::default()
        },
    )?;
    let tables: Vec<&[Cell]> = cells.chunks(design.versions.len()).collect();
    let findings = agreements(&tables)
        .into_iter()
        .chain((1..design.versions.len()).flat_map(|version| carry_over(&tables, version)))
        .collect();
    Ok(Comparison {
        name: skill.name.clone(),
        spent_usd: lab.budget.spent_usd(),
        cells,
        findings,
    })
}

fn version_named(evaluator: &Evaluator, name: &str) -> Result<Version> {
    let path = Path::new(name);
    if name == "none" {
        return Ok(Version::none());
    }
    if name == "current" {
        return Ok(Version::of_snapshot(name, &evaluator.subject.snapshot));
    }
    if path.is_file() {
        return Ok(evaluator.version(name, &Skill::load(path)?.text));
    }
    if let Some(file) = find::skill_file(path) {
        return evaluator.version_on_disk(name, &Skill::load(&file)?);
    }
    let version = evaluator.version_in(&Past::new(name, Point::TheRevision));
    version
        .with_context(|| format!("`{name}` is not `none`, `current`, a file or a git revision"))?
        .with_context(|| format!("{} did not exist at `{name}`", evaluator.skill.name))
}

fn evaluators(lab: &Lab, skill: &Skill, design: &Design) -> Result<Vec<Evaluator>> {
    let settings = lab.settings(skill)?;
    let models = if design.models.is_empty() {
        vec![settings.model_name()?.to_owned()]
    } else {
        design.models.clone()
    };
    // One judge for all models, or their scores could not be compared.
    let judge = settings.judge_name().unwrap_or(&models[0]);
    let mut answers = BTreeSet::new();
    for suite in suites(skill, design)? {
        answers.extend(suite.sources);
    }
    let mut evaluators = Vec::new();
    for model in &models {
        for suite in suites(skill, design)? {
            let settings = settings.with_models(model, judge);
            let evaluator = Evaluator::among_suites(lab, skill.clone(), suite, settings, &answers);
            evaluators.push(evaluator?);
        }
    }
    Ok(evaluators)
}

fn suites(skill: &Skill, design: &Design) -> Result<Vec<Suite>> {
    if design.suites.is_empty() {
        return Ok(vec![Suite::of(skill)?]);
    }
    let paths = design.suites.iter();
    paths.map(|path| Suite::read(path, &skill.dir)).collect()
}

fn stored_outputs(lab: &Lab, skill: &Skill) -> Result<Outputs> {
    let mut outputs = Outputs::new();
    for job in lab
        .store
        .jobs_of(&skill.key(), None)?
        .iter()
        .filter(|job| job.has_outputs && matches!(job.kind, Kind::Eval | Kind::Compare))
    {
        lab.store.each_rollout(job.id, |_, rollout: Rollout| {
            remember(&mut outputs, &rollout);
            Ok(())
        })?;
    }
    Ok(outputs)
}

/// For each pair of suites on one model: do they put the versions in the same order?
fn agreements(tables: &[&[Cell]]) -> Vec<String> {
    let pairs = tables
        .iter()
        .enumerate()
        .flat_map(|(at, a)| tables[at + 1..].iter().map(move |b| (a, b)));
    let finding = |(a, b): (&&[Cell], &&[Cell])| {
        let scores: Vec<_> = a
            .iter()
            .zip(*b)
            .map(|(a, b)| (a.score.value, b.score.value))
            .collect();
        let how = match stats::rank_agreement(&scores) {
            None => "cannot be compared, since one scores all versions the same".into(),
            Some(tau) => format!(
                "rank the versions {} (Kendall's tau {tau:.2})",
                if tau > 0.79 {
                    "alike"
                } else if tau > 0.0 {
                    "partly alike"
                } else {
                    "differently"
                }
            ),
        };
        format!(
            "On {}, {} and {} {how}.",
            a[0].model, a[0].suite, b[0].suite
        )
    };
    pairs
        .filter(|(a, b)| a[0].model == b[0].model && a.len() > 1)
        .map(finding)
        .collect()
}

/// Whether a version's clearest gain holds on each other model and suite, the cheapest model first.
fn carry_over(tables: &[&[Cell]], version: usize) -> Vec<String> {
    let mut cells: Vec<(&Cell, Estimate)> = tables
        .iter()
        .filter_map(|table| Some((&table[version], table[version].gain?)))
        .collect();
    cells.sort_by(|a, b| a.0.usd_per_output.total_cmp(&b.0.usd_per_output));
    let (label, base) = (&tables[0][version].version, &tables[0][0].version);
    let Some(&(best, gain)) = cells
        .iter()
        .filter(|cell| cell.1.low > 0.0)
        .max_by(|a, b| a.1.low.total_cmp(&b.1.low))
    else {
        return vec![format!(
            "`{label}` shows no proven gain over `{base}` on any model or suite."
        )];
    };
    let is_cheapest = |cell: &Cell| {
        cell.model == cells[0].0.model
            && cells.iter().any(|other| {
                other.0.model != cell.model && other.0.usd_per_output > cell.usd_per_output
            })
    };
    let place = |cell: &Cell| {
        format!(
            "{}{} with {}",
            cell.model,
            if is_cheapest(cell) {
                ", the cheapest model,"
            } else {
                ""
            },
            cell.suite
        )
    };
    let others = cells
        .iter()
        .filter(|cell| !std::ptr::eq(cell.0, best))
        .map(|(cell, there)| {
            let does = if there.low > 0.0 {
                "carries over to"
            } else if there.high < 0.0 {
                "turns into a loss on"
            } else {
                "is not shown to carry over to"
            };
            format!("That gain {does} {} ({:+.1}).", place(cell), there.value)
        });
    [format!(
        "`{label}` gains {:.1} points over `{base}` on {}.",
        gain.value,
        place(best)
    )]
    .into_iter()
    .chain(others)
    .collect()
}
