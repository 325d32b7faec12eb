//! Claude Code, headless.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{fault_of, folder::Folder};
use crate::formats::json::plain;
use crate::model::{Failure, Fault, Reply, Request, ToolCall, Usage};
use crate::process::Finished;
use crate::settings::AgentSettings;

/// Claude Code checks its cap between turns, so the rest of the allowance is for the turn that crosses it.
const CAPPED_SHARE: f64 = 0.75;

/// Sets the arguments, and returns the input.
pub fn prepare(
    command: &mut Command,
    request: &Request,
    folder: &Folder,
    model: &str,
    allowance: f64,
    settings: &AgentSettings,
) -> Result<String> {
    command.args([
        "-p",
        "--input-format",
        "stream-json",
        "--output-format",
        "stream-json",
        "--verbose",
        "--no-session-persistence",
    ]);
    // The user's own skills would shadow the candidate.
    command.args([
        "--setting-sources",
        "project",
        "--strict-mcp-config",
        "--max-budget-usd",
        &(allowance * CAPPED_SHARE).to_string(),
    ]);
    command.args((!model.is_empty()).then(|| format!("--model={model}")));
    let prompt = match &request.task {
        Some(task) => {
            command
                .args(["--permission-mode", "acceptEdits"])
                .args(&settings.claude_args);
            match task.skills.first() {
                Some(skill) if task.is_forced => format!("/{} {}", skill.name, task.input),
                Some(_) => {
                    command.args(["--allowedTools", "Skill"]);
                    not_a_command(&task.input)
                }
                None => not_a_command(&task.input),
            }
        }
        None => {
            let system = folder.set_aside(
                "system.txt",
                if request.system.is_empty() {
                    "Answer the message."
                } else {
                    &request.system
                },
            )?;
            command
                .args([
                    "--permission-mode",
                    "dontAsk",
                    "--tools",
                    "",
                    "--disable-slash-commands",
                    "--system-prompt-file",
                ])
                .arg(system);
            not_a_command(&request.prompt)
        }
    };
    let image = |image: &crate::model::File| json!({"type": "image", "source": {"type": "base64", "media_type": image.image_type(), "data": BASE64_STANDARD.encode(&image.bytes)}});
    let content = match folder.images.is_empty() {
        true => json!(prompt),
        false => request
            .images
            .iter()
            .map(image)
            .chain([json!({"type": "text", "text": prompt})])
            .collect(),
    };
    Ok(format!(
        "{}\n",
        json!({"type": "user", "message": {"role": "user", "content": content}})
    ))
}

fn not_a_command(input: &str) -> String {
    if input.trim_start().starts_with(['/', '!']) {
        format!("Message: {input}")
    } else {
        input.to_owned()
    }
}

fn start(events: &[Value]) -> &Value {
    events
        .iter()
        .find(|event| event["subtype"] == "init")
        .unwrap_or(&Value::Null)
}

/// `None` if it ended before it said how it is logged in.
pub fn is_on_subscription(events: &[Value]) -> Option<bool> {
    let start = start(events);
    if start.is_null() {
        return None;
    }
    let is_other_account = |name: &str| {
        name == "ANTHROPIC_AUTH_TOKEN"
            || name == "ANTHROPIC_API_KEY"
            || name.starts_with("CLAUDE_CODE_USE_")
    };
    let has_other_account =
        std::env::vars_os().any(|(name, _)| is_other_account(&name.to_string_lossy()));
    Some(start["apiKeySource"] == "none" && !has_other_account)
}

pub fn read(events: &[Value], finished: &Finished, request: &Request) -> Result<Reply, Failure> {
    let Some(result) = events.iter().rfind(|event| event["type"] == "result") else {
        let has_started = !start(events).is_null();
        return Err(if has_started {
            Failure::of_unknown_cost(Fault::Rejected, finished.describe())
        } else {
            Failure::free(Fault::Fatal, finished.describe())
        });
    };
    let (usd, text) = (result["total_cost_usd"].as_f64(), plain(&result["result"]));
    let failure = |fault, message| {
        Err(Failure {
            fault,
            message,
            usd,
        })
    };
    // An unknown `/name` would still exit 0, and be scored as if the skill had run.
    let is_loaded = |name: &str| {
        start(events)["skills"]
            .as_array()
            .is_some_and(|skills| skills.iter().any(|skill| skill == name))
    };
    if let Some(skill) = request
        .task
        .as_ref()
        .filter(|task| task.is_forced)
        .and_then(|task| task.skills.first())
        .filter(|skill| !is_loaded(&skill.name))
    {
        return failure(
            Fault::Fatal,
            format!(
                "Claude Code did not load `{}` as a command; check it with `skillrace lint`, and that `user-invocable` is not false",
                skill.name
            ),
        );
    }
    let is_cut_off = result["subtype"]
        .as_str()
        .is_some_and(|subtype| subtype.starts_with("error_max"));
    if result["is_error"] == true && !is_cut_off {
        let message = if text.is_empty() {
            result["errors"].to_string()
        } else {
            text
        };
        return failure(
            fault_of(result["api_error_status"].as_u64(), &message),
            message,
        );
    }
    let parts = events
        .iter()
        .filter(|event| event["type"] == "assistant")
        .filter_map(|event| event["message"]["content"].as_array())
        .flatten();
    let tools = parts
        .filter(|part| part["type"] == "tool_use")
        .map(|part| ToolCall {
            name: plain(&part["name"]),
            input: part["input"].clone(),
        });
    let count = |name: &str| result["usage"][name].as_u64().unwrap_or(0);
    let (cached, cache_written) = (
        count("cache_read_input_tokens"),
        count("cache_creation_input_tokens"),
    );
    let usage = Usage {
        input: count("input_tokens") + cached + cache_written,
        cached,
        cache_written,
        output: count("output_tokens"),
        reported_usd: usd,
    };
    Ok(Reply {
        text: text.trim().to_owned(),
        is_cut_off,
        tools: tools.collect(),
        usage: Some(usage),
        ..Reply::default()
    })
}
