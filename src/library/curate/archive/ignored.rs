//! Keeps ignored files out of git when they move. A rule such as `skills/deploy/.env` does not
//! follow the file, so the next `git add` would commit it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::layout::{HIDDEN, STAGING_PREFIX};
use super::log::append_lines;
use super::record::Record;
use crate::library::curate::folder::{self, relative};
use crate::workspace::tracking::Tracking;

const RULES_FILE: &str = ".gitignore";

pub struct IgnoredFiles<'a> {
    pub library: &'a Path,
    pub archive: &'a Path,
    /// `None` outside git.
    pub tracking: Option<&'a Tracking>,
}

impl IgnoredFiles<'_> {
    /// Must come before the move, so that the files are at no time without a rule.
    pub fn keep_in_archive(&self, record: &Record) -> Result<()> {
        let mut rules = Vec::new();
        let folder = Path::new(&record.folder);
        for name in self.ignored_in(&record.origin)? {
            rules.extend(rule_for(&folder.join(&name)));
            if record.skill_files.contains(&name) {
                rules.extend(rule_for(&folder.join(&name).with_added_extension(HIDDEN)));
            }
            // The record of a wholly ignored skill would give away its name.
            if name.as_os_str().is_empty() {
                rules.extend(rule_for(&record.file_in(Path::new(""))));
            }
        }
        add_rules(self.archive, &rules)
    }

    /// A kill can leave a half-built merge behind, with copies of ignored files.
    pub fn ignore_staging(&self) -> Result<()> {
        let rule = format!("/{STAGING_PREFIX}*\n");
        let rules = fs::read(self.archive.join(RULES_FILE)).unwrap_or_default();
        if self.tracking.is_none() || String::from_utf8_lossy(&rules).contains(&rule) {
            return Ok(());
        }
        add_rules(self.archive, rule.as_bytes())
    }

    /// Gives the merged skill rules for its copies of its parents' ignored files.
    pub fn keep_in_merge(&self, parents: &[&Path], merged: &Path) -> Result<()> {
        let mut rules = Vec::new();
        for parent in parents {
            for name in self.ignored_in(parent)? {
                // The merged text and suite hold this parent's too.
                if name.as_os_str().is_empty() {
                    rules.extend(b"*\n");
                } else if let Some(copy) = folder::carried_name(parent, &name) {
                    rules.extend(rule_for(&copy));
                }
            }
        }
        add_rules(merged, &rules)
    }

    /// The outermost ignored paths in a skill, from its folder. The empty path is the whole skill.
    fn ignored_in(&self, skill: &Path) -> Result<Vec<PathBuf>> {
        let mut names: Vec<PathBuf> = Vec::new();
        let Some(tracking) = self.tracking else {
            return Ok(names);
        };
        let dir = self.library.join(skill);
        let mut walk = WalkDir::new(&dir).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry?;
            if tracking.ignores(entry.path())? {
                names.push(relative(&dir, entry.path()));
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
            }
        }
        Ok(names)
    }
}

fn add_rules(dir: &Path, rules: &[u8]) -> Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let file = dir.join(RULES_FILE);
    // Git reads no rules through a link, and they would be written to some other file.
    ensure!(
        !file.is_symlink(),
        "{} is a link, so ignored files cannot be kept ignored",
        file.display()
    );
    append_lines(&file, rules)
}

/// A line of `.gitignore` that matches this one path.
fn rule_for(path: &Path) -> Vec<u8> {
    let mut rule = Vec::new();
    for part in path {
        rule.push(b'/');
        for &byte in part.as_encoded_bytes() {
            match byte {
                // A rule cannot hold a line break, but it can match one.
                b'\n' | b'\r' => rule.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => rule.extend([b'\\', byte]),
                _ => rule.push(byte),
            }
        }
    }
    rule.push(b'\n');
    rule
}
