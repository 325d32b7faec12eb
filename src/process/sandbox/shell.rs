//! A confined shell that another program can start, as a stand-in for its own.
//!
//! It is a script that starts a second copy of this program, which confines itself by a plan and
//! then becomes `bash`. So an agent keeps its login and its network, and its commands get neither.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::rules::{Confined, Rules};
use super::{confined, readable};
use crate::process::{child, family, helper};

/// The first argument of the second copy. The second is the plan's file.
pub const ARGUMENT: &str = "--as-shell";
const COMMAND_VARIABLE: &str = "SKILLRACE_SHELL_COMMAND";
/// How a shell says that it could not run a command.
const CANNOT_RUN: i32 = 126;

/// What the shell's commands may do. They have no sockets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub bash: PathBuf,
    pub readable: Vec<PathBuf>,
    /// The one folder in which they may write.
    pub own_folder: PathBuf,
    /// Their `HOME` and their `TMPDIR`, somewhere in that folder.
    pub home: PathBuf,
    /// The names of the variables that they see, beyond `PATH` and the locale.
    pub variables: Vec<String>,
}

impl Plan {
    /// Writes the shell into `folder`, which must lie outside [`Self::own_folder`], and returns its
    /// path. It takes one argument, the command.
    pub fn install(&self, folder: &Path) -> Result<PathBuf> {
        fs::create_dir_all(&self.home)?;
        let plan = folder.join("shell.json");
        fs::write(&plan, serde_json::to_vec(self)?)?;
        let program = quoted(&std::env::current_exe()?)?;
        let plan = quoted(&plan)?;
        let rustup_home = quoted(&readable::rustup_home())?;
        let script = format!(
            "#!/bin/sh\nexport RUSTUP_HOME={rustup_home} {COMMAND_VARIABLE}=\"$1\"\n\
             exec {program} {ARGUMENT} {plan}\n"
        );
        let shell = folder.join("shell");
        fs::write(&shell, script)?;
        fs::set_permissions(&shell, Permissions::from_mode(0o700))?;
        Ok(shell)
    }

    /// Runs an empty command in such a shell, to learn whether this system can.
    pub fn try_out(&self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let own_folder = folder.path().canonicalize()?.join("own");
        let trial = Self {
            home: own_folder.clone(),
            own_folder,
            ..self.clone()
        };
        let shell = trial.install(folder.path())?;
        let mut command = child::command(shell, &trial.own_folder).into_std();
        let output = command.arg("true").output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim());
        Ok(())
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

/// The second copy's whole life.
pub fn serve(plan: &Path) -> ! {
    let Err(error) = become_bash(plan);
    eprintln!("skillrace cannot confine this command: {error:#}");
    std::process::exit(CANNOT_RUN)
}

fn become_bash(plan: &Path) -> Result<Infallible> {
    let plan: Plan = serde_json::from_slice(&fs::read(plan)?)?;
    let line = std::env::var_os(COMMAND_VARIABLE).context("there is no command")?;
    let rules = Rules {
        readable: plan.readable,
        own_folder: plan.own_folder,
        kind: Confined::Check,
    };
    let mut command = confined(&plan.bash, Path::new("."), &rules)?;
    child::pass_variables(&mut command, |name| {
        [family::MARK_VARIABLE, "RUSTUP_HOME"].contains(&name)
            || plan.variables.iter().any(|wanted| wanted == name)
    });
    command.env("HOME", &plan.home);
    command.env("TMPDIR", &plan.home);
    command.arg("-c").arg(line);
    helper::heed_requests_to_end();
    Err(command.into_std().exec().into())
}
