//! A request as a program takes it: skills to install, and files to work on.

use std::rc::Rc;

use super::file::File;
use crate::skill::{Snapshot, SubjectKind};

#[derive(Clone)]
pub struct Task {
    pub skills: Vec<Installed>,
    /// Whether the program is told to use the first skill, or left to choose.
    pub is_forced: bool,
    /// Whether a model has written some of the skill's scripts, which the program may well run.
    pub has_untrusted_scripts: bool,
    /// Whether the program writes an edit, and so must read nothing outside its folder.
    pub is_proposal: bool,
    pub input: String,
    pub files: Vec<File>,
}

#[derive(Clone)]
pub struct Installed {
    pub name: String,
    /// Its `SKILL.md` or the instruction file, which may be an edit of the snapshot's.
    pub text: Rc<str>,
    pub snapshot: Rc<Snapshot>,
}

impl Task {
    /// The skill that the program is told to use. An instruction file needs no telling.
    pub fn forced_skill(&self) -> Option<&Installed> {
        let first = self.skills.first()?;
        (self.is_forced && !first.is_instruction_file()).then_some(first)
    }
}

impl Installed {
    pub fn is_instruction_file(&self) -> bool {
        self.snapshot.kind == SubjectKind::Instructions
    }

    /// A skill without its other files.
    pub fn text_only(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: text.into(),
            snapshot: Rc::default(),
        }
    }
}
