//! Programs as models: Claude Code, Codex, or any command. Each call gets a fresh folder.

mod claude;
mod codex;
mod command;
mod folder;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;

use super::connect::{Sampling, no_price};
use super::price::Price;
use super::{Backend, Failure, Fault, Reply, Request, Usage};
use crate::process::{self, Ending};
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
    /// Whether its calls cost money. A subscription's do not.
    is_metered: Cell<bool>,
}

impl Agent {
    pub(super) fn new(
        program: Program,
        mut price: Option<Price>,
        settings: &Settings,
        sampling: Sampling,
    ) -> Result<Self> {
        let name = match &program {
            Program::Claude { .. } => "claude",
            Program::Codex { .. } => "codex",
            Program::Command { words } => &words[0],
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let executable = std::env::split_paths(&path)
            .map(|folder| folder.join(name))
            .find(|file| file.is_file());
        let executable = std::path::absolute(executable.with_context(|| {
            format!("there is no program `{name}`; install it, or put it on PATH")
        })?)?;
        let is_metered = match &program {
            Program::Claude { .. } => true,
            Program::Codex { .. }
                if price.is_none() && codex::is_on_subscription(&executable, &settings.agents) =>
            {
                false
            }
            Program::Codex { model } => {
                let known = price.take().or_else(|| Price::bundled("openai", model));
                !price
                    .insert(known.with_context(|| no_price(&format!("codex:{model}")))?)
                    .is_free()
            }
            Program::Command { .. } => price.is_some() || settings.agents.allowance_usd.is_some(),
        };
        Ok(Self {
            program,
            executable,
            price,
            settings: settings.agents.clone(),
            sampling,
            is_metered: is_metered.into(),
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
        let finished = process::run(command, &input, self.sampling.timeout)
            .await
            .with_context(|| format!("cannot start {}", self.executable.display()))?;
        let events: Vec<Value> = finished
            .stdout
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        let result = match (&self.program, &finished.ending) {
            (_, Ending::TimedOut) => Err(Failure::of_unknown_cost(
                Fault::Rejected,
                "it did not finish within the `timeout`",
            )),
            (_, Ending::Flooded) => Ok(Reply {
                is_cut_off: true,
                ..Reply::default()
            }),
            (Program::Claude { .. }, _) => {
                self.is_metered.set(!claude::is_on_subscription(&events));
                claude::read(&events, &finished, request)
            }
            (Program::Codex { .. }, _) => codex::read(&events, &finished),
            (Program::Command { .. }, _) => command::read(&finished),
        };
        Ok(result.map(|reply| Reply {
            files: folder.written(),
            ..reply
        }))
    }
}

#[async_trait(?Send)]
impl Backend for Agent {
    async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let result = self
            .run(request)
            .await
            .map_err(|error| Failure::free(Fault::Fatal, format!("{error:#}")))?;
        // A command that reports a cost is not free after all.
        let is_paid = result
            .as_ref()
            .is_ok_and(|reply| reply.usage.and_then(|usage| usage.reported_usd) > Some(0.0));
        self.is_metered.update(|is_metered| {
            is_metered || is_paid && matches!(self.program, Program::Command { .. })
        });
        result.map_err(|failure| {
            if self.is_metered.get() {
                failure
            } else {
                Failure {
                    usd: Some(0.0),
                    ..failure
                }
            }
        })
    }

    fn worst_usd(&self, _: &Request) -> f64 {
        if self.is_metered.get() {
            self.allowance_usd()
        } else {
            0.0
        }
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        if self.is_metered.get() {
            usage
                .reported_usd
                .or(self.price.as_ref().map(|price| price.of(usage)))
        } else {
            Some(0.0)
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
