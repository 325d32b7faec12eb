//! Brings a reply of store format 1, which had a list of `tools` and no transcript, up to date.

use serde_json::{Value, json};

use super::transcript::{Event, ToolCall, Transcript};
use crate::formats::json::plain;

/// `input` is the user's message, or empty where that is not known. What has no `tools`, such as
/// the null of a failed call or a reply that is up to date, is left alone.
pub fn upgrade_reply(reply: &mut Value, input: &str) {
    let Some(tools) = reply
        .as_object_mut()
        .and_then(|it| it.shift_remove("tools"))
    else {
        return;
    };
    let mut transcript = Transcript::default();
    for tool in tools.as_array().into_iter().flatten() {
        transcript.push(Event::ToolCall(ToolCall {
            name: plain(&tool["name"]),
            input: tool["input"].clone(),
            ..ToolCall::default()
        }));
    }
    for file in reply["files"].as_array().into_iter().flatten() {
        let name = plain(&file["name"]);
        transcript.push(Event::FileWritten { name });
    }
    transcript.frame(input, &plain(&reply["text"]));
    reply["transcript"] = json!(transcript);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reply;

    #[test]
    fn an_old_reply_keeps_all_that_it_had_and_is_upgraded_once() {
        let mut reply = json!({
            "text": "Done",
            "files": [{"name": "a.txt", "base64": "YQ=="}],
            "tools": [{"name": "Bash", "input": {"command": "make"}}],
            "usd": 0.5,
        });
        upgrade_reply(&mut reply, "Go");
        upgrade_reply(&mut reply, "Go");
        let call = json!({
            "type": "tool_call", "name": "Bash", "input": {"command": "make"},
            "result": null, "status": "ok",
        });
        let transcript = json!([
            {"type": "user", "text": "Go"},
            call,
            {"type": "assistant", "text": "Done"},
            {"type": "file_written", "name": "a.txt"},
        ]);
        assert_eq!(reply["transcript"], transcript);
        let reply: Reply = serde_json::from_value(reply).unwrap();
        assert_eq!(reply.files[0].bytes, b"a");
        assert_eq!(reply.usd, 0.5);
    }

    #[test]
    fn a_failed_call_stays_null() {
        let mut reply = Value::Null;
        upgrade_reply(&mut reply, "Go");
        assert_eq!(reply, Value::Null);
    }
}
