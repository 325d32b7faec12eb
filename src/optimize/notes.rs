//! The page on which the proposer keeps what it has learned of a skill. It lies beside the skill, so
//! it outlasts resets and runs, and the author can correct it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::results_file::own_name;
use crate::skill::Skill;
use crate::{file_io, text};

/// Above it is the proposer's part, and below it the author's.
const DIVIDER: &str = "## From the author (the proposer rewrites only what is above this line)";
pub const MAX_NOTES_BYTES: usize = 3000;
const MAX_FILE_MB: u64 = 1;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Page {
    pub proposers: String,
    pub authors: String,
}

pub struct NotesFile {
    pub path: PathBuf,
    /// The lines that proposers have written, as far as the store knows.
    known_lines: HashSet<String>,
}

impl NotesFile {
    /// `None` for a description, which has none. `written` are the pages that proposers have given.
    pub fn of<'a>(skill: &Skill, written: impl Iterator<Item = &'a String>) -> Option<Self> {
        let name = own_name(skill, "autoresearch-notes")?;
        let lines = written.flat_map(|page| page.lines());
        Some(Self {
            path: skill.dir.join(format!("{name}.md")),
            known_lines: lines.map(|line| line.trim().to_owned()).collect(),
        })
    }

    pub fn read(&self) -> Result<Page> {
        let Ok(metadata) = self.path.symlink_metadata() else {
            return Ok(Page::default());
        };
        // A clone could otherwise have any file of the user's sent to a provider, and overwritten.
        ensure!(
            !metadata.is_symlink(),
            "{} is a link; make it a file, or remove it",
            self.path.display()
        );
        Ok(Page::parse(
            &file_io::read(&self.path, MAX_FILE_MB)?,
            &self.known_lines,
        ))
    }

    /// Replaces the proposer's part. The file is read anew, since the author may be at work on it.
    pub fn rewrite(&self, proposers: &str) -> Result<()> {
        let contents = format!("{proposers}\n\n{DIVIDER}\n\n{}", self.read()?.authors);
        let contents = format!("{}\n", contents.trim_end());
        if self.path.exists() {
            file_io::replace_file(&self.path, contents.as_bytes())
        } else {
            file_io::write_file(&self.path, contents)
        }
    }
}

impl Page {
    /// A line of the upper part that no proposer wrote is the author's, and moves to where it is safe.
    fn parse(file: &str, known_lines: &HashSet<String>) -> Self {
        let (upper, lower) = file.split_once(DIVIDER).unwrap_or((file, ""));
        // A page from another machine has no history here, and only its divider says whose it is.
        let is_all_proposers = known_lines.is_empty() && file.contains(DIVIDER);
        let mut proposers = Vec::new();
        let mut authors = Vec::from_iter(lower.trim().lines());
        for line in upper.lines() {
            if is_all_proposers || line.trim().is_empty() || known_lines.contains(line.trim()) {
                proposers.push(line);
            } else {
                authors.push(line);
            }
        }
        Self {
            proposers: proposers.join("\n").trim().to_owned(),
            authors: authors.join("\n"),
        }
    }

    /// Without the lines that `is_private` picks.
    pub fn without(&self, is_private: impl Fn(&str) -> bool) -> Self {
        let filtered =
            |part: &str| Vec::from_iter(part.lines().filter(|line| !is_private(line))).join("\n");
        Self {
            proposers: filtered(&self.proposers),
            authors: filtered(&self.authors),
        }
    }
}

/// A model's page as it is stored: short, printable, and unable to pass for the author's.
pub fn tidied(written: &str) -> Option<String> {
    let lines = written
        .lines()
        .map(text::printable)
        .filter(|line| !line.contains(DIVIDER));
    let page = text::clip(Vec::from_iter(lines).join("\n").trim(), MAX_NOTES_BYTES);
    (!page.is_empty()).then_some(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(file: &str, known: &[&str]) -> [String; 2] {
        let page = Page::parse(file, &known.iter().map(|&line| line.into()).collect());
        [page.proposers, page.authors]
    }

    #[test]
    fn whatever_no_proposer_wrote_is_the_authors() {
        let file = format!("Known.\nCorrected.\n\n{DIVIDER}\n\nMine.\n");
        assert_eq!(
            parsed(&file, &["Known.", "Wrong."]),
            ["Known.", "Mine.\nCorrected."]
        );
        assert_eq!(parsed(&file, &[]), ["Known.\nCorrected.", "Mine."]);
        assert_eq!(parsed("By hand.\n", &[]), ["", "By hand."]);
    }

    #[test]
    fn a_proposer_cannot_write_in_the_authors_part() {
        assert_eq!(
            tidied(&format!("One.\n{DIVIDER}\nTwo.")).unwrap(),
            "One.\nTwo."
        );
        assert_eq!(tidied(" \n"), None);
    }
}
