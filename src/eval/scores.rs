//! One version's results, as counts.

use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::model::{CallStatus, Reply};
use crate::stats::regression::Outputs;
use crate::stats::{self, Grid, Tally};
use crate::suite::{Method, Suite};
use crate::text;

/// Shard files hold these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scores {
    pub label: String,
    /// For every case of the suite; a case that was not run has no checks.
    pub grid: Grid,
    /// For every case: how many checks each of its outputs passed.
    pub passes: Vec<Vec<usize>>,
    /// The names of the checks with which every row starts.
    pub shared_checks: Vec<String>,
    /// All the checks that a judge grades, and all that a command does.
    pub judged: Tally,
    pub commanded: Tally,
    pub outputs: usize,
    pub usd: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub first_error: Option<String>,
    /// The outputs that failed a check for being cut off.
    pub cut_off: Hindered,
    /// The outputs in which an agent was denied a tool.
    pub denied: Hindered,
}

/// Outputs that were held back by the set-up, which is not the skill's doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hindered {
    pub outputs: usize,
    pub first_cause: String,
}

impl Hindered {
    fn add(&mut self, outputs: usize, cause: &str) {
        if self.outputs == 0 {
            self.first_cause = text::one_line(cause, 300);
        }
        self.outputs += outputs;
    }
}

impl Scores {
    pub fn new(label: &str, suite: &Suite) -> Self {
        let shared_checks = suite.checks.iter().map(|check| check.name.clone());
        Self {
            label: label.into(),
            grid: vec![Vec::new(); suite.cases.len()],
            passes: vec![Vec::new(); suite.cases.len()],
            shared_checks: shared_checks.collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, rollout: &Rollout, suite: &Suite) {
        let row = &mut self.grid[rollout.case];
        row.resize(rollout.grades.len(), Tally::default());
        let checks = suite.checks_of(&suite.cases[rollout.case]);
        let mut passes = 0;
        for ((tally, grade), check) in row.iter_mut().zip(&rollout.grades).zip(checks) {
            tally.add(grade.passed);
            passes += usize::from(grade.passed == Some(true));
            match check.method {
                // With no output, neither was asked.
                _ if rollout.output.is_none() => {}
                Method::Judge(_) => self.judged.add(grade.passed),
                Method::Command(_) => self.commanded.add(grade.passed),
                Method::Code(_) => {}
            }
        }
        self.passes[rollout.case].push(passes);
        self.outputs += 1;
        self.usd += rollout.usd;
        if let Some(usage) = rollout.output.as_ref().and_then(|output| output.usage) {
            self.input_tokens += usage.input;
            self.output_tokens += usage.output;
        }
        if let Some(cause) = rollout.harmful_cut() {
            self.cut_off.add(1, cause);
        }
        let mut calls = rollout.output.iter().flat_map(Reply::tool_calls);
        if let Some(call) = calls.find(|call| call.status == CallStatus::Denied) {
            self.denied.add(1, &format!("{} {}", call.name, call.input));
        }
        if self.first_error.is_none() {
            self.first_error = rollout
                .first_error()
                .map(|error| text::one_line(error, 400));
        }
    }

    /// Adds more results of the same version: further repeats, or other cases.
    pub fn absorb(&mut self, other: &Self) {
        self.grid = stats::pooled(&self.grid, &other.grid);
        for (passes, more) in self.passes.iter_mut().zip(&other.passes) {
            passes.extend(more);
        }
        self.judged = [self.judged, other.judged].into_iter().sum();
        self.commanded = [self.commanded, other.commanded].into_iter().sum();
        self.outputs += other.outputs;
        self.usd += other.usd;
        self.cut_off
            .add(other.cut_off.outputs, &other.cut_off.first_cause);
        self.denied
            .add(other.denied.outputs, &other.denied.first_cause);
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        if self.first_error.is_none() {
            self.first_error = other.first_error.clone();
        }
    }

    pub fn as_outputs(&self) -> Outputs<'_> {
        Outputs {
            grid: &self.grid,
            passes: &self.passes,
        }
    }

    pub fn tally(&self) -> Tally {
        stats::total(&self.grid)
    }

    pub fn by_shared_check(&self) -> impl Iterator<Item = (&String, Tally)> {
        self.shared_checks.iter().enumerate().map(|(place, name)| {
            let cells = self.grid.iter().filter_map(|case| case.get(place));
            (name, cells.copied().sum())
        })
    }

    /// What lowered the score that is not the skill's doing, a line each.
    pub fn hindrances(&self) -> Vec<String> {
        let all = text::plural(self.outputs, "output");
        let mut lines = Vec::new();
        if self.cut_off.outputs > 0 {
            let Hindered {
                outputs,
                first_cause,
            } = &self.cut_off;
            lines.push(format!(
                "{outputs} of {all} failed a check because {first_cause}"
            ));
        }
        if self.denied.outputs > 0 {
            let Hindered {
                outputs,
                first_cause,
            } = &self.denied;
            lines.push(format!(
                "in {outputs} of {all} the agent was denied permission for a tool, first for \
                 {first_cause}; `claude_args` or `codex_args` under [agents] can allow it"
            ));
        }
        lines
    }

    /// Why the results cannot be trusted, if they cannot.
    pub fn doubt(&self) -> Option<String> {
        let tally = self.tally();
        if tally.runs() == 0 {
            return Some(
                "there are no cases with checks, so there is no score; add some, or draft them \
                 with `skillrace init SKILL --add 40`"
                    .into(),
            );
        }
        if !tally.is_trustworthy() {
            let what = format!("{} of {} checks gave an error", tally.errors, tally.runs());
            return Some(self.too_many(&what));
        }
        self.broken_grader()
    }

    /// A check, the judge or the commands, if one of those mostly gives errors. However small a
    /// part of the suite it is, that part was not tested.
    pub fn broken_grader(&self) -> Option<String> {
        let mut graders: Vec<(String, Tally)> = self
            .by_shared_check()
            .map(|(name, tally)| (format!("the check `{name}`"), tally))
            .collect();
        graders.push(("the judge".into(), self.judged));
        graders.push(("the checks' commands".into(), self.commanded));
        let (name, tally) = graders
            .iter()
            .find(|(_, tally)| tally.errors > tally.total)?;
        let what = format!(
            "{name} gave an error {} of {} times",
            tally.errors,
            tally.runs()
        );
        Some(self.too_many(&what))
    }

    fn too_many(&self, what: &str) -> String {
        let first = self.first_error.as_deref().unwrap_or_default();
        format!("{what}, which is too many for a score. The first: {first}")
    }
}
