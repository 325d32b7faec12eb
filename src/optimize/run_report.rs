//! A run, finished or not, as its reports tell it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::notes::NotesFile;
use super::preflight;
use super::racing::{self, LIKELY};
use super::record::{Iteration, Run, Stop, StoredRun, Verdict};
use super::results::{self, Objection, Offer};
use crate::logging;
use crate::skill::{Skill, SubjectKind, patch};
use crate::stats::Paired;
use crate::store::{JobId, Spend, Store, Summary};
use crate::text::{plural, shell_path};

/// From this many uses on, choosing between runs by their sealed scores starts to fit those cases
/// too.
pub const WORN_SEAL: usize = 5;

/// In points, between two scores of the first version.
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
    pub log: Option<PathBuf>,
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
    #[serde(skip)]
    pub job: JobId,
    #[serde(skip)]
    pub test: Option<Paired>,
    /// The main file with the kept edits.
    #[serde(skip)]
    pub main_text: String,
}

impl RunReport {
    pub fn exists(store: &Store, skill: &Skill) -> bool {
        !matches!(StoredRun::newest_started(store, skill), Ok(None))
    }

    /// The skill's latest run.
    pub fn of(store: &Store, skill: &Skill) -> Result<Self> {
        let offer = Offer::of(store, StoredRun::required(store, skill)?)?;
        let mut report = Self::figures(store, skill, &offer)?;
        let StoredRun { job, run, .. } = &offer.stored;
        report.summary = report.sentence(job.is_live(), run.conditions.prune);
        report.lessons = report.lessons();
        report.notes = merge_notes(&offer, &results::waiting(store, &skill.key())?);
        report.notes.extend(report.out_of_reach());
        report.notes.extend(report.test_caveats(run));
        report.notes.extend(report.caveats(skill, run));
        if let Some(outcome) = &run.outcome {
            report.notes.extend(outcome.for_the_author.clone());
        }
        Ok(report)
    }

    /// All but the sentences.
    fn figures(store: &Store, skill: &Skill, offer: &Offer) -> Result<Self> {
        let StoredRun {
            job,
            run,
            iterations,
        } = &offer.stored;
        let spend = store.spend_by_role(job.id)?;
        let outcome = run.outcome.as_ref();
        let test = outcome.map(|outcome| outcome.test);
        let decided: Vec<&Iteration> = iterations.iter().filter(|it| it.status.is_some()).collect();
        let log = logging::file_of(&store.home, job.id);
        Ok(Self {
            name: skill.name.clone(),
            branch: run.branch.clone(),
            stop: run.stop,
            verdict: outcome.map(|outcome| outcome.verdict),
            baseline: test.map(|test| test.before),
            last: test.map(|test| test.after),
            gain: test.map(|test| test.gain.value),
            gain_low: test.map(|test| test.gain.low),
            gain_high: test.map(|test| test.gain.high),
            kept: offer.stored.kept().count(),
            iterations: decided.len() - 1,
            summary: String::new(),
            path: skill.path().to_owned(),
            private_repo: run.private_repo.clone(),
            log: log.exists().then_some(log),
            model: run.conditions.model.clone(),
            seed: run.seed,
            test_cases: test.map_or(0, |test| test.cases),
            errors_before: test.map_or(0, |test| test.errors_before),
            errors_after: test.map_or(0, |test| test.errors_after),
            is_sealed: !run.sealed.is_empty(),
            sealed_uses: outcome.map_or(0, |outcome| outcome.sealed_uses),
            tokens_before: run.first_tokens,
            tokens_after: decided.last().map_or(0, |last| last.skill_tokens),
            spent_usd: spend.values().map(|spend| spend.usd).sum(),
            spend,
            diff: patch::diff(&run.originals, &offer.tip),
            merge_command: offer.is_waiting().then(|| command_for("merge", skill)),
            lessons: Vec::new(),
            notes: Vec::new(),
            edits: iterations.clone(),
            job: job.id,
            test,
            main_text: patch::text_in(&offer.tip, skill.main_file())
                .unwrap_or_default()
                .to_owned(),
        })
    }

    pub fn verdict_name(&self) -> String {
        self.verdict
            .map_or("unfinished".into(), |verdict| verdict.to_string())
    }

    /// For a listing or a notice.
    pub fn headline(&self) -> String {
        let stop = self.stop.map(|stop| stop.to_string()).unwrap_or_default();
        let gain = self.gain.unwrap_or(0.0);
        format!("{}, {gain:+.1} points, stop: {stop}", self.verdict_name())
    }

    /// What `status` shows of the finished run.
    pub fn listing(&self, outputs: usize) -> Summary {
        Summary {
            score: self.baseline,
            outputs,
            outcome: self.headline(),
            unmerged: self.merge_command.is_some().then(|| self.branch.clone()),
            alert: self
                .has_stalled_on_crashes()
                .then(|| "its last run stalled".into()),
        }
    }

    fn has_stalled_on_crashes(&self) -> bool {
        self.stop == Some(Stop::Stalled) && self.edits.last().is_some_and(Iteration::has_crashed)
    }

    fn sentence(&self, is_live: bool, is_pruning: bool) -> String {
        let (Some(verdict), Some(test)) = (self.verdict, self.test) else {
            let state = if is_live {
                "is going on"
            } else {
                "is unfinished"
            };
            let iterations = plural(self.iterations, "iteration");
            return format!("The run {state} after {iterations}, so it has no verdict yet.");
        };
        let Paired {
            before,
            after,
            gain,
            ..
        } = test;
        let kind = if self.is_sealed {
            "sealed case"
        } else {
            "training case"
        };
        let cases = plural(self.test_cases, kind);
        let change = format!(
            "from {before:.1}% to {after:.1}% on {cases} ({:+.1} points, 95% interval {:+.1} to {:+.1})",
            gain.value, gain.low, gain.high
        );
        match verdict {
            Verdict::Unchanged => {
                format!("No edit was kept. The skill scores {before:.1}% on {cases}.")
            }
            Verdict::Worse => format!("The skill got worse, {change}. Do not merge it."),
            _ if is_pruning => format!(
                "Pruning saved about {} of {} tokens, and the score went {change}.",
                self.tokens_before.saturating_sub(self.tokens_after),
                self.tokens_before
            ),
            Verdict::Improved => format!("The skill improved, {change}."),
            Verdict::Unproven => format!("No gain is proven: the score went {change}."),
        }
    }

    /// What the final test says of the first version, and the baseline, where they disagree.
    fn far_apart_scores(&self) -> Option<(f64, f64)> {
        let sealed = self.baseline?;
        let trained = self.edits[0].tally.pct()?;
        ((sealed - trained).abs() > FAR_APART).then_some((sealed, trained))
    }

    /// Races compare an edit with earlier results, so a provider that changes in the night makes
    /// idle edits look good or bad. The final test runs both versions at once, and has the last
    /// word.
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

    /// What the proposer has put down to a check, or to something that it cannot change.
    fn out_of_reach(&self) -> Vec<String> {
        let blamed = self.edits.iter().filter(|it| it.is_out_of_reach);
        let mut notes: Vec<String> = blamed
            .map(|it| {
                format!(
                    "Not the skill's fault, says the proposer: {}",
                    it.hypothesis
                )
            })
            .collect();
        notes.dedup();
        notes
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

    fn caveats(&self, skill: &Skill, run: &Run) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.is_sealed {
            notes.push(format!(
                "The suite is too small to seal any cases, so this does not show how the skill \
                 does on new ones. Add cases: {}",
                preflight::how_to_add_cases(skill)
            ));
        } else if self.sealed_uses > 0 {
            let uses = plural(self.sealed_uses, "final test");
            let mut note = format!("The sealed cases have been used in {uses}.");
            if self.sealed_uses >= WORN_SEAL {
                note += " The best of many runs overstates its gain; add new cases.";
            }
            notes.push(note);
        }
        if let Some((sealed, trained)) = self.far_apart_scores() {
            notes.push(format!(
                "The first version scored {sealed:.0}% in the final test but {trained:.0}% on the \
                 training cases, so the two sets may not be alike, or the provider has changed."
            ));
        }
        if self.has_stalled_on_crashes() {
            notes.push("It stalled: its last edits could not be tested.".into());
        } else if self.stop == Some(Stop::Stalled) {
            notes.push("It stalled: no edit was left to try, or --patience ran out.".into());
        }
        if self.edits.iter().any(|it| it.notes.is_some())
            && let Some(file) = NotesFile::of(skill, [].iter())
        {
            let path = shell_path(&file.path);
            notes.push(format!(
                "The proposer's notes are in {path}. Correct them, and the next run will know."
            ));
        }
        if self.verdict == Some(Verdict::Unchanged) && self.iterations > 0 {
            notes.push(format!(
                "`skillrace audit {}` says whether the suite could show a gain.",
                shell_path(&self.path)
            ));
        }
        if run.is_tested_in_parts() {
            notes.push(
                "The gain is over the tip of the run that this one continued. The diff covers both."
                    .into(),
            );
        } else if run.first() != run.originals {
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
        if stored.job.id == latest.stored.job.id || run.continues(stored.job.id) {
            continue;
        }
        let is_taken = place == 0 && (!latest.is_waiting() || offer.is_proven && !latest.is_proven);
        if is_taken || offer.is_proven {
            let mut note = format!(
                "An earlier run's result ({}) is not merged, and is on {}.",
                stored.job.summary.outcome, stored.run.branch
            );
            if is_taken {
                note += " `merge` takes that one.";
            }
            notes.push(note);
        }
    }
    notes
}

/// The command line by which `verb` means this subject's run.
pub fn command_for(verb: &str, skill: &Skill) -> String {
    let command = format!("skillrace {verb} {}", shell_path(skill.path()));
    match skill.kind {
        SubjectKind::Description => command + " --description",
        SubjectKind::Skill | SubjectKind::Instructions => command,
    }
}

fn has_gained(tried: &Iteration) -> bool {
    tried.posterior.chance_of_gain() > LIKELY
}

/// What an edit was shown to do, on the training cases.
fn lesson(tried: &Iteration) -> Option<String> {
    let has_hurt = tried.is_harmful && tried.posterior.loss_probability > LIKELY;
    let kind = match (tried.is_kept(), tried.aim.is_deletion) {
        (true, true) if !has_gained(tried) => "Not needed",
        (true, _) if has_gained(tried) => "Likely helped",
        (true, _) => {
            let chance = racing::chance(tried.posterior.chance_of_gain());
            &format!("Kept on weak evidence ({chance} chance of a gain)")
        }
        (false, true) if has_hurt => "Needed after all",
        (false, false) if has_hurt => "Likely hurt",
        (false, _) => return None,
    };
    let mut lesson = format!("{kind}: {}", tried.hypothesis);
    if !tried.moved.is_empty() {
        let moved = tried
            .moved
            .iter()
            .map(|it| format!("{} {:+.0}", it.check, it.points));
        lesson += &format!(" ({})", moved.collect::<Vec<_>>().join(", "));
    }
    Some(lesson)
}
