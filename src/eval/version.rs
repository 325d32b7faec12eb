//! One version of a skill, ready to be run.

use std::cell::OnceCell;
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
    pub(super) text_hash: String,
    folder_hash: OnceCell<String>,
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
            text_hash: "none".into(),
            folder_hash: OnceCell::new(),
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
        let Some(copy) = history::folder_at(&skill.dir, revision)? else {
            return Ok(None);
        };
        let Some(then) = find::skill_file(copy.path())
            .map(|file| Skill::read(&file))
            .transpose()?
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            _copy: Some(copy),
            ..Self::in_folder(revision, &skill.name, &then.dir, &then.text)
        }))
    }

    /// Of all that an agent is given.
    pub(super) fn folder_hash(&self) -> &String {
        let of_file = |dir: &Path, name: std::path::PathBuf| {
            text::hash([
                name.as_os_str().as_encoded_bytes(),
                &text::read_bytes(&dir.join(&name), 200).unwrap_or_default(),
            ])
        };
        let files = self.skill.iter().flat_map(|skill| {
            links::bundled_files(&skill.dir)
                .into_iter()
                .map(|name| of_file(&skill.dir, name))
        });
        self.folder_hash
            .get_or_init(|| text::hash(files.chain([self.text_hash.clone()])))
    }

    fn in_folder(label: &str, name: &str, dir: &Path, text: &str) -> Self {
        let document = Document::split(text);
        let (linked, left_out) = links::linked_texts(dir, document.body);
        let linked: String = linked
            .iter()
            .map(|(name, text)| {
                format!("\n\nThe skill's file `{name}`:\n{}", text::fenced(text, ""))
            })
            .collect();
        let system = document.body.trim().replace("\r\n", "\n") + &linked;
        let (text_hash, skill) = (
            text::hash([&document.head.replace('\r', ""), &system]),
            Installed {
                name: name.into(),
                text: text.into(),
                dir: dir.into(),
            },
        );
        Self {
            label: label.into(),
            text_hash,
            folder_hash: OnceCell::new(),
            left_out,
            skill: Some(skill),
            system: system.into(),
            _copy: None,
        }
    }
}
