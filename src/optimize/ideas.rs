//! The author's own list of edits to try.

use anyhow::{Result, ensure};
use serde::Deserialize;
use toml::Spanned;

use super::edit::{Edit, Op};
use crate::file_io;
use crate::formats;
use crate::skill::Skill;
use crate::suite::IDEAS_FILE;
use crate::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdeasFile {
    #[serde(default)]
    idea: Vec<Spanned<Idea>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Idea {
    pub hypothesis: String,
    #[serde(default)]
    pub targets: Vec<String>,
    op: Option<Op>,
    #[serde(default)]
    find: String,
    #[serde(default)]
    text: String,
}

impl Idea {
    pub fn edit(&self) -> Edit {
        Edit {
            op: self.op.unwrap_or(Op::Insert),
            find: self.find.clone(),
            text: self.text.clone(),
        }
    }
}

pub fn of(skill: &Skill) -> Result<Vec<Idea>> {
    let path = skill.dir.join(IDEAS_FILE);
    let source = if path.exists() {
        file_io::read(&path, 4)?
    } else {
        String::new()
    };
    let checked = |idea: Spanned<Idea>| {
        let (line, idea) = (text::line_at(&source, idea.span().start), idea.into_inner());
        let (name, needed) = if idea.edit().op == Op::Insert {
            ("text", &idea.text)
        } else {
            ("find", &idea.find)
        };
        ensure!(
            !needed.trim().is_empty(),
            "{}:{line}: this idea needs a `{name}`",
            path.display()
        );
        Ok(idea)
    };
    formats::toml::parse::<IdeasFile>(&source, &path)?
        .idea
        .into_iter()
        .map(checked)
        .collect()
}
