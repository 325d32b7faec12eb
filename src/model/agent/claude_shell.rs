//! Lets Claude Code run any command, where each can be confined.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;
use tokio::process::Command;

use super::confinement;
use super::folder::Folder;
use super::program::Launch;
use crate::process::sandbox::shell::Plan;
use crate::settings::Settings;

pub struct Shell {
    settings: Settings,
    /// Tried out for the first case. `None` if this system has no means.
    plan: OnceCell<Option<Plan>>,
}

impl Shell {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            plan: OnceCell::new(),
        }
    }

    /// Where it does nothing, commands need approval, and so are denied.
    pub fn allow_if_confined(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        let is_proposal = launch
            .request
            .task
            .as_ref()
            .is_some_and(|task| task.is_proposal);
        if !is_proposal && grants_a_shell(&self.settings.agents.claude_args) {
            return Ok(());
        }
        // Seatbelt cannot be entered twice, and the whole program is inside it already.
        if launch.sandbox.is_some() && !cfg!(target_os = "linux") {
            command.args(["--allowedTools", "Bash"]);
            return Ok(());
        }
        if let Some(plan) = self.plan.get_or_init(|| self.working_plan()) {
            route_commands(command, plan.clone(), launch.folder)?;
            command.args(["--allowedTools", "Bash"]);
        }
        Ok(())
    }

    fn working_plan(&self) -> Option<Plan> {
        let warn = |error: &anyhow::Error| {
            tracing::warn!(
                "warning: Claude Code's commands cannot be confined here ({error:#}), so those \
                 that need approval are denied. To allow some unconfined, see `claude_args`"
            );
        };
        self.tried_plan().inspect_err(warn).ok()
    }

    fn tried_plan(&self) -> Result<Plan> {
        let bash = which::which("bash").map_err(|_| anyhow::anyhow!("there is no bash"))?;
        let plan = Plan {
            bash: std::path::absolute(bash)?,
            readable: confinement::for_commands(&self.settings)
                .readable()
                .to_vec(),
            own_folder: PathBuf::new(),
            home: PathBuf::new(),
            variables: self.settings.agents.env.clone(),
        };
        plan.try_out()?;
        Ok(plan)
    }
}

fn route_commands(command: &mut Command, mut plan: Plan, folder: &Folder) -> Result<()> {
    // With the folder above it, a command could swap the working folder for a link.
    plan.own_folder = folder.work.clone();
    plan.home = folder.work.join(".claude/home");
    plan.readable.extend(folder.skills.iter().cloned());
    command.env("CLAUDE_CODE_SHELL_PREFIX", plan.install(&folder.setup)?);
    command.env("CLAUDE_CODE_SHELL", &plan.bash);
    // It has each command note its last working folder there.
    command.env("CLAUDE_CODE_TMPDIR", &plan.home);
    // It would otherwise do the work of `cat` and the like by itself, unconfined.
    command.env("CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS", "1");
    // Its own git must not obey the hooks and filters that a command can put in the repository.
    command.env("GIT_DIR", folder.setup.join("no-repository"));
    command.args(["--disallowedTools", "EnterWorktree"]);
    Ok(())
}

/// Whether the user's arguments say which commands may run. Those then run as the user would.
fn grants_a_shell(arguments: &[String]) -> bool {
    let mut flag = "";
    for argument in arguments {
        if argument.starts_with("--") {
            flag = argument.split('=').next().unwrap_or_default();
        }
        let grants = match flag {
            "--allowedTools" | "--allowed-tools" => argument.contains("Bash"),
            "--permission-mode" | "--dangerously-skip-permissions" => true,
            _ => false,
        };
        if grants {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_grant_of_the_shell_takes_the_place_of_the_confined_one() {
        let grants = |line| grants_a_shell(&shlex::split(line).unwrap());
        assert!(grants("--allowedTools WebFetch 'Bash(python3 *)'"));
        assert!(grants("--allowed-tools=Bash"));
        assert!(grants("--permission-mode bypassPermissions"));
        assert!(!grants(
            "--allowedTools WebFetch --disallowedTools 'Bash(rm *)'"
        ));
        assert!(!grants("--max-turns 5"));
    }
}
