//! The outputs that a comparison has already, so that none is generated twice.

use std::collections::HashMap;

use anyhow::Result;

use crate::eval::{Evaluator, Rollout, RolloutRequest};
use crate::model::Reply;
use crate::skill::Skill;
use crate::store::{Kind, Store};

#[derive(Default)]
pub struct KnownReplies(HashMap<ReplyKey, Reply>);

/// All that an output depends on.
#[derive(PartialEq, Eq, Hash)]
struct ReplyKey {
    model: String,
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
            temperature: rollout.temperature.map(f64::to_bits),
            max_tokens: rollout.max_output_tokens,
            version_hash: rollout.skill_hash.clone(),
            case_hash: rollout.case_hash.clone(),
            repeat: rollout.repeat,
        };
        self.0.entry(key).or_insert_with(|| reply.clone());
    }

    pub fn get(&self, evaluator: &Evaluator, request: &RolloutRequest) -> Option<&Reply> {
        self.0.get(&ReplyKey {
            model: evaluator.model.name.clone(),
            temperature: evaluator.model.applied_temperature().map(f64::to_bits),
            max_tokens: evaluator.model.sampling.max_tokens,
            version_hash: evaluator.hash_of(request.version).clone(),
            case_hash: evaluator.suite.cases[request.case].key(),
            repeat: request.repeat,
        })
    }
}
