//! From a config's `prompts` to the user's message.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::files::{self, FILE_PREFIX, Files};
use super::templates::{self, Vars};
use crate::file_io;
use crate::formats;
use crate::formats::json::plain;
use crate::suite::case_files::extension_of;
use crate::suite::contents::Suite;
use crate::suite::loose::{as_list, first_field};

const MAX_FILE_MB: u64 = 16;
/// The kinds of file that hold a prompt as it stands. The others are programs or tables.
const READABLE: [&str; 6] = ["txt", "md", "j2", "json", "yaml", "yml"];

/// A filled-in prompt, taken apart.
#[derive(Debug, Default, PartialEq)]
pub struct Messages {
    pub user: String,
    pub system: String,
}

/// The first of `prompts` that is a template. The others are named as left out.
pub fn choose(prompts: &Value, files: &Files, suite: &mut Suite) -> Result<Option<String>> {
    let mut all = Vec::new();
    for prompt in as_list(prompts) {
        let source = prompt.as_str();
        let source = source.or(first_field(prompt, &["raw", "id"]).as_str());
        all.extend(texts_of(source.unwrap_or_default(), files, suite)?);
    }
    let chosen = all.iter().find(|text| text.contains("{{")).cloned();
    let config = files.config.display();
    if chosen.is_none() && !all.is_empty() {
        suite.left_out.push(format!(
            "{config}: `prompts`; the skill is the prompt here, and the message is a test's variables"
        ));
    } else if all.len() > 1 {
        suite.left_out.push(format!(
            "{config}: `prompts`, but for the first that has a variable"
        ));
    }
    Ok(chosen)
}

/// The prompts that one entry stands for. One that cannot be used is an empty text.
fn texts_of(source: &str, files: &Files, suite: &mut Suite) -> Result<Vec<String>> {
    if source.contains("{{") && !source.starts_with(FILE_PREFIX) {
        return Ok(vec![source.to_owned()]);
    }
    let file = files.one(files::without_prefix(source)).ok();
    let file = file.filter(|file| READABLE.contains(&extension_of(file).as_str()));
    let Some(file) = file.filter(|_| !files.is_subject(source)) else {
        return Ok(vec![String::new()]);
    };
    let mut text = file_io::read(&file, MAX_FILE_MB)?;
    if !text.contains("{{") {
        return Ok(vec![String::new()]);
    }
    let extension = extension_of(&file);
    suite.quoted_files.insert(file);
    if extension == "txt" {
        let lines: Vec<&str> = text.lines().collect();
        let parts = lines.split(|line| line.trim() == "---");
        let parts = parts.map(|part| part.join("\n").trim().to_owned());
        return Ok(parts.filter(|part| !part.is_empty()).collect());
    }
    // YAML with loops in it can be parsed only once it is filled in.
    if extension.starts_with('y')
        && let Ok(parsed) = formats::yaml::parse::<Value>(&text)
    {
        text = parsed.to_string();
    }
    Ok(vec![text])
}

/// In a prompt that is JSON, each string is filled in by itself, so that no value can break it.
pub fn fill(template: &str, vars: &Vars) -> Result<String> {
    match serde_json::from_str(template) {
        Ok(mut json @ (Value::Array(_) | Value::Object(_))) => {
            fill_strings(&mut json, vars)?;
            Ok(serde_json::to_string_pretty(&json)?)
        }
        _ => templates::fill(template, vars),
    }
}

fn fill_strings(json: &mut Value, vars: &Vars) -> Result<()> {
    match json {
        Value::String(text) => *text = templates::fill(text, vars)?,
        Value::Array(items) => {
            for item in items {
                fill_strings(item, vars)?;
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                fill_strings(field, vars)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The error says why a chat cannot be a case.
pub fn messages_in(filled: &str) -> Result<Messages> {
    let Some(chat) = chat_in(filled)? else {
        return Ok(Messages {
            user: filled.to_owned(),
            system: String::new(),
        });
    };
    let mut messages = Messages::default();
    let mut turns = Vec::new();
    for message in &chat {
        if message["role"] == "system" || message["role"] == "developer" {
            messages.system += &text_of(&message["content"])?;
        } else {
            turns.push(message);
        }
    }
    ensure!(
        turns.len() == 1 && turns[0]["role"] == "user",
        "its prompt is a conversation, and a case here is one message from the user"
    );
    messages.user = text_of(&turns[0]["content"])?;
    Ok(messages)
}

fn chat_in(filled: &str) -> Result<Option<Vec<Value>>> {
    let start = filled.trim_start();
    if start.starts_with("- role:") {
        let chat = formats::yaml::parse(filled).ok();
        return chat.context("its chat is not valid YAML").map(Some);
    }
    let Ok(chat) = serde_json::from_str::<Vec<Value>>(filled) else {
        let first_key = start.trim_start_matches(['[', '{', ' ', '\n', '\t']);
        let is_meant_as_chat = start.starts_with('[') && first_key.starts_with("\"role\"");
        ensure!(!is_meant_as_chat, "its chat is not valid JSON");
        return Ok(None);
    };
    let has_roles = chat.iter().any(|message| message["role"].is_string());
    Ok(has_roles.then_some(chat))
}

fn text_of(content: &Value) -> Result<String> {
    let Value::Array(parts) = content else {
        return Ok(plain(content));
    };
    let texts: Option<Vec<&str>> = parts.iter().map(|part| part["text"].as_str()).collect();
    let texts = texts.context("its message has a part that is not text")?;
    Ok(texts.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chat_in_json_or_yaml_is_taken_apart() {
        for chat in [
            r#"[{"role": "system", "content": "S"}, {"role": "user", "content": [{"text": "U"}]}]"#,
            "- role: system\n  content: S\n- role: user\n  content: U\n",
        ] {
            let messages = messages_in(chat).unwrap();
            assert_eq!([messages.system, messages.user], ["S", "U"]);
        }
        assert_eq!(messages_in("[1, 2]").unwrap().user, "[1, 2]");
    }

    #[test]
    fn a_chat_that_is_not_one_text_from_the_user_is_refused() {
        for (chat, reason) in [
            (
                r#"[{"role": "user"}, {"role": "assistant"}]"#,
                "conversation",
            ),
            (
                r#"[{"role": "user", "content": [{"image_url": {}}]}]"#,
                "not text",
            ),
            (
                r#"[{"role": "user", "content": "a "b""}]"#,
                "not valid JSON",
            ),
        ] {
            let error = messages_in(chat).unwrap_err().to_string();
            assert!(error.contains(reason), "{chat}: {error}");
        }
    }
}
