//! Carries the user's way of logging in over to a Claude Code that does not read their settings.
//!
//! Those settings are shut out for their skills, hooks and permissions. But they are also where a
//! cloud or a gateway is chosen, and without them a call would go to whichever account is left.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use tokio::process::Command;

use crate::formats::json;
use crate::secrets;

const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const GOOGLE_KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const MAX_FILE_MEGABYTES: u64 = 64;

/// Settings that name a command which fetches or renews credentials.
const HELPERS: [&str; 5] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "proxyAuthHelper",
];
const CHOICES: [&str; 4] = [
    "model",
    "modelOverrides",
    "forceLoginMethod",
    "forceLoginOrgUUID",
];
/// The starts of the names in the settings' `env` that would bring the user's own additions back,
/// or move the folders of a call.
const NOT_CARRIED: [&str; 7] = [
    "CLAUDE_CODE_PLUGIN",
    "CLAUDE_CODE_SIMPLE",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_ENV_FILE",
    "HOME",
    "TMPDIR",
    "XDG_CONFIG_HOME",
];

struct Cloud {
    /// Any of these selects it.
    switches: &'static [&'static str],
    /// The starts of the names of the variables that its client reads.
    variables: &'static [&'static str],
    /// Any of these logs in with no file of the user's home. The first is the usual one.
    credentials: &'static [&'static str],
}

const CLOUDS: [Cloud; 3] = [
    Cloud {
        switches: &[
            "CLAUDE_CODE_USE_BEDROCK",
            "CLAUDE_CODE_USE_MANTLE",
            "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        ],
        variables: &["AWS_"],
        credentials: &[
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_ACCESS_KEY_ID",
            "ANTHROPIC_AWS_API_KEY",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
            "CLAUDE_CODE_SKIP_MANTLE_AUTH",
            "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH",
        ],
    },
    Cloud {
        switches: &[
            "CLAUDE_CODE_USE_VERTEX",
            "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        ],
        variables: &[
            "CLOUD_ML_REGION",
            "VERTEX_REGION_",
            GOOGLE_KEY_FILE,
            "GOOGLE_CLOUD_",
            "GCLOUD_PROJECT",
            "CLOUDSDK_",
        ],
        credentials: &[
            GOOGLE_KEY_FILE,
            "CLAUDE_CODE_SKIP_VERTEX_AUTH",
            "CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH",
        ],
    },
    Cloud {
        switches: &["CLAUDE_CODE_USE_FOUNDRY"],
        variables: &["AZURE_", "IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_"],
        credentials: &[
            "ANTHROPIC_FOUNDRY_API_KEY",
            "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
            "AZURE_CLIENT_SECRET",
            "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
        ],
    },
];

/// Where calls go, as far as the set-up shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// To Anthropic, with the stored login.
    Direct,
    /// To another address, with the stored login.
    Gateway,
    /// With a key, a bearer token or a cloud's credentials.
    OtherAccount,
}

pub struct Login {
    /// The user's `~/.claude`.
    config: PathBuf,
    /// This process's variables, under those of the settings.
    variables: BTreeMap<String, String>,
    /// The names of those from the settings.
    stated: Vec<String>,
    settings: Map<String, Value>,
}

impl Login {
    pub fn find() -> Result<Self> {
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                variables.insert(name, value);
            }
        }
        let config = match variables.get("CLAUDE_CONFIG_DIR") {
            Some(config) => std::path::absolute(config)?,
            None => dirs::home_dir().unwrap_or_default().join(".claude"),
        };
        let settings = read_settings(&config.join("settings.json"))
            .context("cannot tell from Claude Code's settings which account to use")?;
        Ok(Self::new(config, variables, settings))
    }

    fn new(
        config: PathBuf,
        mut variables: BTreeMap<String, String>,
        settings: Map<String, Value>,
    ) -> Self {
        let mut stated = Vec::new();
        let env = settings.get("env").and_then(Value::as_object);
        for (name, value) in env.into_iter().flatten() {
            let value = json::plain(value);
            secrets::learn(secrets::in_variable(name, &value));
            if !NOT_CARRIED.iter().any(|start| name.starts_with(start)) {
                variables.insert(name.clone(), value);
                stated.push(name.clone());
            }
        }
        Self {
            config,
            variables,
            stated,
            settings,
        }
    }

    pub fn route(&self) -> Route {
        if self.cloud().is_some() || self.has_key() || self.has_key_helper() {
            Route::OtherAccount
        } else if self.has("ANTHROPIC_BASE_URL") {
            Route::Gateway
        } else {
            Route::Direct
        }
    }

    /// Sets the login's variables, and returns the settings that go with them.
    pub fn pass_on(&self, command: &mut Command) -> Map<String, Value> {
        self.pass_variables(command);
        let mut settings = self.settings_named(&CHOICES);
        settings.extend(self.settings_named(&HELPERS));
        settings
    }

    /// As [`Self::pass_on`], for a Claude Code that can read nothing in the user's home. There a
    /// helper cannot work, and a cloud's client would go on to look for some other identity.
    pub fn pass_on_without_home(&self, command: &mut Command) -> Result<Map<String, Value>> {
        if let Some(variable) = self.missing_without_home() {
            bail!(
                "while scripts are edited, Claude Code runs confined, where its login's files and \
                 helper commands are out of reach. Set {variable}, or `unconfined = true` under \
                 [checks]"
            );
        }
        self.pass_variables(command);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        if self.route() != Route::OtherAccount
            && !self.has(TOKEN_VARIABLE)
            && let Some(token) = self.stored()["claudeAiOauth"]["accessToken"].as_str()
        {
            secrets::learn(secrets::in_key(token));
            command.env(TOKEN_VARIABLE, token);
        }
        Ok(self.settings_named(&CHOICES))
    }

    /// The file that the login's variables name, if any.
    pub fn key_file(&self) -> Option<PathBuf> {
        let is_used = self.cloud()?.credentials.contains(&GOOGLE_KEY_FILE);
        let file = self.variables.get(GOOGLE_KEY_FILE)?;
        is_used.then(|| file.into())
    }

    fn missing_without_home(&self) -> Option<&'static str> {
        if let Some(cloud) = self.cloud() {
            let has_credentials = cloud.credentials.iter().any(|name| self.has(name));
            return (!has_credentials).then_some(cloud.credentials[0]);
        }
        let is_from_home = self.has_key_helper() || self.stored()["enterpriseGateway"].is_object();
        (is_from_home && !self.has_key()).then_some("ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN")
    }

    fn pass_variables(&self, command: &mut Command) {
        let clouds = self.cloud().map_or(&[][..], |cloud| cloud.variables);
        for (name, value) in &self.variables {
            if self.stated.contains(name) || clouds.iter().any(|start| name.starts_with(start)) {
                command.env(name, value);
            }
        }
    }

    fn settings_named(&self, names: &[&str]) -> Map<String, Value> {
        let mut settings = self.settings.clone();
        settings.retain(|name, _| names.contains(&name.as_str()));
        settings
    }

    /// Read for each call, since Claude Code renews the token.
    fn stored(&self) -> Value {
        json::read(&self.config.join(".credentials.json"), MAX_FILE_MEGABYTES).unwrap_or_default()
    }

    fn cloud(&self) -> Option<&'static Cloud> {
        let is_selected = |cloud: &&Cloud| cloud.switches.iter().any(|name| self.has(name));
        CLOUDS.iter().find(is_selected)
    }

    fn has_key(&self) -> bool {
        KEY_VARIABLES.iter().any(|name| self.has(name))
    }

    fn has_key_helper(&self) -> bool {
        let helper = self.settings.get("apiKeyHelper").and_then(Value::as_str);
        helper.is_some_and(|line| !line.is_empty())
    }

    /// Whether the variable is set, and not to a word for "off".
    fn has(&self, name: &str) -> bool {
        let value = self.variables.get(name).map(|it| it.trim().to_lowercase());
        value.is_some_and(|value| !["", "0", "false", "no", "off"].contains(&value.as_str()))
    }
}

fn read_settings(file: &Path) -> Result<Map<String, Value>> {
    if file.metadata().is_ok_and(|it| it.len() > 0) {
        json::read(file, MAX_FILE_MEGABYTES)
    } else {
        Ok(Map::new())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn login(variables: &[&str], settings: Value) -> Login {
        let variables = variables.iter().map(|name| (name.to_string(), "1".into()));
        let settings = serde_json::from_value(settings).unwrap();
        Login::new("/nowhere".into(), variables.collect(), settings)
    }

    fn passed(login: &Login) -> Vec<String> {
        let mut command = Command::new("claude");
        login.pass_on(&mut command);
        let variables = command.as_std().get_envs();
        variables.map(|it| it.0.display().to_string()).collect()
    }

    #[test]
    fn a_clouds_variables_are_passed_only_when_it_is_selected() {
        let all = ["AWS_PROFILE", "AZURE_TENANT_ID", "CLOUD_ML_REGION"];
        let selecting = |name: &str, value| login(&all, json!({"env": {name: value}}));
        let vertex = selecting("CLAUDE_CODE_USE_VERTEX", "1");
        assert_eq!(
            passed(&vertex),
            ["CLAUDE_CODE_USE_VERTEX", "CLOUD_ML_REGION"]
        );
        assert_eq!(vertex.route(), Route::OtherAccount);
        let switched_off = selecting("CLAUDE_CODE_USE_BEDROCK", "0");
        assert_eq!(passed(&switched_off), ["CLAUDE_CODE_USE_BEDROCK"]);
        assert_eq!(switched_off.route(), Route::Direct);
    }

    #[test]
    fn of_the_settings_only_the_login_and_the_model_are_kept() {
        let settings = json!({
            "model": "opus", "awsAuthRefresh": "aws sso login", "hooks": {}, "permissions": {},
        });
        let kept = login(&[], settings).pass_on(&mut Command::new("claude"));
        assert_eq!(Vec::from_iter(kept.keys()), ["model", "awsAuthRefresh"]);
    }

    #[test]
    fn a_login_that_needs_the_users_home_stops_a_confined_call() {
        let confined = |variables: &[&str], settings| {
            login(variables, settings).pass_on_without_home(&mut Command::new("claude"))
        };
        let profile = confined(&["CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE"], json!({}));
        assert!(
            profile
                .unwrap_err()
                .to_string()
                .contains("AWS_BEARER_TOKEN")
        );
        assert!(confined(&["CLAUDE_CODE_USE_BEDROCK", "AWS_ACCESS_KEY_ID"], json!({})).is_ok());
        let helper = json!({"apiKeyHelper": "~/key.sh"});
        assert!(confined(&[], helper.clone()).is_err());
        assert!(confined(&["ANTHROPIC_API_KEY"], helper).unwrap().is_empty());
    }
}
