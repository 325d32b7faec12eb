//! The values that a model's prompts are filled with.

use serde::Serialize;
use serde_json::{Value, json};

use super::proposal::Training;
use crate::eval::ShownOutput;
use crate::optimize::editable;
use crate::optimize::notes::MAX_NOTES_BYTES;
use crate::optimize::record::{Iteration, IterationStatus};
use crate::skill::{Document, MAIN_FILE, SubjectKind};
use crate::text;

const MAX_HISTORY: usize = 30;
/// As much as a chat model is given.
const MAX_SHOWN_BYTES: usize = 64 * 1024;
const MAX_NAMED_FILES: usize = 100;
/// For all the outputs that are shown: about 12,000 tokens.
const MAX_OUTPUTS_BYTES: usize = 48 * 1024;
/// Of what the last edit mended, and of what it broke.
const MAX_SHIFTS: usize = 5;

/// The most bytes that are shown of each part of one output.
#[derive(Clone, Copy, Serialize)]
struct Clips {
    input: usize,
    expected: usize,
    output: usize,
    actions: usize,
    reason: usize,
}

impl Clips {
    /// The widest with which all the outputs fit their allowance.
    fn fitting(outputs: &[&ShownOutput]) -> Self {
        let mut clips = Self::at(100);
        for percent in (5..100).rev().step_by(5) {
            if outputs.iter().map(|it| clips.bytes_of(it)).sum::<usize>() > MAX_OUTPUTS_BYTES {
                clips = Self::at(percent);
            }
        }
        clips
    }

    fn at(percent: usize) -> Self {
        Self {
            input: 15 * percent,
            expected: 10 * percent,
            output: 50 * percent,
            // These two are short already, and say most about the cause.
            actions: (30 * percent).min(1500),
            reason: (20 * percent).min(1100),
        }
    }

    fn bytes_of(self, shown: &ShownOutput) -> usize {
        let reasons = shown.reasons.iter().map(|it| it.len().min(self.reason));
        shown.input.len().min(self.input)
            + shown
                .expected
                .as_ref()
                .map_or(0, String::len)
                .min(self.expected)
            + shown.output.len().min(self.output)
            + shown.actions.len().min(self.actions)
            + reasons.sum::<usize>()
    }
}

#[derive(Serialize)]
struct ShownFile {
    name: String,
    text: String,
}

#[derive(Default, Serialize)]
struct OtherFiles {
    shown: Vec<ShownFile>,
    /// Those that the model could have opened, and did not.
    named: Vec<String>,
}

#[derive(Serialize)]
struct Tried {
    /// `None` for an edit of an earlier run.
    number: Option<usize>,
    outcome: String,
    hypothesis: String,
    edit: String,
}

pub fn values(training: &Training) -> Value {
    let body = Document::split(&training.current.text).body;
    let earlier = training.earlier.edits.iter();
    let mut history: Vec<Tried> = earlier
        .map(|it| Tried {
            number: None,
            ..tried(&it.iteration, " in an earlier run")
        })
        .collect();
    history.extend(training.iterations[1..].iter().map(|it| tried(it, "")));
    let outputs: Vec<&ShownOutput> = training.failures.iter().chain(&training.passes).collect();
    let some_shifts = |is_mended| {
        let shifts = training
            .last_shifts
            .iter()
            .filter(|it| it.is_mended == is_mended);
        Vec::from_iter(shifts.take(MAX_SHIFTS))
    };
    let shifts = [true, false].map(some_shifts).concat();
    json!({
        "main_file": training.current.main_file(),
        "body": as_shown(body),
        "is_folder": training.current.kind == SubjectKind::Skill,
        "files": other_files(training),
        "checks": training.checks,
        "history": history[history.len().saturating_sub(MAX_HISTORY)..],
        "failures": training.failures,
        "passes": training.passes,
        "clips": Clips::fitting(&outputs),
        "is_broad": training.is_broad,
        "shifts": shifts,
        "notes": training.notes,
        "notes_room": MAX_NOTES_BYTES * 2 / 3,
        "room": training.room_chars,
    })
}

fn as_shown(text: &str) -> String {
    text.trim_matches(['\r', '\n']).replace("\r\n", "\n")
}

/// Shows what the model was given or opened in the failures, and the scripts that may be edited.
fn other_files(training: &Training) -> OtherFiles {
    let editable = &training.guards.editable;
    let linked = editable::linked(training.current);
    let mut files = OtherFiles::default();
    let mut room = MAX_SHOWN_BYTES;
    let mut blobs = editable.in_effect(training.current);
    let was_opened = |name: &str| {
        let mut calls = training
            .failures
            .iter()
            .flat_map(|it| it.transcript.tool_calls());
        calls.any(|call| call.input.to_string().contains(name))
    };
    // What the model opened comes first, in case room runs out.
    blobs.sort_by_cached_key(|blob| !was_opened(&blob.real_name.to_string_lossy()));
    for blob in blobs {
        let name = blob.real_name.to_string_lossy().into_owned();
        let is_wanted = was_opened(&name)
            || editable.is_named(&blob.real_name)
            || linked.iter().any(|it| it.real_name == blob.real_name);
        let text = if is_wanted { blob.text() } else { None };
        if let Some(text) = text.filter(|text| text.len() <= room) {
            room -= text.len();
            files.shown.push(ShownFile {
                name,
                text: as_shown(&text),
            });
        } else if files.named.len() < MAX_NAMED_FILES {
            files.named.push(name);
        }
    }
    files
}

fn tried(iteration: &Iteration, when: &str) -> Tried {
    let mut moved = String::new();
    for it in &iteration.moved {
        moved += &format!(
            ", {:+.0} points of the total from `{}`",
            it.points, it.check
        );
    }
    let outcome = match iteration.status {
        None => "being tested now".into(),
        _ if iteration.is_out_of_reach => format!("told to the author{when}, with no edit"),
        Some(IterationStatus::Keep) => format!("kept{when}{moved}"),
        Some(IterationStatus::Discard) => format!("dropped{when} ({}{moved})", iteration.reason),
        _ => format!("not testable ({})", text::one_line(&iteration.reason, 160)),
    };
    let mut parts = Vec::new();
    for change in iteration
        .patch
        .iter()
        .flat_map(|patch| &patch.changes)
        .take(5)
    {
        let mut place = String::new();
        if change.file != MAIN_FILE {
            place = format!(" in {}", change.file);
        }
        for (verb, words) in [("removed", &change.removed), ("added", &change.added)] {
            if !words.trim().is_empty() {
                parts.push(format!("{verb}{place}: {}", text::one_line(words, 200)));
            }
        }
    }
    Tried {
        number: Some(iteration.number),
        outcome,
        hypothesis: text::one_line(&iteration.hypothesis, 200),
        edit: parts.join("; "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_outputs_are_shown_whole_and_many_long_ones_within_the_allowance() {
        let long = ShownOutput {
            input: "i".repeat(9000),
            output: "o".repeat(5000),
            reasons: vec!["r".repeat(600); 3],
            ..ShownOutput::default()
        };
        assert_eq!(Clips::fitting(&[&long; 5]).output, 5000);
        let bytes = 22 * Clips::fitting(&[&long; 22]).bytes_of(&long);
        assert!(
            (MAX_OUTPUTS_BYTES * 2 / 3..=MAX_OUTPUTS_BYTES).contains(&bytes),
            "{bytes}"
        );
    }
}
