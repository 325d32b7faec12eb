//! Checks that run a program on the output, and the programs that render it for a judge.
//!
//! A checker that could not run says nothing about the output, so that is an error. It is told from
//! a failure in three steps. [`complaints`] reads what seems to be missing. [`blame`] sets aside
//! what the model or the skill should have brought. What is left must then be confirmed in a run
//! that holds nothing of the model's, whose code could have printed anything.

mod blame;
mod complaints;
mod runner;
mod script;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::graders::Graders;
use super::rollout::{Grade, files_of};
use crate::file_io;
use crate::model::{File, Reply};
use crate::process::Ending;
use crate::process::sandbox::Sandbox;
use crate::settings::CheckSettings;
use crate::suite::{Case, Check, Suite};
use blame::{Authors, SuiteFiles};
use complaints::{Complaint, Missing};
use runner::{Job, Run, Runner};

const MAX_PICTURE_MB: u64 = 20;
/// The shell's exit code for a command that it did not find.
const NOT_FOUND: i32 = 127;

pub struct Commands {
    runner: Runner,
    suite_files: SuiteFiles,
    /// For each script that hides its error messages, by its `$SKILL_DIR`: what they would say.
    hidden_complaints: RefCell<HashMap<(String, PathBuf), Vec<Complaint>>>,
}

impl Commands {
    pub fn new(suite: &Suite, graders: &Graders, settings: &CheckSettings) -> Result<Self> {
        let sandbox = if suite.runs_programs() && !settings.unconfined {
            Sandbox::new(graders.packages().chain(&settings.readable).cloned())?
        } else {
            Sandbox::unconfined()
        };
        let mut expected = HashSet::new();
        for check in suite.all_checks() {
            expected.extend(check.spec.file.as_deref());
            expected.extend(check.spec.file_exists.as_deref());
        }
        Ok(Self {
            runner: Runner::new(sandbox),
            suite_files: SuiteFiles {
                graders: graders.files().keys().cloned().collect(),
                expected: Vec::from_iter(expected).join("\n"),
            },
            hidden_complaints: RefCell::default(),
        })
    }

    pub async fn grade(
        &self,
        check: &Check,
        script: &str,
        case: &Case,
        reply: &Reply,
        skill_dir: &Path,
    ) -> Result<Grade> {
        let job = Job {
            check,
            script,
            case,
            skill_dir,
        };
        let run = self.runner.run(job, reply).await?;
        self.grade_of(job, &run, reply, check.spec.not).await
    }

    /// Adds the check's pictures to `pictures`, once for each script. Returns a grade if there are
    /// none to be had.
    pub async fn render<'a>(
        &self,
        check: &'a Check,
        case: &Case,
        reply: &Reply,
        skill_dir: &Path,
        pictures: &mut Vec<(&'a str, Vec<File>)>,
    ) -> Result<Option<Grade>> {
        let Some(script) = check.spec.render.as_deref() else {
            return Ok(None);
        };
        if pictures.iter().any(|(done, _)| *done == script) {
            return Ok(None);
        }
        let job = Job {
            check,
            script,
            case,
            skill_dir,
        };
        let run = self.runner.run(job, reply).await?;
        let grade = self.grade_of(job, &run, reply, false).await?;
        if grade.passed != Some(true) {
            return Ok(Some(grade));
        }
        let made = new_pictures(run.folder.path(), case, reply);
        if made.is_empty() {
            return Ok(Some(Grade::fail(job.check, "`render` left no PNG or JPEG")));
        }
        pictures.push((script, made));
        Ok(None)
    }

    async fn grade_of(
        &self,
        job: Job<'_>,
        run: &Run,
        reply: &Reply,
        wants_failure: bool,
    ) -> Result<Grade> {
        if let Some(name) = run.misses(job, reply) {
            return Ok(Grade::without_file(job.check, name));
        }
        let failure = Grade::fail(job.check, &run.finished.describe());
        // Running out of time, or printing without end, never passes.
        if !matches!(run.finished.ending, Ending::Exited(_)) {
            return Ok(failure);
        }
        let exit_code = run.exit_code();
        let complaints = run.complaints();
        let hidden = self.hidden_complaints(job).await?;
        let is_plain_result = matches!(exit_code, Some(0 | 1));
        if complaints.is_empty() && hidden.is_empty() && is_plain_result {
            let has_passed = (exit_code == Some(0)) != wants_failure;
            return Ok(if has_passed {
                Grade::pass(job.check)
            } else {
                failure
            });
        }

        let case_files = files_of(job.case)?;
        let authors = Authors::read(
            job.script,
            job.skill_dir,
            job.case,
            &case_files,
            &self.suite_files,
        );
        if let Some(fault) = self.checkers_fault(job, run, &authors, &hidden).await? {
            let reason = format!("{}\n{}", fault.explain(), failure.reason);
            return Ok(Grade::error(job.check, &reason));
        }
        if !wants_failure {
            return Ok(if exit_code == Some(0) {
                Grade::pass(job.check)
            } else {
                failure
            });
        }

        // With `not = true`, code under test that could not run has not shown anything.
        let mut all_complaints = complaints.iter().chain(&hidden);
        let did_not_run = all_complaints.any(|complaint| match complaint.missing {
            Missing::File => exit_code != Some(1) && authors.is_asked_of_model(complaint),
            Missing::Access => false,
            _ => !authors.is_optional(complaint),
        });
        if did_not_run || exit_code == Some(0) {
            return Ok(failure);
        }
        if exit_code == Some(1) {
            return Ok(Grade::pass(job.check));
        }
        // By custom 1 means "no" and other codes mean trouble. It is the checker's own trouble if
        // it has the same without the output.
        if self.runner.run_without_output(job).await?.exit_code() != exit_code {
            return Ok(failure);
        }
        let reason = format!(
            "with `not = true` the command must exit with 0 or 1; fix it\n{}",
            failure.reason
        );
        Ok(Grade::error(job.check, &reason))
    }

    /// What the checker itself lacks, if that can be shown without the model's output.
    async fn checkers_fault(
        &self,
        job: Job<'_>,
        run: &Run,
        authors: &Authors<'_>,
        hidden: &[Complaint],
    ) -> Result<Option<Complaint>> {
        let mut suspects = run.complaints();
        if suspects.is_empty() && run.exit_code() == Some(NOT_FOUND) {
            suspects.extend(authors.programs.iter().map(|name| Complaint {
                missing: Missing::Program,
                name: name.clone(),
            }));
        }
        suspects.extend_from_slice(hidden);
        suspects.retain(|suspect| {
            authors.is_checkers(suspect, run.exit_code()) && !authors.is_optional(suspect)
        });
        if suspects.is_empty() {
            return Ok(None);
        }
        let control = self.runner.run_without_output(job).await?;
        let confirmed = control.complaints();
        for suspect in suspects {
            if suspect.missing == Missing::Access && control.exit_code() != run.exit_code() {
                continue;
            }
            if confirmed.contains(&suspect) || hidden.contains(&suspect) {
                return Ok(Some(suspect));
            }
            // Without an output, the checker may have stopped before it got that far.
            if let Some(probe) = authors.probe_for(&suspect) {
                let probe = Job {
                    script: &probe,
                    ..job
                };
                if !self
                    .runner
                    .run_without_output(probe)
                    .await?
                    .finished
                    .succeeded()
                {
                    return Ok(Some(suspect));
                }
            }
        }
        Ok(None)
    }

    /// What a script would complain of if it did not hide its error messages. It is tried once.
    async fn hidden_complaints(&self, job: Job<'_>) -> Result<Vec<Complaint>> {
        let shown = script::with_errors_shown(job.script);
        if shown == job.script {
            return Ok(Vec::new());
        }
        let key = (job.script.to_owned(), job.skill_dir.to_owned());
        if let Some(known) = self.hidden_complaints.borrow().get(&key) {
            return Ok(known.clone());
        }
        let unhidden = Job {
            script: &shown,
            ..job
        };
        let mut complaints = self.runner.run_without_output(unhidden).await?.complaints();
        // These may be missing only because there was no output.
        complaints.retain(|complaint| !complaint.is_local());
        self.hidden_complaints
            .borrow_mut()
            .insert(key, complaints.clone());
        Ok(complaints)
    }
}

/// The pictures in `folder` that came with neither the case nor the reply.
fn new_pictures(folder: &Path, case: &Case, reply: &Reply) -> Vec<File> {
    let mut pictures = Vec::new();
    let entries = walkdir::WalkDir::new(folder)
        .max_depth(1)
        .sort_by_file_name();
    for entry in entries.into_iter().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_given = case.files.iter().any(|file| file.name == name)
            || reply.files.iter().any(|file| file.name == name);
        if is_given || !entry.file_type().is_file() {
            continue;
        }
        let bytes = file_io::read_bytes(entry.path(), MAX_PICTURE_MB).unwrap_or_default();
        let file = File { name, bytes };
        if file.image_type().is_some() {
            pictures.push(file);
        }
    }
    pictures
}
