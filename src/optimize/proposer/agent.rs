//! The scratch folder of an agent that proposes, and the patch that its changes make.

use serde_json::{Value, json};

use super::proposal::Training;
use crate::model::{File, Reply, Task};
use crate::skill::patch::{Patch, Texts};

const SUBJECT: &str = "skill/";
const NOTES: &str = "notes.md";

/// All of it comes from [`Training`], so it holds no sealed case.
pub fn task(training: &Training, prompt: &str, history: &Value) -> Task {
    let mut files = vec![
        file(NOTES.into(), training.notes.proposers.clone()),
        file("history.json".into(), format!("{history:#}")),
    ];
    for (name, text) in training.guards.editable.texts(training.current) {
        files.extend(text.map(|text| file(format!("{SUBJECT}{name}"), text)));
    }
    for (number, output) in training.all_outputs.iter().enumerate() {
        let folder = if output.reasons.is_empty() {
            "passed"
        } else {
            "failed"
        };
        let mut contents = json!(output);
        contents["transcript"] = json!(output.transcript);
        files.push(file(
            format!("{folder}/{}.json", number + 1),
            format!("{contents:#}"),
        ));
    }
    Task {
        skills: Vec::new(),
        is_forced: false,
        has_untrusted_scripts: false,
        is_proposal: true,
        input: prompt.to_owned(),
        files,
    }
}

fn file(name: String, text: String) -> File {
    File {
        name,
        bytes: text.into_bytes(),
    }
}

/// `None` if it changed none of the subject's files. The guards decide which it may change.
pub fn patch(reply: &Reply, training: &Training) -> Result<Option<Patch>, String> {
    let mut after = Texts::new();
    let transcript = &reply.transcript;
    for name in transcript
        .deleted()
        .filter_map(|name| name.strip_prefix(SUBJECT))
    {
        after.insert(name.to_owned(), None);
    }
    for file in &reply.files {
        if let Some(name) = file.name.strip_prefix(SUBJECT) {
            let text = file.text().ok_or(format!("`{}` is not text", file.name))?;
            after.insert(name.to_owned(), Some(text.to_owned()));
        }
    }
    if let Some(name) = transcript.not_kept().find(|name| name.starts_with(SUBJECT)) {
        return Err(format!(
            "`{name}` could not be read; write fewer and smaller files"
        ));
    }
    if after.is_empty() {
        return Ok(None);
    }
    if reply.is_cut_off {
        return Err(format!(
            "the work was stopped half done: {}",
            reply.cut_off_cause()
        ));
    }
    if after.get(training.current.main_file()) == Some(&None) {
        return Err("the edit leaves the skill empty".into());
    }
    let before = training.current.texts(after.keys().map(String::as_str));
    Ok(Some(Patch::between(&before, &after)))
}

pub fn notes(reply: &Reply) -> Option<String> {
    let file = reply.files.iter().find(|file| file.name == NOTES)?;
    file.text().map(Into::into)
}
