//! One skill's search. Each step is stored before the branch or the TSV shows it, so any of them can be the last.

use std::ops::Deref;
use std::time::Instant;

use anyhow::Result;

use super::memory::Memory;
use super::pacing::Costs;
use super::record::{Iteration, Run, Status, Stop, Stored};
use super::rollouts::RolloutSummary;
use super::sources::Candidate;
use super::start::Setup;
use super::{RunReport, commit_message};
use crate::eval::Progress;
use crate::hash;
use crate::model::Halt;
use crate::model::budget::Account;
use crate::race::Evidence;
use crate::skill::Document;
use crate::text;
use crate::words;

const CRASHES_TO_STALL: usize = 5;

pub struct Search<'a> {
    setup: Setup<'a>,
    pub account: Account,
    pub run: Run,
    pub iterations: Vec<Iteration>,
    pub rolled: Vec<RolloutSummary>,
    pub evidence: Evidence,
    pub memory: Memory,
    pub costs: Costs,
    /// The skill after the edits kept so far.
    pub text: String,
    pub commit: Option<String>,
}

impl<'a> Deref for Search<'a> {
    type Target = Setup<'a>;

    fn deref(&self) -> &Setup<'a> {
        &self.setup
    }
}

impl<'a> Search<'a> {
    pub fn restore(
        setup: Setup<'a>,
        Stored {
            job,
            run,
            iterations,
        }: Stored,
    ) -> Result<Self> {
        let ((text, commit), account) = (run.tip(&iterations), setup.lab.budget.open(job.id)?);
        let (rolled, evidence, memory, costs) = (
            Vec::new(),
            Evidence::new(Vec::new()),
            Memory::default(),
            Costs::default(),
        );
        let mut search = Self {
            setup,
            account,
            run,
            iterations,
            rolled,
            evidence,
            memory,
            costs,
            text,
            commit,
        };
        if search.run.outcome.is_some() {
            search.note(
                "this skill was finished before the command was interrupted, so its result stands",
            );
            search.account.close();
        } else if !search.iterations.is_empty() {
            search.load_rollouts()?;
            search.replay()?;
            search.align_with_store()?;
        }
        Ok(search)
    }

    pub async fn run_to_the_end(&mut self) -> Result<RunReport> {
        self.claim_branch_and_files()?;
        if self.run.stop.is_none() {
            let stop = match self.iterate().await {
                Ok(stop) => stop,
                Err(Halt::Limit(limit)) => limit.into(),
                Err(halt) => return Err(halt.into()),
            };
            self.end_search(stop)?;
        }
        self.run_final_test().await
    }

    /// Analyse the failures, hypothesise, mutate and commit; then generate, evaluate, decide and record; and repeat.
    /// An edit that was committed before an interruption goes straight to its race.
    async fn iterate(&mut self) -> Result<Stop, Halt> {
        let mut last_start: Option<Instant> = None;
        loop {
            if self.undecided().is_none() {
                let pause = last_start
                    .map(|start| self.options.interval.saturating_sub(start.elapsed()))
                    .unwrap_or_default();
                if let Some(stop) = self.reason_to_stop(pause).await? {
                    return Ok(stop);
                }
                tokio::time::sleep(pause).await;
                last_start = Some(Instant::now());
                let failures = self.current_failures().await?;
                let Some(candidate) = self.next_candidate(failures).await? else {
                    self.note("there are no more edits to try");
                    return Ok(Stop::Stalled);
                };
                self.commit_candidate(candidate)?;
            }
            self.race().await?;
        }
    }

    async fn reason_to_stop(&mut self, pause: std::time::Duration) -> Result<Option<Stop>, Halt> {
        let tried = || self.iterations[1..].iter().rev();
        let crashes = tried()
            .take_while(|tried| tried.status == Some(Status::Crash))
            .filter(|tried| tried.source != "idea")
            .count();
        let is_out_of_patience = self.options.patience.is_some_and(|patience| {
            tried().take_while(|tried| !tried.is_kept()).count() >= patience
        });
        Ok(if !self.options.prune && self.has_reached_target().await? {
            Some(Stop::Target)
        } else if self.iterations.len() > self.bounds.max_iterations {
            Some(Stop::Iterations)
        } else if crashes >= CRASHES_TO_STALL || is_out_of_patience {
            Some(Stop::Stalled)
        } else {
            self.binding_limit(self.bounds.round, true, pause)?
        })
    }

    pub fn undecided(&self) -> Option<&Iteration> {
        self.iterations
            .last()
            .filter(|iteration| iteration.status.is_none())
    }

    /// An edit that the guards refused gets its row at once. Any other is committed, to be raced.
    pub fn commit_candidate(&mut self, candidate: Candidate) -> Result<()> {
        let Candidate {
            source,
            hypothesis,
            key,
            aim,
            examples,
            proposal_usd,
            ..
        } = candidate;
        let (number, hypothesis, base) = (
            self.iterations.len(),
            text::one_line(&hypothesis, 400),
            hash::hex([&self.text]),
        );
        let mut iteration = Iteration {
            number,
            source: source.into(),
            hypothesis,
            key,
            base,
            aim,
            examples,
            proposal_usd,
            ..Iteration::default()
        };
        match candidate.change {
            Ok(change) => {
                let edited = change.applied_to(&self.text);
                let what = format!("iter {number} — {}", iteration.hypothesis);
                let message = commit_message::subject(&self.evaluator.skill.name, &what);
                iteration.commit = Some(self.workspace.commit(
                    self.commit.as_deref(),
                    &edited,
                    &message,
                )?);
                (iteration.diff, iteration.change) =
                    (text::diff(&self.text, &edited), Some(change));
                self.lab
                    .store
                    .save_iteration(self.account.job, number, &iteration)?;
                iteration
                    .commit
                    .iter()
                    .try_for_each(|commit| self.workspace.move_to(commit))?;
                self.iterations.push(iteration);
                Ok(())
            }
            Err(reason) => self.record(Iteration {
                status: Some(Status::Crash),
                reason,
                ..iteration
            }),
        }
    }

    /// Stores a decided iteration, then brings the branch and the TSV into line.
    pub fn record(&mut self, mut iteration: Iteration) -> Result<()> {
        self.iterations.truncate(iteration.number);
        iteration.estimate = self.evidence.estimate();
        iteration.skill_tokens = words::tokens(Document::split(&self.text).body);
        iteration.usd = (self.account.spent_usd()
            - self
                .iterations
                .iter()
                .map(|earlier| earlier.usd)
                .sum::<f64>())
        .max(0.0);
        self.lab
            .store
            .save_iteration(self.account.job, iteration.number, &iteration)?;
        let line = iteration.line();
        self.iterations.push(iteration);
        self.align_with_store()?;
        self.note(&line);
        Ok(())
    }

    pub fn note(&self, line: &str) {
        self.lab.watcher.note(&self.evaluator.skill.name, line);
    }

    pub fn show_progress(&self, activity: &str) {
        let done = self
            .iterations
            .iter()
            .filter(|iteration| iteration.status.is_some())
            .count()
            .saturating_sub(1);
        let (score, usd) = (
            self.iterations.first().map(|_| self.evidence.estimate()),
            self.account.spent_usd(),
        );
        self.lab.watcher.progress(Progress {
            skill: &self.evaluator.skill.name,
            activity,
            done,
            total: self.bounds.max_iterations,
            score,
            usd,
        });
    }

    pub fn save_run(&self) -> Result<()> {
        self.lab.store.save_state(self.account.job, &self.run)
    }
}

/// After Ctrl-C or an error, the branch holds only kept edits. After a kill, the next start sees to that.
impl Drop for Search<'_> {
    fn drop(&mut self) {
        if self.undecided().is_some() {
            self.align_with_store().ok();
        }
    }
}
