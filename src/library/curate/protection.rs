//! The skills that are not the curator's to move, however idle they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::folder::relative;
use crate::library::real_file;
use crate::skill::Skill;
use crate::text;
use crate::workspace::tracking::Tracking;

/// Read from the text, so that a pin holds even in frontmatter that does not parse.
static PIN: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(?i)\bpinned["']?\s*:\s*["']?(true|yes|on)\b"#));

/// Codex installs its own skills in the first, and Claude Code syncs an account's to the second.
const AGENT_MANAGED: [&str; 2] = [".system", ".claude/skills/synced"];
const TEST_DATA: [&str; 4] = ["testdata", "test-data", "fixtures", "__fixtures__"];

pub fn is_pinned(skill: &Skill) -> bool {
    let document = skill.document();
    match document.yaml {
        Some(_) => PIN.is_match(document.head),
        None => PIN.is_match(document.body),
    }
}

pub struct Protection {
    library: PathBuf,
    bundled: Vec<PathBuf>,
    submodules: HashSet<PathBuf>,
    above_submodules: HashSet<PathBuf>,
}

impl Protection {
    pub fn new(library: &Path, bundled: &[PathBuf]) -> Result<Self> {
        let submodules = match Tracking::around(library)? {
            Some(tracking) => tracking.submodules(),
            None => Vec::new(),
        };
        let above = submodules.iter().flat_map(|dir| dir.ancestors());
        let bundled = bundled.iter().filter_map(|dir| dir.canonicalize().ok());
        Ok(Self {
            library: library.to_owned(),
            bundled: bundled.collect(),
            above_submodules: above.map(Path::to_owned).collect(),
            submodules: submodules.into_iter().collect(),
        })
    }

    /// Why the skill is protected, in words that can follow "it is".
    pub fn of(&self, skill: &Skill) -> Option<&'static str> {
        let dir = &skill.dir;
        if *dir == self.library {
            Some("the library's own folder")
        } else if *dir != skill.named_dir {
            Some("reached through a link, so it lies outside the library")
        } else if !real_file(skill).starts_with(dir) {
            Some("a link to a SKILL.md elsewhere")
        } else if dir.ancestors().any(|above| self.is_bundled(above)) {
            Some("bundled")
        } else if dir.ancestors().any(is_plugin) {
            Some("part of a plugin")
        } else if dir.ancestors().any(|above| self.submodules.contains(above)) {
            Some("part of a git submodule")
        } else if self.above_submodules.contains(dir) {
            Some("the home of a git submodule")
        } else if is_test_data(&relative(&self.library, dir)) {
            Some("test data")
        } else {
            None
        }
    }

    fn is_bundled(&self, dir: &Path) -> bool {
        self.bundled.iter().any(|bundled| bundled == dir)
            || AGENT_MANAGED.iter().any(|name| dir.ends_with(name))
    }
}

fn is_plugin(dir: &Path) -> bool {
    dir.join(".claude-plugin").is_dir()
        || dir.join(".codex-plugin").is_dir()
        || dir.ends_with(".claude/plugins")
}

fn is_test_data(skill: &Path) -> bool {
    let mut above = skill.ancestors().skip(1);
    above.any(|dir| TEST_DATA.iter().any(|name| dir.ends_with(name)))
}
