//! `command:` models: the prompt on stdin, the answer on stdout. `docs/agents.md` has the contract.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::folder::Folder;
use crate::model::connect::Sampling;
use crate::model::reasoning::{self, Raw};
use crate::model::{Failure, Fault, Reply, Request, ToolCall, Usage};
use crate::process::{Ending, Finished};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;

/// The program runs in a fresh folder, so a word that starts with `./` or `../` is made a whole path.
pub fn words(line: &str, dir: &Path) -> Result<Vec<String>> {
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words
        .context("`command:` needs a program after it, with its quotes closed, such as `command:python3 ./model.py`")?;
    let whole = |word: String| {
        if !word.starts_with("./") && !word.starts_with("../") {
            return Ok(word);
        }
        let path = Some(dir.join(&word)).filter(|path| path.exists());
        Ok(std::path::absolute(path.with_context(|| {
            format!(
                "`command:{line}` names {word}, which is not in {}",
                dir.display()
            )
        })?)?
        .to_string_lossy()
        .into_owned())
    };
    words.into_iter().map(whole).collect()
}

/// Sets the arguments, and returns the input.
pub fn prepare(
    command: &mut Command,
    request: &Request,
    folder: &Folder,
    args: &[String],
    sampling: Sampling,
) -> Result<String> {
    let details = json!({
        "system": request.system, "prompt": request.prompt, "skills": folder.skills, "images": folder.images, "schema": request.schema,
        "seed": request.seed, "temperature": sampling.temperature, "max_output_tokens": sampling.max_tokens,
    });
    command.args(args).env(
        "SKILLRACE_REQUEST",
        folder.set_aside("request.json", details.to_string())?,
    );
    Ok(format!("{}\n\n{}\n", request.system, request.prompt)
        .trim_start()
        .to_owned())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Report {
    text: String,
    cut_off: bool,
    tools: Vec<ToolCall>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<crate::settings::Amount>,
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

pub fn read(finished: &Finished, request: &Request) -> Result<Reply, Failure> {
    if !finished.succeeded() {
        let fault = match finished.ending {
            Ending::Exited(status) if status.code() == Some(TRY_AGAIN) => Fault::Unavailable(None),
            _ => Fault::Rejected,
        };
        return Err(Failure::of_unknown_cost(fault, finished.describe()));
    }
    let report = Report::read(&finished.stdout).map_err(|error| {
        Failure::of_unknown_cost(Fault::Fatal, format!("its report is malformed: {error}"))
    })?;
    let usage = report.usage();
    let raw = Raw {
        content: &report.text,
        is_cut_off: report.cut_off,
        ..Raw::default()
    };
    let text = reasoning::answer_in(&raw, request).map_err(|cause| Failure {
        fault: Fault::Rejected,
        message: cause.to_owned(),
        usd: usage.and_then(|usage| usage.reported_usd),
    })?;
    Ok(Reply {
        text,
        is_cut_off: report.cut_off,
        tools: report.tools,
        usage,
        ..Reply::default()
    })
}
