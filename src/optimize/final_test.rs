//! The end of a run: the first and the last version on the sealed cases. Only this is reported as the gain.

use std::time::Duration;

use anyhow::Result;

use super::record::{Outcome, Status, Stop, Stored, Verdict};
use super::rolling::{Stage, is_taught};
use super::search::Search;
use super::{Story, paragraphs};
use crate::error::NoResult;
use crate::eval::{Order, Rollout, Sheet};
use crate::model::Halt;
use crate::race::{FinalTest, Rule};
use crate::skill::Document;
use crate::stats::{self, Estimate, Paired};
use crate::store::Summary;
use crate::text;

const FEWEST_PAIRS_OF_A_CUT_TEST: usize = 2;

impl Search<'_> {
    /// Takes back the last kept edits if later results have shown that they did not help.
    pub fn end_search(&mut self, stop: Stop) -> Result<()> {
        let may_undo =
            self.options.rule == Rule::Race && !self.run.is_manual && stop != Stop::Target;
        let held = if may_undo {
            self.evidence.edits_that_held()
        } else {
            usize::MAX
        };
        let (store, job) = (self.lab.store.clone(), self.account.job);
        self.run.stop = Some(stop);
        store.atomically(|| {
            for iteration in self
                .iterations
                .iter_mut()
                .filter(|iteration| iteration.is_kept())
                .skip(held)
            {
                (iteration.status, iteration.reason) = (
                    Some(Status::Discard),
                    "kept at first, but later results showed no gain".into(),
                );
                store.save_iteration(job, iteration.number, iteration)?;
            }
            self.save_run()
        })?;
        (self.text, self.commit) = self.run.tip(&self.iterations);
        self.align_with_store()
    }

    pub async fn run_final_test(&mut self) -> Result<Story> {
        if self.run.outcome.is_none() {
            let (test, rollouts) = self.measure_first_and_last().await?;
            self.finish(test, rollouts)?;
        }
        Story::of(&self.lab.store, &self.bench.skill)
    }

    /// With no sealed cases, the training cases stand in, less those that the skill now quotes.
    fn test_cases(&self) -> Vec<usize> {
        let quoted: Vec<usize> = self
            .iterations
            .iter()
            .filter(|kept| kept.is_kept())
            .flat_map(|kept| &kept.examples)
            .map(|&place| self.run.train[place])
            .collect();
        let side = if self.run.sealed.is_empty() {
            &self.run.train
        } else {
            &self.run.sealed
        };
        side.iter()
            .copied()
            .filter(|case| {
                !quoted.contains(case) && !is_taught(&self.bench.suite.cases[*case], &self.text)
            })
            .collect()
    }

    async fn measure_first_and_last(&mut self) -> Result<(Paired, Vec<Rollout>)> {
        let (cases, is_changed) = (self.test_cases(), self.text != self.run.first);
        // The size is fixed before any result is seen, so a resumed test cannot stop on a lucky streak.
        let size = match self.run.final_test {
            Some(size) => size,
            None => FinalTest::within(
                self.rollouts_left(false, Duration::ZERO)?.0,
                cases.len(),
                is_changed && self.bench.repeats_differ(),
            ),
        };
        self.run.final_test = Some(size);
        self.save_run()?;
        let versions = [("first", &self.run.first), ("last", &self.text)]
            .map(|(label, text)| self.bench.version(label, text));
        let versions = &versions[..1 + usize::from(is_changed)];
        let orders =
            (0..size.rollouts).flat_map(|turn| versions.iter().map(move |version| (turn, version)));
        let orders = orders.map(|(turn, version)| Order {
            version,
            case: cases[turn % size.cases],
            repeat: turn / size.cases,
            given: None,
        });
        let (rollouts, limit) = self
            .roll(Stage::Final, self.iterations.len() - 1, orders.collect())
            .await?;

        let mut sheets: Vec<Sheet> = versions
            .iter()
            .map(|version| Sheet::new(&version.label, &self.bench.suite))
            .collect();
        rollouts
            .iter()
            .for_each(|rollout| sheets[usize::from(rollout.version == "last")].add(rollout));
        let test =
            stats::paired(&sheets[0].grid, &sheets[sheets.len() - 1].grid).unwrap_or_default();
        let unfinished = "the final test has no result; the same command resumes it";
        if let Some(limit) = limit.filter(|_| test.cases < FEWEST_PAIRS_OF_A_CUT_TEST) {
            return Err(anyhow::Error::from(Halt::Limit(limit)).context(unfinished));
        }
        if let Some(doubt) = sheets.iter().find_map(Sheet::doubt) {
            return Err(anyhow::Error::from(NoResult(doubt)).context(unfinished));
        }
        Ok((
            if is_changed {
                test
            } else {
                Paired {
                    gain: Estimate::default(),
                    ..test
                }
            },
            rollouts,
        ))
    }

    fn finish(&mut self, test: Paired, rollouts: Vec<Rollout>) -> Result<()> {
        let (store, is_sealed) = (self.lab.store.clone(), !self.run.sealed.is_empty());
        let verdict = match test.gain {
            _ if self.text == self.run.first => Verdict::Unchanged,
            gain if gain.high < 0.0 => Verdict::Worse,
            gain if gain.low > 0.0 && is_sealed => Verdict::Improved,
            _ => Verdict::Unproven,
        };
        let earlier = Stored::all(&store, &self.bench.skill)?
            .find_map(|stored| Some(stored.ok()?.run.outcome?.sealed_uses));
        let sealed_uses = earlier.unwrap_or(0) + usize::from(is_sealed);
        self.run.outcome = Some(Outcome {
            verdict,
            test,
            sealed_uses,
            for_the_author: self.for_the_author(),
        });
        store.atomically(|| {
            let outputs = self.rolled.len() + rollouts.len();
            self.store_rollouts(rollouts)?;
            self.save_run()?;
            let story = Story::of(&store, &self.bench.skill)?;
            let unmerged = (self.text != self.run.snapshot && verdict != Verdict::Worse)
                .then(|| self.run.branch.clone());
            let alert = (self.run.stop == Some(Stop::Stalled)
                && self
                    .iterations
                    .last()
                    .is_some_and(|last| last.status == Some(Status::Crash)))
            .then(|| "its last run stalled".into());
            store.finish_job(
                self.account.job,
                &Summary {
                    score: Some(test.before),
                    outputs,
                    outcome: story.headline(),
                    unmerged,
                    alert,
                },
            )
        })
    }

    /// Safety rules that a kept edit changed, and, when pruning, the text that was spared.
    fn for_the_author(&self) -> Vec<String> {
        let remark = |paragraph: paragraphs::Paragraph| {
            let remark = match (
                self.text.contains(paragraph.text),
                paragraph.protection(&self.memory.topics)?,
            ) {
                (false, what) => format!("Changed or removed, and {what}"),
                (true, what) if self.options.prune => format!("Left alone, as {what}"),
                (true, _) => return None,
            };
            Some(format!(
                "{remark}: \"{}\"",
                text::one_line(paragraph.text, 160)
            ))
        };
        paragraphs::of(Document::split(&self.run.first).body)
            .into_iter()
            .filter_map(remark)
            .collect()
    }
}
