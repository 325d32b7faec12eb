//! What this suite and budget can show, said before the first edit.

use std::collections::BTreeSet;

use super::forecast::Forecast;
use super::options::Bounds;
use super::record::{Run, Stop};
use crate::eval::Scores;
use crate::skill::{Skill, SubjectKind};
use crate::text::{plural, shell_path, usd};

/// About two sentences.
const LITTLE_ROOM: usize = 200;
/// Above this score, even a large test has little to show.
const SATURATED: f64 = 95.0;

pub struct Preflight<'a> {
    pub skill: &'a Skill,
    pub run: &'a Run,
    pub bounds: Bounds,
    pub baseline: &'a Scores,
    pub forecast: &'a Forecast,
    /// The ceiling that leaves less than the budget does, if any.
    pub binding_ceiling: Option<&'static str>,
    /// How many characters the subject may grow by.
    pub room_chars: usize,
}

/// What to do about a suite that is too small.
pub fn how_to_add_cases(skill: &Skill) -> String {
    match skill.kind {
        SubjectKind::Skill => format!("skillrace init {} --add 40", shell_path(&skill.dir)),
        SubjectKind::Instructions | SubjectKind::Description => "it takes 16 or more".into(),
    }
}

impl Preflight<'_> {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.power()];
        if !self.run.conditions.prune {
            lines.extend(self.ceiling());
        }
        if !self.run.sealed.is_empty() {
            lines.extend(self.forecast.way_to_prove_10());
        }
        lines.push(self.cost());
        if let Some(period) = self
            .binding_ceiling
            .filter(|_| self.forecast.stop == Stop::Budget)
        {
            lines.push(format!(
                "the {period} ceiling leaves less than the budget, and so shortens this run"
            ));
        }
        if self.room_chars < LITTLE_ROOM && !self.run.conditions.prune {
            let room = plural(self.room_chars, "character");
            lines.push(format!(
                "the growth limit leaves room for only {room}; --max-growth raises it"
            ));
        }
        lines
    }

    fn tested_cases(&self) -> usize {
        self.forecast.test_cases
    }

    fn provable_gain(&self) -> f64 {
        self.forecast.provable_gain.unwrap_or(100.0)
    }

    fn power(&self) -> String {
        let cases = plural(self.baseline.grid.len(), "case");
        if self.run.sealed.is_empty() {
            let remedy = how_to_add_cases(self.skill);
            return format!(
                "{cases}: too few to seal any, so no gain can be proven. Add some: {remedy}"
            );
        }
        format!(
            "{cases}, {} of them in the sealed test: gains under about {:.0} points cannot be proven",
            self.tested_cases(),
            self.provable_gain()
        )
    }

    /// Why there is too little room above the baseline, if there is.
    fn ceiling(&self) -> Option<String> {
        let score = self.baseline.tally().pct()?;
        if score >= self.bounds.target.min(SATURATED) {
            return Some(format!(
                "the suite is saturated: at {score:.0}% there is little left to gain; add harder \
                 cases, or shorten the skill with --prune"
            ));
        }
        let tested = self.tested_cases();
        let sealed = self.run.sealed.len();
        (tested < sealed && score + self.provable_gain() > 100.0).then(|| {
            format!(
                "the limits pay for only {tested} of the {sealed} sealed cases, too few to prove a \
                 gain from {score:.0}%; raise --budget or --max-calls"
            )
        })
    }

    fn cost(&self) -> String {
        let forecast = self.forecast;
        let conditions = &self.run.conditions;
        let models = [&conditions.model]
            .into_iter()
            .chain(&conditions.judge)
            .chain(&self.run.proposer);
        let models: BTreeSet<&str> = models.map(String::as_str).collect();
        format!(
            "expected cost: about {} for {} and {} more calls to {}, in {}",
            usd(forecast.usd),
            plural(forecast.edits, "iteration"),
            forecast.calls,
            Vec::from_iter(models).join(", "),
            forecast.time()
        )
    }
}
