//! Where the next edit comes from. A proposer is given [`Training`] and nothing else, so no sealed
//! case can reach it.

mod agent;
mod deletions;
mod description;
mod examples;
mod ideas;
mod model;
mod prompt;
mod proposal;
mod writer;

use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;

pub use proposal::{CheckSummary, PoolCase, Proposal, Proposer, ShiftedCase, Training};

use super::options::Options;
use crate::eval::{Evaluator, Lab};
use crate::model::{Halt, Model};
use crate::settings::Source;
use crate::skill::SubjectKind;
use model::{Goal, ModelProposer};
use writer::Writer;

/// A run's proposers, in the order in which they are asked.
#[derive(Default)]
pub struct Proposers {
    proposers: Vec<Box<dyn Proposer>>,
    writer: Option<Rc<Writer>>,
}

impl Proposers {
    pub fn of(lab: &Lab, evaluator: &Evaluator, options: &Options) -> Result<Self> {
        let mut all = Self::default();
        if options.is_manual {
            return Ok(all);
        }
        all.writer = Writer::of(lab, evaluator)?.map(Rc::new);
        if evaluator.skill.kind == SubjectKind::Description {
            let proposer = all.writer.clone().map(description::Descriptions);
            all.proposers.extend(proposer.map(boxed));
            return Ok(all);
        }
        let model = |goal| Some(boxed(ModelProposer::new(all.writer.clone()?, goal)));
        if options.rewrite_first {
            ensure!(
                all.writer.is_some(),
                "--rewrite-first needs a model that can write; name one with --proposer"
            );
            all.proposers.extend(model(Goal::Rewrite));
        }
        for source in sources(evaluator, options, all.writer.is_some()) {
            all.proposers.extend(match source {
                Source::Ideas => Some(boxed(ideas::Ideas::of(&evaluator.skill)?)),
                Source::Examples => Some(boxed(examples::Examples)),
                Source::Deletions => Some(boxed(deletions::Deletions)),
                Source::Proposer if options.prune => model(Goal::Shorten),
                Source::Proposer => model(Goal::Mend),
            });
        }
        Ok(all)
    }

    /// `None` when every proposer has run dry.
    pub async fn propose(&self, training: &Training<'_>) -> Result<Option<Proposal>, Halt> {
        for proposer in &self.proposers {
            if let Some(proposal) = proposer.propose(training).await? {
                return Ok(Some(proposal));
            }
        }
        Ok(None)
    }

    pub fn ask_ahead(&self, training: &Training) -> Option<LocalBoxFuture<'static, ()>> {
        self.proposers.iter().find_map(|it| it.ask_ahead(training))
    }

    pub fn model_name(&self) -> Option<String> {
        self.writer.as_ref().map(|writer| writer.model.name.clone())
    }

    /// The calls that a proposal usually takes.
    pub fn calls(&self) -> f64 {
        f64::from(self.writer.is_some())
    }

    pub fn model(&self) -> Option<&Model> {
        self.writer.as_ref().map(|writer| &*writer.model)
    }
}

fn boxed(proposer: impl Proposer + 'static) -> Box<dyn Proposer> {
    Box::new(proposer)
}

fn sources(evaluator: &Evaluator, options: &Options, has_writer: bool) -> Vec<Source> {
    match &evaluator.settings.run.sources {
        _ if options.prune => vec![Source::Deletions, Source::Proposer],
        Some(chosen) => chosen.clone(),
        None if has_writer => vec![Source::Ideas, Source::Proposer],
        None => vec![Source::Ideas, Source::Examples, Source::Deletions],
    }
}
