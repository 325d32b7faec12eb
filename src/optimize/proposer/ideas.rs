//! The author's own list of edits to try.

use anyhow::{Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::ok;
use serde::Deserialize;
use toml::Spanned;

use super::proposal::{Proposal, Proposed, Proposer, Training};
use crate::optimize::edit::{Edit, Op};
use crate::optimize::record::Origin;
use crate::skill::Skill;
use crate::suite::IDEAS_FILE;
use crate::{file_io, formats, hash, text};

const MAX_FILE_MB: u64 = 4;

#[derive(Default)]
pub struct Ideas(Vec<Idea>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdeasFile {
    #[serde(default)]
    idea: Vec<Spanned<Idea>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Idea {
    hypothesis: String,
    #[serde(default)]
    targets: Vec<String>,
    #[serde(default)]
    file: String,
    #[serde(default)]
    op: Op,
    #[serde(default)]
    find: String,
    #[serde(default)]
    text: String,
    /// Further places that the same hypothesis changes.
    #[serde(default)]
    more: Vec<Edit>,
}

impl Ideas {
    pub fn of(skill: &Skill) -> Result<Self> {
        let path = skill.dir.join(IDEAS_FILE);
        let mut ideas = Self::default();
        if !path.exists() {
            return Ok(ideas);
        }
        let source = file_io::read(&path, MAX_FILE_MB)?;
        for idea in formats::toml::parse::<IdeasFile>(&source, &path)?.idea {
            let place = format!(
                "{}:{}",
                path.display(),
                text::line_at(&source, idea.span().start)
            );
            for edit in idea.get_ref().edits() {
                let has_text = !edit.text.trim().is_empty();
                let has_find = !edit.find.trim().is_empty();
                match edit.op {
                    Op::Insert | Op::Create => {
                        ensure!(has_text, "{place}: this idea needs a `text`")
                    }
                    Op::None => {
                        bail!("{place}: an idea's `op` is insert, replace, delete or create")
                    }
                    Op::Delete if !edit.file.is_empty() => {}
                    Op::Replace | Op::Delete => {
                        ensure!(has_find, "{place}: this idea needs a `find`")
                    }
                }
            }
            ideas.0.push(idea.into_inner());
        }
        Ok(ideas)
    }
}

impl Proposer for Ideas {
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a> {
        let is_new = |idea: &&Idea| !idea.is_made(training) && !training.was_tried(&idea.key());
        let proposal = self.0.iter().find(is_new).map(|idea| {
            let patch = training.guards.patch_of(&idea.edits(), training.current);
            Proposal {
                key: idea.key(),
                targets: idea.targets.clone(),
                ..Proposal::new(Origin::Idea, &idea.hypothesis, patch)
            }
        });
        ok(proposal).boxed_local()
    }
}

impl Idea {
    fn edits(&self) -> Vec<Edit> {
        let first = Edit {
            file: self.file.clone(),
            op: self.op,
            find: self.find.clone(),
            text: self.text.clone(),
        };
        [first].into_iter().chain(self.more.clone()).collect()
    }

    /// Of its words, since an idea that does not fit the text has no patch.
    fn key(&self) -> String {
        let mut parts = Vec::new();
        for edit in self.edits() {
            parts.extend([edit.find, edit.text]);
            parts.extend(Some(edit.file).filter(|file| !file.is_empty()));
        }
        hash::hex(parts)
    }

    /// Whether the subject has it already, as after a merge.
    fn is_made(&self, training: &Training) -> bool {
        self.edits().iter().all(|edit| {
            let Ok(name) = training
                .guards
                .editable
                .resolve(&edit.file, training.current)
            else {
                return false;
            };
            let Some(contents) = training.current.text_of(&name) else {
                return edit.op == Op::Delete;
            };
            let contents = contents.replace("\r\n", "\n");
            let brings_only = matches!(edit.op, Op::Insert | Op::Create);
            contents.contains(edit.text.trim()) && (brings_only || !contents.contains(&edit.find))
        })
    }
}
