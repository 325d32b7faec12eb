//! Starts Claude Code, headless.

use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::process::Command;

use super::claude_events::{self, Start};
use super::folder::{Folder, Layout};
use super::program::{Launch, Program};
use crate::formats::json;
use crate::model::backend::FailedAttempt;
use crate::model::file::File;
use crate::model::reply::Reply;
use crate::model::request::Request;
use crate::model::task::Task;
use crate::process::Finished;
use crate::{file_io, secrets};

/// Claude Code checks its cap between turns, so the rest of the allowance is for the turn that
/// crosses it.
const CAPPED_SHARE: f64 = 0.75;
const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";

pub struct Claude {
    /// Empty for its own default.
    pub model: String,
    pub arguments: Vec<String>,
    pub allowance_usd: f64,
    pub max_tokens: Option<u32>,
}

impl Program for Claude {
    fn layout(&self) -> Layout {
        Layout {
            skills: ".claude/skills",
            project_instructions: Some("CLAUDE.md"),
        }
    }

    fn own_variables(&self) -> &'static [&'static str] {
        &[
            "ANTHROPIC_",
            "CLAUDE_CONFIG_DIR",
            "CLAUDE_CODE_",
            "DISABLE_",
        ]
    }

    fn users_arguments(&self) -> &[String] {
        &self.arguments
    }

    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<String> {
        let Launch {
            request, folder, ..
        } = launch;
        command.args(["-p", "--verbose", "--no-session-persistence"]);
        command.args(["--input-format", "stream-json"]);
        command.args(["--output-format", "stream-json"]);
        // The user's own skills and instructions would shadow the candidate.
        command.args(["--setting-sources", "project", "--strict-mcp-config"]);
        exclude_instructions_above(folder)?;
        let cap_usd = self.allowance_usd * CAPPED_SHARE;
        command.args(["--max-budget-usd", &cap_usd.to_string()]);
        if !self.model.is_empty() {
            command.arg(format!("--model={}", self.model));
        }
        if let Some(cap) = self.max_tokens {
            command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string());
        }
        if launch.sandbox.is_some() {
            use_a_config_of_its_own(command, folder)?;
        }
        let content = match &request.task {
            Some(task) => json!(self.prepare_task(command, task, folder)),
            None => prepare_question(command, request, folder)?,
        };
        let message = json!({"type": "user", "message": {"role": "user", "content": content}});
        Ok(format!("{message}\n"))
    }

    fn is_on_subscription(&self, finished: &Finished) -> Option<bool> {
        let start = Start::find(&finished.stdout)?;
        let has_other_account =
            std::env::vars_os().any(|(name, _)| selects_another_account(&name.to_string_lossy()));
        Some(start.has_no_key() && !has_other_account)
    }

    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, FailedAttempt> {
        let skill = request.task.as_ref().and_then(Task::forced_skill);
        claude_events::read(finished, skill.map(|skill| skill.name.as_str()))
    }
}

impl Claude {
    /// A case, with tools. Returns the message.
    fn prepare_task(&self, command: &mut Command, task: &Task, folder: &Folder) -> String {
        command.args(["--permission-mode", "acceptEdits"]);
        command.args(&self.arguments);
        if let Some(file) = &folder.system_prompt {
            command.arg("--system-prompt-file").arg(file);
        }
        if let Some(skill) = task.forced_skill() {
            return format!("/{} {}", skill.name, task.input);
        }
        if !folder.skills.is_empty() {
            command.args(["--allowedTools", "Skill"]);
        }
        not_a_command(&task.input)
    }
}

/// A judge's or a proposer's request, with no tools. Returns the message's content.
fn prepare_question(command: &mut Command, request: &Request, folder: &Folder) -> Result<Value> {
    let system = if request.system.is_empty() {
        "Answer the message."
    } else {
        &request.system
    };
    command.args(["--permission-mode", "dontAsk", "--tools", ""]);
    command.args(["--disable-slash-commands", "--system-prompt-file"]);
    command.arg(folder.set_aside("system.txt", system)?);
    if let Some(schema) = &request.schema {
        command.args(["--json-schema", &schema.to_string()]);
    }
    let text = not_a_command(&request.prompt);
    if request.images.is_empty() {
        return Ok(json!(text));
    }
    let mut blocks: Vec<Value> = request.images.iter().map(image_block).collect();
    blocks.push(json!({"type": "text", "text": text}));
    Ok(Value::Array(blocks))
}

fn image_block(image: &File) -> Value {
    let data = BASE64_STANDARD.encode(&image.bytes);
    let source = json!({"type": "base64", "media_type": image.image_type(), "data": data});
    json!({"type": "image", "source": source})
}

fn not_a_command(input: &str) -> String {
    if input.trim_start().starts_with(['/', '!']) {
        format!("Message: {input}")
    } else {
        input.to_owned()
    }
}

fn selects_another_account(variable: &str) -> bool {
    matches!(variable, "ANTHROPIC_AUTH_TOKEN" | "ANTHROPIC_API_KEY")
        || variable.starts_with("CLAUDE_CODE_USE_")
}

/// Claude Code reads the instructions in every folder above its own, even past a repository's
/// root. With a temporary folder in the user's home, those are the user's.
fn exclude_instructions_above(folder: &Folder) -> Result<()> {
    let mut excluded = Vec::new();
    for above in folder.root.ancestors() {
        let above = PathBuf::from(globset::escape(&above.to_string_lossy()));
        excluded.push(above.join("*.md"));
        excluded.push(above.join(".claude/**"));
    }
    let settings = json!({"claudeMdExcludes": excluded});
    file_io::write_file(
        &folder.work.join(".claude/settings.json"),
        settings.to_string(),
    )
}

/// A script that could write in the user's own config could plant a hook there. So a confined
/// Claude Code gets an empty one, and of the user's login only the short-lived token.
fn use_a_config_of_its_own(command: &mut Command, folder: &Folder) -> Result<()> {
    command.env("CLAUDE_CONFIG_DIR", folder.make_aside("config")?);
    command.env("CLAUDE_CODE_TMPDIR", folder.make_aside("tmp")?);
    if std::env::var_os(TOKEN_VARIABLE).is_none()
        && let Some(token) = stored_access_token()
    {
        secrets::learn(secrets::in_key(&token));
        command.env(TOKEN_VARIABLE, token);
    }
    Ok(())
}

fn stored_access_token() -> Option<String> {
    let config = match std::env::var_os("CLAUDE_CONFIG_DIR") {
        Some(config) => PathBuf::from(config),
        None => dirs::home_dir()?.join(".claude"),
    };
    let login: Value = json::read(&config.join(".credentials.json"), 1).ok()?;
    Some(login["claudeAiOauth"]["accessToken"].as_str()?.to_owned())
}
