//! Where each format keeps a skill's suite.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::plugin::Plugin;
use super::plugin_case;
use crate::file_io;
use crate::skill::tree::{Tree, resolve};

pub const SUITE_FILE: &str = "evals/suite.toml";
pub const IDEAS_FILE: &str = "evals/ideas.toml";
/// promptfoo's own order. Those after JSON are programs, which are found in order to be refused.
const PROMPTFOO_EXTENSIONS: [&str; 9] = [
    "yaml", "yml", "json", "cjs", "cts", "js", "mjs", "mts", "ts",
];

/// From a skill's folder, in the order in which they are looked for.
pub fn suite_files() -> impl Iterator<Item = PathBuf> {
    let configs = PROMPTFOO_EXTENSIONS.into_iter().flat_map(|extension| {
        ["evals/", ""].map(|folder| PathBuf::from(format!("{folder}promptfooconfig.{extension}")))
    });
    let others = [SUITE_FILE, "evals/evals.json"].map(PathBuf::from);
    others.into_iter().chain(configs)
}

/// The suite of the skill in `dir`: a file, or a folder that holds a folder a case. The skill's own
/// comes before that of its plugin.
pub fn suite_in(tree: &dyn Tree, dir: &Path) -> Result<Option<PathBuf>> {
    let real_dir = resolve(tree, dir)?.real;
    for name in suite_files() {
        if resolve(tree, &real_dir.join(&name))?.node.is_some() {
            return Ok(Some(dir.join(name)));
        }
    }
    let evals = dir.join("evals");
    if !plugin_case::folders_in(tree, &evals)?.is_empty() {
        return Ok(Some(evals));
    }
    match Plugin::around(tree, &real_dir)? {
        Some(plugin) if plugin.has_cases_for_the_skill(tree)? => Ok(Some(plugin.evals)),
        _ => Ok(None),
    }
}

/// Whether `evals/` holds what is left of a suite that was renamed or half deleted.
pub fn has_parts_of_a_suite(dir: &Path) -> bool {
    file_io::children(&dir.join("evals")).iter().any(|path| {
        let name = path.file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        name.starts_with("cases.") || name.starts_with("suite") || name.ends_with(".toml")
    })
}
