//! What happened in one call, in order: messages, tool calls, and changes to files.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

/// Of each message and each tool's result. The case has the whole input, and the reply the whole
/// answer.
const MAX_STORED_TEXT_BYTES: usize = 4000;
const MAX_STORED_INPUT_BYTES: usize = 16 * 1024;
const MAX_STORED_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Transcript {
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    User {
        text: String,
    },
    Assistant {
        text: String,
    },
    ToolCall(ToolCall),
    /// A limit ended the call before the model had finished.
    Stopped {
        cause: String,
    },
    /// Changes to files come last, since they are found by looking at the folder afterwards.
    FileWritten {
        name: String,
    },
    /// It was written, but there was no room for its contents, or they could not be read.
    FileNotKept {
        name: String,
    },
    FileDeleted {
        name: String,
    },
    /// Stands for the middle of a transcript that was too long to store.
    Omitted {
        events: usize,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub name: String,
    pub input: Value,
    /// `None` if the program did not report one.
    pub result: Option<String>,
    pub status: CallStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    #[default]
    Ok,
    Error,
    /// The agent's permissions did not let it run.
    Denied,
}

impl ToolCall {
    /// One line for a prompt, with about `room` bytes each of the input and the result. Neither
    /// can start a line, and so pass for another call.
    pub fn describe(&self, room: usize) -> String {
        let name = text::one_line(&self.name, room);
        let input = text::one_line(&self.input.to_string(), room);
        let result = text::one_line(self.result.as_deref().unwrap_or_default(), room);
        let outcome = match self.status {
            CallStatus::Ok if result.is_empty() => "",
            CallStatus::Ok => "-> returned",
            CallStatus::Error => "-> FAILED",
            CallStatus::Denied => "-> DENIED permission, and did not run",
        };
        let colon = if result.is_empty() { "" } else { ": " };
        let line = format!("{name} {input} {outcome}{colon}{result}");
        line.trim_end().to_owned()
    }
}

impl Event {
    fn is_file_change(&self) -> bool {
        matches!(
            self,
            Self::FileWritten { .. } | Self::FileNotKept { .. } | Self::FileDeleted { .. }
        )
    }

    fn stored_bytes(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }
}

impl Transcript {
    pub fn push(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Adds the two messages that every call has: the user's at the start, and the answer unless
    /// the model's own events had it.
    pub fn frame(&mut self, input: &str, answer: &str) {
        let last_said = self.events.iter().rev().find_map(|event| match event {
            Event::Assistant { text } => Some(text.trim()),
            _ => None,
        });
        if !answer.is_empty() && last_said != Some(answer) {
            let is_aftermath =
                |event: &Event| event.is_file_change() || matches!(event, Event::Stopped { .. });
            let end = self
                .events
                .iter()
                .position(is_aftermath)
                .unwrap_or(self.events.len());
            let text = answer.to_owned();
            self.events.insert(end, Event::Assistant { text });
        }
        if !input.is_empty() {
            let text = text::clip(input, MAX_STORED_TEXT_BYTES);
            self.events.insert(0, Event::User { text });
        }
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.events.iter().filter_map(|event| match event {
            Event::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The names of all the files that were written, kept or not.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match event {
            Event::FileWritten { name } | Event::FileNotKept { name } => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn not_kept(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match event {
            Event::FileNotKept { name } => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn deleted(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match event {
            Event::FileDeleted { name } => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn stop_cause(&self) -> Option<&str> {
        self.events.iter().find_map(|event| match event {
            Event::Stopped { cause } => Some(cause.as_str()),
            _ => None,
        })
    }

    /// Whether the model did anything but talk.
    pub fn has_actions(&self) -> bool {
        self.tool_calls().next().is_some() || self.events.iter().any(Event::is_file_change)
    }

    /// Bounds its size. Returns whether something that a check could look at was lost.
    pub fn clip_for_the_store(&mut self) -> bool {
        let mut has_lost_input = false;
        for event in &mut self.events {
            match event {
                Event::Assistant { text } => clip_text(text),
                Event::ToolCall(call) => {
                    if let Some(result) = &mut call.result {
                        clip_text(result);
                    }
                    let input = call.input.to_string();
                    if input.len() > MAX_STORED_INPUT_BYTES {
                        call.input = text::clip(&input, MAX_STORED_INPUT_BYTES).into();
                        has_lost_input = true;
                    }
                }
                _ => {}
            }
        }
        let sizes: Vec<usize> = self.events.iter().map(Event::stored_bytes).collect();
        if sizes.iter().sum::<usize>() <= MAX_STORED_BYTES {
            return has_lost_input;
        }
        let start = count_that_fit_in_half(sizes.iter());
        let end = sizes.len() - count_that_fit_in_half(sizes.iter().rev());
        self.events.drain(start..end);
        let events = end - start;
        self.events.insert(start, Event::Omitted { events });
        true
    }
}

fn clip_text(text: &mut String) {
    if text.len() > MAX_STORED_TEXT_BYTES {
        *text = text::clip(text, MAX_STORED_TEXT_BYTES);
    }
}

fn count_that_fit_in_half<'a>(sizes: impl Iterator<Item = &'a usize>) -> usize {
    let mut total = 0;
    let mut count = 0;
    for size in sizes {
        total += size;
        if total > MAX_STORED_BYTES / 2 {
            break;
        }
        count += 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(name: &str, input: &str, result: &str) -> Event {
        Event::ToolCall(ToolCall {
            name: name.into(),
            input: input.into(),
            result: Some(result.into()),
            status: CallStatus::Ok,
        })
    }

    #[test]
    fn the_answer_stands_once_between_the_calls_and_the_files() {
        let asked = Event::User { text: "Go".into() };
        let said = Event::Assistant {
            text: "Done".into(),
        };
        let deleted = Event::FileDeleted { name: "a".into() };
        let whole = [asked, call("Bash", "rm a", ""), said, deleted];
        for reported in [&[1, 3][..], &[1, 2, 3]] {
            let events = reported.iter().map(|&at| whole[at].clone()).collect();
            let mut transcript = Transcript { events };
            transcript.frame("Go", "Done");
            assert_eq!(transcript.events, whole);
        }
    }

    #[test]
    fn a_long_transcript_is_stored_with_both_its_ends() {
        let long = "x".repeat(100_000);
        let events = (0..100).map(|number| call(&number.to_string(), &long, &long));
        let mut transcript = Transcript {
            events: events.collect(),
        };
        assert!(transcript.clip_for_the_store());
        let stored = serde_json::to_string(&transcript).unwrap();
        assert!(stored.len() < MAX_STORED_BYTES + 1000, "{}", stored.len());
        let names: Vec<&str> = transcript.tool_calls().map(|it| it.name.as_str()).collect();
        assert_eq!([names[0], names[names.len() - 1]], ["0", "99"]);
        let events = 100 - names.len();
        assert!(transcript.events.contains(&Event::Omitted { events }));
    }

    #[test]
    fn a_clipped_result_costs_no_check_anything() {
        let events = vec![call("Read", "a", &"x".repeat(100_000))];
        let mut transcript = Transcript { events };
        assert!(!transcript.clip_for_the_store());
        assert!(transcript.events[0].stored_bytes() < 5000);
    }
}
