//! Checks that run a program on the output, and the programs that render it for a judge.
//!
//! A checker that could not run says nothing about the output, so that is an error. It is told from
//! a failure in three steps. [`complaints`] reads what seems to be missing. [`blame`] sets aside
//! what the model or the skill should have brought. What is left must then be confirmed in a run
//! that holds nothing of the model's, whose code could have printed anything.

mod blame;
mod complaints;
mod script;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::graders::Graders;
use super::{Grade, bench::files_of};
use crate::model::{File, Reply};
use crate::process::sandbox::{Processes, Sandbox};
use crate::process::{self, Ending, Finished};
use crate::settings::CheckSettings;
use crate::suite::{Case, Check, Suite, variables};
use crate::{secrets, text};
use blame::{Authors, SuiteFiles};
use complaints::{Complaint, Missing, complaints_in};

const REPLY_FILE: &str = "output.txt";
const MAX_PICTURE_MB: u64 = 20;
/// The shell's exit code for a command that it did not find.
const NOT_FOUND: i32 = 127;

pub struct Commands {
    sandbox: Sandbox,
    /// More at once than there are cores would make them miss their time limits.
    cores: Semaphore,
    suite_files: SuiteFiles,
    /// The folders for `$SKILL_DIR` from which keys have been removed.
    masked_folders: RefCell<HashSet<PathBuf>>,
    /// For each script that hides its error messages, by its `$SKILL_DIR`: what they would say.
    hidden_complaints: RefCell<HashMap<(String, PathBuf), Vec<Complaint>>>,
}

/// One script of a check, for one case.
#[derive(Clone, Copy)]
struct Job<'a> {
    check: &'a Check,
    script: &'a str,
    case: &'a Case,
    skill_dir: &'a Path,
}

struct Run {
    finished: Finished,
    folder: TempDir,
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
            sandbox,
            cores: Semaphore::new(std::thread::available_parallelism().map_or(2, Into::into)),
            suite_files: SuiteFiles {
                graders: graders.files().keys().cloned().collect(),
                expected: Vec::from_iter(expected).join("\n"),
            },
            masked_folders: RefCell::default(),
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
        let run = self.run(job, reply).await?;
        self.grade_of(job, &run, check.spec.not).await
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
        let run = self.run(job, reply).await?;
        let grade = self.grade_of(job, &run, false).await?;
        if grade.passed != Some(true) {
            return Ok(Some(grade));
        }
        let made = new_pictures(run.folder.path(), case, reply);
        if made.is_empty() {
            return Ok(Some(
                job.graded(Some(false), "`render` left no PNG or JPEG"),
            ));
        }
        pictures.push((script, made));
        Ok(None)
    }

    async fn grade_of(&self, job: Job<'_>, run: &Run, wants_failure: bool) -> Result<Grade> {
        let failure = job.graded(Some(false), &run.finished.describe());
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
            return Ok(if has_passed { job.pass() } else { failure });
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
            return Ok(job.graded(None, &reason));
        }
        if !wants_failure {
            return Ok(if exit_code == Some(0) {
                job.pass()
            } else {
                failure
            });
        }

        // With `not = true`, code under test that could not run has not shown anything.
        let mut all_complaints = complaints.iter().chain(&hidden);
        let did_not_run = all_complaints.any(|complaint| match complaint.missing {
            Missing::File => exit_code != Some(1) && authors.is_asked_of_model(complaint),
            _ => !authors.is_optional(complaint),
        });
        if did_not_run || exit_code == Some(0) {
            return Ok(failure);
        }
        if exit_code == Some(1) {
            return Ok(job.pass());
        }
        // By custom 1 means "no" and other codes mean trouble. It is the checker's own trouble if
        // it has the same without the output.
        if self.run_without_output(job).await?.exit_code() != exit_code {
            return Ok(failure);
        }
        let reason = format!(
            "with `not = true` the command must exit with 0 or 1; fix it\n{}",
            failure.reason
        );
        Ok(job.graded(None, &reason))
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
        let confirmed = self.run_without_output(job).await?.complaints();
        for suspect in suspects {
            if confirmed.contains(&suspect) || hidden.contains(&suspect) {
                return Ok(Some(suspect));
            }
            // Without an output, the checker may have stopped before it got that far.
            if let Some(probe) = authors.probe_for(&suspect) {
                let probe = Job {
                    script: &probe,
                    ..job
                };
                if !self.run_without_output(probe).await?.finished.succeeded() {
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
        let mut complaints = self.run_without_output(unhidden).await?.complaints();
        // These may be missing only because there was no output.
        complaints.retain(|complaint| !complaint.is_local());
        self.hidden_complaints
            .borrow_mut()
            .insert(key, complaints.clone());
        Ok(complaints)
    }

    async fn run_without_output(&self, job: Job<'_>) -> Result<Run> {
        self.run(job, &Reply::default()).await
    }

    async fn run(&self, job: Job<'_>, reply: &Reply) -> Result<Run> {
        let _core = self.cores.acquire().await?;
        let folder = job.folder_with(reply)?;
        // An unconfined checker may need a key to reach a service, and can read any file anyway.
        if self.sandbox.is_confined() {
            let is_new = self
                .masked_folders
                .borrow_mut()
                .insert(job.skill_dir.into());
            if is_new {
                secrets::hide_in_folder(job.skill_dir)?;
            }
        }
        let names = if job.check.spec.literal {
            Vec::new()
        } else {
            variables::named_in(job.script)
        };
        let values: Vec<&str> = names
            .iter()
            .map(|name| job.case.variable(name).unwrap_or_default())
            .collect();
        // The script may pass a value on as an argument, which any process could otherwise see.
        let processes = if values.is_empty() {
            Processes::Visible
        } else {
            Processes::Hidden
        };
        let mut shell =
            self.sandbox
                .shell(script::LOADER, folder.path(), job.skill_dir, processes)?;
        shell.env("SKILL_DIR", job.skill_dir);
        let script = script::with_shell_variables(job.script, &names);
        let input = script::first_line(&script, &values) + &reply.text;
        let Check { origin, name, .. } = job.check;
        let mut finished = process::run(shell, &input, job.check.timeout())
            .await
            .with_context(|| format!("{origin}: cannot start the command of `{name}`"))?;
        for printed in [&mut finished.stdout, &mut finished.stderr] {
            rename_folder(printed, folder.path(), ".");
            rename_folder(printed, job.skill_dir, "$SKILL_DIR");
        }
        Ok(Run { finished, folder })
    }
}

impl Job<'_> {
    /// A fresh folder with the case's files, the reply, and the files that the model wrote.
    fn folder_with(&self, reply: &Reply) -> Result<TempDir> {
        let folder = TempDir::with_prefix("skillrace-")?;
        let mut files = files_of(self.case)?;
        files.push(File {
            name: REPLY_FILE.into(),
            bytes: reply.text.clone().into(),
        });
        if let Some(name) = &self.check.spec.file {
            files.push(File {
                name: self.check.fill(name, self.case).into(),
                bytes: code_in(&reply.text).into(),
            });
        }
        for file in files.iter().chain(&reply.files) {
            let is_inside = Path::new(&file.name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(
                is_inside,
                "{}: `{}` must be a relative path without `..`",
                self.check.origin,
                file.name
            );
            let path = folder.path().join(&file.name);
            text::write_file(&path, secrets::hide_in_bytes(&file.bytes))?;
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(folder)
    }

    fn pass(&self) -> Grade {
        self.graded(Some(true), "")
    }

    fn graded(&self, passed: Option<bool>, reason: &str) -> Grade {
        Grade {
            check: self.check.name.clone(),
            passed,
            reason: reason.to_owned(),
        }
    }
}

impl Run {
    /// `None` if it was ended by a signal or by a limit.
    fn exit_code(&self) -> Option<i32> {
        match self.finished.ending {
            Ending::Exited(status) => status.code(),
            Ending::TimedOut | Ending::Flooded => None,
        }
    }

    /// Stdout is read too, since `2>&1` is common.
    fn complaints(&self) -> Vec<Complaint> {
        let mut complaints = complaints_in(&self.finished.stderr);
        complaints.extend(complaints_in(&self.finished.stdout));
        complaints
    }
}

/// Temporary folders differ from run to run, and their names mean nothing to the reader.
fn rename_folder(printed: &mut String, folder: &Path, name: &str) {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    for path in [real.as_path(), folder] {
        *printed = printed.replace(&*path.to_string_lossy(), name);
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
        let bytes = text::read_bytes(entry.path(), MAX_PICTURE_MB).unwrap_or_default();
        let file = File { name, bytes };
        if file.image_type().is_some() {
            pictures.push(file);
        }
    }
    pictures
}

/// The longest code block, or the whole reply if it has none.
fn code_in(reply: &str) -> String {
    let mut blocks: Vec<String> = Vec::new();
    let mut is_inside = false;
    for event in Parser::new(reply) {
        match (event, blocks.last_mut()) {
            (Event::Start(Tag::CodeBlock(kind)), _) if kind.is_fenced() => {
                is_inside = true;
                blocks.push(String::new());
            }
            (Event::End(TagEnd::CodeBlock), _) => is_inside = false,
            (Event::Text(code), Some(block)) if is_inside => *block += &code,
            _ => {}
        }
    }
    blocks
        .into_iter()
        .max_by_key(String::len)
        .unwrap_or_else(|| format!("{reply}\n"))
}
