//! What this and earlier runs of a skill have tried, and what the suite's wording and topics are.

use std::collections::HashSet;

use anyhow::Result;

use super::copying::{Original, Wordings};
use super::paragraphs;
use super::record::{Iteration, Status, Stored};
use super::search::Search;

const EARLIER_RUNS: usize = 10;

#[derive(Default)]
pub struct Memory {
    /// The raced edits of earlier runs, the oldest first, each with whether it was measured as this run measures.
    pub earlier: Vec<(Iteration, bool)>,
    pub wordings: Wordings,
    pub topics: HashSet<String>,
}

impl Memory {
    pub fn load(search: &Search) -> Result<Self> {
        let (run, suite) = (&search.run, &search.evaluator.suite);
        let wordings = Wordings::of(suite, run.train.iter().chain(&run.sealed).copied());
        // A case that was open to an earlier run may have been sealed since, by its author.
        let is_open =
            |original| !matches!(original, Original::Case(case) if run.sealed.contains(&case));
        let is_safe = |tried: &Iteration| {
            wordings
                .copied(
                    &format!("{}\n{}", tried.hypothesis, tried.diff),
                    &run.first,
                    is_open,
                )
                .is_none()
        };
        let mut earlier = Vec::new();
        for stored in
            Stored::all(&search.lab.store, &search.evaluator.skill)?.take(1 + EARLIER_RUNS)
        {
            let stored = stored?;
            let raced = stored.iterations.into_iter().rev().filter(|tried| {
                matches!(tried.status, Some(Status::Keep | Status::Discard))
                    && stored.job.id != search.account.job
            });
            earlier.extend(
                raced
                    .filter(is_safe)
                    .map(|tried| (tried, stored.run.conditions == run.conditions)),
            );
        }
        earlier.reverse();
        let topics = run
            .train
            .iter()
            .flat_map(|&case| paragraphs::topics(&suite.cases[case].input))
            .collect();
        Ok(Self {
            earlier,
            wordings,
            topics,
        })
    }
}

impl Search<'_> {
    /// The iteration, of this run or an earlier one, that makes trying this edit a waste. With `on_any_text`, an
    /// earlier run counts even if it made the edit on another version of the skill.
    pub fn earlier_try(&self, key: &str, on_any_text: bool) -> Option<&Iteration> {
        let base = crate::hash::hex([&self.text]);
        let earlier = self.memory.earlier.iter().filter(|(tried, is_comparable)| {
            *is_comparable && !tried.is_kept() && (on_any_text || tried.base == base)
        });
        self.iterations
            .iter()
            .chain(earlier.map(|(tried, _)| tried))
            .find(|tried| tried.key == key)
    }
}
