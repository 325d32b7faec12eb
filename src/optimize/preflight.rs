//! What this suite and budget can show, said before the first edit.

use std::time::Duration;

use anyhow::Result;

use super::search::Search;
use crate::eval::Scores;
use crate::skill::Document;
use crate::stats;
use crate::text;
use crate::text::plural;
use crate::text::usd;

/// About two sentences.
const LITTLE_ROOM: usize = 200;
/// Above this score, even a large test has little to show.
const SATURATED: f64 = 95.0;
pub const USUAL_RACE_ROLLOUTS: f64 = 20.0;

impl Search<'_> {
    pub fn preflight(&self, baseline: &Scores) -> Result<Vec<String>> {
        let (mut lines, test) = (
            Vec::new(),
            self.run
                .plan
                .map(|plan| plan.final_test)
                .unwrap_or_default(),
        );
        let (cases, score) = (
            plural(self.evaluator.suite.cases.len(), "case"),
            stats::total(&baseline.grid).pct().unwrap_or(0.0),
        );
        let provable = stats::detectable_gain(
            &baseline.grid,
            test.cases,
            test.rollouts / test.cases.max(1),
        );
        if self.run.sealed.is_empty() {
            lines.push(format!(
                "{cases}: too few to seal any, so no gain can be proven. Add some: {}",
                super::run_report::command_to_add_cases(&self.evaluator.skill.dir)
            ));
        } else {
            lines.push(format!(
                "{cases}, {} of them in the sealed test: gains under about {provable:.0} points cannot be proven",
                test.cases
            ));
        }
        if !self.options.prune && score >= self.bounds.target.min(SATURATED) {
            lines.push(format!(
                "the suite is saturated: at {score:.0}% there is little left to gain; add harder \
                 cases, or shorten the skill with --prune"
            ));
        } else if !self.options.prune
            && test.cases < self.run.sealed.len()
            && score + provable > 100.0
        {
            lines.push(format!(
                "the limits pay for only {} of the {} sealed cases, too few to prove a gain from \
                 {score:.0}%; raise --budget or --max-calls",
                test.cases,
                self.run.sealed.len()
            ));
        }
        let left = self.rollouts_left(false, Duration::ZERO)?.0 - self.kept_back();
        let iterations = (left / (USUAL_RACE_ROLLOUTS + self.pace()?.proposal))
            .clamp(0.0, self.bounds.max_iterations as f64)
            .round();
        let rollouts = iterations * USUAL_RACE_ROLLOUTS + self.kept_back();
        let cost = self.account.spent_usd()
            + (rollouts * self.rollout_usd() + iterations * self.proposal_usd())
                .min(self.account.room()?.usd);
        let models: std::collections::BTreeSet<&str> = [&self.evaluator.model]
            .into_iter()
            .chain(&self.evaluator.judge)
            .chain(self.proposers.first())
            .map(|model| model.name.as_str())
            .collect();
        lines.push(format!(
            "expected cost: about {} for {} and {:.0} more calls to {}",
            usd(cost),
            plural(iterations as usize, "iteration"),
            rollouts * self.calls_a_rollout() + iterations,
            Vec::from_iter(models).join(", ")
        ));
        let spare = self
            .most_chars()
            .saturating_sub(Document::split(&self.text).body.chars().count());
        if spare < LITTLE_ROOM && !self.options.prune {
            lines.push(format!(
                "the growth limit leaves room for only {}; --max-growth raises it",
                text::plural(spare, "character")
            ));
        }
        Ok(lines)
    }
}
