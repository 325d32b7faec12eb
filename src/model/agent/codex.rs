//! Codex, headless.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use serde_json::Value;
use tokio::process::Command;

use super::{fault_of, folder::Folder};
use crate::formats::json::plain;
use crate::model::{Failure, Fault, Reply, Request, ToolCall, Usage};
use crate::process::{self, Finished};
use crate::settings::AgentSettings;
use crate::skill::{Document, find};

pub fn is_on_subscription(executable: &Path, settings: &AgentSettings) -> bool {
    let mut command = process::command(executable, &std::env::temp_dir());
    process::pass_variables(&mut command, |name| name == "HOME" || name == "CODEX_HOME");
    let may_use_key = std::env::var_os("CODEX_API_KEY").is_some()
        || settings
            .codex_args
            .iter()
            .any(|arg| arg.contains("model_provider"));
    let status = || {
        command
            .into_std()
            .args(["login", "status"])
            .stdin(Stdio::null())
            .output()
    };
    !may_use_key
        && status().is_ok_and(|status| {
            String::from_utf8_lossy(&[status.stdout, status.stderr].concat())
                .contains("using ChatGPT")
        })
}

/// Sets the arguments, and returns the input.
pub fn prepare(
    command: &mut Command,
    request: &Request,
    folder: &Folder,
    model: &str,
    settings: &AgentSettings,
) -> Result<String> {
    let sandbox = if request.task.is_some() {
        "workspace-write"
    } else {
        "read-only"
    };
    command.args([
        "exec",
        "--json",
        "--ephemeral",
        "--skip-git-repo-check",
        "--sandbox",
        sandbox,
    ]);
    command.args((!model.is_empty()).then(|| format!("--model={model}")));
    command.args(
        folder
            .images
            .iter()
            .map(|image| format!("--image={}", image.display())),
    );
    // The user's own skills would shadow the candidate, or help a run that is meant to have none.
    let switched_off = users_skills().into_iter().map(|file| {
        format!(
            "{{path={},enabled=false}}",
            Value::from(file.to_string_lossy())
        )
    });
    command
        .args([
            "-c",
            &format!(
                "skills.config=[{}]",
                switched_off.collect::<Vec<_>>().join(",")
            ),
        ])
        .args(&settings.codex_args);
    let Some(task) = &request.task else {
        return Ok(format!("{}\n\n{}", request.system, request.prompt));
    };
    let Some(skill) = task.skills.first().filter(|_| task.is_forced) else {
        return Ok(task.input.clone());
    };
    // Codex skips a skill that it cannot read, and says nothing of an unknown `$name`.
    let document = Document::split(&skill.text);
    anyhow::ensure!(
        !document.description().is_empty(),
        "Codex would not load `{}`, which has no `description`; see `skillrace lint`",
        skill.name
    );
    Ok(format!(
        "${} {}",
        document
            .fields()
            .get("name")
            .map_or(skill.name.clone(), plain),
        task.input
    ))
}

fn users_skills() -> Vec<PathBuf> {
    let home = dirs::home_dir().unwrap_or_default();
    let codex_home = std::env::var_os("CODEX_HOME").map_or(home.join(".codex"), PathBuf::from);
    let files = [home.join(".agents/skills"), codex_home.join("skills")]
        .into_iter()
        .flat_map(|folder| find::below(&folder).unwrap_or_default());
    files
        .filter(|file| !file.iter().any(|part| part == ".system"))
        .filter_map(|file| file.canonicalize().ok())
        .collect()
}

pub fn read(events: &[Value], finished: &Finished) -> Result<Reply, Failure> {
    let last = |kind: &str| events.iter().rfind(|event| event["type"] == kind);
    let items = || {
        events
            .iter()
            .filter(|event| event["type"] == "item.completed")
            .map(|event| &event["item"])
    };
    let Some(turn) = last("turn.completed") else {
        let message = last("turn.failed").map_or_else(
            || finished.describe(),
            |failed| plain(&failed["error"]["message"]),
        );
        let status = message
            .split_once("status")
            .and_then(|(_, after)| after.trim_start_matches([':', ' ']).get(..3)?.parse().ok());
        let fault = if events.is_empty() {
            Fault::Fatal
        } else {
            fault_of(status, &message)
        };
        let has_worked = items().any(|item| item["type"] != "error");
        return Err(Failure {
            fault,
            message,
            usd: (!has_worked && (status.is_some() || events.is_empty())).then_some(0.0),
        });
    };
    let tool = |item: &Value| {
        let (name, input) = match item["type"].as_str()? {
            "agent_message" | "reasoning" | "error" => return None,
            "command_execution" => (
                "Bash".into(),
                serde_json::json!({"command": item["command"]}),
            ),
            "file_change" => ("Edit".into(), item["changes"].clone()),
            "mcp_tool_call" => (plain(&item["tool"]), item["arguments"].clone()),
            other => (other.into(), item.clone()),
        };
        Some(ToolCall { name, input })
    };
    let count = |name: &str| turn["usage"][name].as_u64().unwrap_or(0);
    let usage = Usage {
        input: count("input_tokens"),
        cached: count("cached_input_tokens"),
        cache_written: count("cache_write_input_tokens"),
        output: count("output_tokens"),
        reported_usd: None,
    };
    let text = items()
        .rfind(|item| item["type"] == "agent_message")
        .map(|item| plain(&item["text"]).trim().to_owned())
        .unwrap_or_default();
    Ok(Reply {
        text,
        tools: items().filter_map(tool).collect(),
        usage: (usage.input > 0).then_some(usage),
        ..Reply::default()
    })
}
