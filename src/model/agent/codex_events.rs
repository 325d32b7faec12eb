//! Reads what `codex exec --json` prints.

use serde::Deserialize;
use serde_json::{Value, json};

use super::events;
use super::limits::fault_of;
use crate::formats::json::plain;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::reply::{Reply, Usage};
use crate::model::transcript::{CallStatus, Event, ToolCall};
use crate::process::Finished;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum StreamEvent {
    /// The item is kept as it came, so that a tool that we do not know still shows its input.
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Value },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Tokens },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Complaint },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    AgentMessage {
        text: String,
    },
    CommandExecution {
        command: String,
        aggregated_output: String,
        exit_code: Option<i32>,
        status: ItemStatus,
    },
    FileChange {
        changes: Value,
        status: ItemStatus,
    },
    McpToolCall {
        tool: String,
        #[serde(default)]
        arguments: Value,
        result: Option<McpResult>,
        error: Option<Complaint>,
        status: ItemStatus,
    },
    Reasoning {},
    /// A warning, after which Codex goes on.
    Error {},
    #[serde(other)]
    OtherTool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ItemStatus {
    Failed,
    Declined,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct McpResult {
    content: Value,
}

#[derive(Deserialize)]
struct Complaint {
    message: String,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(default)]
    cached_input_tokens: u64,
    #[serde(default)]
    cache_write_input_tokens: u64,
}

impl From<ItemStatus> for CallStatus {
    fn from(status: ItemStatus) -> Self {
        match status {
            ItemStatus::Failed => Self::Error,
            ItemStatus::Declined => Self::Denied,
            ItemStatus::Other => Self::Ok,
        }
    }
}

impl Tokens {
    /// `None` if the provider counted nothing, so that the call is charged its reservation.
    fn usage(&self) -> Option<Usage> {
        (self.input_tokens > 0).then_some(Usage {
            tier: Default::default(),
            input: self.input_tokens,
            cached: self.cached_input_tokens,
            cache_written: self.cache_write_input_tokens,
            output: self.output_tokens,
            reported_usd: None,
        })
    }
}

pub fn read(finished: &Finished) -> Result<Reply, FailedAttempt> {
    let stream = events::parse(&finished.stdout)?;
    if stream.is_empty() {
        return Err(FailedAttempt::free(Fault::Fatal, finished.describe()));
    }
    let mut reply = Reply::default();
    let mut tokens = None;
    let mut complaint = None;
    let mut has_worked = false;
    for event in stream {
        match event {
            StreamEvent::ItemCompleted { item: raw } => {
                let item = events::typed(&raw)?;
                has_worked |= !matches!(item, Item::Error {});
                if let Item::AgentMessage { text } = &item {
                    reply.text = text.trim().to_owned();
                }
                reply.transcript.events.extend(event_for(item, raw));
            }
            StreamEvent::TurnCompleted { usage } => tokens = Some(usage),
            StreamEvent::TurnFailed { error } => complaint = Some(error.message),
            StreamEvent::Other => {}
        }
    }
    let Some(tokens) = tokens else {
        let message = complaint.unwrap_or_else(|| finished.describe());
        return Err(failure(&message, has_worked));
    };
    reply.usage = tokens.usage();
    Ok(reply)
}

/// Commands and patches get the names of Claude Code's tools, so that one suite serves both.
fn event_for(item: Item, raw: Value) -> Option<Event> {
    let call = match item {
        Item::Reasoning {} | Item::Error {} => return None,
        Item::AgentMessage { text } => return Some(Event::Assistant { text }),
        Item::CommandExecution {
            command,
            aggregated_output,
            exit_code,
            status,
        } => ToolCall {
            name: "Bash".into(),
            input: json!({"command": command}),
            result: Some(aggregated_output),
            // A command that asked for approval, which nobody is there to give, never started.
            status: if status == ItemStatus::Failed && exit_code.is_none() {
                CallStatus::Denied
            } else {
                status.into()
            },
        },
        Item::FileChange { changes, status } => ToolCall {
            name: "Edit".into(),
            input: changes,
            result: None,
            status: status.into(),
        },
        Item::McpToolCall {
            tool,
            arguments,
            result,
            error,
            status,
        } => ToolCall {
            name: tool,
            input: arguments,
            result: match error {
                Some(error) => Some(error.message),
                None => result.map(|result| events::text_of(&result.content)),
            },
            status: status.into(),
        },
        Item::OtherTool => ToolCall {
            name: plain(&raw["type"]),
            input: raw,
            ..ToolCall::default()
        },
    };
    Some(Event::ToolCall(call))
}

fn failure(message: &str, has_worked: bool) -> FailedAttempt {
    let status = status_in(message);
    let fault = fault_of(status, message);
    let was_refused = status.is_some() || matches!(fault, Fault::Fatal | Fault::UsedUp(_));
    if was_refused && !has_worked {
        FailedAttempt::free(fault, message)
    } else {
        FailedAttempt::of_unknown_cost(fault, message)
    }
}

/// The 401 of `unexpected status 401 Unauthorized`, or the status that other wordings stand for.
fn status_in(message: &str) -> Option<u16> {
    // Only of a 400 does Codex pass the body on as it came.
    if let Ok(body @ Value::Object(_)) = serde_json::from_str(message) {
        return body["status"].as_u64().unwrap_or(400).try_into().ok();
    }
    if message.contains("experiencing high demand") {
        return Some(500);
    }
    let (_, after) = message.split_once("status")?;
    let after = after.trim_start_matches([':', ' ', '"']);
    after.get(..3)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::agent::events::printing;

    const TOOLS: &str = include_str!("recorded/codex-tools.jsonl");

    #[test]
    fn messages_results_errors_and_denials_are_read_in_order() {
        let reply = read(&printing(TOOLS)).unwrap();
        assert_eq!(reply.text, "Done.");
        insta::assert_snapshot!(serde_json::to_string_pretty(&reply).unwrap());
    }

    #[test]
    fn a_bad_key_is_fatal_and_costs_nothing() {
        let failure = read(&printing(include_str!("recorded/codex-bad-key.jsonl"))).unwrap_err();
        assert_eq!(failure.fault, Fault::Fatal);
        assert_eq!(failure.usd, Some(0.0));
    }

    #[test]
    fn a_refusal_is_understood_and_costs_nothing_unless_work_came_before_it() {
        let fault = |message| {
            assert_eq!(failure(message, true).usd, None);
            assert_eq!(failure(message, false).usd, Some(0.0), "{message}");
            failure(message, false).fault
        };
        let with_status = r#"{"type":"error","status":400,"error":{"message":"No"}}"#;
        assert_eq!(fault(with_status), Fault::Rejected);
        assert_eq!(fault(r#"{"error":{"message":"No"}}"#), Fault::Rejected);
        assert_eq!(fault("Your workspace is out of credits."), Fault::Fatal);
        let throttle = "exceeded retry limit, last status: 429 Too Many Requests";
        assert_eq!(fault(throttle), Fault::RateLimited(None));
        let used_up = "You’ve hit your usage limit. Visit https://chatgpt.com/settings/usage to \
                       purchase more credits or try again at 8:24 PM.";
        assert!(matches!(fault(used_up), Fault::UsedUp(Some(_))));
        assert_eq!(failure("stream disconnected", false).usd, None);
    }

    #[test]
    fn an_unknown_item_is_a_tool_but_a_known_one_must_keep_its_shape() {
        let unknown = read(&printing(&TOOLS.replace("file_change", "web_search"))).unwrap();
        assert!(unknown.tool_calls().any(|call| call.name == "web_search"));
        assert!(read(&printing(&TOOLS.replace("aggregated_output", "output"))).is_err());
    }
}
