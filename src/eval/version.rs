//! One version of a skill, ready to be run.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use tempfile::TempDir;

use crate::model::Installed;
use crate::skill::{Document, Skill, find, links};
use crate::text;
use crate::workspace::history;

pub struct Version {
    pub label: String,
    /// Of the skill's text and the texts that it links to.
    pub hash: String,
    /// The linked files that were too large to give a chat model.
    pub left_out: Vec<String>,
    /// `None` for no skill at all.
    pub(super) skill: Option<Installed>,
    /// All that a chat model is told of it.
    pub(super) system: Rc<str>,
    _copy: Option<TempDir>,
}

impl Version {
    pub fn none() -> Self {
        Self {
            label: "no skill".into(),
            hash: "none".into(),
            left_out: Vec::new(),
            skill: None,
            system: Rc::default(),
            _copy: None,
        }
    }

    /// The skill's folder with `text` as its `SKILL.md`.
    pub fn of(label: &str, skill: &Skill, text: &str) -> Self {
        Self::in_folder(label, &skill.name, &skill.dir, text)
    }

    /// The whole folder as it was at a git revision. `None` if the skill did not exist then.
    pub fn at_revision(skill: &Skill, revision: &str) -> Result<Option<Self>> {
        let Some(copy) = history::folder_at(&skill.dir, revision)? else { return Ok(None) };
        let Some(then) = find::skill_file(copy.path()).map(|file| Skill::read(&file)).transpose()? else {
            return Ok(None);
        };
        Ok(Some(Self { _copy: Some(copy), ..Self::in_folder(revision, &skill.name, &then.dir, &then.text) }))
    }

    fn in_folder(label: &str, name: &str, dir: &Path, text: &str) -> Self {
        let document = Document::split(text);
        let (linked, left_out) = links::linked_texts(dir, document.body);
        let linked: String = linked
            .iter()
            .map(|(name, text)| format!("\n\nThe skill's file `{name}`:\n{}", text::fenced(text, "")))
            .collect();
        let system = document.body.trim().replace("\r\n", "\n") + &linked;
        let (hash, skill) = (
            text::hash([&document.head.replace('\r', ""), &system]),
            Installed { name: name.into(), text: text.into(), dir: dir.into() },
        );
        Self { label: label.into(), hash, left_out, skill: Some(skill), system: system.into(), _copy: None }
    }
}
