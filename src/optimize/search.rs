//! One subject's search: analyse, hypothesise, mutate, commit, generate, evaluate, decide, record,
//! repeat.

use std::fs::File;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, OptionFuture, join};

use super::baseline::{self, TooLittleMoney};
use super::final_test::{self, FIRST, LAST};
use super::forecast::Outlook;
use super::guards::{Guards, Mutation};
use super::history::{self, EarlierEdits};
use super::journal::Journal;
use super::notes::{self, NotesFile};
use super::options::{Bounds, Options};
use super::preflight::Preflight;
use super::proposer::{PoolCase, Proposal, Proposers, Training};
use super::racing::Rivals;
use super::record::{Iteration, IterationStatus, Origin, Outcome, Stop, StoredRun};
use super::run_report::RunReport;
use super::sampler::{Sampler, Stage};
use super::usual_costs::UsualCosts;
use super::{deletion, learning, pruning, racing, target};
use crate::error::NoResult;
use crate::eval::Version;
use crate::model::Halt;
use crate::race::{Evidence, Look, Race, Rule, Terms};
use crate::skill::Snapshot;
use crate::skill::patch::Texts;
use crate::text;

const CRASHES_TO_STALL: usize = 5;
/// A proposer that has blamed something else this often in a row has seen all that is left.
const OUT_OF_REACH_TO_STALL: usize = 3;

/// The parts of a search. Each does one job, and knows nothing of this loop.
pub struct Search<'a> {
    pub options: Options,
    pub bounds: Bounds,
    /// Writes the store, the branch and the TSV.
    pub journal: Journal<'a>,
    /// Runs rollouts, within the limits.
    pub sampler: Sampler<'a>,
    /// What those rollouts show.
    pub evidence: Evidence,
    pub proposers: Proposers,
    pub guards: Guards,
    pub earlier: EarlierEdits,
    /// The subject with the edits kept so far.
    pub current: Rc<Snapshot>,
    /// What happens inside this span goes to the run's log.
    pub log: tracing::Span,
    pub _lock: File,
}

impl Search<'_> {
    pub async fn run_to_the_end(&mut self) -> Result<RunReport> {
        self.start()?;
        if self.journal.stored.run.stop.is_none() {
            let stop = match self.iterate().await {
                Ok(stop) => stop,
                Err(Halt::Limit(limit)) => limit.into(),
                Err(halt) => return Err(halt.into()),
            };
            self.end_search(stop)?;
        }
        self.run_final_test().await
    }

    async fn iterate(&mut self) -> Result<Stop, Halt> {
        // An edit that was committed before an interruption goes straight to its race.
        self.race_committed_edit().await?;
        let mut pause = Duration::ZERO;
        loop {
            if let Some(stop) = self.reason_to_stop(pause).await? {
                return Ok(stop);
            }
            tokio::time::sleep(pause).await;
            let started = Instant::now();

            let look = self.analyse().await?;
            let Some(proposal) = self.hypothesise(&look).await? else {
                self.sampler.note("there are no more edits to try");
                return Ok(Stop::Stalled);
            };
            let mutation = self.mutate(&proposal);
            self.commit(proposal, mutation, &look)?;
            let next_proposal = OptionFuture::from(self.ask_ahead()?);
            let (raced, _) = join(self.race_committed_edit(), next_proposal).await;
            raced?;

            pause = self.options.interval.saturating_sub(started.elapsed());
        }
    }

    /// Analyse: failing outputs of the current skill, and passing ones beside them.
    pub async fn analyse(&mut self) -> Result<Look, Halt> {
        if self.options.prune {
            return Ok(Look::default());
        }
        // The classic rule's bar is its best round, which further results would move.
        if self.options.rule == Rule::Race {
            let phase = Stage::Recheck.of(self.journal.stored.iterations.len() - 1);
            if self.sampler.samples(phase).is_empty() {
                let cases = self.evidence.cases_to_recheck();
                let current = self.current_version();
                self.sampler
                    .sample_if_affordable(phase, &current, &cases)
                    .await?;
                if !cases.is_empty() {
                    self.learn();
                }
            }
        }
        Ok(self.evidence.look())
    }

    /// Hypothesise: one edit, from the first source that has one.
    async fn hypothesise(&mut self, look: &Look) -> Result<Option<Proposal>, Halt> {
        let done = self.journal.stored.iterations.len() - 1;
        let score = Some(self.evidence.estimate());
        self.sampler
            .show_progress("proposing", done, self.bounds.max_iterations, score);
        let training = self.training(look)?;
        let started = Instant::now();
        let proposal = self.proposers.propose(&training).await?;
        let seconds = &mut self.sampler.proposal.seconds;
        *seconds = seconds.max(started.elapsed().as_secs_f64());
        Ok(proposal)
    }

    /// A proposal that overlaps with a race cannot learn from it, so that is only for a run that is
    /// short of time. A broad edit is waited for, since it changes what is left to mend.
    fn ask_ahead(&self) -> Result<Option<LocalBoxFuture<'static, ()>>> {
        let stored = &self.journal.stored;
        let Some(raced) = stored.undecided() else {
            return Ok(None);
        };
        if raced.source != Origin::Proposer || raced.aim.is_broad || self.options.prune {
            return Ok(None);
        }
        let outlook = Outlook {
            iterations_done: raced.number,
            ..baseline::outlook(&stored.run, &self.sampler, &self.options, self.bounds)?
        };
        if !outlook.is_short_of_time() {
            return Ok(None);
        }
        Ok(self
            .proposers
            .ask_ahead(&self.training(&self.evidence.look())?))
    }

    /// Mutate: the subject with the edit, or why the guards refuse it.
    pub fn mutate(&self, proposal: &Proposal) -> Result<Mutation, String> {
        let patch = proposal.patch.as_ref()?;
        self.guards.check(patch, &self.current, &proposal.examples)
    }

    /// Commit: an edit that the guards refused gets its row at once, and any other its commit.
    pub fn commit(
        &mut self,
        proposal: Proposal,
        mutation: Result<Mutation, String>,
        look: &Look,
    ) -> Result<()> {
        let notes_file = self.notes_file();
        let notes = proposal.notes.as_deref().and_then(notes::tidied);
        let mut iteration = Iteration {
            number: self.journal.stored.iterations.len(),
            source: proposal.origin,
            hypothesis: text::one_line(&proposal.hypothesis, 400),
            key: proposal.key,
            parent: Some(self.journal.stored.last_kept()),
            base: history::base_of(&self.current),
            proposal_usd: proposal.usd,
            is_out_of_reach: proposal.is_out_of_reach,
            notes: notes.clone(),
            ..Iteration::default()
        };
        if proposal.origin.sees_failures() && (mutation.is_ok() || proposal.is_out_of_reach) {
            iteration.aim.shown = look.shown();
            iteration.aim.is_broad = look.is_broad;
        }
        iteration.aim.targets = learning::check_numbers(&self.sampler, &proposal.targets);
        match mutation {
            Ok(mutation) => {
                iteration.aim.tokens = mutation.added_tokens;
                iteration.aim.is_deletion = mutation.is_deletion;
                iteration.examples = proposal.examples;
                self.journal.commit(iteration, mutation)?;
                self.learn();
                self.price_proposals();
            }
            Err(reason) => {
                iteration.discard(reason);
                if !proposal.is_out_of_reach {
                    iteration.status = Some(IterationStatus::Crash);
                }
                self.record(iteration)?;
            }
        }
        match notes_file.zip(notes) {
            Some((file, notes)) => file.rewrite(&notes),
            None => Ok(()),
        }
    }

    /// Generate and evaluate, a round at a time; then decide and record.
    pub async fn race_committed_edit(&mut self) -> Result<(), Halt> {
        let Some(
            undecided @ Iteration {
                patch: Some(patch), ..
            },
        ) = self.journal.stored.undecided()
        else {
            return Ok(());
        };
        let mut iteration = undecided.clone();
        let rivals = Rivals {
            edited: Version::of_snapshot("candidate", &Rc::new(self.current.patched(patch))),
            current: self.current_version(),
        };
        let rule = self.options.rule;
        let Self {
            evidence, sampler, ..
        } = self;
        sampler
            .evaluator
            .announce_new_links(sampler.lab, &rivals.edited);

        let race = Race {
            version: iteration.number,
        };
        let end = racing::run(
            &race,
            evidence,
            sampler,
            &rivals,
            self.bounds.max_iterations,
        )
        .await?;
        racing::measure(&mut iteration, evidence, sampler);
        racing::decide(&mut iteration, end.decision, rule, sampler.last_error());
        if iteration.is_kept() && iteration.aim.is_deletion && rule == Rule::Race {
            let cases = evidence.cases().collect();
            if let Some(reason) = deletion::objection(
                sampler,
                cases,
                race.version,
                &rivals.current,
                &rivals.edited,
            )
            .await?
            {
                iteration.discard(reason);
            }
        }
        self.record(iteration)?;
        match end.limit {
            Some(limit) => Err(Halt::Limit(limit)),
            None => Ok(()),
        }
    }

    /// Record: the iteration, with how the subject stands after it. Its outputs may also have shown
    /// that the edits it was made on did not help.
    fn record(&mut self, mut iteration: Iteration) -> Result<()> {
        let mut iterations = self.journal.stored.iterations[..iteration.number].to_vec();
        let booked: f64 = iterations.iter().map(|earlier| earlier.usd).sum();
        iteration.usd = (self.sampler.account.spent_usd() - booked).max(0.0);
        iterations.push(iteration.clone());
        self.evidence = learning::evidence_of(&self.sampler, &iterations, self.terms());
        let mut regretted = Vec::new();
        if self.has_second_thoughts() {
            regretted = self.evidence.take_back_regretted();
        }
        iterations.retain(|it| !regretted.contains(&it.number));
        self.current = self.snapshot_with(&self.journal.stored.run.tip_after(&iterations));
        iteration.estimate = self.evidence.estimate();
        iteration.skill_tokens = self.guards.editable.size(&self.current).tokens();
        self.journal.record(iteration, &regretted)?;
        if !regretted.is_empty() {
            self.learn();
        }
        self.price_proposals();
        Ok(())
    }

    /// Repeat, unless this gives a reason not to.
    async fn reason_to_stop(&mut self, pause: Duration) -> Result<Option<Stop>, Halt> {
        if !self.options.prune && self.has_reached_target().await? {
            return Ok(Some(Stop::Target));
        }
        let stored = &self.journal.stored;
        let tried = &stored.iterations[1..];
        baseline::mind_the_clock(
            &stored.run,
            &mut self.sampler,
            &self.options,
            self.bounds,
            tried.len(),
        )?;
        if tried.len() >= self.bounds.max_iterations {
            return Ok(Some(Stop::Iterations));
        }
        if has_stalled(tried, self.options.patience) {
            return Ok(Some(Stop::Stalled));
        }
        Ok(self
            .sampler
            .pacing()?
            .binding_limit(self.bounds.round, pause))
    }

    async fn has_reached_target(&mut self) -> Result<bool, Halt> {
        if self.options.rule == Rule::Classic {
            return Ok(
                self.evidence.tally(self.evidence.current()).pct() >= Some(self.bounds.target)
            );
        }
        let current = self.current_version();
        let iterations = &self.journal.stored.iterations;
        let last = &iterations[iterations.len() - 1];
        let known = self.sampler.summaries.len();
        let is_reached = target::is_reached(
            &self.evidence,
            &mut self.sampler,
            &current,
            last,
            self.bounds,
        )
        .await;
        if self.sampler.summaries.len() > known {
            self.learn();
        }
        is_reached
    }

    // Before the loop.

    /// Scores the first version, or brings a resumed run back to where it stood.
    pub async fn prepare(&mut self) -> Result<()> {
        if self.journal.stored.run.outcome.is_some() {
            self.sampler.note(
                "this skill was finished before the command was interrupted, so its result stands",
            );
            self.sampler.account.close();
            return Ok(());
        }
        let costs = UsualCosts::of(
            &self.sampler.lab.store,
            &self.sampler.evaluator,
            self.proposers.model(),
        )?;
        self.sampler.proposal.usd = costs.proposal.usd;
        self.price_proposals();
        if self.journal.stored.iterations.is_empty() {
            return self
                .score_baseline(&costs)
                .await
                .inspect_err(|_| self.sampler.account.close());
        }
        self.sampler.load()?;
        self.take_up_plan();
        self.journal.publish()
    }

    async fn score_baseline(&mut self, costs: &UsualCosts) -> Result<()> {
        let first = Version::of_snapshot(FIRST, &self.current);
        let mut run = self.journal.stored.run.clone();
        let scored = baseline::score(
            &mut run,
            &mut self.sampler,
            &first,
            &self.options,
            self.bounds,
            costs,
        )
        .await;
        let baseline = match scored.map_err(anyhow::Error::downcast::<TooLittleMoney>) {
            Ok(baseline) => baseline,
            Err(Ok(lack)) => {
                // The same command with no --budget should get the default, not this one again.
                self.journal.stored.run.limits.usd = None;
                self.journal.save_run()?;
                return Err(NoResult::from(lack).into());
            }
            Err(Err(error)) => return Err(error),
        };
        self.journal.stored.run = run;
        let iteration = Iteration {
            status: Some(IterationStatus::Baseline),
            hypothesis: "the skill as it was".into(),
            tally: baseline.scores.tally(),
            outputs: baseline.scores.outputs,
            ..Iteration::default()
        };
        self.sampler.lab.store.clone().atomically(|| {
            self.sampler.store(baseline.rollouts)?;
            self.journal.save_run()?;
            self.take_up_plan();
            self.record(iteration)
        })?;
        let run = &self.journal.stored.run;
        let outlook = baseline::outlook(run, &self.sampler, &self.options, self.bounds)?;
        let forecast = outlook.forecast(&baseline.scores.grid);
        let preflight = Preflight {
            skill: &self.sampler.evaluator.skill,
            run: &self.journal.stored.run,
            bounds: self.bounds,
            baseline: &baseline.scores,
            forecast: &forecast,
            binding_ceiling: outlook.pacing.room.ceiling,
            room_chars: self.room_chars(),
        };
        for line in preflight.lines() {
            self.sampler.note(&line);
        }
        Ok(())
    }

    /// Fits the other parts to the run's pool, and to what has been run on it.
    fn take_up_plan(&mut self) {
        let stored = &self.journal.stored;
        self.sampler.reserve = stored
            .run
            .plan
            .map_or(0.0, |it| 2.0 * it.final_test.rollouts as f64);
        self.guards
            .learn_cases(&self.sampler.evaluator.suite, &stored.run);
        self.learn();
    }

    /// Makes the branch, the backup and the TSV, once the user has agreed to start.
    pub fn start(&mut self) -> Result<()> {
        if !self.journal.stored.run.has_started() {
            let mut first = self.guards.editable.texts(&self.current);
            first.extend(self.journal.stored.run.first());
            self.journal.start(&first)?;
        }
        let skill = &self.sampler.evaluator.skill;
        let store = &self.sampler.lab.store;
        self.earlier = EarlierEdits::load(store, skill, &self.journal.stored, &self.guards)?;
        Ok(())
    }

    // After the loop.

    /// Takes out the kept edits that the evidence does not carry.
    pub fn end_search(&mut self, stop: Stop) -> Result<()> {
        self.learn();
        let stored = &self.journal.stored;
        let mut iterations = stored.iterations.clone();
        if self.has_second_thoughts() {
            iterations = pruning::prune(stored, &mut self.evidence, &self.sampler);
        }
        self.current = self.snapshot_with(&stored.run.tip_after(&iterations));
        // The last row describes the tip.
        if let Some(last) = iterations.last_mut() {
            last.estimate = self.evidence.estimate();
            last.skill_tokens = self.guards.editable.size(&self.current).tokens();
        }
        self.journal.end_search(stop, iterations)
    }

    pub async fn run_final_test(&mut self) -> Result<RunReport> {
        if self.journal.stored.run.outcome.is_none() {
            let results = self.measure_first_and_last().await?;
            self.finish(results)?;
        }
        RunReport::of(&self.sampler.lab.store, &self.sampler.evaluator.skill)
    }

    async fn measure_first_and_last(&mut self) -> Result<final_test::FinalResults> {
        let stored = &self.journal.stored;
        let first = stored.run.tested_against();
        let last = Version::of_snapshot(LAST, &self.current);
        let cases = final_test::cases(stored, &self.sampler.evaluator, &last);
        let iteration = stored.iterations.len() - 1;
        let mut versions = vec![Version::of_snapshot(FIRST, &self.snapshot_with(&first))];
        if stored.tip() != first {
            versions.push(last);
        }
        // The size is fixed before any result is seen, so a resumed test cannot stop on luck.
        let repeats = versions.len() > 1 && self.sampler.evaluator.repeats_differ();
        let affordable = final_test::size(
            &self.sampler.pacing()?,
            self.sampler.summaries.len(),
            cases.len(),
            repeats,
        );
        let size = *self.journal.stored.run.final_test.get_or_insert(affordable);
        self.journal.save_run()?;
        final_test::run(&mut self.sampler, &versions, &cases, size, iteration).await
    }

    fn finish(&mut self, results: final_test::FinalResults) -> Result<()> {
        let lab = self.sampler.lab;
        let evaluator = &self.sampler.evaluator;
        let stored = &self.journal.stored;
        let is_sealed = !stored.run.sealed.is_empty();
        let outcome = Outcome {
            verdict: results.verdict(evaluator, is_sealed),
            test: results.test(evaluator),
            near_duplicates: results.near_duplicates(evaluator),
            sealed_uses: StoredRun::sealed_uses(&lab.store, &evaluator.skill)?
                + usize::from(is_sealed),
            for_the_author: self
                .guards
                .for_the_author(&self.snapshot_with(&stored.run.first()), &self.current),
        };
        self.journal.stored.run.outcome = Some(outcome);
        let outputs = self.sampler.summaries.len() + results.rollouts.len();
        lab.store.atomically(|| {
            self.sampler.store(results.rollouts)?;
            self.journal.save_run()?;
            let report = RunReport::of(&lab.store, &self.sampler.evaluator.skill)?;
            tracing::info!("{}", report.summary);
            lab.store.finish_job(report.job, &report.listing(outputs))
        })
    }

    // What several steps need.

    /// All that a proposer is given.
    fn training(&self, look: &Look) -> Result<Training<'_>> {
        let Self {
            sampler,
            evidence,
            guards,
            ..
        } = self;
        let stored = &self.journal.stored;
        let mut all_outputs = Vec::new();
        let mut notes = notes::Page::default();
        if let Some(model) = self.proposers.model() {
            notes = self
                .notes_file()
                .map(|file| file.read())
                .transpose()?
                .unwrap_or_default();
            if model.is_agent() {
                all_outputs = evidence.all_outputs();
            }
        }
        let pool_case = |place| PoolCase {
            place,
            case: sampler.case(place),
        };
        Ok(Training {
            current: &self.current,
            first: self.snapshot_with(&stored.run.first()),
            cases: evidence.cases().map(pool_case).collect(),
            checks: learning::check_summaries(sampler, evidence),
            failures: learning::shown_outputs(sampler, evidence, &look.failures)?,
            passes: learning::shown_outputs(sampler, evidence, &look.passes)?,
            is_broad: look.is_broad,
            all_outputs: learning::shown_outputs(sampler, evidence, &all_outputs)?,
            last_shifts: learning::last_shifts(sampler, evidence, &stored.iterations),
            notes: notes.without(|line| guards.quotes_a_sealed_case(line)),
            iterations: &stored.iterations,
            earlier: &self.earlier,
            room_chars: self.room_chars(),
            seed: stored.run.seed,
            account: &sampler.account,
            max_iterations: self.bounds.max_iterations,
            guards,
        })
    }

    fn notes_file(&self) -> Option<NotesFile> {
        let own = self
            .journal
            .stored
            .iterations
            .iter()
            .flat_map(|it| &it.notes);
        NotesFile::of(
            &self.sampler.evaluator.skill,
            own.chain(&self.earlier.notes),
        )
    }

    fn current_version(&self) -> Version {
        Version::of_snapshot("current", &self.current)
    }

    fn snapshot_with(&self, texts: &Texts) -> Rc<Snapshot> {
        self.sampler
            .evaluator
            .subject
            .snapshot
            .with_texts(texts)
            .into()
    }

    pub fn room_chars(&self) -> usize {
        let size = self.guards.editable.size(&self.current);
        self.guards.max_chars.saturating_sub(size.chars)
    }

    /// Once some have been paid for, a proposal is expected to cost what those did.
    fn price_proposals(&mut self) {
        let costs = self
            .journal
            .stored
            .iterations
            .iter()
            .map(|it| it.proposal_usd);
        let paid: Vec<f64> = costs.filter(|&usd| usd > 0.0).collect();
        if !paid.is_empty() {
            self.sampler.proposal.usd = paid.iter().sum::<f64>() / paid.len() as f64;
        }
        // An agent's first call shows whether it is on a subscription.
        if self
            .proposers
            .model()
            .is_some_and(|model| model.headroom_usd() == 0.0)
        {
            self.sampler.proposal.usd = 0.0;
        }
        self.sampler.proposal.calls = self.proposers.calls();
    }

    /// Brings the evidence up to what is stored.
    fn learn(&mut self) {
        self.evidence =
            learning::evidence_of(&self.sampler, &self.journal.stored.iterations, self.terms());
    }

    fn terms(&self) -> Terms {
        let rule = self.options.rule;
        let round = self.bounds.round_in(self.journal.stored.run.plan, rule);
        Terms::new(rule, round, self.sampler.evaluator.repeats_differ())
    }

    /// The classic rule has none, and the author of a series builds on what they were told is kept.
    fn has_second_thoughts(&self) -> bool {
        self.options.rule == Rule::Race && !self.journal.stored.run.is_manual
    }
}

/// An idea that no longer fits the text is the author's leftover, and no sign of a stall.
fn has_stalled(tried: &[Iteration], patience: Option<usize>) -> bool {
    let crashed = tried.iter().rev().take_while(|it| it.has_crashed());
    let crashes = crashed.filter(|it| it.source != Origin::Idea).count();
    let since_keep = tried.iter().rev().take_while(|it| !it.is_kept()).count();
    let out_of_reach = tried
        .iter()
        .rev()
        .take_while(|it| it.is_out_of_reach)
        .count();
    crashes >= CRASHES_TO_STALL
        || out_of_reach >= OUT_OF_REACH_TO_STALL
        || patience.is_some_and(|patience| since_keep >= patience)
}
