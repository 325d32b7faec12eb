//! One output and its grades, as it is stored and exported.

use serde::{Deserialize, Serialize};

use crate::model::Reply;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grade {
    pub check: String,
    /// `None` for an error, which is neither a pass nor a failure.
    pub passed: Option<bool>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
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
    pub temperature: Option<f64>,
    pub max_output_tokens: u32,
    pub seed: u32,
    /// Clipped if it is long.
    pub input: String,
    /// `None` if the call failed; each grade then holds the cause.
    pub output: Option<Reply>,
    /// Its text, or some of its files, were too large to store whole.
    pub lacks_files: bool,
    pub grades: Vec<Grade>,
    /// The model's cost and the judge's.
    pub usd: f64,
}

impl Rollout {
    pub fn results(&self) -> Vec<Option<bool>> {
        self.grades.iter().map(|grade| grade.passed).collect()
    }

    pub fn text(&self) -> &str {
        self.output.as_ref().map_or("", |output| &output.text)
    }

    pub fn first_error(&self) -> Option<&str> {
        self.grades
            .iter()
            .find(|grade| grade.passed.is_none())
            .map(|grade| grade.reason.as_str())
    }
}
