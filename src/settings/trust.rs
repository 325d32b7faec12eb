//! What a project's settings file may not do until the user has agreed to it.
//!
//! The wording of a request is part of its stored marker: to reword one is to ask everyone again.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::fields::{DEFAULT_DAILY_USD, DEFAULT_MONTHLY_USD, Overrides, PriceEntry, Settings};
use super::files;
use super::program_kind::is_program;
use super::values::Amount;
use crate::{file_io, hash, secrets, text, workspace};

/// Agrees to all that the file asks for today. Returns what that is.
pub fn grant(file: &Path) -> Result<Vec<String>> {
    let requests = requests(file, &Overrides::default())?;
    for request in &requests {
        let note = format!("{}\n{request}\n", file.display());
        file_io::write_file(&marker(file, request)?, note)?;
    }
    Ok(requests)
}

pub(super) fn require(file: &Path, overrides: &Overrides) -> Result<()> {
    let mut open = Vec::new();
    for request in requests(file, overrides)? {
        if !marker(file, &request)?.exists() {
            open.push(request);
        }
    }
    ensure!(
        open.is_empty(),
        "{} asks to:\n  - {}\nIf you agree, run `skillrace trust {}`. In CI, pass --trust-project",
        file.display(),
        open.join("\n  - "),
        text::shell_path(file.parent().unwrap_or(file))
    );
    Ok(())
}

/// Each request is agreed to alone, so a change to one asks again, and any other change does not.
fn marker(file: &Path, request: &str) -> Result<PathBuf> {
    let name = hash::hex([file.as_os_str().as_encoded_bytes(), request.as_bytes()]);
    Ok(files::home()?.join("trusted").join(name))
}

fn requests(file: &Path, overrides: &Overrides) -> Result<Vec<String>> {
    let project: Settings = files::read(file)?;
    let user: Settings = files::read(&files::user_file()?)?;
    // A clone's file may be a stranger's, so it is trusted with less.
    let is_clone = workspace::has_remote(file.parent().unwrap_or(file));

    let mut requests =
        key_requests(&project, &user, is_clone).context(file.display().to_string())?;
    if is_clone {
        requests.extend(price_requests(&project)?);
        requests.extend(body_requests(&project));
    }
    requests.extend(program_requests(&project, overrides));
    requests.extend(ceiling_requests(&project, &user));
    requests.extend(agent_requests(&project, is_clone));
    requests.extend(check_requests(&project));
    requests.extend(notice_requests(&project));
    requests.dedup();
    Ok(requests)
}

fn key_requests(project: &Settings, user: &Settings, is_clone: bool) -> Result<Vec<String>> {
    let mut requests = Vec::new();
    for (name, entry) in &project.providers {
        // Such an entry sends no key anywhere new, unless it replaces the user's own.
        let only_tunes = entry.base_url.is_none() && entry.api_key_env.is_none();
        if only_tunes && !user.providers.contains_key(name) {
            continue;
        }
        let provider = project.provider(name)?;
        if let Some(key) = &provider.api_key_env
            && (is_clone || !provider.is_on_this_machine())
        {
            requests.push(format!("send ${key} to {}", provider.origin()));
        }
    }
    Ok(requests)
}

/// A false price would let real spending pass under every ceiling.
fn price_requests(project: &Settings) -> Result<Vec<String>> {
    let mut requests = Vec::new();
    for (model, price) in &project.prices {
        let provider = provider_of(model);
        let is_keyless = project.providers.contains_key(provider)
            && project.provider(provider)?.api_key_env.is_none();
        if !is_keyless && provider != "local" {
            requests.push(format!("price {model} at {}", describe_price(price)));
        }
    }
    Ok(requests)
}

/// A field can order something that is billed beside the tokens, or send the prompt elsewhere.
fn body_requests(project: &Settings) -> Vec<String> {
    let of_providers = project.providers.values().map(|entry| &entry.extra_body);
    let bodies = of_providers.chain([&project.extra_body]);
    bodies
        .filter(|body| !body.is_empty())
        .map(|body| format!("add {} to requests", serde_json::json!(body)))
        .collect()
}

fn describe_price(price: &PriceEntry) -> String {
    let Amount(input) = price.input;
    let Amount(output) = price.output;
    let mut description = format!("${input} in, ${output} out");
    for Amount(cached) in [price.cached_input, price.cache_write]
        .into_iter()
        .flatten()
    {
        description += &format!(", ${cached} cached");
    }
    description
}

/// A model that a flag replaces is never started, so it needs no trust.
fn program_requests(project: &Settings, overrides: &Overrides) -> Vec<String> {
    let mut in_force = project.clone();
    if overrides.model.is_some() {
        in_force.model = None;
    }
    if overrides.proposer.is_some() {
        in_force.proposer = None;
    }
    if overrides.judge.is_some() {
        in_force.judge = None;
    }
    let mut requests = Vec::new();
    for model in in_force.models() {
        if is_program(model) {
            let shown = secrets::hide_in_model_name(model);
            requests.push(format!("start the program of `{shown}`"));
        }
    }
    requests
}

fn ceiling_requests(project: &Settings, user: &Settings) -> Vec<String> {
    let Amount(own_daily) = user.limits.daily_usd.unwrap_or(Amount(DEFAULT_DAILY_USD));
    let Amount(own_monthly) = user
        .limits
        .monthly_usd
        .unwrap_or(Amount(DEFAULT_MONTHLY_USD));
    let mut requests = Vec::new();
    if let Some(Amount(asked)) = project.limits.daily_usd
        && asked > own_daily
    {
        requests.push(format!("lift your daily ceiling to ${asked}"));
    }
    if let Some(Amount(asked)) = project.limits.monthly_usd
        && asked > own_monthly
    {
        requests.push(format!("lift your monthly ceiling to ${asked}"));
    }
    requests
}

fn agent_requests(project: &Settings, is_clone: bool) -> Vec<String> {
    let agents = &project.agents;
    let mut requests = Vec::new();
    for name in &agents.env {
        requests.push(format!("show ${name} to agents and commands"));
    }
    for args in [&agents.claude_args, &agents.codex_args] {
        if !args.is_empty() {
            requests.push(format!("give agents the arguments {args:?}"));
        }
    }
    if is_clone && let Some(Amount(usd)) = agents.allowance_usd {
        requests.push(format!("reserve ${usd} for an agent's call"));
    }
    requests
}

fn check_requests(project: &Settings) -> Vec<String> {
    let mut requests = Vec::new();
    if project.checks.unconfined {
        requests.push("run command checks unconfined".to_owned());
    }
    for folder in &project.checks.readable {
        requests.push(format!("let command checks read {}", folder.display()));
    }
    requests
}

fn notice_requests(project: &Settings) -> Vec<String> {
    let mut requests = Vec::new();
    if let Some(name) = &project.notify.url_env {
        requests.push(format!("post notices to the address in ${name}"));
    }
    if let Some(chat) = &project.notify.telegram_chat_id {
        requests.push(format!("post notices to the Telegram chat {chat}"));
    }
    requests
}

fn provider_of(model: &str) -> &str {
    model.split(':').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(toml: &str) -> Settings {
        toml::from_str(toml).unwrap()
    }

    #[test]
    fn a_program_that_a_flag_replaces_needs_no_trust() {
        let project = settings("model = 'command:a'\njudge = 'codex'\nproposer = 'openai:b'");
        let overrides = Overrides {
            model: Some("openai:b".into()),
            ..Overrides::default()
        };
        let requests = program_requests(&project, &overrides);
        assert_eq!(requests, ["start the program of `codex`"]);
    }

    #[test]
    fn only_a_ceiling_above_the_users_own_needs_trust() {
        let project = settings("limits = { daily_usd = 9, monthly_usd = 60 }");
        let user = settings("limits = { daily_usd = 9 }");
        let requests = ceiling_requests(&project, &user);
        assert_eq!(requests, ["lift your monthly ceiling to $60"]);
    }

    #[test]
    fn tuning_a_provider_needs_trust_only_if_it_would_undo_the_users_gateway() {
        let project = toml::from_str("providers.openai.api = 'responses'").unwrap();
        let requests = |user| key_requests(&project, &toml::from_str(user).unwrap(), true).unwrap();
        assert!(requests("").is_empty());
        assert_eq!(
            requests("providers.openai.base_url = 'https://gateway.example/v1'").len(),
            1
        );
    }
}
