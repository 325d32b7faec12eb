//! What the event streams of Claude Code and Codex have in common.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::formats::json::plain;
use crate::model::backend::{FailedAttempt, Fault};

/// One event for each line that is a JSON object with a `type`.
///
/// An event of a known type in an unknown shape is an error. To pass it over would be to grade an
/// answer with a part missing.
pub fn parse<E: DeserializeOwned>(stdout: &str) -> Result<Vec<E>, FailedAttempt> {
    let mut events = Vec::new();
    for line in stdout.lines() {
        let value: Value = serde_json::from_str(line).unwrap_or_default();
        if value["type"].is_string() {
            events.push(typed(&value)?);
        }
    }
    Ok(events)
}

pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, FailedAttempt> {
    T::deserialize(value).map_err(|error| {
        let cause = format!(
            "cannot read the agent's `{}` event ({error}); its version may be too new for this \
             skillrace",
            plain(&value["type"])
        );
        FailedAttempt::of_unknown_cost(Fault::Rejected, cause)
    })
}

/// The text of a tool's result, which is a string or a list of blocks.
pub fn text_of(content: &Value) -> String {
    let Value::Array(blocks) = content else {
        return plain(content);
    };
    let texts = blocks.iter().map(|block| match block["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{}]", plain(&block["type"])),
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// A program that printed `stdout` and ended well.
#[cfg(test)]
pub fn printing(stdout: &str) -> crate::process::Finished {
    crate::process::Finished {
        ending: crate::process::Ending::Exited(Default::default()),
        stdout: stdout.into(),
        stderr: String::new(),
    }
}
