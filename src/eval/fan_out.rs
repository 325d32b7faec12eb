//! The one fan-out: runs cases in parallel, and grades each output as it arrives.

use std::cell::Cell;

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::evaluator::Evaluator;
use super::grading::{Graded, Output};
use super::rollout::{Grade, Rollout, files_of};
use super::version::Version;
use crate::model::budget::Account;
use crate::model::{Answer, Halt, Reply, Request, Task};
use crate::suite::Case;
use crate::{hash, text};

const MAX_STORED_INPUT_BYTES: usize = 4000;

/// What the requests of one fan-out are for.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub stage: &'a str,
    pub iteration: usize,
    /// Whether replies are stored, so that the same batch after a crash does not pay for them again.
    pub is_resumable: bool,
}

impl<'a> Batch<'a> {
    pub fn once(stage: &'a str) -> Self {
        Self {
            stage,
            iteration: 0,
            is_resumable: false,
        }
    }
}

pub struct RolloutRequest<'a> {
    pub version: &'a Version,
    pub case: usize,
    pub repeat: usize,
    /// An output to grade, in place of generating one.
    pub given: Option<Given>,
}

#[derive(Clone)]
pub struct Given {
    pub reply: Reply,
    /// Its grades by this suite and this judge, if it has any. Their verdicts are not bought again.
    pub grades: Vec<Grade>,
}

impl From<Reply> for Given {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            grades: Vec::new(),
        }
    }
}

impl Evaluator {
    /// Hands each rollout to `take` as it is graded. After a halt no more are started, but those
    /// under way finish.
    pub async fn fan_out<'a>(
        &self,
        account: &Account,
        batch: Batch<'_>,
        requests: impl Iterator<Item = RolloutRequest<'a>>,
        mut take: impl FnMut(Rollout) -> Result<()>,
    ) -> Result<(), Halt> {
        let is_halted = Cell::new(false);
        let requests = requests.take_while(|_| !is_halted.get());
        let rollouts = requests.map(|request| self.roll_out(account, batch, request));
        let mut rollouts = stream::iter(rollouts).buffer_unordered(self.width());
        let mut ending = Ok(());
        while let Some(result) = rollouts.next().await {
            match result {
                Ok(rollout) => take(rollout)?,
                Err(halt) => {
                    is_halted.set(true);
                    // A fault says more than a limit that was reached beside it.
                    if matches!(ending, Ok(()) | Err(Halt::Limit(_))) {
                        ending = Err(halt);
                    }
                }
            }
        }
        ending
    }

    /// Enough rollouts at once to keep the model busy while some are being graded.
    fn width(&self) -> usize {
        let generating = self.model.concurrency();
        match &self.judge {
            Some(judge) => generating + judge.concurrency(),
            None => generating + 1 + generating / 4,
        }
    }

    async fn roll_out(
        &self,
        account: &Account,
        batch: Batch<'_>,
        request: RolloutRequest<'_>,
    ) -> Result<Rollout, Halt> {
        let RolloutRequest {
            version, repeat, ..
        } = request;
        let case = &self.suite.cases[request.case];
        // Versions that are compared get the same seeds, which takes some luck out of their
        // difference.
        let place = format!(
            "{} {} {} {repeat}",
            batch.stage, batch.iteration, request.case
        );
        let seed = hash::number([&self.seed.to_string(), &place]) as u32;
        let label = format!("{place} {}", self.hash_of(version));

        let mut known_grades = Vec::new();
        let answer = match request.given {
            Some(Given { reply, grades }) => {
                known_grades = grades;
                Ok(Reply { usd: 0.0, ..reply })
            }
            None => match self.request(version, case, seed)? {
                Ok(request) => {
                    let stored_as = batch.is_resumable.then_some(label.as_str());
                    self.model.ask(account, stored_as, &request).await?
                }
                Err(cause) => Err(cause),
            },
        };
        let graded = match &answer {
            Ok(reply) => {
                let output = Output {
                    version,
                    case,
                    reply,
                    seed,
                    label: &label,
                    known_grades: &known_grades,
                };
                self.grade(account, &output).await?
            }
            Err(cause) => Graded::errors(&self.suite, case, cause),
        };
        Ok(Rollout {
            stage: batch.stage.into(),
            iteration: batch.iteration,
            version: version.label.clone(),
            skill_hash: self.hash_of(version).clone(),
            suite_hash: self.suite_hash.clone(),
            case: request.case,
            case_id: case.id.clone(),
            case_hash: case.key(),
            repeat,
            model: self.model.name.clone(),
            judge: self.judge.as_ref().map(|judge| judge.name.clone()),
            tuning: self.model.tuning.clone(),
            judge_tuning: self.judge_tuning(),
            temperature: self.model.applied_temperature(),
            max_output_tokens: self.model.sampling.max_tokens,
            seed,
            input: text::clip(&case.input, MAX_STORED_INPUT_BYTES),
            grades: graded.grades,
            lacks_files: false,
            usd: graded.usd + answer.as_ref().map_or(0.0, |reply| reply.usd),
            output: answer.ok(),
        })
    }

    /// The inner error says why this model cannot be given the case.
    fn request(&self, version: &Version, case: &Case, seed: u32) -> Result<Answer<Request>> {
        if let Some(menu) = &self.menu {
            return Ok(Ok(menu.request(version, case, seed)));
        }
        let files = files_of(case)?;
        let mut request = Request {
            system: version.system.clone(),
            stable_system_bytes: version.stable_bytes,
            prompt: case.input.clone(),
            seed,
            ..Request::default()
        };
        for file in &files {
            let name = &file.name;
            if let Some(text) = file.text() {
                request.prompt += &format!("\n\nThe file `{name}`:\n{}", text::fenced(text, ""));
            } else if file.image_type().is_some() {
                request.images.push(file.clone());
            } else if !self.model.runs_tasks() {
                return Ok(Err(format!(
                    "a chat model cannot read the file `{name}`; run this skill in an agent"
                )));
            }
        }
        request.task = self.model.runs_tasks().then(|| Task {
            skills: version.skill.iter().cloned().collect(),
            is_forced: true,
            has_untrusted_scripts: self.has_untrusted_scripts,
            is_proposal: false,
            input: case.input.clone(),
            files,
        });
        Ok(Ok(request))
    }

    /// Stores a rollout, clipped if it is large, and returns its id.
    pub fn record(&self, account: &Account, rollout: &mut Rollout) -> Result<i64> {
        rollout.clip_for_the_store();
        account.budget.store.add_rollout(account.job, rollout)
    }
}
