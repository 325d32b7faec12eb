//! The values that a model's prompts are filled with.

use serde::Serialize;
use serde_json::{Value, json};

use super::proposal::Training;
use crate::optimize::editable;
use crate::optimize::record::{Iteration, IterationStatus};
use crate::skill::{Document, MAIN_FILE, SubjectKind};
use crate::text;

const MAX_HISTORY: usize = 30;
/// As much as a chat model is given.
const MAX_SHOWN_BYTES: usize = 64 * 1024;
const MAX_NAMED_FILES: usize = 100;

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
    outcome: String,
    hypothesis: String,
    edit: String,
}

pub fn values(training: &Training) -> Value {
    let body = Document::split(&training.current.text).body;
    let earlier = training.earlier.edits.iter();
    let mut history: Vec<Tried> = earlier
        .map(|it| tried(&it.iteration, " in an earlier run"))
        .collect();
    history.extend(training.iterations[1..].iter().map(|it| tried(it, "")));
    json!({
        "body": as_shown(body),
        "is_folder": training.current.kind == SubjectKind::Skill,
        "files": other_files(training),
        "checks": training.checks,
        "history": history[history.len().saturating_sub(MAX_HISTORY)..],
        "failures": training.failures,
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
        training
            .failures
            .iter()
            .any(|it| it.tool_inputs.contains(name))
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
        outcome,
        hypothesis: text::one_line(&iteration.hypothesis, 200),
        edit: parts.join("; "),
    }
}
