//! Runs one script of a check on one output, in a fresh folder.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::complaints::{Complaint, complaints_in};
use super::script;
use crate::eval::rollout::files_of;
use crate::file_io;
use crate::model::{File, Reply};
use crate::process::sandbox::{Processes, Sandbox};
use crate::process::{self, Ending, Finished};
use crate::secrets;
use crate::suite::{Case, Check, variables};

const REPLY_FILE: &str = "output.txt";

pub struct Runner {
    sandbox: Sandbox,
    /// More at once than there are cores would make them miss their time limits.
    cores: Semaphore,
    /// The folders for `$SKILL_DIR` from which keys have been removed.
    masked_folders: RefCell<HashSet<PathBuf>>,
}

/// One script of a check, for one case.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub check: &'a Check,
    pub script: &'a str,
    pub case: &'a Case,
    pub skill_dir: &'a Path,
}

pub struct Run {
    pub finished: Finished,
    pub folder: TempDir,
}

impl Runner {
    pub fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            cores: Semaphore::new(std::thread::available_parallelism().map_or(2, Into::into)),
            masked_folders: RefCell::default(),
        }
    }

    pub async fn run_without_output(&self, job: Job<'_>) -> Result<Run> {
        self.run(job, &Reply::default()).await
    }

    pub async fn run(&self, job: Job<'_>, reply: &Reply) -> Result<Run> {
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
    /// A fresh folder with the reply, and the case's files as the model left them.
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
        // A file that was not kept is absent too: its older contents would be graded as the new.
        let transcript = &reply.transcript;
        for gone in transcript.deleted().chain(transcript.not_kept()) {
            files.retain(|file| Path::new(file.name.trim_start_matches("./")) != gone);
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
            file_io::write_file(&path, secrets::hide_in_bytes(&file.bytes))?;
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(folder)
    }
}

impl Run {
    /// `None` if it was ended by a signal or by a limit.
    pub fn exit_code(&self) -> Option<i32> {
        match self.finished.ending {
            Ending::Exited(status) => status.code(),
            Ending::TimedOut | Ending::Flooded => None,
        }
    }

    /// A file that is missing only because its contents were not kept, and that the script names
    /// or complains of.
    pub fn misses<'a>(&self, job: Job<'_>, reply: &'a Reply) -> Option<&'a str> {
        let script = job.check.fill(job.script, job.case);
        let texts = [&*script, &self.finished.stdout, &self.finished.stderr];
        reply.transcript.not_kept().find(|path| {
            let name = path.rsplit('/').next().unwrap_or(path);
            texts.iter().any(|text| text.contains(name))
        })
    }

    /// Stdout is read too, since `2>&1` is common.
    pub fn complaints(&self) -> Vec<Complaint> {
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
