//! Finds the folder that a renamed skill came from.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Disk, Revision};
use crate::file_io;
use crate::formats;
use crate::hash;
use crate::skill::tree::{Node, Tree};
use crate::skill::{Document, Skill, find, listing};
use crate::words::similar;

/// The share of lines that a skill must have in common with a vanished one.
const MIN_OVERLAP: f64 = 0.3;
/// A line that more skills share singles out none of them.
const MAX_SKILLS_OF_A_LINE: usize = 20;
const MAX_FILE_BYTES: u64 = file_io::MEGABYTE;

/// The skills of a revision that are no longer where they were.
#[derive(Default)]
pub struct Vanished {
    skills: Vec<Traits>,
    by_name: HashMap<String, Vec<usize>>,
    by_line: HashMap<u64, Vec<usize>>,
}

/// What a skill is recognized by.
struct Traits {
    folder: PathBuf,
    /// Its folder's, and its frontmatter's.
    names: BTreeSet<String>,
    /// The hashed lines of its text and of its suite, each sorted.
    text_lines: Vec<u64>,
    suite_lines: Vec<u64>,
}

impl Vanished {
    pub fn find(revision: &Revision) -> Result<Self> {
        let mut vanished = Self::default();
        let mut folders = vec![revision.root.clone()];
        while let Some(folder) = folders.pop() {
            let names = match revision.names(&folder) {
                Ok(names) => names,
                // Most submodules that are not checked out hold no skill.
                Err(_) if revision.submodule_commit(&folder).is_some() => continue,
                Err(error) => return Err(error),
            };
            for name in names {
                let path = folder.join(&name);
                if name.eq_ignore_ascii_case("skill.md") {
                    if find::skill_file(&folder).is_none() {
                        vanished.add(Traits::of(revision, &folder)?);
                    }
                } else if revision.is_folder(&path)? {
                    folders.push(path);
                }
            }
        }
        Ok(vanished)
    }

    fn add(&mut self, traits: Traits) {
        let number = self.skills.len();
        for name in &traits.names {
            self.by_name.entry(name.clone()).or_default().push(number);
        }
        for &line in traits.text_lines.iter().chain(&traits.suite_lines) {
            let holders = self.by_line.entry(line).or_default();
            if holders.len() < MAX_SKILLS_OF_A_LINE {
                holders.push(number);
            }
        }
        self.skills.push(traits);
    }

    /// The vanished skill of the same name, or else the one most like it, if any is like it.
    pub fn former_folder(&self, skill: &Skill) -> Result<Option<PathBuf>> {
        if self.skills.is_empty() {
            return Ok(None);
        }
        let today = Traits::of(&Disk::around(&skill.file), &skill.dir)?;
        let mut candidates: BTreeSet<usize> = BTreeSet::new();
        for name in &today.names {
            candidates.extend(self.by_name.get(name).into_iter().flatten());
        }
        if candidates.is_empty() {
            for line in today.text_lines.iter().chain(&today.suite_lines) {
                candidates.extend(self.by_line.get(line).into_iter().flatten());
            }
            candidates.retain(|&number| today.resembles(&self.skills[number]));
        }
        let best = candidates
            .into_iter()
            .map(|number| &self.skills[number])
            .max_by(|a, b| today.likeness(a).total_cmp(&today.likeness(b)));
        Ok(best.map(|traits| traits.folder.clone()))
    }
}

impl Traits {
    fn of(tree: &dyn Tree, folder: &Path) -> Result<Self> {
        let mut skill_text = String::new();
        if let Some(file) = listing::skill_file(tree, folder)? {
            skill_text = small_text(tree, &file)?;
        }
        let mut suite_text = String::new();
        let evals = folder.join("evals");
        if tree.node(&evals)? == Some(Node::Folder) {
            for name in tree.names(&evals)? {
                suite_text += &small_text(tree, &evals.join(name))?;
            }
        }
        let document = Document::split(&skill_text);
        let mut names = BTreeSet::new();
        names.extend(folder.file_name().map(|name| name.display().to_string()));
        names.extend(document.fields().get("name").map(formats::json::plain));
        Ok(Self {
            folder: folder.to_owned(),
            names,
            text_lines: hashed_lines(&skill_text),
            suite_lines: hashed_lines(&suite_text),
        })
    }

    fn resembles(&self, other: &Self) -> bool {
        similar::overlap(&self.text_lines, &other.text_lines) >= MIN_OVERLAP
            || similar::overlap(&self.suite_lines, &other.suite_lines) >= MIN_OVERLAP
    }

    fn likeness(&self, other: &Self) -> f64 {
        similar::overlap(&self.text_lines, &other.text_lines)
            + similar::overlap(&self.suite_lines, &other.suite_lines)
    }
}

/// Empty for anything but a small file.
fn small_text(tree: &dyn Tree, path: &Path) -> Result<String> {
    let found = crate::skill::tree::resolve(tree, path)?;
    let is_file = matches!(found.node, Some(Node::File { .. }));
    if !is_file || tree.size(&found.real)? > MAX_FILE_BYTES {
        return Ok(String::new());
    }
    Ok(String::from_utf8_lossy(&tree.read(&found.real)?).into_owned())
}

fn hashed_lines(text: &str) -> Vec<u64> {
    let lines = text.lines().map(str::trim);
    let hashes: BTreeSet<u64> = lines
        .filter(|line| line.contains(char::is_alphanumeric))
        .map(|line| hash::number([line]))
        .collect();
    hashes.into_iter().collect()
}
