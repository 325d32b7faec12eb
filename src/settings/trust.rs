//! What a project's settings file may not do until the user has agreed to it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Amount, DEFAULT_DAILY_USD, DEFAULT_MONTHLY_USD, FILE, Overrides, home, read};
use crate::file_io;
use crate::hash;
use crate::{text, workspace};

/// Agrees to all that the file asks for today. Returns what that is.
pub fn grant(file: &Path) -> Result<Vec<String>> {
    let requests = requests(file, &Overrides::default())?;
    for request in &requests {
        file_io::write_file(
            &marker(file, request)?,
            format!("{}\n{request}\n", file.display()),
        )?;
    }
    Ok(requests)
}

pub(super) fn require(file: &Path, overrides: &Overrides) -> Result<()> {
    let mut requests = requests(file, overrides)?;
    requests.retain(|request| !marker(file, request).is_ok_and(|marker| marker.exists()));
    ensure!(
        requests.is_empty(),
        "{} asks to:\n  - {}\nIf you agree, run `skillrace trust {}`. In CI, pass --trust-project",
        file.display(),
        requests.join("\n  - "),
        text::shell_path(file.parent().unwrap_or(file))
    );
    Ok(())
}

/// Each request is agreed to alone, so a change to one asks again and a change elsewhere in the file does not.
fn marker(file: &Path, request: &str) -> Result<PathBuf> {
    Ok(home()?.join("trusted").join(hash::hex([
        file.as_os_str().as_encoded_bytes(),
        request.as_bytes(),
    ])))
}

fn requests(file: &Path, overrides: &Overrides) -> Result<Vec<String>> {
    let (project, user) = (read(file)?.0, read(&home()?.join(FILE))?.0);
    let is_clone = || workspace::has_remote(file.parent().unwrap_or(file));
    let mut requests = Vec::new();
    for name in project.providers.keys() {
        let provider = project
            .provider(name)
            .map_err(|error| error.context(file.display().to_string()))?;
        if let Some(key) = provider
            .api_key_env
            .as_ref()
            .filter(|_| !provider.is_on_this_machine() || is_clone())
        {
            requests.push(format!("send ${key} to {}", provider.origin()));
        }
    }
    // A false price would let real spending pass under every ceiling.
    for (model, price) in &project.prices {
        let provider = model.split(':').next().unwrap_or_default();
        let is_keyless = project.providers.contains_key(provider)
            && project.provider(provider)?.api_key_env.is_none();
        if !is_keyless && provider != "local" && is_clone() {
            let cached = [price.cached_input, price.cache_write]
                .into_iter()
                .flatten()
                .map(|price| format!(", ${} cached", price.0));
            requests.push(format!(
                "price {model} at ${} in, ${} out{}",
                price.input.0,
                price.output.0,
                cached.collect::<String>()
            ));
        }
    }
    let roles = [
        (&project.model, &overrides.model),
        (&project.proposer, &overrides.proposer),
        (&project.judge, &overrides.judge),
    ];
    let models = roles
        .into_iter()
        .filter(|role| role.1.is_none())
        .map(|role| role.0)
        .chain([&project.fallback_proposer])
        .flatten();
    let is_program = |model: &&String| {
        matches!(
            model.split(':').next(),
            Some("command" | "claude-code" | "codex")
        )
    };
    requests.extend(models.filter(is_program).map(|model| {
        format!(
            "start the program of `{}`",
            crate::secrets::hide_in_model_name(model)
        )
    }));
    for (period, asked, own, usual) in [
        (
            "daily",
            project.limits.daily_usd,
            user.limits.daily_usd,
            DEFAULT_DAILY_USD,
        ),
        (
            "monthly",
            project.limits.monthly_usd,
            user.limits.monthly_usd,
            DEFAULT_MONTHLY_USD,
        ),
    ] {
        let lifted = asked.filter(|asked| asked.0 > own.unwrap_or(Amount(usual)).0);
        requests.extend(lifted.map(|asked| format!("lift your {period} ceiling to ${}", asked.0)));
    }
    let agents = &project.agents;
    requests.extend(
        agents
            .env
            .iter()
            .map(|name| format!("show ${name} to agents and commands")),
    );
    requests.extend(
        [&agents.claude_args, &agents.codex_args]
            .into_iter()
            .filter(|args| !args.is_empty())
            .map(|args| format!("give agents the arguments {args:?}")),
    );
    requests.extend(
        agents
            .allowance_usd
            .filter(|_| is_clone())
            .map(|usd| format!("reserve ${} for an agent's call", usd.0)),
    );
    requests.extend(
        project
            .checks
            .unconfined
            .then(|| "run command checks unconfined".to_owned()),
    );
    requests.extend(
        project
            .checks
            .readable
            .iter()
            .map(|folder| format!("let command checks read {}", folder.display())),
    );
    requests.extend(
        project
            .notify
            .url_env
            .map(|name| format!("post notices to the address in ${name}")),
    );
    requests.extend(
        project
            .notify
            .telegram_chat_id
            .map(|chat| format!("post notices to the Telegram chat {chat}")),
    );
    requests.dedup();
    Ok(requests)
}
