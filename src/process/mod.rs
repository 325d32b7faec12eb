//! Child programs: with only the environment that they are given, a time limit, and no survivors.

pub mod sandbox;

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::text;

const MOST_OUTPUT_BYTES: u64 = 16 * text::MEGABYTE;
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

/// Locks a file or folder for as long as it stays open, however the process ends. `None` if another process has it.
pub fn lock(file: File) -> Option<File> {
    (!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then_some(file)
}

pub fn pass_variables(command: &mut Command, is_wanted: impl Fn(&str) -> bool) {
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_wanted)));
}

/// Runs to the end, or to the time limit. Either way, and if this future is dropped, all that it started is killed.
pub async fn run(mut command: Command, input: &str, limit: Duration) -> io::Result<Finished> {
    let mark = format!("{:016x}", rand::random::<u64>());
    command
        .env("SKILLRACE_CHILD", &mark)
        .process_group(0)
        .kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let family = Family {
        leader: child.id().and_then(|id| Pid::from_raw(id as i32)),
        mark,
    };
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut printed, mut complained) = (Vec::new(), Vec::new());
    let feed = async {
        // A program may well exit without reading its input.
        if let Some(mut stdin) = stdin {
            stdin.write_all(input.as_bytes()).await.ok();
        }
        Ok(())
    };
    // Whatever it left in the background would hold the pipes open.
    let wait = async { child.wait().await.inspect(|_| drop(family)) };
    let all = async {
        tokio::try_join!(
            wait,
            feed,
            collect(stdout, &mut printed),
            collect(stderr, &mut complained)
        )
    };
    let ending = match tokio::time::timeout(limit, all).await {
        Ok(Ok((status, ..))) => Ending::Exited(status),
        Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => Ending::Flooded,
        Ok(Err(error)) => return Err(error),
        Err(_) => Ending::TimedOut,
    };
    Ok(Finished {
        ending,
        stdout: String::from_utf8_lossy(&printed).into(),
        stderr: String::from_utf8_lossy(&complained).into(),
    })
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut pipe = pipe
        .ok_or(io::ErrorKind::BrokenPipe)?
        .take(MOST_OUTPUT_BYTES);
    while pipe.read_buf(bytes).await? > 0 {}
    if pipe.limit() == 0 {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        Ok(())
    }
}

/// A child and its descendants. Those that left its process group are known by a mark in their environment.
struct Family {
    leader: Option<Pid>,
    mark: String,
}

impl Drop for Family {
    fn drop(&mut self) {
        self.leader
            .map(|leader| kill_process_group(leader, Signal::KILL));
        for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = process
                .file_name()
                .to_str()
                .and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            let entry = format!("SKILLRACE_CHILD={}", self.mark);
            let variables = std::fs::read(process.path().join("environ")).unwrap_or_default();
            if variables
                .split(|&byte| byte == 0)
                .any(|variable| variable == entry.as_bytes())
            {
                kill_process(pid, Signal::KILL).ok();
            }
        }
    }
}
