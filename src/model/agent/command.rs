//! `command:` models: the prompt on stdin, the answer on stdout. `docs/agents.md` has the contract.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::folder::Folder;
use crate::model::connect::Sampling;
use crate::model::{Failure, Fault, Reply, Request, ToolCall, Usage, without_reasoning};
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

pub fn read(finished: &Finished) -> Result<Reply, Failure> {
    if !finished.succeeded() {
        let may_pass =
            matches!(finished.ending, Ending::Exited(status) if status.code() == Some(TRY_AGAIN));
        return Err(Failure::of_unknown_cost(
            if may_pass {
                Fault::Unavailable(None)
            } else {
                Fault::Rejected
            },
            finished.describe(),
        ));
    }
    // Only this key marks a report, since the answer itself may be JSON.
    let Some(report) = serde_json::from_str::<Value>(&finished.stdout)
        .ok()
        .and_then(|mut all| Some(all.get_mut("skillrace")?.take()))
    else {
        return Ok(Reply {
            text: without_reasoning(&finished.stdout).to_owned(),
            ..Reply::default()
        });
    };
    let report: Report = serde_json::from_value(report).map_err(|error| {
        Failure::of_unknown_cost(Fault::Fatal, format!("its report is malformed: {error}"))
    })?;
    let (input, output, reported_usd) = (
        report.input_tokens.unwrap_or(0),
        report.output_tokens.unwrap_or(0),
        report.cost_usd.map(|usd| usd.0),
    );
    let usage = (input > 0 || output > 0 || reported_usd.is_some()).then_some(Usage {
        input,
        output,
        reported_usd,
        ..Usage::default()
    });
    Ok(Reply {
        text: report.text.trim().to_owned(),
        is_cut_off: report.cut_off,
        tools: report.tools,
        usage,
        ..Reply::default()
    })
}
