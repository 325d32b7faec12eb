//! Checks that run a program on the output, and the programs that render it for a judge.

use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::graders::Graders;
use super::{Grade, bench::files_of};
use crate::model::{File, Reply};
use crate::process::{self, Ending, Finished, sandbox::Sandbox};
use crate::settings::CheckSettings;
use crate::suite::{Case, Check, Suite, variables};
use crate::text;

const REPLY_FILE: &str = "output.txt";

pub struct Commands {
    sandbox: Sandbox,
    /// More at once than there are cores would make them miss their time limits.
    cores: Semaphore,
}

impl Commands {
    pub fn new(suite: &Suite, graders: &Graders, settings: &CheckSettings) -> Result<Self> {
        let sandbox = if suite.runs_programs() && !settings.unconfined {
            Sandbox::new(graders.packages().chain(&settings.readable).cloned())?
        } else {
            Sandbox::unconfined()
        };
        Ok(Self {
            sandbox,
            cores: Semaphore::new(std::thread::available_parallelism().map_or(2, Into::into)),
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
        Ok(grade_of(
            check,
            &self.run(check, script, case, reply, skill_dir).await?.0,
            check.spec.not,
        ))
    }

    /// Adds the check's pictures to `pictures`, once for each script. Returns a grade if there are none to be had.
    pub async fn render<'a>(
        &self,
        check: &'a Check,
        case: &Case,
        reply: &Reply,
        skill_dir: &Path,
        pictures: &mut Vec<(&'a str, Vec<File>)>,
    ) -> Result<Option<Grade>> {
        let Some(script) = check
            .spec
            .render
            .as_deref()
            .filter(|script| pictures.iter().all(|done| done.0 != *script))
        else {
            return Ok(None);
        };
        let (finished, folder) = self.run(check, script, case, reply, skill_dir).await?;
        if !finished.succeeded() {
            return Ok(Some(grade_of(check, &finished, false)));
        }
        let entries = walkdir::WalkDir::new(folder.path())
            .max_depth(1)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let files = entries.filter_map(|entry| {
            Some(File {
                name: entry.file_name().to_string_lossy().into(),
                bytes: text::read_bytes(entry.path(), 20).ok()?,
            })
        });
        let is_given = |name: &str| {
            case.files.iter().any(|file| file.name == name)
                || reply.files.iter().any(|file| file.name == name)
        };
        let made: Vec<File> = files
            .filter(|file| file.image_type().is_some() && !is_given(&file.name))
            .collect();
        let failure = made.is_empty().then(|| Grade {
            check: check.name.clone(),
            passed: Some(false),
            reason: "`render` left no PNG or JPEG".into(),
        });
        pictures.extend(failure.is_none().then_some((script, made)));
        Ok(failure)
    }

    async fn run(
        &self,
        check: &Check,
        script: &str,
        case: &Case,
        reply: &Reply,
        skill_dir: &Path,
    ) -> Result<(Finished, TempDir)> {
        let _core = self.cores.acquire().await?;
        let folder = tempfile::Builder::new().prefix("skillrace-").tempdir()?;
        let mut files = files_of(case)?;
        files.push(File {
            name: REPLY_FILE.into(),
            bytes: reply.text.clone().into(),
        });
        files.extend(check.spec.file.as_ref().map(|name| File {
            name: check.fill(name, case).into(),
            bytes: code_in(&reply.text).into(),
        }));
        for file in files.iter().chain(&reply.files) {
            let is_inside = Path::new(&file.name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(
                is_inside,
                "{}: `{}` must be a relative path without `..`",
                check.origin,
                file.name
            );
            text::write_file(&folder.path().join(&file.name), &file.bytes)?;
            fs::set_permissions(
                folder.path().join(&file.name),
                std::os::unix::fs::PermissionsExt::from_mode(0o700),
            )?;
        }
        let names = if check.spec.literal {
            Vec::new()
        } else {
            variables::named_in(script)
        };
        let mut shell = self.sandbox.shell(
            &with_shell_variables(script, &names),
            folder.path(),
            skill_dir,
        )?;
        shell.env("SKILL_DIR", skill_dir);
        shell.envs(names.iter().enumerate().map(|(number, name)| {
            (
                format!("CASE_{number}"),
                case.variable(name).unwrap_or_default(),
            )
        }));
        let finished = process::run(shell, &reply.text, check.timeout()).await;
        Ok((
            finished.with_context(|| {
                format!(
                    "{}: cannot start the command of `{}`",
                    check.origin, check.name
                )
            })?,
            folder,
        ))
    }
}

/// A checker that did not run says nothing about the output, and running out of time never passes.
fn grade_of(check: &Check, finished: &Finished, wants_failure: bool) -> Grade {
    // A program in the working folder is one that the model should have written.
    let lacks_program = finished.stderr.lines().any(|line| {
        line.starts_with("/bin/sh:")
            && !line.contains(" ./")
            && (line.ends_with("not found") || line.ends_with("No such file or directory"))
    });
    let passed = match finished.ending {
        Ending::TimedOut | Ending::Flooded => Some(false),
        Ending::Exited(status) if status.success() => Some(!wants_failure),
        Ending::Exited(_) if lacks_program => None,
        // By custom 1 means "no", and other codes mean trouble.
        Ending::Exited(status) if wants_failure => (status.code() == Some(1)).then_some(true),
        Ending::Exited(_) => Some(false),
    };
    Grade {
        check: check.name.clone(),
        passed,
        reason: if passed == Some(true) {
            String::new()
        } else {
            finished.describe()
        },
    }
}

/// The longest code block, or the whole reply if it has none.
fn code_in(reply: &str) -> String {
    let (mut blocks, mut is_inside) = (Vec::<String>::new(), false);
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

/// Each `{{name}}` becomes a shell variable, quoted to suit where it stands, so its value is never read as code.
fn with_shell_variables(script: &str, names: &[&str]) -> String {
    if names.is_empty() {
        return script.to_owned();
    }
    let marked = variables::replace(script, |name| {
        format!(
            "\0{}\0",
            names
                .iter()
                .position(|known| *known == name)
                .unwrap_or_default()
        )
    });
    let (mut result, mut quote) = (String::new(), None);
    for (index, part) in marked.split('\0').enumerate() {
        if index % 2 == 1 {
            let (open, close) = quote.map_or(("\"", "\""), |quote| {
                if quote == '"' {
                    ("", "")
                } else {
                    ("'\"", "\"'")
                }
            });
            result += &format!("{open}${{CASE_{part}}}{close}");
            continue;
        }
        let (mut characters, mut starts_word) = (part.chars(), index == 0);
        while let Some(character) = characters.next() {
            let is_comment = character == '#' && starts_word;
            starts_word = character.is_whitespace() || is_comment;
            match (character, quote) {
                (_, None) if is_comment => drop(characters.find(|&next| next == '\n')),
                ('\\', None | Some('"')) => drop(characters.next()),
                ('"' | '\'', None) => quote = Some(character),
                _ if quote == Some(character) => quote = None,
                _ => {}
            }
        }
        result += part;
    }
    result
}
