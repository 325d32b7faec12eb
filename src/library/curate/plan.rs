//! What the curator would do. A plan can be saved, so these types are a stored format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

/// Paths are from the library's folder.
#[derive(Serialize, Deserialize)]
pub struct CurationPlan {
    pub(super) format: u32,
    pub library: PathBuf,
    pub skills: Vec<Assessment>,
    pub by_prefix: BTreeMap<String, Vec<PathBuf>>,
    pub by_content: Vec<Vec<PathBuf>>,
    pub actions: Vec<Action>,
    pub needs_a_person: Vec<Proposal>,
    /// The clusters that the model would not merge, with its reasons.
    pub distinct: Vec<Proposal>,
}

#[derive(Serialize, Deserialize)]
pub struct Action {
    /// The skills to archive.
    pub skills: Vec<PlannedSkill>,
    pub reason: String,
    /// For a merge: the skill that takes their place.
    pub into: Option<Umbrella>,
}

/// It is stored as a list of its two fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "(PathBuf, String)")]
pub struct PlannedSkill {
    pub path: PathBuf,
    /// The hash of its whole folder when the plan was made.
    pub digest: String,
}

impl From<PlannedSkill> for (PathBuf, String) {
    fn from(skill: PlannedSkill) -> Self {
        (skill.path, skill.digest)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Umbrella {
    pub path: PathBuf,
    pub text: String,
    /// Its `suite.toml`, which holds all its parents' cases.
    pub suite: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub skills: Vec<PathBuf>,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Stale,
    /// An agent's records show it idle for long enough to be archived.
    Unused,
    /// It may be idle, but no records show it.
    Unknown,
    Pinned,
    /// It belongs to something else, such as a plugin or a submodule.
    Protected,
}

#[derive(Serialize, Deserialize)]
pub struct Assessment {
    pub name: String,
    pub path: PathBuf,
    pub state: State,
    pub idle_days: Option<i64>,
    pub reason: String,
}

impl Assessment {
    pub fn is_fixed(&self) -> bool {
        matches!(self.state, State::Pinned | State::Protected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_is_saved_as_format_1_has_it() {
        let saved = r#"{"skills":[["old","702994d6f3d7fe33"]],"reason":"idle","into":null}"#;
        let action: Action = serde_json::from_str(saved).unwrap();
        assert_eq!(serde_json::to_string(&action).unwrap(), saved);
    }
}
