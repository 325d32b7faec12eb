//! Where each format keeps a skill's suite.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::file_io;
use crate::skill::tree::{Node, Tree, resolve};

pub const SUITE_FILE: &str = "evals/suite.toml";
pub const IDEAS_FILE: &str = "evals/ideas.toml";
/// In the order in which they are looked for.
pub const SUITE_FILES: [&str; 4] = [
    SUITE_FILE,
    "evals/evals.json",
    "evals/promptfooconfig.yaml",
    "promptfooconfig.yaml",
];
/// A folder in `evals/` with either of these is a case of `claude plugin eval`.
pub const PLUGIN_CASE_FILES: [&str; 2] = ["prompt.md", "case.yaml"];

/// The suite of the skill in `dir`: a file, or the `evals` folder if that holds a folder a case.
pub fn suite_in(tree: &dyn Tree, dir: &Path) -> Result<Option<PathBuf>> {
    for name in SUITE_FILES {
        let file = dir.join(name);
        if resolve(tree, &file)?.node.is_some() {
            return Ok(Some(file));
        }
    }
    let evals = resolve(tree, &dir.join("evals"))?;
    if evals.node != Some(Node::Folder) {
        return Ok(None);
    }
    for case in tree.names(&evals.real)? {
        for name in PLUGIN_CASE_FILES {
            let file = evals.real.join(&case).join(name);
            if resolve(tree, &file)?.node.is_some() {
                return Ok(Some(dir.join("evals")));
            }
        }
    }
    Ok(None)
}

/// Whether `evals/` holds what is left of a suite that was renamed or half deleted.
pub fn has_parts_of_a_suite(dir: &Path) -> bool {
    file_io::children(&dir.join("evals")).iter().any(|path| {
        let name = path.file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        name.starts_with("cases.") || name.starts_with("suite") || name.ends_with(".toml")
    })
}
