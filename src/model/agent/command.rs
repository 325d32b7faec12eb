//! `command:` models: the prompt on stdin, the answer on stdout. `docs/agents.md` has the contract.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::folder::Layout;
use super::program::{Launch, Program};
use crate::formats::json::plain;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::reasoning::{self, Raw};
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::model::transcript::{CallStatus, Event, ToolCall, Transcript};
use crate::process::{Ending, Finished};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;

pub struct CommandLine {
    pub program: String,
    arguments: Vec<String>,
    sampling: Sampling,
    reasoning_effort: Option<String>,
}

impl CommandLine {
    /// The program runs in a fresh folder, so a word that starts with `./` or `../` is made a
    /// whole path, from `dir`.
    pub fn parse(
        line: &str,
        dir: &Path,
        sampling: Sampling,
        reasoning_effort: Option<String>,
    ) -> Result<Self> {
        let mut words = shlex::split(line).unwrap_or_default();
        for word in &mut words {
            if word.starts_with("./") || word.starts_with("../") {
                let path = dir.join(&word);
                ensure!(
                    path.exists(),
                    "`command:{line}` names {word}, which is not in {}",
                    dir.display()
                );
                *word = std::path::absolute(path)?.to_string_lossy().into_owned();
            }
        }
        let (program, arguments) = words.split_first().context(
            "`command:` needs a program after it, with its quotes closed, such as \
             `command:python3 ./model.py`",
        )?;
        Ok(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            sampling,
            reasoning_effort,
        })
    }
}

impl Program for CommandLine {
    fn layout(&self) -> Layout {
        Layout {
            skills: ".agents/skills",
            project_instructions: None,
            obeys_its_setup: false,
        }
    }

    fn own_variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn users_arguments(&self) -> &[String] {
        &self.arguments
    }

    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<String> {
        let Launch {
            request, folder, ..
        } = launch;
        let details = json!({
            "system": request.system,
            "prompt": request.prompt,
            "skills": folder.skills,
            "instructions": folder.instructions,
            "images": folder.images,
            "schema": request.schema,
            "seed": request.seed,
            "temperature": self.sampling.temperature,
            "max_output_tokens": self.sampling.max_tokens,
            "reasoning_effort": self.reasoning_effort,
        });
        let file = folder.set_aside("request.json", details.to_string())?;
        command.args(&self.arguments).env("SKILLRACE_REQUEST", file);
        let input = format!("{}\n\n{}\n", request.system, request.prompt);
        Ok(input.trim_start().to_owned())
    }

    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, FailedAttempt> {
        if !finished.succeeded() {
            let fault = match finished.ending {
                Ending::Exited(status) if status.code() == Some(TRY_AGAIN) => {
                    Fault::Unavailable(None)
                }
                _ => Fault::Rejected,
            };
            return Err(FailedAttempt::of_unknown_cost(fault, finished.describe()));
        }
        let report = Report::read(&finished.stdout).map_err(|error| {
            FailedAttempt::of_unknown_cost(
                Fault::Fatal,
                format!("its report is malformed: {error}"),
            )
        })?;
        let usage = report.usage();
        let raw = Raw {
            content: &report.text,
            is_cut_off: report.cut_off,
            ..Raw::default()
        };
        let text = reasoning::answer_in(&raw, request).map_err(|cause| FailedAttempt {
            fault: Fault::Rejected,
            message: cause.to_owned(),
            usd: usage.and_then(|usage| usage.reported_usd),
        })?;
        Ok(Reply {
            text,
            is_cut_off: report.cut_off,
            transcript: transcript_of(report.tools),
            usage,
            ..Reply::default()
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Report {
    text: String,
    cut_off: bool,
    tools: Vec<ReportedCall>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<crate::settings::Amount>,
}

#[derive(Deserialize)]
struct ReportedCall {
    name: String,
    #[serde(default)]
    input: Value,
    /// What the model said before it made the call.
    said: Option<String>,
    result: Option<Value>,
    #[serde(default)]
    is_error: bool,
    #[serde(default)]
    denied: bool,
}

impl Report {
    /// Plain output is a report with nothing but its text.
    fn read(stdout: &str) -> serde_json::Result<Self> {
        let mut printed: Value = serde_json::from_str(stdout).unwrap_or_default();
        // Only this key marks a report, since the answer itself may be JSON.
        match printed.get_mut("skillrace") {
            Some(report) => serde_json::from_value(report.take()),
            None => Ok(Self {
                text: stdout.to_owned(),
                ..Self::default()
            }),
        }
    }

    fn usage(&self) -> Option<Usage> {
        let usage = Usage {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            reported_usd: self.cost_usd.map(|usd| usd.0),
            ..Usage::default()
        };
        let says_something = usage.input > 0 || usage.output > 0 || usage.reported_usd.is_some();
        says_something.then_some(usage)
    }
}

fn transcript_of(calls: Vec<ReportedCall>) -> Transcript {
    let mut transcript = Transcript::default();
    for call in calls {
        if let Some(text) = call.said {
            transcript.push(Event::Assistant { text });
        }
        let status = if call.denied {
            CallStatus::Denied
        } else if call.is_error {
            CallStatus::Error
        } else {
            CallStatus::Ok
        };
        transcript.push(Event::ToolCall(ToolCall {
            name: call.name,
            input: call.input,
            result: call.result.as_ref().map(plain),
            status,
        }));
    }
    transcript
}
