//! Runs a program for each call.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::process::Command;

use super::claude::Claude;
use super::claude_events::STOPPED_AT_ALLOWANCE;
use super::codex::Codex;
use super::command::CommandLine;
use super::folder::Folder;
use super::meter::{Billing, Meter};
use super::program::{Launch, Program, USER_VARIABLES};
use super::skill_copy::SpareCopies;
use super::{changes, confinement};
use crate::model::backend::{Backend, FailedAttempt, Fault};
use crate::model::price::{Price, no_price};
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::model::transcript::Event;
use crate::process::sandbox::ModelSandbox;
use crate::process::{self, Ending, Finished};
use crate::settings::ProgramKind;
use crate::settings::Settings;

const DEFAULT_ALLOWANCE_USD: f64 = 0.5;

pub struct ProgramBackend {
    kind: ProgramKind,
    program: Box<dyn Program>,
    executable: PathBuf,
    meter: Meter,
    settings: Settings,
    sampling: Sampling,
    /// Made for the first call that needs it.
    sandbox: OnceCell<ModelSandbox>,
    spare_copies: SpareCopies,
}

impl ProgramBackend {
    /// `stated_cap` is the output cap if the user set one: the default is too low for an agent.
    /// All roles share `claude_is_free`, which stays false until a call has shown a subscription.
    pub fn new(
        kind: ProgramKind,
        name: &str,
        mut price: Option<Price>,
        settings: &Settings,
        sampling: Sampling,
        stated_cap: Option<u32>,
        claude_is_free: &Rc<Cell<bool>>,
    ) -> Result<Self> {
        let (_, rest) = name.split_once(':').unwrap_or_default();
        let agents = &settings.agents;
        let executable;
        let is_free;
        let program: Box<dyn Program> = match kind {
            ProgramKind::ClaudeCode => {
                executable = find("claude")?;
                is_free = claude_is_free.clone();
                Box::new(Claude::new(rest, settings, stated_cap)?)
            }
            ProgramKind::Codex => {
                executable = find("codex")?;
                let mut codex = Codex::new(&executable, rest, settings, stated_cap)?;
                let is_on_a_plan = price.is_none() && codex.is_logged_in_with_chatgpt();
                price = price.or_else(|| Price::bundled("openai", codex.model_to_price()));
                if is_on_a_plan {
                    codex.count_on_the_plan();
                } else {
                    ensure!(price.is_some(), no_price(name));
                }
                let costs_nothing = is_on_a_plan || price.as_ref().is_some_and(Price::is_free);
                is_free = Rc::new(Cell::new(costs_nothing));
                Box::new(codex)
            }
            ProgramKind::Command => {
                let effort = settings.reasoning_effort.clone();
                let line = CommandLine::parse(rest, settings.dir_of(name), sampling, effort)?;
                executable = find(&line.program)?;
                is_free = Rc::new(Cell::new(price.is_none() && agents.allowance_usd.is_none()));
                Box::new(line)
            }
        };
        Ok(Self {
            kind,
            program,
            executable,
            meter: Meter::new(price, allowance_usd(settings), is_free),
            settings: settings.clone(),
            sampling,
            sandbox: OnceCell::new(),
            spare_copies: SpareCopies::default(),
        })
    }

    /// One settings file often serves a chat model too, so what does not apply is no error.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.program.warnings();
        if self.temperature() != self.sampling.temperature {
            warnings.push("`temperature` does not apply to Claude Code or Codex".into());
        }
        warnings
    }

    fn sandbox_for(&self, request: &Request) -> Option<&ModelSandbox> {
        let task = request.task.as_ref()?;
        // Claude Code needs none as a proposer: its tools and its shell keep to its folder as it is.
        let is_needed =
            task.has_untrusted_scripts || task.is_proposal && self.kind == ProgramKind::Codex;
        if !is_needed || self.settings.checks.unconfined {
            return None;
        }
        let arguments = self.program.users_arguments();
        Some(
            self.sandbox
                .get_or_init(|| confinement::sandbox(&self.executable, arguments, &self.settings)),
        )
    }

    fn command(&self, launch: &Launch) -> Result<Command> {
        let folder = launch.folder;
        let mut command = match launch.sandbox {
            Some(sandbox) if !self.program.confines_itself() => {
                let mut needed = self.program.needed_files();
                needed.push(folder.setup.clone());
                sandbox.command(&self.executable, &folder.work, &folder.root, &needed)?
            }
            _ => process::command(&self.executable, &folder.work),
        };
        process::pass_variables(&mut command, |name| self.may_see(name));
        if launch.sandbox.is_some() {
            command.env("TMPDIR", folder.make_aside("tmp")?);
            if !self.program.confines_itself() {
                command.env("HOME", folder.make_aside("home")?);
                command.env_remove("XDG_CONFIG_HOME");
            }
        }
        Ok(command)
    }

    fn may_see(&self, variable: &str) -> bool {
        let own = self.program.own_variables();
        USER_VARIABLES.contains(&variable)
            || own.iter().any(|start| variable.starts_with(start))
            || self.settings.agents.env.iter().any(|name| name == variable)
    }

    /// The outer error says why the program could not be started.
    async fn run(&self, request: &Request) -> Result<Result<Reply, FailedAttempt>> {
        let allowance_usd = self.meter.allowance_usd();
        let mut folder = Folder::prepare(request, self.program.layout())?;
        let launch = Launch {
            request,
            folder: &folder,
            sandbox: self.sandbox_for(request),
            allowance_usd,
        };
        let mut command = self.command(&launch)?;
        let input = self.program.prepare(&mut command, &launch)?;
        folder.hide_keys()?;
        let copies = folder.install_skills(request, &self.spare_copies)?;
        let finished = process::run(command, &input, self.sampling.timeout)
            .await
            .with_context(|| format!("cannot start {}", self.executable.display()))?;
        for copy in copies {
            self.spare_copies.take_back(copy);
        }
        let mut attempt = self.read(&finished, request);
        let billing = self.program.billing(&finished).await;
        let was_expected_free = allowance_usd.is_none();
        self.meter.charge(&mut attempt, billing, was_expected_free);
        let Ok(reply) = &mut attempt else {
            return Ok(attempt);
        };
        // Until a call has shown a subscription, calls are capped as if they cost money.
        let was_capped_in_vain =
            !was_expected_free && billing == Billing::Flat && self.meter.allowance_usd().is_none();
        if was_capped_in_vain && reply.transcript.stop_cause() == Some(STOPPED_AT_ALLOWANCE) {
            let cause = "the allowance stopped a call that a subscription covers";
            return Ok(Err(FailedAttempt::free(Fault::Adjusted, cause)));
        }
        changes::collect(&folder, reply);
        Ok(attempt)
    }

    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, FailedAttempt> {
        match finished.ending {
            Ending::Exited(_) => self.program.read(finished, request),
            Ending::TimedOut => Err(FailedAttempt::of_unknown_cost(
                Fault::Rejected,
                "it did not finish within the `timeout`",
            )),
            Ending::Flooded => {
                let mut reply = Reply {
                    is_cut_off: true,
                    ..Reply::default()
                };
                let cause = "the answer was cut off, because the program printed too much".into();
                reply.transcript.push(Event::Stopped { cause });
                Ok(reply)
            }
        }
    }
}

fn allowance_usd(settings: &Settings) -> f64 {
    let stated = settings.agents.allowance_usd;
    stated.map_or(DEFAULT_ALLOWANCE_USD, |allowance| allowance.0)
}

fn find(program: &str) -> Result<PathBuf> {
    let found = which::which(program).ok().with_context(|| {
        format!(
            "there is no program `{program}`; install it, put it on PATH, or make it executable"
        )
    })?;
    Ok(std::path::absolute(found)?)
}

#[async_trait(?Send)]
impl Backend for ProgramBackend {
    async fn send(&self, request: &Request) -> Result<Reply, FailedAttempt> {
        self.run(request)
            .await
            .map_err(|error| FailedAttempt::free(Fault::Fatal, format!("{error:#}")))?
    }

    fn worst_usd(&self, _: &Request) -> f64 {
        self.meter.worst_usd()
    }

    /// The meter has put the charge there.
    fn usd(&self, usage: &Usage) -> Option<f64> {
        usage.reported_usd
    }

    fn temperature(&self) -> Option<f64> {
        // Neither agent has a setting for it.
        if self.kind.is_agent() {
            return None;
        }
        self.sampling.temperature
    }

    fn runs_tasks(&self) -> bool {
        true
    }

    fn is_agent(&self) -> bool {
        self.kind.is_agent()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;
    use std::net::TcpListener;
    use std::os::unix::net::UnixListener;
    use std::time::Duration;

    use super::*;
    use crate::model::task::Task;

    /// What `script` prints as a `command:` model. `$1` is a folder of the user's, with a suite.
    async fn printed(script: &str, mut settings: Settings, has_untrusted_scripts: bool) -> String {
        let project = tempfile::tempdir().unwrap();
        let dir = project.path().display();
        fs::write(project.path().join("agent.sh"), script).unwrap();
        fs::write(project.path().join("suite.toml"), "answers").unwrap();
        let _service = UnixListener::bind(project.path().join("service")).unwrap();
        for path in &mut settings.checks.readable {
            *path = project.path().join(&path);
        }
        let name = format!("command:bash {dir}/agent.sh {dir}");
        let sampling = Sampling {
            max_tokens: 100,
            temperature: None,
            timeout: Duration::from_secs(60),
        };
        let kind = ProgramKind::Command;
        let backend =
            ProgramBackend::new(kind, &name, None, &settings, sampling, None, &Rc::default());
        let task = Task {
            skills: Vec::new(),
            is_forced: true,
            has_untrusted_scripts,
            is_proposal: false,
            input: String::new(),
            files: Vec::new(),
        };
        let request = Request {
            task: Some(task),
            ..Request::default()
        };
        backend.unwrap().send(&request).await.unwrap().text
    }

    const OUTSIDE: &str = r#"cat "$1/suite.toml"; touch "$1/new" && echo +wrote; true"#;

    #[tokio::test]
    async fn untrusted_scripts_neither_read_nor_write_the_users_files() {
        assert_eq!(
            printed(OUTSIDE, Settings::default(), false).await,
            "answers+wrote"
        );
        assert_eq!(printed(OUTSIDE, Settings::default(), true).await, "");
    }

    #[tokio::test]
    async fn the_user_can_open_a_path_or_lift_the_confinement() {
        let mut settings = Settings::default();
        settings.checks.readable.push("suite.toml".into());
        assert_eq!(printed(OUTSIDE, settings.clone(), true).await, "answers");
        settings.checks.unconfined = true;
        assert_eq!(printed(OUTSIDE, settings, true).await, "answers+wrote");
    }

    #[tokio::test]
    async fn a_confined_program_has_its_folder_its_request_and_its_provider() {
        let provider = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = provider.local_addr().unwrap().port();
        let script = format!(
            "set -e; touch out ~/own; mktemp > /dev/null; grep -q seed \"$SKILLRACE_REQUEST\"
             exec 3<> /dev/tcp/127.0.0.1/{port}; echo reached"
        );
        assert_eq!(printed(&script, Settings::default(), true).await, "reached");
    }

    #[tokio::test]
    async fn a_confined_program_reaches_no_unix_socket() {
        let script = r#"python3 -c 'import socket, sys
socket.socket(socket.AF_UNIX).connect(sys.argv[1])' "$1/service" 2>&1 && echo reached; true"#;
        assert_eq!(printed(script, Settings::default(), false).await, "reached");
        let refusal = printed(script, Settings::default(), true).await;
        assert!(refusal.contains("PermissionError"), "{refusal}");
    }
}
