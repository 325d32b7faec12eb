//! What a skill's folder holds, and which of it must not leave this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::find::SKILL_FILES;
use super::tree::{Node, Tree, resolve};

const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 64;

/// Why no model is given a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Withheld {
    /// Part of the experiment: a suite, settings, or what a run leaves.
    Apparatus,
    /// A report or a log of skillrace, under any name.
    OwnOutput,
    Ignored,
    Hidden,
    Outside,
}

impl Withheld {
    /// Completes "The file ...".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Apparatus => "belongs to the suite",
            Self::OwnOutput => "looks like a report of skillrace",
            Self::Ignored => "is ignored by git",
            Self::Hidden => "is a hidden file",
            Self::Outside => "lies outside the skill's folder",
        }
    }
}

/// A file, or a folder that is withheld whole.
#[derive(Clone)]
pub struct Entry {
    pub real: PathBuf,
    pub node: Node,
    pub withheld: Option<Withheld>,
}

/// By name, relative to the folder. A linked folder's files have their names through the link.
pub type Listing = BTreeMap<PathBuf, Entry>;

/// Lists the folder `root`, a real path.
pub fn list(tree: &dyn Tree, root: &Path) -> Result<Listing> {
    let mut listing = Listing::new();
    let mut visited = 0;
    let mut folders = vec![OpenFolder {
        name: PathBuf::new(),
        real: root.to_owned(),
        ancestors: Vec::new(),
    }];
    while let Some(folder) = folders.pop() {
        ensure!(
            folder.ancestors.len() <= MAX_DEPTH,
            "{} is nested more than {MAX_DEPTH} folders deep",
            root.display()
        );
        let parts = tree.names(&folder.real)?;
        visited += parts.len();
        ensure!(
            visited <= MAX_ENTRIES,
            "{} holds more than {MAX_ENTRIES} files; give the skill a folder of its own",
            root.display()
        );
        for part in parts {
            let Some(entry) = entry_at(tree, root, &folder.real.join(&part))? else {
                continue;
            };
            let name = folder.name.join(part);
            if entry.node != Node::Folder || entry.withheld.is_some() {
                listing.insert(name, entry);
            } else if entry.real != folder.real && !folder.ancestors.contains(&entry.real) {
                let mut ancestors = folder.ancestors.clone();
                ancestors.push(folder.real.clone());
                folders.push(OpenFolder {
                    name,
                    real: entry.real,
                    ancestors,
                });
            }
        }
    }
    Ok(listing)
}

struct OpenFolder {
    name: PathBuf,
    real: PathBuf,
    /// A link back to one of these would make the walk endless.
    ancestors: Vec<PathBuf>,
}

/// A link is withheld if either it or what it leads to is.
fn entry_at(tree: &dyn Tree, root: &Path, path: &Path) -> Result<Option<Entry>> {
    let Some(node) = tree.node(path)? else {
        return Ok(None);
    };
    let withheld = why_withheld(tree, root, path)?;
    if !matches!(node, Node::Link(_)) {
        return Ok(Some(Entry {
            real: path.to_owned(),
            node,
            withheld,
        }));
    }
    let target = resolve(tree, path)?;
    let Some(node) = target.node else {
        return Ok(None);
    };
    Ok(Some(Entry {
        withheld: withheld.or(why_withheld(tree, root, &target.real)?),
        real: target.real,
        node,
    }))
}

pub fn why_withheld(tree: &dyn Tree, root: &Path, path: &Path) -> Result<Option<Withheld>> {
    let name = path.strip_prefix(root).ok();
    if let Some(name) = name
        && is_apparatus(tree, root, name)?
    {
        return Ok(Some(Withheld::Apparatus));
    }
    if tree.is_ignored(path)? {
        return Ok(Some(Withheld::Ignored));
    }
    let Some(name) = name else {
        return Ok(Some(Withheld::Outside));
    };
    let is_hidden = name
        .iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."));
    Ok(is_hidden.then_some(Withheld::Hidden))
}

/// A skill may hold other skills, and their suites are answers too.
fn is_apparatus(tree: &dyn Tree, root: &Path, name: &Path) -> Result<bool> {
    let mut folder = root.to_owned();
    for part in name {
        let text = part.to_string_lossy();
        if text == "__pycache__" || text == ".git" {
            return Ok(true);
        }
        let is_at_top = folder == root;
        if is_at_top && text.eq_ignore_ascii_case("skill.md") {
            return Ok(true);
        }
        if super::is_apparatus(&text) && (is_at_top || skill_file(tree, &folder)?.is_some()) {
            return Ok(true);
        }
        folder.push(part);
    }
    Ok(false)
}

/// The skill file in `folder`, which may be a link.
pub fn skill_file(tree: &dyn Tree, folder: &Path) -> Result<Option<PathBuf>> {
    for name in SKILL_FILES {
        let file = folder.join(name);
        if tree.node(&file)?.is_some_and(|node| node != Node::Folder) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}
