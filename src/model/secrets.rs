//! Which keys the settings point at, and their removal from a model's reply.

use std::borrow::Cow;

use serde_json::Value;

use super::reply::Reply;
use super::transcript::Event;
use crate::secrets;
use crate::settings::Settings;

/// Learns every key that the settings name, also of providers that this command does not use.
pub fn learn_from(settings: &Settings, provider_in_use: &str) {
    let mut found = Vec::new();
    let names = settings.providers.keys().map(String::as_str);
    for name in names.chain([provider_in_use]) {
        if let Ok(provider) = settings.provider(name) {
            found.extend(secrets::in_address(&provider.base_url));
            found.extend(secrets::in_key(&value_of(provider.api_key_env.as_deref())));
        }
    }
    // A provider that lacks an address still has its key.
    for entry in settings.providers.values() {
        found.extend(secrets::in_key(&value_of(entry.api_key_env.as_deref())));
    }
    for name in &settings.agents.env {
        found.extend(secrets::in_passed_variable(name, &value_of(Some(name))));
    }
    let webhook = value_of(settings.notify.url_env.as_deref());
    found.extend(secrets::in_webhook(&webhook));
    let models = [
        &settings.model,
        &settings.proposer,
        &settings.judge,
        &settings.fallback_proposer,
    ];
    for name in models.into_iter().flatten() {
        if let Some(line) = name.strip_prefix("command:") {
            found.extend(secrets::in_command_line(line));
        }
    }
    for arguments in [&settings.agents.claude_args, &settings.agents.codex_args] {
        found.extend(secrets::in_command_line(&arguments.join(" ")));
    }
    secrets::learn(found);
}

fn value_of(variable: Option<&str>) -> String {
    let value = variable.and_then(|name| std::env::var(name).ok());
    value.unwrap_or_default()
}

pub fn hide_in_reply(reply: &mut Reply) {
    hide_in_text(&mut reply.text);
    for file in &mut reply.files {
        hide_in_text(&mut file.name);
        if let Cow::Owned(bytes) = secrets::hide_in_bytes(&file.bytes) {
            file.bytes = bytes;
        }
    }
    for event in &mut reply.transcript.events {
        match event {
            Event::User { text } | Event::Assistant { text } => hide_in_text(text),
            Event::FileWritten { name }
            | Event::FileNotKept { name }
            | Event::FileDeleted { name } => hide_in_text(name),
            Event::ToolCall(call) => {
                hide_in_text(&mut call.name);
                hide_in_json(&mut call.input);
                if let Some(result) = &mut call.result {
                    hide_in_text(result);
                }
            }
            Event::Stopped { .. } | Event::Omitted { .. } => {}
        }
    }
}

fn hide_in_text(text: &mut String) {
    if let Cow::Owned(hidden) = secrets::hide(text) {
        *text = hidden;
    }
}

fn hide_in_json(value: &mut Value) {
    if let Cow::Owned(hidden) = secrets::hide(&value.to_string()) {
        // A key that stood as a bare number leaves no valid JSON behind.
        *value = serde_json::from_str(&hidden).unwrap_or(Value::String(hidden));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_part_of_a_transcript_keeps_a_key() {
        let key = "key-in-a-transcript-4711";
        secrets::learn(vec![key.into()]);
        let transcript = json!([
            {"type": "assistant", "text": key},
            {"type": "tool_call", "name": key, "input": {"deep": [key]}, "result": key},
            {"type": "file_deleted", "name": key},
        ]);
        let mut reply: Reply = serde_json::from_value(json!({"transcript": transcript})).unwrap();
        hide_in_reply(&mut reply);
        let stored = json!(reply).to_string();
        assert_eq!(stored.matches("[redacted]").count(), 5, "{stored}");
    }
}
