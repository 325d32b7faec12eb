//! Starts Codex, headless.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::json;
use tokio::process::Command;

use super::codex_config::CodexConfig;
use super::codex_credits::Credits;
use super::codex_events;
use super::codex_home::CodexHome;
use super::folder::{Folder, Layout};
use super::meter::Billing;
use super::program::{Launch, Program, USER_VARIABLES};
use crate::formats::json::plain;
use crate::model::backend::FailedAttempt;
use crate::model::reply::Reply;
use crate::model::request::Request;
use crate::model::task::Task;
use crate::process::sandbox::ModelSandbox;
use crate::process::{self, Finished};
use crate::secrets;
use crate::settings::Settings;
use crate::skill::Document;

/// Each of these would put another sandbox in place of the one that we describe.
const SANDBOX_FLAGS: [&str; 5] = [
    "-s",
    "--sandbox",
    "--dangerously-bypass-approvals",
    "--yolo",
    "--full-auto",
];

/// What would run the user's own programs, or add to the prompt, in every call.
const SWITCHED_OFF: [&str; 6] = [
    "developer_instructions=\"\"",
    "features.plugins=false",
    "features.apps=false",
    "features.hooks=false",
    "features.memories=false",
    "notify=[]",
];
const OWN_VARIABLES: [&str; 2] = ["CODEX_", "OPENAI_"];

pub struct Codex {
    /// Empty for its own default.
    model: String,
    arguments: Vec<String>,
    has_stated_cap: bool,
    effort: Option<String>,
    /// The variables that the user lets programs see.
    shared_variables: Vec<String>,
    home: CodexHome,
    config: CodexConfig,
    executable: PathBuf,
    /// Set if calls count as free while a ChatGPT plan covers them.
    credits: Option<Credits>,
}

impl Codex {
    pub fn new(
        executable: &Path,
        model: &str,
        settings: &Settings,
        stated_cap: Option<u32>,
    ) -> Result<Self> {
        let arguments = settings.agents.codex_args.clone();
        let home = CodexHome::find()?;
        let config = CodexConfig::read(home.real(), &arguments);
        for name in config.provider_variables() {
            let value = std::env::var(&name).unwrap_or_default();
            secrets::learn(secrets::in_passed_variable(&name, &value));
        }
        Ok(Self {
            model: model.to_owned(),
            arguments,
            has_stated_cap: stated_cap.is_some(),
            effort: settings.reasoning_effort.clone(),
            shared_variables: settings.agents.env.clone(),
            home,
            config,
            executable: executable.to_owned(),
            credits: None,
        })
    }

    /// Empty if only Codex knows.
    pub fn model_to_price(&self) -> &str {
        let may_name_another = self.arguments.iter().any(|it| {
            ["-m", "--model", "model="]
                .iter()
                .any(|start| it.starts_with(start))
        });
        match self.config.model() {
            Some(default) if self.model.is_empty() && !may_name_another => default,
            _ => &self.model,
        }
    }

    pub fn count_on_the_plan(&mut self) {
        self.credits = Some(Credits::default());
    }

    pub fn is_logged_in_with_chatgpt(&self) -> bool {
        let has_own_provider = self.config.own_provider().is_some()
            || self
                .arguments
                .iter()
                .any(|it| it.contains("model_provider"));
        if has_own_provider || std::env::var_os("CODEX_API_KEY").is_some() {
            return false;
        }
        let mut command = process::command(&self.executable, &std::env::temp_dir());
        process::pass_variables(&mut command, |name| name == "HOME" || name == "CODEX_HOME");
        command.args(["login", "status"]).stdin(Stdio::null());
        let Ok(status) = command.into_std().output() else {
            return false;
        };
        String::from_utf8_lossy(&[status.stdout, status.stderr].concat()).contains("using ChatGPT")
    }

    /// The user's own skills and instructions would shadow the candidate, or help a run that is
    /// meant to have none.
    fn shut_out_the_users_own(&self, command: &mut Command) {
        let mut switched_off = Vec::new();
        for file in self.home.users_skills() {
            switched_off.push(format!("{{path={},enabled=false}}", quoted(&file)));
        }
        command.args(["-c", &format!("skills.config=[{}]", switched_off.join(","))]);
        let servers = self.config.mcp_servers_switched_off();
        command.args(["-c", &format!("mcp_servers={servers}")]);
        for setting in SWITCHED_OFF {
            command.args(["-c", setting]);
        }
        if let Some(stand_in) = self.home.stand_in() {
            command.env("CODEX_HOME", stand_in);
        }
    }

    /// Codex gets its provider's variables, and its commands do not.
    fn pass_the_login(&self, command: &mut Command) {
        let providers = self.config.provider_variables();
        process::pass_variables(command, |name| providers.iter().any(|it| it == name));
        let all = std::env::vars_os().flat_map(|(name, _)| name.into_string());
        let mut hidden: Vec<String> = all
            .filter(|name| OWN_VARIABLES.iter().any(|start| name.starts_with(start)))
            .collect();
        hidden.extend(providers);
        hidden.retain(|name| !self.shared_variables.contains(name));
        let hidden = toml::Value::from(hidden);
        command.args(["-c", &format!("shell_environment_policy.exclude={hidden}")]);
    }

    /// Codex's `workspace-write` lets a command read every file, and write in `/tmp`. Its sandbox
    /// cannot start inside ours, since Landlock forbids mounts, so it is given our rules instead.
    fn confine(
        &self,
        command: &mut Command,
        sandbox: &ModelSandbox,
        folder: &Folder,
    ) -> Result<()> {
        for argument in &self.arguments {
            if SANDBOX_FLAGS.iter().any(|flag| argument.starts_with(flag)) {
                bail!(
                    "`{argument}` in `codex_args` would let edited scripts or a proposer run unconfined; remove \
                     it, or set `unconfined = true` under [checks]"
                );
            }
        }
        let mut access = serde_json::Map::new();
        access.insert(":minimal".into(), json!("read"));
        for path in sandbox.cut_out() {
            access.insert(path.to_string_lossy().into(), json!("none"));
        }
        for path in sandbox.readable() {
            // Codex mounts its own.
            if !path.starts_with("/proc") && !path.starts_with("/dev") {
                access.insert(path.to_string_lossy().into(), json!("read"));
            }
        }
        access.insert(folder.root.to_string_lossy().into(), json!("write"));
        let access = toml::Value::try_from(access)?;
        command.args(["-c", &format!("permissions.skillrace.filesystem={access}")]);
        command.args(["-c", "default_permissions=\"skillrace\""]);
        // An approved command, or one that a rule allows, would run outside the sandbox.
        command.args(["-c", "approval_policy=\"never\"", "--ignore-rules"]);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Program for Codex {
    fn layout(&self) -> Layout {
        Layout {
            skills: ".agents/skills",
            project_instructions: Some("AGENTS.md"),
            obeys_its_setup: false,
        }
    }

    fn own_variables(&self) -> &'static [&'static str] {
        &OWN_VARIABLES
    }

    fn users_arguments(&self) -> &[String] {
        &self.arguments
    }

    fn confines_itself(&self) -> bool {
        true
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.home.warning());
        if self.has_stated_cap {
            warnings
                .push("`max_output_tokens` and `max_answer_tokens` do not apply to Codex".into());
        }
        warnings
    }

    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<String> {
        let Launch {
            request,
            folder,
            sandbox,
            ..
        } = launch;
        command.args(["exec", "--json", "--ephemeral", "--skip-git-repo-check"]);
        if !self.model.is_empty() {
            command.arg(format!("--model={}", self.model));
        }
        for image in &folder.images {
            command.arg(format!("--image={}", image.display()));
        }
        if let Some(effort) = &self.effort {
            let effort = toml::Value::from(effort.as_str());
            command.args(["-c", &format!("model_reasoning_effort={effort}")]);
        }
        // Without it, the model chooses among skills by their names alone.
        command.args(["-c", "features.omit_skill_descriptions=false"]);
        self.pass_the_login(command);
        self.shut_out_the_users_own(command);
        command.args(&self.arguments);

        let Some(task) = &request.task else {
            command.args(["--sandbox", "read-only"]);
            if let Some(schema) = &request.schema {
                let file = folder.set_aside("schema.json", schema.to_string())?;
                command.arg("--output-schema").arg(file);
            }
            return Ok(format!("{}\n\n{}", request.system, request.prompt));
        };
        if let Some(sandbox) = sandbox {
            self.confine(command, sandbox, folder)?;
        } else {
            command.args(["--sandbox", "workspace-write"]);
        }
        if let Some(file) = &folder.system_prompt {
            command.args(["-c", &format!("model_instructions_file={}", quoted(file))]);
        }
        message_for(task)
    }

    async fn billing(&self, _: &Finished) -> Billing {
        let Some(credits) = &self.credits else {
            return Billing::Unknown;
        };
        let mut command = process::command(&self.executable, Path::new("/"));
        process::pass_variables(&mut command, |name| {
            USER_VARIABLES.contains(&name) || name == "CODEX_HOME"
        });
        command.arg("app-server");
        for setting in SWITCHED_OFF {
            command.args(["-c", setting]);
        }
        credits.billing(command).await
    }

    fn read(&self, finished: &Finished, _: &Request) -> Result<Reply, FailedAttempt> {
        codex_events::read(finished)
    }
}

fn message_for(task: &Task) -> Result<String> {
    let Some(skill) = task.forced_skill() else {
        return Ok(task.input.clone());
    };
    // Codex skips a skill that it cannot read, and says nothing of an unknown `$name`.
    let document = Document::split(&skill.text);
    ensure!(
        !document.description().is_empty(),
        "Codex would not load `{}`, which has no `description`; see `skillrace lint`",
        skill.name
    );
    let name = document
        .fields()
        .get("name")
        .map_or(skill.name.clone(), plain);
    Ok(format!("${name} {}", task.input))
}

/// A path as a TOML string.
fn quoted(path: &Path) -> toml::Value {
    path.to_string_lossy().as_ref().into()
}
