//! One output and its grades, as it is stored and exported.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{File, Reply};
use crate::suite::{Case, Check};
use crate::text;

/// Of all the files that one output wrote. The rest keep their names.
const MAX_STORED_FILE_BYTES: usize = 512 * 1024;
/// About 32,000 tokens. A longer answer is graded whole, and stored without its middle.
const MAX_STORED_TEXT_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grade {
    pub check: String,
    /// `None` for an error, which is neither a pass nor a failure.
    pub passed: Option<bool>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl Grade {
    pub(super) fn pass(check: &Check) -> Self {
        Self::new(check, Some(true), "")
    }

    pub(super) fn fail(check: &Check, reason: &str) -> Self {
        Self::new(check, Some(false), reason)
    }

    pub(super) fn error(check: &Check, reason: &str) -> Self {
        Self::new(check, None, reason)
    }

    /// For a check that needs a file whose contents were not collected.
    pub(super) fn without_file(check: &Check, name: &str) -> Self {
        let reason = format!(
            "`{name}` was written, but cannot be checked: it is unreadable, or past the 500 files \
             and 20 MB that are collected"
        );
        Self::error(check, &reason)
    }

    fn new(check: &Check, passed: Option<bool>, reason: &str) -> Self {
        Self {
            check: check.name.clone(),
            passed,
            reason: reason.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub stage: String,
    pub iteration: usize,
    pub version: String,
    pub skill_hash: String,
    pub suite_hash: String,
    /// The case's place in the suite, its id, and the hash of what the model was given.
    pub case: usize,
    pub case_id: String,
    pub case_hash: String,
    pub repeat: usize,
    pub model: String,
    pub judge: Option<String>,
    /// Hashes of the `reasoning_effort` and `extra_body` of the model and of the judge, if any.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tuning: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub judge_tuning: String,
    pub temperature: Option<f64>,
    pub max_output_tokens: u32,
    pub seed: u32,
    /// Clipped if it is long.
    pub input: String,
    /// `None` if the call failed; each grade then holds the cause.
    pub output: Option<Reply>,
    /// Its text, its tool calls or some of its files were too large to store whole.
    pub lacks_files: bool,
    pub grades: Vec<Grade>,
    /// The model's cost and the judge's.
    pub usd: f64,
}

impl Rollout {
    pub(super) fn clip_for_the_store(&mut self) {
        let Some(output) = &mut self.output else {
            return;
        };
        if output.text.len() > MAX_STORED_TEXT_BYTES {
            output.text = text::clip(&output.text, MAX_STORED_TEXT_BYTES);
            self.lacks_files = true;
        }
        let has_lost_calls = output.transcript.clip_for_the_store();
        self.lacks_files |= has_lost_calls;
        let mut room = MAX_STORED_FILE_BYTES;
        for file in &mut output.files {
            if file.bytes.len() <= room {
                room -= file.bytes.len();
            } else {
                file.bytes.clear();
                self.lacks_files = true;
            }
        }
    }

    pub fn results(&self) -> Vec<Option<bool>> {
        self.grades.iter().map(|grade| grade.passed).collect()
    }

    pub fn text(&self) -> &str {
        self.output.as_ref().map_or("", |output| &output.text)
    }

    /// Why the answer was cut off, if that cost it a check.
    pub fn harmful_cut(&self) -> Option<&str> {
        let output = self.output.as_ref().filter(|output| output.is_cut_off)?;
        let cause = output.cut_off_cause();
        self.grades
            .iter()
            .any(|grade| grade.reason == cause)
            .then_some(cause)
    }

    pub fn first_error(&self) -> Option<&str> {
        self.grades
            .iter()
            .find(|grade| grade.passed.is_none())
            .map(|grade| grade.reason.as_str())
    }
}

/// The files that a case gives the model.
pub(super) fn files_of(case: &Case) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for file in &case.files {
        files.push(File {
            name: file.name.clone(),
            bytes: file.bytes()?,
        });
    }
    Ok(files)
}
