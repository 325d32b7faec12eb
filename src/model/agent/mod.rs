//! Programs as models: Claude Code, Codex, or any command. Each call gets a fresh folder.

mod claude;
mod codex;
mod command;
mod folder;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;

use super::connect::{Sampling, no_price};
use super::price::Price;
use super::{Backend, Failure, Fault, File, Reply, Request, Usage};
use crate::process::{self, Ending, Finished};
use crate::secrets::{self, MaskedFile};
use crate::settings::{AgentSettings, Settings};
use folder::Folder;

const DEFAULT_ALLOWANCE_USD: f64 = 0.5;
/// What a program needs to find its own login and its way out to the network.
const USER_VARIABLES: [&str; 14] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
];

pub enum Program {
    Claude { model: String },
    Codex { model: String },
    Command { words: Vec<String> },
}

impl Program {
    /// `None` if `provider` is no program.
    pub fn named(provider: &str, rest: &str, dir: &Path) -> Result<Option<Self>> {
        Ok(match provider {
            "claude-code" => Some(Self::Claude { model: rest.into() }),
            "codex" => Some(Self::Codex { model: rest.into() }),
            "command" => Some(Self::Command {
                words: command::words(rest, dir)?,
            }),
            _ => None,
        })
    }
}

pub struct Agent {
    program: Program,
    executable: PathBuf,
    price: Option<Price>,
    settings: AgentSettings,
    sampling: Sampling,
    /// Whether its calls cost nothing, as on a subscription.
    is_free: Rc<Cell<bool>>,
    /// The most that one of its calls has cost.
    dearest_usd: Cell<f64>,
}

impl Agent {
    /// All roles share `claude_is_free`, which stays false until a call has shown a subscription.
    pub(super) fn new(
        program: Program,
        mut price: Option<Price>,
        settings: &Settings,
        sampling: Sampling,
        claude_is_free: &Rc<Cell<bool>>,
    ) -> Result<Self> {
        let name = match &program {
            Program::Claude { .. } => "claude",
            Program::Codex { .. } => "codex",
            Program::Command { words } => &words[0],
        };
        let executable = process::find_program(name).with_context(|| {
            format!(
                "there is no program `{name}`; install it, put it on PATH, or make it executable"
            )
        })?;
        let executable = std::path::absolute(executable)?;
        let is_free = match &program {
            Program::Claude { .. } => claude_is_free.clone(),
            Program::Codex { model } => {
                if price.is_none() && !codex::is_on_subscription(&executable, &settings.agents) {
                    let bundled = Price::bundled("openai", model);
                    price = Some(bundled.with_context(|| no_price(&format!("codex:{model}")))?);
                }
                Rc::new(Cell::new(price.as_ref().is_none_or(Price::is_free)))
            }
            Program::Command { .. } => {
                let is_free = price.is_none() && settings.agents.allowance_usd.is_none();
                Rc::new(Cell::new(is_free))
            }
        };
        Ok(Self {
            program,
            executable,
            price,
            settings: settings.agents.clone(),
            sampling,
            is_free,
            dearest_usd: Cell::new(0.0),
        })
    }

    fn allowance_usd(&self) -> f64 {
        self.settings
            .allowance_usd
            .map_or(DEFAULT_ALLOWANCE_USD, |allowance| allowance.0)
    }

    async fn run(&self, request: &Request) -> Result<Result<Reply, Failure>> {
        let (skills_at, own_variables): (_, &[&str]) = match self.program {
            Program::Claude { .. } => (
                ".claude/skills",
                &[
                    "ANTHROPIC_",
                    "CLAUDE_CONFIG_DIR",
                    "CLAUDE_CODE_",
                    "DISABLE_",
                ],
            ),
            Program::Codex { .. } => (".agents/skills", &["CODEX_", "OPENAI_"]),
            Program::Command { .. } => (".agents/skills", &[]),
        };
        let folder = Folder::prepare(request, skills_at)?;
        let mut command = process::command(&self.executable, &folder.work);
        process::pass_variables(&mut command, |name| {
            USER_VARIABLES.contains(&name)
                || own_variables.iter().any(|start| name.starts_with(start))
                || self.settings.env.iter().any(|named| named == name)
        });
        let input = match &self.program {
            Program::Claude { model } => claude::prepare(
                &mut command,
                request,
                &folder,
                model,
                self.allowance_usd(),
                &self.settings,
            )?,
            Program::Codex { model } => {
                codex::prepare(&mut command, request, &folder, model, &self.settings)?
            }
            Program::Command { words } => {
                command::prepare(&mut command, request, &folder, &words[1..], self.sampling)?
            }
        };
        // The working folder lies beside the request's other files, so this covers them all.
        let masked = secrets::hide_in_folder(folder.work.parent().unwrap_or(&folder.work))?;
        let finished = process::run(command, &input, self.sampling.timeout)
            .await
            .with_context(|| format!("cannot start {}", self.executable.display()))?;
        Ok(self.read(&finished, request).map(|reply| Reply {
            files: written_files(&folder, &masked),
            ..reply
        }))
    }

    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, Failure> {
        let events: Vec<Value> = finished
            .stdout
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        if let Program::Claude { .. } = self.program
            && let Some(is_on_subscription) = claude::is_on_subscription(&events)
        {
            self.is_free.set(is_on_subscription);
        }
        match (&self.program, &finished.ending) {
            (_, Ending::TimedOut) => Err(Failure::of_unknown_cost(
                Fault::Rejected,
                "it did not finish within the `timeout`",
            )),
            (_, Ending::Flooded) => Ok(Reply {
                is_cut_off: true,
                ..Reply::default()
            }),
            (Program::Claude { .. }, _) => claude::read(&events, finished, request),
            (Program::Codex { .. }, _) => codex::read(&events, finished),
            (Program::Command { .. }, _) => command::read(finished, request),
        }
    }

    /// Learns from a call what later ones must reserve.
    fn note_cost(&self, result: &Result<Reply, Failure>) {
        let usd = match result {
            Ok(reply) => reply.usage.and_then(|usage| self.metered_usd(&usage)),
            Err(failure) => failure.usd,
        };
        let usd = usd.unwrap_or(0.0);
        // A command that reports a cost is not free after all.
        if usd > 0.0 && matches!(self.program, Program::Command { .. }) {
            self.is_free.set(false);
        }
        self.dearest_usd.update(|dearest| dearest.max(usd));
    }

    fn metered_usd(&self, usage: &Usage) -> Option<f64> {
        match &self.price {
            Some(price) => price.of(usage),
            None => usage.reported_usd,
        }
    }
}

/// The files that the program wrote. One in which a key was masked for it is not among them.
fn written_files(folder: &Folder, masked: &[MaskedFile]) -> Vec<File> {
    let mut files = folder.written();
    for given in masked {
        files
            .retain(|file| folder.work.join(&file.name) != given.path || file.bytes != given.bytes);
    }
    files
}

#[async_trait(?Send)]
impl Backend for Agent {
    async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let mut result = self
            .run(request)
            .await
            .map_err(|error| Failure::free(Fault::Fatal, format!("{error:#}")))?;
        self.note_cost(&result);
        if let Err(failure) = &mut result
            && self.is_free.get()
        {
            failure.usd = Some(0.0);
        }
        result
    }

    fn worst_usd(&self, _: &Request) -> f64 {
        if self.is_free.get() {
            0.0
        } else {
            self.allowance_usd().max(self.dearest_usd.get())
        }
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        if self.is_free.get() {
            Some(0.0)
        } else {
            self.metered_usd(usage)
        }
    }

    fn temperature(&self) -> Option<f64> {
        match self.program {
            Program::Command { .. } => self.sampling.temperature,
            // Neither has a way to set it.
            Program::Claude { .. } | Program::Codex { .. } => None,
        }
    }

    fn runs_tasks(&self) -> bool {
        true
    }

    fn lists_skills(&self) -> bool {
        !matches!(self.program, Program::Command { .. })
    }
}

/// What an agent's error means, from the HTTP status if it names one. Agents have already retried by themselves.
fn fault_of(status: Option<u64>, message: &str) -> Fault {
    let says = |phrases: &[&str]| {
        phrases
            .iter()
            .any(|phrase| message.to_lowercase().contains(phrase))
    };
    match status {
        Some(401..=404) => Fault::Fatal,
        _ if says(&[
            "unauthorized",
            "not logged in",
            "/login",
            "api key",
            "credit balance",
            "usage limit",
            "hit your limit",
            "quota",
        ]) =>
        {
            Fault::Fatal
        }
        Some(429) => Fault::RateLimited(None),
        Some(400..=499) => Fault::Rejected,
        _ => Fault::Unavailable(None),
    }
}
