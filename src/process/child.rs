//! Runs a program with only the environment that it is given, a time limit, and no survivors.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};

use super::watcher::{self, Watched};
use super::{clock, family};
use crate::{file_io, secrets, text};

const MAX_OUTPUT_BYTES: u64 = 16 * file_io::MEGABYTE;
const HARMLESS_VARIABLES: [&str; 5] = ["PATH", "LANG", "LC_ALL", "TZ", "TERM"];

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Flooded,
}

pub struct Finished {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }

    /// How it ended, and the gist of what it printed.
    pub fn describe(&self) -> String {
        let ending = match self.ending {
            Ending::Exited(status) => status.to_string(),
            Ending::TimedOut => "it ran out of time".into(),
            Ending::Flooded => "it printed more than 16 MB".into(),
        };
        let printed = format!(
            "{}\n{}",
            text::clip(self.stdout.trim(), 400),
            text::clip(self.stderr.trim(), 600)
        );
        format!("{ending}\n{}", printed.trim()).trim().to_owned()
    }
}

/// A command that starts in `dir` and inherits no variable that could hold a secret.
pub fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear();
    pass_variables(&mut command, |name| HARMLESS_VARIABLES.contains(&name));
    command
}

pub fn pass_variables(command: &mut Command, is_wanted: impl Fn(&str) -> bool) {
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_wanted)));
}

/// Runs to the end, or to the time limit. Either way, and if this future is dropped, all that it
/// started is killed. Known keys are hidden in its input and in what it prints.
pub async fn run(command: Command, input: &str, limit: Duration) -> io::Result<Finished> {
    let Started { mut child, family } = start(command)?;

    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let feeding = feed(child.stdin.take(), input);
    let reading_stdout = collect(child.stdout.take(), &mut stdout);
    let reading_stderr = collect(child.stderr.take(), &mut stderr);
    let waiting = async {
        let status = child.wait().await;
        // Whatever it left in the background would hold the pipes open.
        drop(family);
        status
    };
    let all = async { tokio::try_join!(waiting, feeding, reading_stdout, reading_stderr) };
    let ending = match clock::timeout(limit, all).await {
        Some(Ok((status, ..))) => Ending::Exited(status),
        Some(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => Ending::Flooded,
        Some(Err(error)) => return Err(error),
        None => Ending::TimedOut,
    };
    Ok(Finished {
        ending,
        stdout: String::from_utf8_lossy(&secrets::hide_in_bytes(&stdout)).into(),
        stderr: String::from_utf8_lossy(&secrets::hide_in_bytes(&stderr)).into(),
    })
}

/// For a server that would end with its input: reads its lines until `answer_in` finds the answer,
/// and then kills it. `None` if no answer comes in time.
pub async fn ask<T>(
    command: Command,
    input: &str,
    answer_in: impl Fn(&str) -> Option<T>,
    limit: Duration,
) -> Option<T> {
    let mut started = start(command).ok()?;
    let mut stdin = started.child.stdin.take()?;
    let stdout = started.child.stdout.take()?.take(MAX_OUTPUT_BYTES);
    let asking = async {
        stdin.write_all(input.as_bytes()).await.ok()?;
        let mut lines = BufReader::new(stdout).lines();
        loop {
            if let Some(answer) = answer_in(&lines.next_line().await.ok()??) {
                return Some(answer);
            }
        }
    };
    clock::timeout(limit, asking).await?
}

/// Dropping it kills the program, and all that it started.
struct Started {
    child: Child,
    family: Option<Watched>,
}

fn start(mut command: Command) -> io::Result<Started> {
    let mark = watcher::new_mark();
    let child = command
        .env(family::MARK_VARIABLE, &mark)
        .process_group(0)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let family = child.id().map(|id| Watched::new(id as i32, mark));
    Ok(Started { child, family })
}

async fn feed(pipe: Option<ChildStdin>, input: &str) -> io::Result<()> {
    if let Some(mut pipe) = pipe {
        // A program may well exit without reading its input.
        pipe.write_all(secrets::hide(input).as_bytes()).await.ok();
    }
    Ok(())
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut pipe = pipe
        .ok_or(io::ErrorKind::BrokenPipe)?
        .take(MAX_OUTPUT_BYTES);
    while pipe.read_buf(bytes).await? > 0 {}
    if pipe.limit() == 0 {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        Ok(())
    }
}
