//! The end of a run: the first and the last version on the sealed cases. Only this is reported as the gain.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::record::{Iteration, Outcome, Status, Stop, Stored, Verdict};
use super::rollouts::{Stage, is_quoted_in_skill};
use super::search::Search;
use super::{RunReport, paragraphs};
use crate::error::NoResult;
use crate::eval::{Rollout, RolloutRequest, Scores};
use crate::model::Halt;
use crate::model::budget::Limit;
use crate::race::{FinalTest, Rule};
use crate::skill::Document;
use crate::stats::{Estimate, Paired};
use crate::store::Summary;
use crate::text;

/// Prices vary, so one pass over the cases is sized to fit in this share of the money left.
const FIRST_PASS_SHARE: f64 = 0.9;
/// With less than this share of the planned test in reach, the test waits for more room.
const MIN_SHARE_OF_PLAN: f64 = 0.5;
const UNFINISHED: &str = "the final test has no result; the same command resumes it";

/// The results of the first and of the last version. With no edit kept, they are the same.
struct FinalResults {
    first: Scores,
    last: Scores,
    rollouts: Vec<Rollout>,
}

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
        self.run.stop = Some(stop);
        let first_changed = take_back(&mut self.iterations, held);
        self.lab.store.atomically(|| {
            for iteration in &self.iterations[first_changed..] {
                self.lab
                    .store
                    .save_iteration(self.account.job, iteration.number, iteration)?;
            }
            self.save_run()
        })?;
        (self.text, self.commit) = self.run.tip(&self.iterations);
        self.align_with_store()
    }

    pub async fn run_final_test(&mut self) -> Result<RunReport> {
        if self.run.outcome.is_none() {
            let results = self.measure_first_and_last().await?;
            self.finish(results)?;
        }
        RunReport::of(&self.lab.store, &self.evaluator.skill)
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
                !quoted.contains(case)
                    && !is_quoted_in_skill(&self.evaluator.suite.cases[*case], &self.text)
            })
            .collect()
    }

    fn is_changed(&self) -> bool {
        self.text != *self.run.tested_against()
    }

    /// The size is fixed before any result is seen, so a resumed test cannot stop on a lucky streak.
    fn final_test_size(&mut self, cases: usize) -> Result<FinalTest> {
        if let Some(size) = self.run.final_test {
            return Ok(size);
        }
        let (mut room, limit) = self.rollouts_left(false, Duration::ZERO)?;
        let planned = self.kept_back();
        if room < MIN_SHARE_OF_PLAN * planned {
            room = planned;
        }
        let repeats = self.is_changed() && self.evaluator.repeats_differ();
        let mut size = FinalTest::within(room, cases, repeats);
        if limit == Stop::Budget {
            size.cases = FinalTest::within(FIRST_PASS_SHARE * room, cases, repeats).cases;
            size.rollouts = FinalTest::within(room, size.cases, repeats).rollouts;
        }
        self.run.final_test = Some(size);
        self.save_run()?;
        Ok(size)
    }

    async fn measure_first_and_last(&mut self) -> Result<FinalResults> {
        let cases = self.test_cases();
        let size = self.final_test_size(cases.len())?;
        let mut versions = vec![self.evaluator.version("first", self.run.tested_against())];
        if self.is_changed() {
            versions.push(self.evaluator.version("last", &self.text));
        }
        let mut orders = Vec::new();
        for turn in 0..size.rollouts {
            orders.extend(versions.iter().map(|version| RolloutRequest {
                version,
                case: cases[turn % size.cases],
                repeat: turn / size.cases,
                given: None,
            }));
        }
        let iteration = self.iterations.len() - 1;
        let (mut rollouts, limit) = self.roll(Stage::Final, iteration, orders).await?;
        if let Some(limit) = limit {
            // The outputs that came back first are no fair sample. Only whole passes are, and
            // only money may end the test after one: its further passes just use up what is left.
            let passes = whole_passes(&rollouts, size.cases * versions.len());
            if passes == 0 || !matches!(limit, Limit::Budget { .. }) {
                return Err(anyhow::Error::from(Halt::Limit(limit)).context(UNFINISHED));
            }
            rollouts.retain(|rollout| rollout.repeat < passes);
        }

        let suite = &self.evaluator.suite;
        let mut first = Scores::new("first", suite);
        let mut last = Scores::new("last", suite);
        for rollout in &rollouts {
            if rollout.version == "first" {
                first.add(rollout, suite);
            }
            if rollout.version == versions[versions.len() - 1].label {
                last.add(rollout, suite);
            }
        }
        if let Some(doubt) = doubt_in(&first) {
            return Err(anyhow::Error::from(NoResult(doubt)).context(UNFINISHED));
        }
        Ok(FinalResults {
            first,
            last,
            rollouts,
        })
    }

    fn verdict(&self, test: &Paired, results: &FinalResults) -> Verdict {
        if !self.is_changed() {
            return Verdict::Unchanged;
        }
        if test.gain.high < 0.0 {
            return Verdict::Worse;
        }
        // A provider's bad minute under the first version must not be what proves a gain.
        let mut answered = results.first.clone();
        for cell in answered.grid.iter_mut().flatten() {
            cell.errors = 0;
        }
        let without_its_errors = self.evaluator.paired(&answered, &results.last);
        let is_proven =
            test.gain.low > 0.0 && without_its_errors.is_some_and(|test| test.gain.low > 0.0);
        if is_proven && !self.run.sealed.is_empty() {
            Verdict::Improved
        } else {
            Verdict::Unproven
        }
    }

    fn finish(&mut self, results: FinalResults) -> Result<()> {
        let store = self.lab.store.clone();
        let mut test = self
            .evaluator
            .paired(&results.first, &results.last)
            .unwrap_or_default();
        if !self.is_changed() {
            test.gain = Estimate::default();
        }
        let earlier_uses = Stored::all(&store, &self.evaluator.skill)?
            .find_map(|stored| Some(stored.ok()?.run.outcome?.sealed_uses));
        let cases: HashSet<usize> = results
            .rollouts
            .iter()
            .map(|rollout| rollout.case)
            .collect();
        let groups: HashSet<usize> = cases
            .iter()
            .map(|&case| self.evaluator.suite.groups()[case])
            .collect();
        self.run.outcome = Some(Outcome {
            verdict: self.verdict(&test, &results),
            test,
            near_duplicates: cases.len() - groups.len(),
            sealed_uses: earlier_uses.unwrap_or(0) + usize::from(!self.run.sealed.is_empty()),
            for_the_author: self.for_the_author(),
        });
        let has_crashed = self
            .iterations
            .last()
            .is_some_and(|last| last.status == Some(Status::Crash));
        let has_stalled = has_crashed && self.run.stop == Some(Stop::Stalled);
        store.atomically(|| {
            let outputs = self.rolled.len() + results.rollouts.len();
            self.store_rollouts(results.rollouts)?;
            self.save_run()?;
            let story = RunReport::of(&store, &self.evaluator.skill)?;
            let summary = Summary {
                score: Some(test.before),
                outputs,
                outcome: story.headline(),
                unmerged: story.is_waiting.then(|| self.run.branch.clone()),
                alert: has_stalled.then(|| "its last run stalled".into()),
            };
            store.finish_job(self.account.job, &summary)
        })
    }

    /// Safety rules that a kept edit changed, and, when pruning, the text that was spared.
    fn for_the_author(&self) -> Vec<String> {
        let remark = |paragraph: paragraphs::Paragraph| {
            let remark = match (
                self.text.contains(paragraph.text),
                paragraph.protection(&self.memory.topics, &self.run.first)?,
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

/// Discards the kept edits after the first `held`, and returns the first iteration that changed.
fn take_back(iterations: &mut [Iteration], held: usize) -> usize {
    let mut kept = iterations.iter().filter(|iteration| iteration.is_kept());
    let Some(first) = kept.nth(held).map(|iteration| iteration.number) else {
        return iterations.len();
    };
    let estimate = iterations[first - 1].estimate;
    let skill_tokens = iterations[first - 1].skill_tokens;
    for iteration in &mut iterations[first..] {
        iteration.estimate = estimate;
        iteration.skill_tokens = skill_tokens;
        if iteration.is_kept() {
            iteration.status = Some(Status::Discard);
            iteration.reason = "kept at first, but later results showed no gain".into();
            iteration.moved.clear();
        }
    }
    first
}

/// How many passes, from the first, have all their `size` rollouts.
fn whole_passes(rollouts: &[Rollout], size: usize) -> usize {
    let mut passes = 0;
    while rollouts
        .iter()
        .filter(|rollout| rollout.repeat == passes)
        .count()
        == size
    {
        passes += 1;
    }
    passes
}

/// Why there is no verdict, if the first version mostly gave errors: the baseline showed that it
/// can be run. A few cases that neither version can be run on are left out, since no resume would
/// mend them, and errors that only the last version has count against it.
fn doubt_in(first: &Scores) -> Option<String> {
    let tally = first.tally();
    if tally.errors >= tally.total {
        first.doubt()
    } else {
        first.broken_grader()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_after_an_edit_that_is_taken_back_describe_the_tip() {
        let statuses = [
            Status::Baseline,
            Status::Keep,
            Status::Keep,
            Status::Discard,
        ];
        let mut iterations = Vec::new();
        for (number, status) in statuses.into_iter().enumerate() {
            iterations.push(Iteration {
                number,
                status: Some(status),
                estimate: 50.0 + number as f64,
                skill_tokens: 100 + number,
                ..Iteration::default()
            });
        }
        assert_eq!(take_back(&mut iterations, 2), 4);
        assert_eq!(take_back(&mut iterations, 1), 2);
        assert!(iterations[1].is_kept() && !iterations[2].is_kept());
        assert_eq!(iterations[3].estimate, 51.0);
        assert_eq!(iterations[3].skill_tokens, 101);
    }
}
