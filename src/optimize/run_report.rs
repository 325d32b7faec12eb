//! A run, finished or not, as its reports tell it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::record::{Iteration, Run, Status, Stop, Stored, Verdict};
use super::results::{self, Objection, Offer};
use crate::formats;
use crate::skill::{Document, Skill};
use crate::store::{JobId, Spend, Store};
use crate::text;
use crate::text::plural;
use crate::text::shell_path;
use crate::words;

/// From this many uses on, choosing between runs by their sealed scores starts to fit those cases too.
pub const WORN_SEAL: usize = 5;

const FAR_APART: f64 = 30.0;

#[derive(Serialize)]
pub struct RunReport {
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
    /// The checks that gave an error in the final test, under the first and the last version.
    pub errors_before: usize,
    pub errors_after: usize,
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
    /// Whether `merge` would take its edits.
    #[serde(skip)]
    pub is_waiting: bool,
    #[serde(skip)]
    pub job: JobId,
}

pub fn command_to_add_cases(dir: &Path) -> String {
    format!("skillrace init {} --add 40", shell_path(dir))
}

impl RunReport {
    pub fn exists(store: &Store, skill: &Skill) -> bool {
        !matches!(Stored::latest(store, skill), Ok(None))
    }

    /// The skill's latest run.
    pub fn of(store: &Store, skill: &Skill) -> Result<Self> {
        let offer = Offer::of(store, Stored::required(store, skill)?)?;
        let is_waiting = offer.is_waiting();
        let merge_notes = merge_notes(&offer, &results::waiting(store, &skill.key())?);
        let tip = offer.tip;
        let Stored {
            job,
            run,
            iterations,
        } = offer.stored;
        let spend = store.spend_by_role(job.id)?;
        let (outcome, tokens) = (run.outcome.as_ref(), |text: &str| {
            words::tokens(Document::split(text).body)
        });
        let (test, verdict) = (
            outcome.map(|outcome| outcome.test),
            outcome.map(|outcome| outcome.verdict),
        );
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
            errors_before: test.map_or(0, |test| test.errors_before),
            errors_after: test.map_or(0, |test| test.errors_after),
            is_sealed: !run.sealed.is_empty(),
            sealed_uses: outcome.map_or(0, |outcome| outcome.sealed_uses),
            tokens_before: tokens(run.tested_against()),
            tokens_after: tokens(&tip),
            spent_usd: spend.values().map(|spend| spend.usd).sum(),
            spend,
            diff: text::diff(&run.snapshot, &tip),
            is_waiting,
            merge_command: is_waiting
                .then(|| format!("skillrace merge {}", shell_path(&skill.dir))),
            lessons: Vec::new(),
            notes: Vec::new(),
            edits: iterations,
            job: job.id,
            branch: run.branch.clone(),
            private_repo: run.private_repo.clone(),
        };
        story.summary = story.sentence(job.is_live(), run.conditions.prune);
        story.lessons = story.lessons();
        story.notes = merge_notes;
        story.notes.extend(story.test_caveats(&run));
        story.notes.extend(story.caveats(&run));
        story.notes.extend(
            outcome
                .into_iter()
                .flat_map(|outcome| outcome.for_the_author.clone()),
        );
        Ok(story)
    }

    /// For a listing or a notice.
    pub fn headline(&self) -> String {
        let name = |value: serde_json::Value| formats::json::plain(&value);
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

    /// What the final test says of the first version, and the baseline, where they disagree.
    fn far_apart_scores(&self) -> Option<(f64, f64)> {
        let sealed = self.baseline?;
        let trained = self.edits[0].tally.pct()?;
        ((sealed - trained).abs() > FAR_APART).then_some((sealed, trained))
    }

    /// Races compare an edit with earlier results, so a provider that changes in the night makes
    /// idle edits look good or bad. The final test runs both versions at once, and has the last word.
    fn lessons(&self) -> Vec<String> {
        let is_borne_out = self.gain.is_none_or(|gain| gain > 0.0);
        let is_steady = self.far_apart_scores().is_none();
        let shown = self.edits.iter().filter(|tried| match tried.is_kept() {
            true if tried.aim.is_deletion && !has_gained(tried) => {
                self.gain.is_none_or(|gain| gain >= 0.0)
            }
            true => is_borne_out && (is_steady || self.verdict == Some(Verdict::Improved)),
            false => is_steady,
        });
        shown.filter_map(lesson).collect()
    }

    fn test_caveats(&self, run: &Run) -> Vec<String> {
        let mut notes = Vec::new();
        if self.errors_before + self.errors_after > 0 {
            notes.push(format!(
                "In the final test the first version had {} and the last had {}. Errors that only \
                 one version has count as its failures, and those that both have are left out.",
                plural(self.errors_before, "error"),
                self.errors_after
            ));
        }
        let copies = run
            .outcome
            .as_ref()
            .map_or(0, |outcome| outcome.near_duplicates);
        if copies > 0 {
            notes.push(format!(
                "{copies} of the final test's cases nearly repeat another, and add nothing to the \
                 evidence."
            ));
        }
        notes
    }

    fn caveats(&self, run: &Run) -> Vec<String> {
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
        if let Some((sealed, trained)) = self.far_apart_scores() {
            notes.push(format!(
                "The first version scored {sealed:.0}% in the final test but {trained:.0}% on the \
                 training cases, so the two sets may not be alike, or the provider has changed."
            ));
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
        if *run.tested_against() != run.snapshot {
            notes.push(
                "The gain is over the tip of the run that this one continued. The diff covers both."
                    .into(),
            );
        } else if run.first != run.snapshot {
            notes.push("The gain and the diff also cover the run that this one continued.".into());
        }
        notes.extend(self.private_repo.as_ref().map(|repo| {
            format!(
                "The skill is outside git, or ignored by it, so its branch is in {}.",
                repo.display()
            )
        }));
        notes
    }
}

/// What `merge` will not take, and what else it has to choose from.
fn merge_notes(latest: &Offer, waiting: &[Offer]) -> Vec<String> {
    let mut notes = Vec::new();
    let run = &latest.stored.run;
    if latest.has_edits() && run.outcome.is_some() && !run.is_merged {
        notes.extend(latest.objection().map(|objection| match objection {
            Objection::Loss(points) => {
                format!("It measured {points:.1} points lower, so `merge` refuses it without --force.")
            }
            Objection::Untested => {
                "No final test compared some of its edits, so `merge` refuses it without --force.".into()
            }
        }));
    }
    for (place, offer) in waiting.iter().enumerate() {
        let stored = &offer.stored;
        if stored.job.id == latest.stored.job.id || offer.tip == run.first {
            continue;
        }
        let is_taken = place == 0 && (!latest.is_waiting() || offer.is_proven && !latest.is_proven);
        if is_taken || offer.is_proven {
            notes.push(format!(
                "An earlier run's result ({}) is not merged, and is on {}.{}",
                stored.job.summary.outcome,
                stored.run.branch,
                if is_taken {
                    " `merge` takes that one."
                } else {
                    ""
                }
            ));
        }
    }
    notes
}

fn has_gained(tried: &Iteration) -> bool {
    tried.outlook.gain_odds > 0.9
}

/// What an edit was shown to do, on the training cases.
fn lesson(tried: &Iteration) -> Option<String> {
    let moved: Vec<String> = tried
        .moved
        .iter()
        .map(|(check, points)| format!("{check} {points:+.0}"))
        .collect();
    let kind = match (tried.is_kept(), tried.aim.is_deletion) {
        (true, true) if has_gained(tried) => "Likely helped",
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
