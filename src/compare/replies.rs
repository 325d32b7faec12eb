//! The outputs that a comparison has already, so that none is generated twice.

use std::collections::HashMap;

use anyhow::Result;

use crate::eval::{Evaluator, Given, Grade, Rollout, RolloutRequest};
use crate::model::Reply;
use crate::skill::Skill;
use crate::store::{Kind, Store};

#[derive(Default)]
pub struct KnownReplies(HashMap<ReplyKey, Known>);

struct Known {
    reply: Reply,
    /// For each suite and judge that it has met.
    grades: HashMap<GradingKey, Vec<Grade>>,
}

#[derive(PartialEq, Eq, Hash)]
struct GradingKey {
    suite_hash: String,
    /// Two cases with one input may have different checks.
    case: usize,
    judge: Option<String>,
    judge_tuning: String,
}

/// All that an output depends on.
#[derive(PartialEq, Eq, Hash)]
struct ReplyKey {
    model: String,
    tuning: String,
    /// As bits, since a float cannot be hashed.
    temperature: Option<u64>,
    max_tokens: u32,
    version_hash: String,
    case_hash: String,
    repeat: usize,
}

impl KnownReplies {
    /// Those of the skill's earlier evals and comparisons.
    pub fn stored(store: &Store, skill: &Skill) -> Result<Self> {
        let mut known = Self::default();
        for job in store.jobs_of(&skill.key(), None)? {
            if job.has_outputs && matches!(job.kind, Kind::Eval | Kind::Compare) {
                store.each_rollout(job.id, |_, rollout: Rollout| {
                    known.remember(&rollout);
                    Ok(())
                })?;
            }
        }
        Ok(known)
    }

    pub fn remember(&mut self, rollout: &Rollout) {
        let Some(reply) = &rollout.output else {
            return;
        };
        // Without the files that it wrote, it could not be graded again.
        if rollout.lacks_files {
            return;
        }
        let key = ReplyKey {
            model: rollout.model.clone(),
            tuning: rollout.tuning.clone(),
            temperature: rollout.temperature.map(f64::to_bits),
            max_tokens: rollout.max_output_tokens,
            version_hash: rollout.skill_hash.clone(),
            case_hash: rollout.case_hash.clone(),
            repeat: rollout.repeat,
        };
        let known = self.0.entry(key).or_insert_with(|| Known {
            reply: reply.clone(),
            grades: HashMap::new(),
        });
        // An older job may have had another output for the same key.
        if known.reply.text == reply.text
            && known.reply.files == reply.files
            && known.reply.transcript == reply.transcript
        {
            let grading = GradingKey {
                suite_hash: rollout.suite_hash.clone(),
                case: rollout.case,
                judge: rollout.judge.clone(),
                judge_tuning: rollout.judge_tuning.clone(),
            };
            known
                .grades
                .entry(grading)
                .or_insert_with(|| rollout.grades.clone());
        }
    }

    pub fn get(&self, evaluator: &Evaluator, request: &RolloutRequest) -> Option<Given> {
        let known = self.find(evaluator, request)?;
        let grading = GradingKey {
            suite_hash: evaluator.suite_hash.clone(),
            case: request.case,
            judge: evaluator.judge.as_ref().map(|judge| judge.name.clone()),
            judge_tuning: evaluator.judge_tuning(),
        };
        Some(Given {
            reply: known.reply.clone(),
            grades: known.grades.get(&grading).cloned().unwrap_or_default(),
        })
    }

    fn find(&self, evaluator: &Evaluator, request: &RolloutRequest) -> Option<&Known> {
        self.0.get(&ReplyKey {
            model: evaluator.model.name.clone(),
            tuning: evaluator.model.tuning.clone(),
            temperature: evaluator.model.applied_temperature().map(f64::to_bits),
            max_tokens: evaluator.model.sampling.max_tokens,
            version_hash: evaluator.hash_of(request.version).clone(),
            case_hash: evaluator.suite.cases[request.case].key(),
            repeat: request.repeat,
        })
    }
}
