//! Starts Claude Code, headless.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::claude_events;
use super::claude_login::Login;
use super::claude_plan::Plan;
use super::claude_shell::Shell;
use super::folder::{Folder, Layout};
use super::meter::Billing;
use super::program::{Launch, Program};
use crate::file_io;
use crate::model::backend::FailedAttempt;
use crate::model::file::File;
use crate::model::reply::Reply;
use crate::model::request::Request;
use crate::model::task::Task;
use crate::process::Finished;
use crate::settings::Settings;

/// Claude Code checks its cap between turns, so the rest of the allowance is for the turn that
/// crosses it.
const CAPPED_SHARE: f64 = 0.75;
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

pub struct Claude {
    /// Empty for the user's default.
    model: String,
    arguments: Vec<String>,
    max_tokens: Option<u32>,
    effort: Option<String>,
    login: Login,
    shell: Shell,
}

#[async_trait(?Send)]
impl Program for Claude {
    fn layout(&self) -> Layout {
        Layout {
            skills: ".claude/skills",
            project_instructions: Some("CLAUDE.md"),
            obeys_its_setup: true,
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

    fn needed_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.login.key_file());
        // This program is also the confined shell.
        files.extend(std::env::current_exe());
        files
    }

    fn warnings(&self) -> Vec<String> {
        match self.effort.as_deref() {
            Some(effort) if !EFFORTS.contains(&effort) => vec![format!(
                "the `reasoning_effort` {effort} does not apply to Claude Code, which takes {}",
                EFFORTS.join(", ")
            )],
            _ => Vec::new(),
        }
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
        let login_settings = if launch.sandbox.is_some() {
            use_a_config_of_its_own(command, folder)?;
            self.login.pass_on_without_home(command)?
        } else {
            self.login.pass_on(command)
        };
        give_settings(command, login_settings, folder)?;
        if let Some(allowance_usd) = launch.allowance_usd {
            let cap_usd = allowance_usd * CAPPED_SHARE;
            command.args(["--max-budget-usd", &cap_usd.to_string()]);
        }
        if let Some(effort) = &self.effort {
            command.arg(format!("--effort={effort}"));
            // It would win over the flag.
            command.env_remove("CLAUDE_CODE_EFFORT_LEVEL");
        }
        if !self.model.is_empty() {
            command.arg(format!("--model={}", self.model));
        }
        if let Some(cap) = self.max_tokens {
            command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string());
        }
        let content = match &request.task {
            Some(task) => {
                self.shell.allow_if_confined(command, launch)?;
                json!(self.prepare_task(command, task, folder))
            }
            None => prepare_question(command, request, folder)?,
        };
        let message = json!({"type": "user", "message": {"role": "user", "content": content}});
        Ok(format!("{message}\n"))
    }

    async fn billing(&self, finished: &Finished) -> Billing {
        Plan::read(&finished.stdout).billing(self.login.route())
    }

    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, FailedAttempt> {
        let skill = request.task.as_ref().and_then(Task::forced_skill);
        claude_events::read(finished, skill.map(|skill| skill.name.as_str()))
    }
}

impl Claude {
    pub fn new(model: &str, settings: &Settings, max_tokens: Option<u32>) -> Result<Self> {
        let effort = settings.reasoning_effort.as_deref().map(|it| match it {
            // OpenAI's words for less than Claude Code's least.
            "none" | "minimal" => EFFORTS[0],
            other => other,
        });
        Ok(Self {
            model: model.to_owned(),
            arguments: settings.agents.claude_args.clone(),
            max_tokens,
            effort: effort.map(Into::into),
            login: Login::find()?,
            shell: Shell::new(settings),
        })
    }

    /// A case or a proposal, with tools. Returns the message.
    fn prepare_task(&self, command: &mut Command, task: &Task, folder: &Folder) -> String {
        command.args(["--permission-mode", "acceptEdits"]);
        // The skills lie outside its working folder, and a read through the link to them must be
        // allowed at both ends. A second slash starts a whole path.
        for place in [&folder.setup, &folder.work] {
            let skills = place.join(self.layout().skills);
            command.args(["--allowedTools", &format!("Read(/{}/**)", skills.display())]);
        }
        // What the user grants to cases would let a proposer read them.
        if !task.is_proposal {
            command.args(&self.arguments);
        }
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

/// A request for an answer alone, such as a judge's, with no tools. Returns the message's content.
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

/// They go in a file, since a helper's command line may hold a secret.
fn give_settings(
    command: &mut Command,
    mut settings: Map<String, Value>,
    folder: &Folder,
) -> Result<()> {
    settings.insert("claudeMdExcludes".into(), json!(instructions_above(folder)));
    settings.insert("disableAllHooks".into(), json!(true));
    let file = folder.setup.join(".claude/settings.json");
    file_io::write_file(&file, json!(settings).to_string())?;
    // It takes up new settings and skills in mid-session, so it must not look for them where a
    // command can write.
    command.arg("--project-config-root").arg(&folder.setup);
    // It trusts some settings only from a flag. As the project's, the rest outlast a `--settings`
    // of the user's.
    command.arg("--settings").arg(file);
    Ok(())
}

/// Claude Code reads the instructions in every folder above its own, even past a repository's
/// root. With a temporary folder in the user's home, those are the user's.
fn instructions_above(folder: &Folder) -> Vec<PathBuf> {
    let mut excluded = Vec::new();
    for above in folder.root.ancestors() {
        let above = PathBuf::from(globset::escape(&above.to_string_lossy()));
        excluded.push(above.join("*.md"));
        excluded.push(above.join(".claude/**"));
    }
    excluded
}

/// A script that could write in the user's own config could plant a hook there. So a confined
/// Claude Code gets an empty one.
fn use_a_config_of_its_own(command: &mut Command, folder: &Folder) -> Result<()> {
    command.env("CLAUDE_CONFIG_DIR", folder.make_aside("config")?);
    command.env("CLAUDE_CODE_TMPDIR", folder.make_aside("tmp")?);
    Ok(())
}
