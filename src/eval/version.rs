//! One version of a skill, ready to be run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::hash;
use crate::model::{Installed, SHORTEST_PREFIX};
use crate::skill::tree::normalize;
use crate::skill::{Document, Snapshot, links};
use crate::text;

/// How much linked text a chat model is given beside the skill.
const MAX_LINKED_BYTES: usize = 64 * 1024;

pub struct Version {
    pub label: String,
    /// `None` for no skill at all.
    pub(super) skill: Option<Installed>,
    pub(super) system: Rc<str>,
    /// How much of `system` comes before the body.
    pub(super) stable_bytes: usize,
    pub linked: Linked,
    /// Of the skill's text and the texts that it links to.
    pub text_hash: String,
    /// Of that and the contents of all its files.
    pub content_hash: String,
    /// Of that and which of the files can be run: all that a program is given.
    pub(super) folder_hash: String,
}

/// The text files that `SKILL.md` links to.
#[derive(Default)]
pub struct Linked {
    /// Those that a chat model is given, by every name that leads to them.
    pub given: BTreeSet<PathBuf>,
    pub too_large: BTreeSet<PathBuf>,
    /// What they add to the prompt.
    pub text: String,
}

impl Version {
    pub fn none() -> Self {
        Self {
            label: "no skill".into(),
            skill: None,
            system: Rc::default(),
            stable_bytes: 0,
            linked: Linked::default(),
            text_hash: "none".into(),
            content_hash: "none".into(),
            folder_hash: "none".into(),
        }
    }

    /// The snapshot as it is.
    pub fn of_snapshot(label: &str, snapshot: &Rc<Snapshot>) -> Self {
        Self::with_text(label, snapshot, &snapshot.text)
    }

    /// The snapshot with `text` as its `SKILL.md`.
    pub fn with_text(label: &str, snapshot: &Rc<Snapshot>, text: &str) -> Self {
        let document = Document::split(text);
        let linked = Linked::by(document.body, snapshot);
        let body = document.body.trim().replace("\r\n", "\n");
        let mut system = format!("{body}{}", linked.text);
        let text_hash = hash::hex([&document.head.replace('\r', ""), &system]);
        let mut stable_bytes = 0;
        if linked.text.len() >= SHORTEST_PREFIX {
            // Most edits are to the body, and an edit spoils a provider's cache from there on.
            system = format!(
                "{}\n\nThe skill itself:\n\n{body}",
                linked.text.trim_start()
            );
            stable_bytes = system.len() - body.len();
        }

        let digests = snapshot.files.values().map(|blob| &blob.digest);
        let content_hash = hash::hex(digests.chain([&text_hash]));
        let programs = snapshot.files.values().filter(|blob| blob.is_executable);
        let mut folder_hash = content_hash.clone();
        for program in programs {
            folder_hash = hash::hex([&folder_hash, &program.digest]);
        }
        Self {
            label: label.into(),
            skill: Some(Installed {
                name: snapshot.name.clone(),
                text: text.into(),
                snapshot: snapshot.clone(),
            }),
            system: system.into(),
            stable_bytes,
            linked,
            text_hash,
            content_hash,
            folder_hash,
        }
    }

    /// All that a chat model is told of it.
    pub fn prompt(&self) -> &str {
        &self.system
    }

    pub fn snapshot(&self) -> Option<&Rc<Snapshot>> {
        self.skill.as_ref().map(|skill| &skill.snapshot)
    }
}

impl Linked {
    /// What `body` links to, whether or not it is there.
    pub fn names(body: &str, snapshot: &Snapshot) -> Vec<PathBuf> {
        let way_back = Path::new("..").join(&snapshot.name);
        let name = |link: links::Link| {
            let path = normalize(Path::new(&link.path));
            path.strip_prefix(&way_back).unwrap_or(&path).to_owned()
        };
        links::links(body).into_iter().map(name).collect()
    }

    pub fn by(body: &str, snapshot: &Snapshot) -> Self {
        let mut linked = Self::default();
        let mut room = MAX_LINKED_BYTES;
        for name in Self::names(body, snapshot) {
            let name = name.as_path();
            let Some(blob) = snapshot.files.get(name) else {
                if snapshot.referred.contains_key(name) {
                    linked.too_large.insert(name.to_owned());
                }
                continue;
            };
            if linked.given.contains(&blob.real_name) {
                linked.given.insert(name.to_owned());
                continue;
            }
            if linked.too_large.contains(name) {
                continue;
            }
            let Some(text) = blob.text() else {
                continue;
            };
            if text.len() > room {
                linked.too_large.insert(name.to_owned());
                continue;
            }
            room -= text.len();
            linked.given.insert(name.to_owned());
            linked.given.insert(blob.real_name.clone());
            linked.text += &format!(
                "\n\nThe skill's file `{}`:\n{}",
                blob.real_name.display(),
                text::fenced(&text, "")
            );
        }
        linked
    }
}
