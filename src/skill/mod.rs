//! A skill: a folder with a `SKILL.md` of YAML frontmatter and Markdown instructions.

mod document;
pub mod find;
pub mod links;
pub mod listing;
mod own_output;
pub mod patch;
pub mod references;
pub mod reorder;
pub mod snapshot;
pub mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

pub use document::Document;
pub use own_output::is_own_output;
pub use snapshot::Snapshot;

use crate::file_io;
use crate::text;

/// What patches and records call a skill's main file, however its name is spelled on disk.
pub const MAIN_FILE: &str = "SKILL.md";
const MAX_MB: u64 = 4;

/// What is measured and edited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SubjectKind {
    /// A `SKILL.md` with the files in its folder.
    #[default]
    Skill,
    /// One Markdown file alone: `AGENTS.md`, `CLAUDE.md` or a system prompt.
    Instructions,
    /// A skill's description, which decides when the skill is loaded.
    Description,
}

impl SubjectKind {
    fn main_file(self, subject_name: &str) -> &str {
        match self {
            Self::Instructions => subject_name,
            Self::Skill | Self::Description => MAIN_FILE,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Skill {
    pub kind: SubjectKind,
    /// The folder's name, which is what agents call a skill; of an instruction file, its own.
    pub name: String,
    /// The suite that the user named, in place of the one beside it.
    pub suite: Option<PathBuf>,
    /// The folder, with links resolved.
    pub dir: PathBuf,
    /// The folder as the user named it, which differs if that was through a link.
    pub named_dir: PathBuf,
    pub file: PathBuf,
    /// The file exactly as it is on disk.
    pub text: String,
}

impl Skill {
    /// Reads a `SKILL.md`, whatever it holds.
    pub fn read(file: &Path) -> Result<Self> {
        find::ensure_reachable(file)?;
        let text = String::from_utf8(file_io::read_bytes(file, MAX_MB)?).map_err(|error| {
            let line = text::line_at(
                &String::from_utf8_lossy(error.as_bytes()),
                error.utf8_error().valid_up_to(),
            );
            anyhow!(
                "{}:{line}: this is not UTF-8 text, which agents expect; save the file as UTF-8",
                file.display()
            )
        })?;
        ensure!(
            !text.trim_start_matches('\u{feff}').starts_with("---\r") || text.contains("---\r\n"),
            "{}:1: its lines end in a bare carriage return; save it with LF or CRLF",
            file.display()
        );
        let whole = std::path::absolute(file)?;
        let named_dir = whole.parent().context("a skill needs a folder")?.to_owned();
        let dir = named_dir.canonicalize()?;
        let file_name = whole.file_name().unwrap_or_default();
        let (kind, name) = if find::is_skill_name(file_name) {
            (
                SubjectKind::Skill,
                dir.file_name().unwrap_or("skill".as_ref()),
            )
        } else {
            (SubjectKind::Instructions, file_name)
        };
        Ok(Self {
            kind,
            name: name.to_string_lossy().into_owned(),
            suite: None,
            file: dir.join(file_name),
            dir,
            named_dir,
            text,
        })
    }

    /// Reads a `SKILL.md` that has instructions to run.
    pub fn load(file: &Path) -> Result<Self> {
        let skill = Self::read(file)?;
        let document = skill.document();
        let shown = file.display();
        ensure!(
            !document.is_unclosed(),
            "{shown}:1: the frontmatter never ends; close it with a line that holds only `---`"
        );
        let line = text::line_at(&skill.text, document.head.len());
        ensure!(
            !document.body.trim().is_empty(),
            "{shown}:{line}: the skill is empty; write its instructions below the frontmatter"
        );
        Ok(skill)
    }

    /// Every skill that `paths` name: a `SKILL.md`, its folder, or a folder of skills.
    pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        find::named(paths)?
            .iter()
            .map(|file| Self::load(file))
            .collect()
    }

    /// The one skill that `path` names.
    pub fn load_one(path: &Path) -> Result<Self> {
        let files = find::named(&[path.to_owned()])?;
        ensure!(
            files.len() == 1,
            "{} holds {} skills; name one of them",
            path.display(),
            files.len()
        );
        Self::load(&files[0])
    }

    pub fn document(&self) -> Document<'_> {
        Document::split(&self.text)
    }

    /// The same subject, to be measured by `suite` if one is named.
    pub fn with_suite(mut self, suite: Option<&Path>) -> Self {
        self.suite = suite.map(Path::to_owned);
        self
    }

    /// The same skill, with its description as the subject.
    pub fn as_description(&self) -> Self {
        Self {
            kind: SubjectKind::Description,
            ..self.clone()
        }
    }

    pub fn main_file(&self) -> &str {
        self.kind.main_file(&self.name)
    }

    /// Where the file that a patch calls `name` is on disk.
    pub fn path_of(&self, name: &str) -> PathBuf {
        if name == self.main_file() {
            self.file.clone()
        } else {
            self.dir.join(name)
        }
    }

    /// The path by which a command names it.
    pub fn path(&self) -> &Path {
        match self.kind {
            SubjectKind::Instructions => &self.file,
            SubjectKind::Skill | SubjectKind::Description => &self.dir,
        }
    }

    /// The name under which the store knows it: a real path, so that `status` can tell if it is
    /// gone. A description is known by its skill's file.
    pub fn key(&self) -> String {
        let path = match self.kind {
            SubjectKind::Skill => &self.dir,
            SubjectKind::Instructions | SubjectKind::Description => &self.file,
        };
        path.to_string_lossy().into_owned()
    }
}

/// Whether a file or folder at the top of a skill is part of the experiment, and so hidden from
/// whatever runs it.
pub fn is_apparatus(name: &str) -> bool {
    ["evals", ".git", "skillrace.toml"].contains(&name) || is_by_product(name)
}

/// Whether a run leaves files of this name.
pub fn is_by_product(name: &str) -> bool {
    let starts = ["autoresearch-results", "autoresearch-notes"];
    name.contains(".md.backup")
        || starts.iter().any(|start| name.starts_with(start))
        || name == "nohup.out"
}
