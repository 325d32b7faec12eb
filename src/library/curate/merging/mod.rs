//! Asks a model whether a cluster is one skill, and believes it only if the merged skill holds
//! every parent's score.

mod doubt;
mod opinion;
mod proof;
mod umbrella;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::folder;
use super::inventory::Inventory;
use super::plan::{Action, Umbrella};
use crate::error::NoResult;
use crate::eval::Lab;
use crate::model::Model;
use crate::model::budget::Account;
use crate::skill::Skill;
use crate::store::{Kind, Summary};
use crate::text;
use doubt::{Doubt, doubt};
use opinion::MergeOpinion;

const MAX_PARENTS: usize = 6;
const MAX_BYTES: usize = 60_000;
const MAX_REASON_BYTES: usize = 300;
const MAX_NAME_SHOWN_BYTES: usize = 70;

pub struct MergePlanner<'a> {
    lab: &'a Lab,
    inventory: &'a Inventory,
    writer: Rc<Model>,
    account: Account,
    /// The names of the merged skills that are planned so far.
    new_names: Vec<String>,
}

pub enum MergeOutcome {
    Merge(Action),
    /// With the model's reason.
    Distinct(String),
    /// With the reason why a person must decide.
    Doubtful(String),
}

struct ProvenUmbrella {
    umbrella: Umbrella,
    scores: String,
}

impl<'a> MergePlanner<'a> {
    pub fn new(lab: &'a Lab, inventory: &'a Inventory) -> Result<Self> {
        let writer = lab.writer(&lab.settings_in(&[&inventory.library])?)?;
        // The job is only there to be charged, so it has nothing to resume.
        let library = inventory.library.to_string_lossy();
        let job = lab.store.start_job(Kind::Curate, &library)?;
        lab.store.finish_job(job, &Summary::default())?;
        Ok(Self {
            lab,
            inventory,
            writer,
            account: lab.budget.open(job)?,
            new_names: Vec::new(),
        })
    }

    /// `cluster` has the skills' places in the inventory.
    pub async fn consider(&mut self, cluster: &[usize]) -> Result<MergeOutcome> {
        match self.try_to_merge(cluster).await {
            Err(error) if error.is::<Doubt>() || error.is::<NoResult>() => {
                Ok(MergeOutcome::Doubtful(format!("{error:#}")))
            }
            result => result,
        }
    }

    async fn try_to_merge(&mut self, cluster: &[usize]) -> Result<MergeOutcome> {
        let inventory = self.inventory;
        let parents: Vec<&Skill> = cluster.iter().map(|&at| &inventory.skills[at]).collect();
        let bytes: usize = parents.iter().map(|parent| parent.text.len()).sum();
        if parents.len() > MAX_PARENTS || bytes > MAX_BYTES {
            return doubt("they are too many or too long to merge at once");
        }
        // They are taken first, so that an edit during the test makes the plan stale.
        let fingerprints = cluster.iter().map(|&at| inventory.fingerprint(at));
        let skills = fingerprints.collect::<Result<_>>()?;

        let others = parents.len() - 1;
        let notice = format!("asking {} about it and {others} more", self.writer.name);
        self.lab.watcher.note(&parents[0].name, &notice);
        let opinion = opinion::of(&self.writer, &self.account, &parents).await?;
        let reason = text::one_line(&opinion.reason, MAX_REASON_BYTES);
        if !opinion.merge {
            return Ok(MergeOutcome::Distinct(reason));
        }
        let proven = self.build_and_prove(cluster, &parents, &opinion).await;
        let proven = proven.with_context(|| {
            let name = text::one_line(&opinion.name, MAX_NAME_SHOWN_BYTES);
            format!("the model would merge them as `{name}` ({reason})")
        })?;
        self.new_names.push(opinion.name);
        Ok(MergeOutcome::Merge(Action {
            skills,
            reason: format!("{reason} Scores: {}", proven.scores),
            into: Some(proven.umbrella),
        }))
    }

    async fn build_and_prove(
        &self,
        cluster: &[usize],
        parents: &[&Skill],
        opinion: &MergeOpinion,
    ) -> Result<ProvenUmbrella> {
        for &at in cluster {
            if let Some(objection) = self.inventory.objection(at, cluster) {
                return doubt(objection);
            }
        }
        umbrella::ensure_valid(opinion)?;
        let name = &opinion.name;
        let dir = parents[0].dir.with_file_name(name);
        if self.is_taken(name, &dir, parents) {
            return doubt("that name is taken");
        }
        let umbrella = Umbrella {
            path: folder::relative(&self.inventory.library, &dir),
            text: umbrella::text(parents, opinion)?,
            suite: umbrella::suite(parents)?,
        };
        let scores = proof::prove(self.lab, &self.account, parents, name, &umbrella.text).await?;
        Ok(ProvenUmbrella { umbrella, scores })
    }

    /// A parent's own name and folder are free, since it leaves.
    fn is_taken(&self, name: &str, dir: &Path, parents: &[&Skill]) -> bool {
        let mut skills = self.inventory.skills.iter();
        let has_namesake = skills.any(|it| it.name == name && !is_among(&it.dir, parents));
        let is_occupied = dir.symlink_metadata().is_ok() && !is_among(dir, parents);
        has_namesake || is_occupied || self.new_names.iter().any(|taken| taken == name)
    }
}

fn is_among(dir: &Path, skills: &[&Skill]) -> bool {
    skills.iter().any(|skill| skill.dir == dir)
}
