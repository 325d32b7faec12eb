//! A skill's evals: cases, and the yes/no checks that grade an output on each.

mod case;
mod case_files;
mod check;
mod check_spec;
mod contents;
mod fixtures;
mod locate;
mod loose;
mod native;
mod plugin;
mod plugin_case;
mod plugin_eval;
mod promptfoo;
mod skill_creator;
pub mod split;
pub mod table;
pub mod triggers;
mod validate;
pub mod variables;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

pub use case::{Case, Side};
pub use check::{Check, Method, Test};
pub use check_spec::CheckSpec;
pub use contents::Suite;
pub use locate::{IDEAS_FILE, SUITE_FILE};

use crate::file_io;
use crate::skill::tree::Tree;
use crate::skill::{Skill, SubjectKind, find};
use crate::text;
use crate::workspace::Disk;
use plugin::Plugin;

impl Suite {
    /// Where the skill's suite is, in whichever format it has one.
    pub fn locate(skill: &Skill) -> Option<PathBuf> {
        Self::locate_in(&Disk::around(&skill.file), &skill.dir).ok()?
    }

    /// As [`Self::locate`], for the skill in the folder `dir` of any tree.
    pub fn locate_in(tree: &dyn Tree, dir: &Path) -> Result<Option<PathBuf>> {
        locate::suite_in(tree, dir)
    }

    /// Whether the skill in `dir` has a suite, or files that were surely meant for one.
    pub fn is_intended_in(dir: &Path) -> bool {
        let dir = std::path::absolute(dir).unwrap_or_default();
        match Self::locate_in(&Disk::around(&dir), &dir) {
            Ok(None) => locate::has_parts_of_a_suite(&dir),
            Ok(Some(_)) | Err(_) => true,
        }
    }

    /// The suite that was named for the skill, or else the one beside it.
    pub fn of(skill: &Skill) -> Result<Self> {
        if let Some(path) = &skill.suite {
            return Self::about(path, Some(&skill.file)).fill(&skill.dir);
        }
        let disk = Disk::around(&skill.file);
        let found = Self::locate_in(&disk, &skill.dir)?;
        ensure!(
            skill.kind != SubjectKind::Instructions || found.is_some(),
            "{} has no suite beside it; name one with --suite",
            skill.file.display()
        );
        let Some(path) = found else {
            if let Some(plugin) = Plugin::around(&disk, &skill.dir)? {
                bail!(plugin.why_no_case_fits());
            }
            bail!(
                "{} does not exist; draft a suite with `skillrace init {}`",
                skill.dir.join(SUITE_FILE).display(),
                text::shell_path(&skill.dir)
            );
        };
        let mut suite = Self::about(&path, Some(&skill.file));
        suite.share_of = Some(skill.dir.clone());
        suite.fill(&skill.dir)
    }

    /// Reads a suite in any of the formats. The files that its cases name are looked for in
    /// `skill_dir`, and then beside the suite.
    pub fn read(path: &Path, skill_dir: &Path) -> Result<Self> {
        Self::about(path, find::skill_file(skill_dir).as_deref()).fill(skill_dir)
    }

    /// An empty suite that is to be read from `path`.
    fn about(path: &Path, subject: Option<&Path>) -> Self {
        let mut suite = Self::of_checks(path, Vec::new());
        suite.subject = subject.and_then(|file| file.canonicalize().ok());
        suite
    }

    fn fill(mut self, skill_dir: &Path) -> Result<Self> {
        let path = self.path.clone();
        self.note_source(&path);
        if case_files::extension_of(&path) == "toml" {
            native::read(&path, &mut self)?;
        } else {
            case_files::read(&path, &mut self)?;
        }
        let folder = file_io::real_folder_of(&path)?;
        validate::complete(&mut self, &[skill_dir, &folder])?;
        Ok(self)
    }
}
