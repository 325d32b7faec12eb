//! `eval`: a score, and whether it passes the gates that were asked for.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shards::Shard;
use crate::eval::{Bench, Lab, Measurement, Rollout, Sheet, Version};
use crate::model::Halt;
use crate::skill::{Skill, is_by_product};
use crate::stats::{self, Paired, Tally, regression};
use crate::store::{Kind, Summary};
use crate::text;
use crate::workspace::history;

/// A loss of this many points never passes, however few the cases.
const LARGE_LOSS: f64 = 50.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub repeats: usize,
    pub min_score: Option<f64>,
    pub against: Option<String>,
    pub without_skill: bool,
}

/// A skill's results before any gate is applied. Shards save these, and they add up.
#[derive(Serialize, Deserialize)]
pub struct Results {
    pub name: String,
    /// The hash of all that must be the same in every shard.
    pub conditions: String,
    pub case_ids: Vec<String>,
    pub now: Sheet,
    /// The version to hold up against, unless the skill is new since then.
    pub earlier: Option<Sheet>,
    /// More results of `now` and `earlier`, for when the first ones leave doubt.
    pub retest: Vec<Sheet>,
    pub without: Option<Sheet>,
    /// By case: why its first imperfect output fell short.
    pub reasons: BTreeMap<usize, String>,
    pub halt: Option<String>,
}

/// The skills in whose folders anything differs from where the branch left `revision`. They were found under `roots`.
pub fn changed(mut skills: Vec<Skill>, roots: &[PathBuf], revision: &str) -> Result<Vec<Skill>> {
    let mut folders: Vec<PathBuf> = roots
        .iter()
        .filter_map(|root| root.canonicalize().ok())
        .filter(|root| root.is_dir())
        .collect();
    let real_file = |skill: &Skill| {
        skill
            .file
            .canonicalize()
            .unwrap_or_else(|_| skill.file.clone())
    };
    for folder in skills
        .iter()
        .flat_map(|skill| [skill.dir.clone(), real_file(skill).with_file_name("")])
    {
        folders.extend((!folders.iter().any(|known| folder.starts_with(known))).then_some(folder));
    }
    let files: Vec<Vec<PathBuf>> = folders
        .iter()
        .map(|folder| history::changed_since(folder, revision))
        .collect::<Result<_>>()?;
    let is_by_product = |file: &&PathBuf| {
        file.file_name()
            .is_some_and(|name| is_by_product(&name.to_string_lossy()))
    };
    let touched: HashSet<&Path> = files
        .iter()
        .flatten()
        .filter(|file| !is_by_product(file))
        .flat_map(|file| file.ancestors())
        .collect();
    skills.retain(|skill| {
        touched.contains(skill.dir.as_path()) || touched.contains(real_file(skill).as_path())
    });
    Ok(skills)
}

pub struct Contender {
    pub bench: Bench,
    earlier: Option<Version>,
}

impl Contender {
    /// Finds the earlier version before anything is spent.
    pub fn new(bench: Bench, gate: &Gate) -> Result<Self> {
        let earlier = gate
            .against
            .as_ref()
            .map(|revision| {
                bench.version_in(&crate::workspace::past::Past::new(
                    revision,
                    crate::workspace::past::Point::TheRevision,
                ))
            })
            .transpose()?
            .flatten();
        Ok(Self { bench, earlier })
    }

    pub async fn measure(&self, lab: &Lab, gate: &Gate, shard: Option<Shard>) -> Result<Results> {
        let (bench, account) = (&self.bench, lab.start_job(Kind::Eval, &self.bench.skill)?);
        let (now, none) = (bench.working_copy(), Version::none());
        // A model that is given the same skill cannot have regressed, so that is neither paid for nor left to chance.
        let rival = self
            .earlier
            .as_ref()
            .filter(|earlier| bench.can_tell_apart(earlier, &now));
        let versions: Vec<&Version> = [Some(&now), rival, gate.without_skill.then_some(&none)]
            .into_iter()
            .flatten()
            .collect();
        let cases: Vec<usize> = (0..bench.suite.cases.len())
            .filter(|&case| shard.is_none_or(|shard| shard.holds(case)))
            .collect();
        let mut reasons = BTreeMap::new();
        let keep_reason = |rollout: &Rollout| {
            let lines = rollout
                .grades
                .iter()
                .filter(|grade| grade.passed != Some(true) && rollout.version == now.label);
            let lines: Vec<_> = lines
                .map(|grade| format!("{}: {}", grade.check, text::one_line(&grade.reason, 300)))
                .collect();
            if !lines.is_empty() {
                reasons.entry(rollout.case).or_insert(lines.join("\n"));
            }
        };
        let first = Measurement {
            stage: "eval",
            versions: &versions,
            cases: &cases,
            repeats: 0..gate.repeats,
        };
        let mut measured = bench.measure(lab, &account, &first, keep_reason).await;
        let without = gate.without_skill.then(|| measured.sheets.pop()).flatten();
        let (now_sheet, earlier) = (measured.sheets.remove(0), measured.sheets.pop());

        // A shard cannot know whether the whole will be in doubt, so it always has the retest ready.
        let first_look = earlier
            .as_ref()
            .and_then(|earlier| stats::paired(&earlier.grid, &now_sheet.grid));
        let is_in_doubt = first_look
            .is_some_and(|result| shard.is_some() || regression::first_look(&result).is_none());
        let mut retest = Vec::new();
        if is_in_doubt && measured.halt.is_none() && bench.repeats_differ() {
            let repeats = gate.repeats..gate.repeats * (1 + regression::RETEST_FACTOR);
            let again = bench
                .measure(
                    lab,
                    &account,
                    &Measurement {
                        stage: "retest",
                        versions: &versions[..2],
                        repeats,
                        ..first
                    },
                    |_| {},
                )
                .await;
            (retest, measured.halt) = (again.sheets, again.halt);
        }
        let halt = match measured.halt {
            Some(Halt::Broken(error)) => return Err(error),
            halt => halt.map(|halt| anyhow::Error::from(halt).to_string()),
        };
        let score = stats::total(&now_sheet.grid)
            .pct()
            .filter(|_| halt.is_none() && shard.is_none() && now_sheet.doubt().is_none());
        let outputs = versions.len() * now_sheet.outputs
            + retest.iter().map(|sheet| sheet.outputs).sum::<usize>();
        lab.store.finish_job(
            account.job,
            &Summary {
                score,
                outputs,
                ..Summary::default()
            },
        )?;

        let models = format!(
            "{} {:?} {:?}",
            bench.model.name,
            (
                bench.model.sampling.temperature,
                bench.model.sampling.max_tokens
            ),
            bench.judge.as_ref().map(|judge| &judge.name)
        );
        Ok(Results {
            name: bench.skill.name.clone(),
            conditions: text::hash(
                [&bench.suite_hash, &models, bench.hash_of(&now)]
                    .into_iter()
                    .chain(self.earlier.iter().map(|earlier| bench.hash_of(earlier))),
            ),

            case_ids: bench
                .suite
                .cases
                .iter()
                .map(|case| case.id.clone())
                .collect(),
            earlier: earlier.or_else(|| self.earlier.as_ref().map(|_| now_sheet.clone())),
            now: now_sheet,
            retest,
            without,
            reasons,
            halt,
        })
    }
}

#[derive(Serialize)]
pub struct Scored {
    pub name: String,
    pub pct: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    #[serde(flatten)]
    pub tally: Tally,
    pub checks: Vec<CheckScore>,
    pub against: Option<Paired>,
    pub without_skill: Option<Paired>,
    /// The gates that it failed.
    pub failures: Vec<String>,
    /// Why there is no result to trust.
    pub error: Option<String>,
    #[serde(skip)]
    pub has_passed_gates: bool,
    #[serde(skip)]
    pub results: Results,
}

#[derive(Serialize)]
pub struct CheckScore {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Results {
    pub fn judged_by(self, gate: &Gate) -> Scored {
        let (score, tally) = (stats::score(&self.now.grid), stats::total(&self.now.grid));
        let mut sheets: Vec<&Sheet> = [
            Some(&self.now),
            self.earlier.as_ref(),
            self.without.as_ref(),
        ]
        .into_iter()
        .flatten()
        .collect();
        let mut against = self
            .earlier
            .as_ref()
            .and_then(|earlier| stats::paired(&earlier.grid, &self.now.grid));
        if let (Some(earlier), [now_again, earlier_again], None) = (
            &self.earlier,
            &self.retest[..],
            against.as_ref().and_then(regression::first_look),
        ) {
            against = stats::paired(
                &stats::pooled(&earlier.grid, &earlier_again.grid),
                &stats::pooled(&self.now.grid, &now_again.grid),
            );
            sheets.extend(&self.retest);
        }
        let unprovable = against
            .filter(|result| result.gain.value <= -LARGE_LOSS && !regression::last_look(result));
        let unprovable = unprovable.map(|result| {
            format!(
                "it lost {:.0} points, but there are too few cases to tell that from chance; add cases",
                -result.gain.value
            )
        });
        let error = self
            .halt
            .clone()
            .or_else(|| sheets.into_iter().find_map(Sheet::doubt))
            .or(unprovable);
        let too_low = score
            .zip(gate.min_score)
            .filter(|(score, least)| score.value < *least);
        let too_low = too_low.map(|(score, least)| {
            format!(
                "the score of {:.1} is under the minimum of {least}",
                score.value
            )
        });
        let regressed = against
            .filter(regression::last_look)
            .zip(gate.against.as_ref());
        let regressed = regressed.map(|(result, revision)| {
            format!(
                "it scores {:.1} points below {revision} (p at most {:.3})",
                -result.gain.value,
                result.p_worse.max(0.001)
            )
        });

        let failures: Vec<String> = too_low
            .into_iter()
            .chain(regressed)
            .filter(|_| error.is_none())
            .collect();
        Scored {
            name: self.name.clone(),
            pct: score.map(|score| score.value),
            low: score.map(|score| score.low),
            high: score.map(|score| score.high),
            tally,
            checks: self
                .now
                .by_shared_check()
                .map(|(name, tally)| CheckScore {
                    name: name.clone(),
                    tally,
                })
                .collect(),
            against,
            without_skill: self
                .without
                .as_ref()
                .and_then(|without| stats::paired(&without.grid, &self.now.grid)),
            has_passed_gates: error.is_none()
                && failures.is_empty()
                && (gate.min_score.is_some() || gate.against.is_some()),
            failures,
            error,
            results: self,
        }
    }
}
