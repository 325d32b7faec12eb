//! A run, finished or not, as its reports tell it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::record::{Iteration, Status, Stop, Stored, Verdict};
use crate::skill::{Document, Skill};
use crate::store::{JobId, Spend, Store};
use crate::text::{self, plural, shell_path};

/// From this many uses on, choosing between runs by their sealed scores starts to fit those cases too.
const WORN_SEAL: usize = 5;

const FAR_APART: f64 = 30.0;

#[derive(Serialize)]
pub struct Story {
    pub name: String,
    pub branch: String,
    /// These are `None` until the run has ended.
    pub stop: Option<Stop>,
    pub verdict: Option<Verdict>,
    pub baseline: Option<f64>,
    #[serde(rename = "final")]
    pub last: Option<f64>,
    pub gain: Option<f64>,
    pub gain_low: Option<f64>,
    pub gain_high: Option<f64>,
    pub kept: usize,
    pub iterations: usize,
    /// The verdict in a plain sentence.
    pub summary: String,
    pub path: PathBuf,
    pub private_repo: Option<PathBuf>,
    pub model: String,
    pub seed: u64,
    pub test_cases: usize,
    pub is_sealed: bool,
    pub sealed_uses: usize,
    pub tokens_before: usize,
    pub tokens_after: usize,
    pub spent_usd: f64,
    pub spend: BTreeMap<String, Spend>,
    pub diff: String,
    /// The command that takes the result, if there is one to take.
    pub merge_command: Option<String>,
    pub lessons: Vec<String>,
    pub notes: Vec<String>,
    pub edits: Vec<Iteration>,
    #[serde(skip)]
    pub job: JobId,
}

pub fn command_to_add_cases(dir: &Path) -> String {
    format!("skillrace init {} --add 40", shell_path(dir))
}

impl Story {
    pub fn exists(store: &Store, skill: &Skill) -> bool {
        !matches!(Stored::latest(store, skill), Ok(None))
    }

    /// The skill's latest run.
    pub fn of(store: &Store, skill: &Skill) -> Result<Self> {
        let Stored {
            job,
            run,
            iterations,
        } = Stored::required(store, skill)?;
        let (tip, spend) = (run.tip(&iterations).0, store.spend_by_role(job.id)?);
        let (outcome, tokens) = (run.outcome.as_ref(), |text: &str| {
            text::tokens(Document::split(text).body)
        });
        let (test, verdict) = (
            outcome.map(|outcome| outcome.test),
            outcome.map(|outcome| outcome.verdict),
        );
        let can_merge = tip != run.snapshot
            && !run.is_merged
            && verdict.is_some_and(|verdict| verdict != Verdict::Worse);
        let mut story = Self {
            name: skill.name.clone(),
            stop: run.stop,
            verdict,
            baseline: test.map(|test| test.before),
            last: test.map(|test| test.after),
            gain: test.map(|test| test.gain.value),
            gain_low: test.map(|test| test.gain.low),
            gain_high: test.map(|test| test.gain.high),
            kept: iterations
                .iter()
                .filter(|iteration| iteration.is_kept())
                .count(),
            iterations: iterations
                .iter()
                .filter(|iteration| iteration.status.is_some())
                .count()
                - 1,
            summary: String::new(),
            path: skill.dir.clone(),
            model: run.conditions.model.clone(),
            seed: run.seed,
            test_cases: test.map_or(0, |test| test.cases),
            is_sealed: !run.sealed.is_empty(),
            sealed_uses: outcome.map_or(0, |outcome| outcome.sealed_uses),
            tokens_before: tokens(&run.first),
            tokens_after: tokens(&tip),
            spent_usd: spend.values().map(|spend| spend.usd).sum(),
            spend,
            diff: text::diff(&run.snapshot, &tip),
            merge_command: can_merge.then(|| format!("skillrace merge {}", shell_path(&skill.dir))),
            lessons: iterations.iter().filter_map(lesson).collect(),
            notes: Vec::new(),
            edits: iterations,
            job: job.id,
            branch: run.branch.clone(),
            private_repo: run.private_repo.clone(),
        };
        story.summary = story.sentence(job.is_live(), run.conditions.prune);
        story.notes = story.caveats(run.first != run.snapshot);
        story.notes.extend(
            outcome
                .into_iter()
                .flat_map(|outcome| outcome.for_the_author.clone()),
        );
        Ok(story)
    }

    /// For a listing or a notice.
    pub fn headline(&self) -> String {
        let name = |value: serde_json::Value| text::json::plain(&value);
        let (verdict, stop) = (
            name(serde_json::json!(self.verdict)),
            name(serde_json::json!(self.stop)),
        );
        format!(
            "{verdict}, {:+.1} points, stop: {stop}",
            self.gain.unwrap_or(0.0)
        )
    }

    fn sentence(&self, is_live: bool, is_pruning: bool) -> String {
        let [before, after, gain, low, high] = [
            self.baseline,
            self.last,
            self.gain,
            self.gain_low,
            self.gain_high,
        ]
        .map(|value| value.unwrap_or(0.0));
        let cases = plural(
            self.test_cases,
            if self.is_sealed {
                "sealed case"
            } else {
                "training case"
            },
        );
        let change = format!(
            "from {before:.1}% to {after:.1}% on {cases} ({gain:+.1} points, 95% interval {low:+.1} to {high:+.1})"
        );
        let saved = self.tokens_before.saturating_sub(self.tokens_after);
        match self.verdict {
            None => format!(
                "The run {} after {}, so it has no verdict yet.",
                if is_live {
                    "is going on"
                } else {
                    "is unfinished"
                },
                plural(self.iterations, "iteration")
            ),
            Some(Verdict::Unchanged) => {
                format!("No edit was kept. The skill scores {before:.1}% on {cases}.")
            }
            Some(Verdict::Worse) => format!("The skill got worse, {change}. Do not merge it."),
            Some(_) if is_pruning => {
                format!(
                    "Pruning saved about {saved} of {} tokens, and the score went {change}.",
                    self.tokens_before
                )
            }
            Some(Verdict::Improved) => format!("The skill improved, {change}."),
            Some(Verdict::Unproven) => format!("No gain is proven: the score went {change}."),
        }
    }

    fn caveats(&self, is_continued: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.is_sealed {
            notes.push(format!("The suite is too small to seal any cases, so this does not show how the skill does on new ones. Add cases: {}", command_to_add_cases(&self.path)));
        } else if self.sealed_uses > 0 {
            let advice = if self.sealed_uses >= WORN_SEAL {
                " The best of many runs overstates its gain; add new cases."
            } else {
                ""
            };
            notes.push(format!(
                "The sealed cases have been used in {}.{advice}",
                plural(self.sealed_uses, "final test")
            ));
        }
        if let Some((sealed, trained)) = self
            .baseline
            .zip(self.edits[0].tally.pct())
            .filter(|(sealed, trained)| (sealed - trained).abs() > FAR_APART)
        {
            notes.push(format!("The first version scored {sealed:.0}% in the final test but {trained:.0}% on the training cases, so the two sets may not be alike."));
        }
        if self.stop == Some(Stop::Stalled) {
            let has_crashed = self
                .edits
                .last()
                .is_some_and(|last| last.status == Some(Status::Crash));
            notes.push(format!(
                "It stalled: {}.",
                if has_crashed {
                    "its last edits could not be tested"
                } else {
                    "no edit was left to try, or --patience ran out"
                }
            ));
        }
        if self.verdict == Some(Verdict::Unchanged) && self.iterations > 0 {
            notes.push(format!(
                "`skillrace audit {}` says whether the suite could show a gain.",
                shell_path(&self.path)
            ));
        }
        notes.extend(is_continued.then(|| {
            "The gain is over the tip of the run that this one continued. The diff covers both."
                .into()
        }));
        notes.extend(self.private_repo.as_ref().map(|repo| {
            format!(
                "The skill is outside git, or ignored by it, so its branch is in {}.",
                repo.display()
            )
        }));
        notes
    }
}

/// What an edit was shown to do, on the training cases.
fn lesson(tried: &Iteration) -> Option<String> {
    let moved: Vec<String> = tried
        .moved
        .iter()
        .map(|(check, points)| format!("{check} {points:+.0}"))
        .collect();
    let kind = match (tried.is_kept(), tried.aim.is_deletion) {
        (true, true) => "Not needed",
        (true, false) => "Likely helped",
        (false, true) if tried.is_harmful && tried.outlook.loss_odds > 0.9 => "Needed after all",
        (false, false) if tried.is_harmful && tried.outlook.loss_odds > 0.9 => "Likely hurt",
        _ => return None,
    };
    Some(format!(
        "{kind}: {}{}",
        tried.hypothesis,
        if moved.is_empty() {
            String::new()
        } else {
            format!(" ({})", moved.join(", "))
        }
    ))
}
