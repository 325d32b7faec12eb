//! Versions by models by suites. Each output is generated once, and graded by every suite that has
//! its case.

mod cell;
mod findings;
mod replies;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use cell::ComparisonCell;

use crate::eval::{Evaluator, Lab, Measurement, RolloutRequest, Scores, Version};
use crate::model::budget::Account;
use crate::skill::{Skill, find};
use crate::store::{Kind, Summary};
use crate::suite::Suite;
use crate::text;
use crate::workspace::past::{Past, Point};
use findings::Ranking;
use replies::KnownReplies;

pub struct Design {
    /// The first is the one that the others are compared with.
    pub versions: Vec<String>,
    pub models: Vec<String>,
    pub suites: Vec<PathBuf>,
    pub repeats: usize,
    pub uses_stored_outputs: bool,
}

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub spent_usd: f64,
    pub cells: Vec<ComparisonCell>,
    pub findings: Vec<String>,
}

/// One model with one suite. A chat model and an agent are given different parts of a folder, so
/// each has its own copies of the versions.
struct Lineup {
    evaluator: Evaluator,
    versions: Vec<Version>,
}

/// What the lineups of one comparison share.
struct Comparer<'a> {
    lab: &'a Lab,
    design: &'a Design,
    replies: KnownReplies,
    account: Account,
    outputs: usize,
}

pub async fn compare(lab: &Lab, skill: &Skill, design: &Design) -> Result<Comparison> {
    let names: HashSet<&String> = design.versions.iter().collect();
    ensure!(
        names.len() == design.versions.len(),
        "a version is named twice in --versions"
    );
    let lineups = lineups(lab, skill, design)?;
    let replies = if design.uses_stored_outputs {
        KnownReplies::stored(&lab.store, skill)?
    } else {
        KnownReplies::default()
    };
    let mut comparer = Comparer {
        lab,
        design,
        replies,
        account: lab.start_job(Kind::Compare, skill)?,
        outputs: 0,
    };
    let mut rankings = Vec::new();
    for lineup in &lineups {
        rankings.push(comparer.rank(lineup).await?);
    }
    let summary = Summary {
        outputs: comparer.outputs,
        ..Summary::default()
    };
    lab.store.finish_job(comparer.account.job, &summary)?;
    Ok(Comparison {
        name: skill.name.clone(),
        spent_usd: lab.budget.spent_usd(),
        findings: findings::of(&rankings),
        cells: rankings.into_iter().flatten().collect(),
    })
}

impl Comparer<'_> {
    async fn rank(&mut self, lineup: &Lineup) -> Result<Ranking> {
        let evaluator = &lineup.evaluator;
        let versions: Vec<&Version> = lineup.versions.iter().collect();
        let measurement = Measurement {
            stage: "compare",
            versions: &versions,
            cases: &evaluator.sample(usize::MAX),
            repeats: 0..self.design.repeats,
        };
        let requests = self.requests(evaluator, &measurement)?.into_iter();
        let scores = evaluator
            .measure_orders(self.lab, &self.account, &measurement, requests, |rollout| {
                self.replies.remember(rollout);
            })
            .await
            .trusted()?;

        let mut ranking = Vec::new();
        for (at, version) in versions.iter().enumerate() {
            let usd = self.cost_of(version, evaluator, &measurement);
            let mut cell = cell_of(version, evaluator, &scores[at], usd);
            if at > 0 {
                let paired = evaluator.paired(&scores[0], &scores[at]);
                cell.gain = paired.map(|paired| paired.gain);
            }
            ranking.push(cell);
            self.outputs += scores[at].outputs;
        }
        Ok(ranking)
    }

    /// Each comes with its output, if that is known already.
    fn requests<'a>(
        &self,
        evaluator: &Evaluator,
        measurement: &Measurement<'a>,
    ) -> Result<Vec<RolloutRequest<'a>>> {
        let mut requests = Vec::new();
        for mut request in measurement.orders() {
            request.given = self.replies.get(evaluator, &request);
            ensure!(
                request.given.is_some() || !self.design.uses_stored_outputs,
                "no output of `{}` on {} is stored for case {}; run without --stored first",
                request.version.label,
                evaluator.model.name,
                evaluator.suite.cases[request.case].id
            );
            requests.push(request);
        }
        Ok(requests)
    }

    /// What the version's outputs cost to generate, whenever that was.
    fn cost_of(&self, version: &Version, evaluator: &Evaluator, measurement: &Measurement) -> f64 {
        measurement
            .orders()
            .filter(|request| request.version.label == version.label)
            .filter_map(|request| self.replies.get(evaluator, &request))
            .map(|given| given.reply.usd)
            .sum()
    }
}

fn cell_of(version: &Version, evaluator: &Evaluator, scores: &Scores, usd: f64) -> ComparisonCell {
    ComparisonCell {
        version: version.label.clone(),
        model: evaluator.model.name.clone(),
        suite: text::shell_path(&evaluator.suite.path),
        score: evaluator.score(scores).unwrap_or_default(),
        gain: None,
        usd_per_output: usd / scores.outputs as f64,
        input_tokens: scores.input_tokens,
        output_tokens: scores.output_tokens,
    }
}

/// All are made before the first call, so that a wrong name costs nothing.
fn lineups(lab: &Lab, skill: &Skill, design: &Design) -> Result<Vec<Lineup>> {
    let mut lineups = Vec::new();
    for evaluator in evaluators(lab, skill, design)? {
        let mut versions = Vec::new();
        for name in &design.versions {
            versions.push(version_named(&evaluator, name)?);
        }
        lineups.push(Lineup {
            evaluator,
            versions,
        });
    }
    Ok(lineups)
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
