//! Reads what `claude -p --output-format stream-json` prints.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::claude_plan::Plan;
use super::{events, limits};
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::phrases::PASSING_THROTTLE;
use crate::model::reply::{Reply, Usage};
use crate::model::transcript::{CallStatus, Event, ToolCall, Transcript};
use crate::process::Finished;

/// How Claude Code asks its model for the rest of a message that hit the output cap.
const RESUME_PROMPT: &str = "Output token limit hit";
pub const STOPPED_AT_ALLOWANCE: &str =
    "the agent was cut off at its allowance; raise `allowance_usd` under [agents]";

/// The event with which a session begins.
#[derive(Deserialize)]
struct Start {
    /// It tells this event from the others.
    #[serde(rename = "apiKeySource")]
    _key_source: String,
    #[serde(default)]
    skills: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StreamEvent {
    Assistant {
        message: Message,
        /// Set for the messages of a subagent.
        parent_tool_use_id: Option<String>,
    },
    User {
        message: Message,
    },
    Result(Outcome),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Message {
    content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Blocks(Vec<Block>),
    Text(String),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Value,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Other,
}

/// Which of these it has depends on how the session ended.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    subtype: Subtype,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    api_error: Option<ApiError>,
    api_error_status: Option<u16>,
    total_cost_usd: Option<f64>,
    usage: Tokens,
    permission_denials: Vec<Denial>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subtype {
    ErrorMaxBudgetUsd,
    ErrorMaxTurns,
    ErrorMaxStructuredOutputRetries,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ApiError {
    MaxOutputTokens,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(default)]
    cache_read_input_tokens: u64,
    #[serde(default)]
    cache_creation_input_tokens: u64,
}

#[derive(Deserialize)]
struct Denial {
    tool_use_id: String,
}

impl Start {
    fn find(stdout: &str) -> Option<Self> {
        stdout
            .lines()
            .find_map(|line| serde_json::from_str(line).ok())
    }
}

impl Message {
    fn blocks(self) -> Vec<Block> {
        match self.content {
            Content::Blocks(blocks) => blocks,
            Content::Text(text) => vec![Block::Text { text }],
        }
    }
}

impl Outcome {
    fn stop_cause(&self) -> Option<&'static str> {
        match self.subtype {
            Subtype::ErrorMaxBudgetUsd => Some(STOPPED_AT_ALLOWANCE),
            Subtype::ErrorMaxTurns => Some("the agent was cut off at its `--max-turns`"),
            Subtype::ErrorMaxStructuredOutputRetries => {
                Some("the agent was cut off after too many replies that did not fit the schema")
            }
            Subtype::Other if self.api_error == Some(ApiError::MaxOutputTokens) => {
                Some("the agent was cut off at the output limit; raise `max_output_tokens`")
            }
            Subtype::Other => None,
        }
    }

    fn fault(&self, message: &str, plan: &Plan) -> Fault {
        let is_at_a_limit = self.api_error_status == Some(429) && !PASSING_THROTTLE.are_in(message);
        match plan.refused_until() {
            Some(reset) if is_at_a_limit => {
                Fault::UsedUp(Some(limits::wait_until(reset, Timestamp::now())))
            }
            _ => limits::fault_of(self.api_error_status, message),
        }
    }

    fn failure(&self, fault: Fault, message: String) -> FailedAttempt {
        FailedAttempt {
            fault,
            message,
            usd: self.total_cost_usd,
        }
    }

    fn usage(&self) -> Usage {
        let cached = self.usage.cache_read_input_tokens;
        let cache_written = self.usage.cache_creation_input_tokens;
        Usage {
            tier: Default::default(),
            input: self.usage.input_tokens + cached + cache_written,
            cached,
            cache_written,
            output: self.usage.output_tokens,
            reported_usd: self.total_cost_usd,
        }
    }
}

/// Puts the blocks of a session together into a transcript.
#[derive(Default)]
struct Session {
    transcript: Transcript,
    /// Where each tool call is in the transcript, by its id.
    calls: HashMap<String, usize>,
    is_resuming: bool,
    outcome: Option<Outcome>,
}

impl Session {
    fn add(&mut self, event: StreamEvent) {
        match event {
            StreamEvent::Assistant {
                message,
                parent_tool_use_id,
            } => {
                for block in message.blocks() {
                    match block {
                        Block::Text { text } if parent_tool_use_id.is_none() => self.say(text),
                        Block::ToolUse { id, name, input } => self.call(id, name, input),
                        _ => {}
                    }
                }
            }
            StreamEvent::User { message } => {
                for block in message.blocks() {
                    self.hear(block);
                }
            }
            StreamEvent::Result(outcome) => self.end_turn(outcome),
            StreamEvent::Other => {}
        }
    }

    /// Work in the background brings further turns, and each lists only its own denials.
    fn end_turn(&mut self, outcome: Outcome) {
        for denial in &outcome.permission_denials {
            if let Some(call) = self.call_with(&denial.tool_use_id) {
                call.status = CallStatus::Denied;
            }
        }
        self.outcome = Some(outcome);
    }

    fn say(&mut self, text: String) {
        match self.transcript.events.last_mut() {
            Some(Event::Assistant { text: start }) if self.is_resuming => *start += &text,
            _ => self.transcript.push(Event::Assistant { text }),
        }
        self.is_resuming = false;
    }

    fn call(&mut self, id: String, name: String, input: Value) {
        self.calls.insert(id, self.transcript.events.len());
        self.transcript.push(Event::ToolCall(ToolCall {
            name,
            input,
            ..ToolCall::default()
        }));
    }

    /// What comes in the user's name is Claude Code's own: results, and prompts to its model.
    fn hear(&mut self, block: Block) {
        match block {
            Block::Text { text } => self.is_resuming = text.starts_with(RESUME_PROMPT),
            Block::ToolResult {
                tool_use_id,
                content,
                is_error,
            } => {
                let Some(call) = self.call_with(&tool_use_id) else {
                    return;
                };
                call.result = Some(events::text_of(&content));
                if is_error == Some(true) {
                    call.status = CallStatus::Error;
                }
            }
            Block::ToolUse { .. } | Block::Other => {}
        }
    }

    fn call_with(&mut self, id: &str) -> Option<&mut ToolCall> {
        match &mut self.transcript.events[*self.calls.get(id)?] {
            Event::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    /// Of a message that was resumed, Claude Code's own result has only the last piece.
    fn answer(&self, result: &str) -> String {
        let result = result.trim();
        match self.transcript.events.last() {
            Some(Event::Assistant { text }) if text.trim().ends_with(result) => text.trim().into(),
            _ => result.into(),
        }
    }
}

/// `forced_skill` is the name of the skill that the message called as a command.
pub fn read(finished: &Finished, forced_skill: Option<&str>) -> Result<Reply, FailedAttempt> {
    let start = Start::find(&finished.stdout);
    let mut session = Session::default();
    for event in events::parse(&finished.stdout)? {
        session.add(event);
    }
    let Some(outcome) = session.outcome.take() else {
        return Err(match start {
            Some(_) => FailedAttempt::of_unknown_cost(Fault::Rejected, finished.describe()),
            None => FailedAttempt::free(Fault::Fatal, finished.describe()),
        });
    };
    // An unknown `/name` would still exit 0, and be scored as if the skill had run.
    let loaded = start.map(|start| start.skills).unwrap_or_default();
    if let Some(name) = forced_skill
        && !loaded.iter().any(|skill| skill == name)
    {
        let message = format!(
            "Claude Code did not load `{name}` as a command; check it with `skillrace lint`, and \
             that `user-invocable` is not false"
        );
        return Err(outcome.failure(Fault::Fatal, message));
    }
    let result = outcome.result.as_deref().unwrap_or_default();
    let mut reply = Reply {
        usage: Some(outcome.usage()),
        ..Reply::default()
    };
    if let Some(cause) = outcome.stop_cause() {
        reply.is_cut_off = true;
        let cause = cause.to_owned();
        session.transcript.push(Event::Stopped { cause });
    } else if outcome.is_error {
        let message = format!("{result} {}", outcome.errors.join("; "));
        let fault = outcome.fault(&message, &Plan::read(&finished.stdout));
        return Err(outcome.failure(fault, message));
    } else {
        reply.text = session.answer(result);
    }
    reply.transcript = session.transcript;
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::agent::events::printing;

    const TOOLS: &str = include_str!("recorded/claude-tools.jsonl");

    #[test]
    fn messages_results_errors_and_denials_are_read_in_order() {
        let reply = read(&printing(TOOLS), None).unwrap();
        assert_eq!(reply.text, "Done.");
        insta::assert_snapshot!(serde_json::to_string_pretty(&reply).unwrap());
    }

    #[test]
    fn an_agent_that_its_allowance_stopped_names_the_allowance() {
        let stream = printing(include_str!("recorded/claude-allowance.jsonl"));
        let reply = read(&stream, None).unwrap();
        assert!(reply.is_cut_off);
        assert!(reply.cut_off_cause().contains("allowance_usd"));
        assert_eq!(reply.usage.unwrap().reported_usd, Some(0.00504));
    }

    #[test]
    fn an_answer_that_was_resumed_after_the_output_cap_is_whole() {
        let stream = printing(include_str!("recorded/claude-resumed.jsonl"));
        assert_eq!(read(&stream, None).unwrap().text, "One, two, three.");
    }

    #[test]
    fn the_error_of_an_answer_that_never_fits_the_cap_is_not_graded_as_its_text() {
        let stream = printing(include_str!("recorded/claude-cap.jsonl"));
        let reply = read(&stream, None).unwrap();
        assert!(reply.is_cut_off);
        assert_eq!(reply.text, "");
    }

    #[test]
    fn a_structured_reply_is_the_answer() {
        let stream = printing(include_str!("recorded/claude-schema.jsonl"));
        assert_eq!(read(&stream, None).unwrap().text, r#"{"a":"b"}"#);
    }

    #[test]
    fn a_bad_key_and_a_skill_that_did_not_load_are_fatal() {
        let bad_key = printing(include_str!("recorded/claude-bad-key.jsonl"));
        assert_eq!(read(&bad_key, None).unwrap_err().fault, Fault::Fatal);
        let unloaded = read(&printing(TOOLS), Some("demo"));
        assert_eq!(unloaded.unwrap_err().fault, Fault::Fatal);
    }

    #[test]
    fn a_throttle_is_retried_and_a_used_up_subscription_waits_for_its_reset() {
        let throttled = printing(include_str!("recorded/claude-throttled.jsonl"));
        let failure = read(&throttled, None).unwrap_err();
        assert_eq!(failure.fault, Fault::RateLimited(None));

        // No time of day in the message could be three days ahead.
        let reset = Timestamp::now().as_second() + 72 * 3600 + 1800;
        let used_up = include_str!("recorded/claude-used-up.jsonl");
        let used_up = used_up.replace("1799094164", &reset.to_string());
        let failure = read(&printing(&used_up), None).unwrap_err();
        let Fault::UsedUp(Some(wait)) = failure.fault else {
            panic!("{failure:?}");
        };
        assert_eq!(wait.as_secs() / 3600, 72);
        assert_eq!(failure.usd, Some(0.0));
    }

    #[test]
    fn a_renamed_field_is_an_error_and_not_a_zero() {
        let renamed = TOOLS.replace("output_tokens", "tokens_out");
        let failure = read(&printing(&renamed), None).unwrap_err();
        assert!(failure.message.contains("output_tokens"), "{failure}");
    }
}
