//! Confines model-written code: it writes only in its own folder, and reads no secrets.

#[cfg(target_os = "linux")]
mod linux;
mod readable;
mod rules;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
pub mod shell;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::process::Command;

use super::child;
use crate::file_io::MEGABYTE;
#[cfg(target_os = "linux")]
use linux::confined;
use rules::{Confined, Rules};
#[cfg(not(target_os = "linux"))]
use seatbelt::confined;

const MAX_FILE_BYTES: u64 = 256 * MEGABYTE;
const SHELL: &str = "/bin/sh";
const NO_MEANS: &str = "model-written code is about to run, and this system has no means to \
    confine it (Landlock or Seatbelt). To run it anyway, set `unconfined = true` under [checks] \
    in skillrace.toml";

/// Whether a command may read about processes in `/proc`. Browsers need to, but it shows the
/// arguments of every program that is running.
#[derive(Clone, Copy, PartialEq)]
pub enum Processes {
    Visible,
    Hidden,
}

/// For the commands of checks, which have no network either.
pub struct Sandbox {
    /// `None` if the user chose to run unconfined.
    readable: Option<Vec<PathBuf>>,
}

impl Sandbox {
    pub fn unconfined() -> Self {
        Self { readable: None }
    }

    /// Commands will be able to read the system, the toolchains on `PATH`, and `more`.
    pub fn new(more: impl Iterator<Item = PathBuf>) -> Result<Self> {
        let mut readable = readable::existing(more);
        readable.extend(readable::usual(&readable));
        let sandbox = Self {
            readable: Some(readable),
        };
        let temp = std::env::temp_dir();
        let trial = sandbox.shell("true", &temp, Path::new("/usr"), Processes::Hidden);
        trial.and_then(ensure_it_runs).context(NO_MEANS)?;
        Ok(sandbox)
    }

    pub fn is_confined(&self) -> bool {
        self.readable.is_some()
    }

    /// A shell that runs `script` with `dir` as its working folder and its home, and can also read
    /// `skill_dir`.
    pub fn shell(
        &self,
        script: &str,
        dir: &Path,
        skill_dir: &Path,
        processes: Processes,
    ) -> Result<Command> {
        let mut command = match &self.readable {
            Some(readable) => {
                let mut readable = readable.clone();
                readable.push(skill_dir.canonicalize()?);
                if processes == Processes::Visible {
                    readable.push("/proc".into());
                }
                let rules = Rules {
                    readable,
                    own_folder: dir.canonicalize()?,
                    kind: Confined::Check,
                };
                confined(Path::new(SHELL), &rules.own_folder, &rules)?
            }
            None => child::command(SHELL, dir),
        };
        command
            .args(["-c", script])
            .env("HOME", dir)
            .env("TMPDIR", dir)
            .env("RUSTUP_HOME", readable::rustup_home());
        let limit = Rlimit {
            current: Some(MAX_FILE_BYTES),
            maximum: Some(MAX_FILE_BYTES),
        };
        // SAFETY: one system call, which allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
        Ok(command)
    }
}

/// For a program that is a model, and may run scripts that another model wrote.
pub struct ModelSandbox {
    readable: Vec<PathBuf>,
    cut_out: Vec<PathBuf>,
    has_passed_trial: Cell<bool>,
}

impl ModelSandbox {
    /// It will be able to read what is `named`, and of the system and the toolchains all that is
    /// not `private`.
    pub fn new(named: &[PathBuf], private: &[PathBuf]) -> Self {
        let mut readable = readable::existing(named);
        let usual = readable::usual(&readable);
        let mut cut_out = readable::existing(private);
        cut_out.retain(|folder| usual.iter().any(|path| folder.starts_with(path)));
        for path in &usual {
            readable.extend(readable::around(path, &cut_out));
        }
        Self {
            readable,
            cut_out,
            has_passed_trial: Cell::new(false),
        }
    }

    /// The private folders that lie inside a system folder.
    pub fn cut_out(&self) -> &[PathBuf] {
        &self.cut_out
    }

    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// A command that starts in `dir`, writes only in `own_folder`, and has the network. It can
    /// read `more` too.
    pub fn command(
        &self,
        program: &Path,
        dir: &Path,
        own_folder: &Path,
        more: &[PathBuf],
    ) -> Result<Command> {
        let mut readable = self.readable.clone();
        readable.extend(readable::existing(more));
        readable.extend(readable::existing(readable::FOR_THE_NETWORK));
        // Runtimes read about themselves there. Other processes' variables and files stay closed.
        readable.push("/proc".into());
        let rules = Rules {
            readable,
            own_folder: own_folder.to_owned(),
            kind: Confined::Model,
        };
        if !self.has_passed_trial.get() {
            let mut trial = confined(Path::new(SHELL), dir, &rules).context(NO_MEANS)?;
            trial.args(["-c", "true"]);
            ensure_it_runs(trial).context(NO_MEANS)?;
            self.has_passed_trial.set(true);
        }
        let mut command = confined(program, dir, &rules).context(NO_MEANS)?;
        command.env("RUSTUP_HOME", readable::rustup_home());
        Ok(command)
    }
}

/// A sandbox that cannot start, as inside another one, fails every command. Unless that is found
/// out beforehand, it is taken for the model's failure.
fn ensure_it_runs(mut trial: Command) -> Result<()> {
    let output = trial.as_std_mut().output()?;
    ensure!(
        output.status.success(),
        "a command that does nothing ended with {} in the sandbox: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_that_fails_is_an_error_with_what_it_printed() {
        let mut trial = child::command(SHELL, Path::new("/"));
        trial.args(["-c", "echo 'sandbox_apply: not permitted' >&2; exit 71"]);
        let error = ensure_it_runs(trial).unwrap_err().to_string();
        assert!(
            error.ends_with("71 in the sandbox: sandbox_apply: not permitted"),
            "{error}"
        );
    }
}
