//! Which skills are linted, and which rules apply to each.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{Glob, GlobMatcher};

use super::rules::LintRule;
use crate::settings::LintSettings;

pub struct LintScope {
    /// The folders from which a glob may start.
    bases: Vec<PathBuf>,
    exclude: Vec<GlobMatcher>,
    off: Vec<LintRule>,
    waivers: Vec<Waiver>,
}

struct Waiver {
    skills: GlobMatcher,
    rules: Vec<LintRule>,
}

impl LintScope {
    pub fn new(settings: &LintSettings, bases: Vec<PathBuf>) -> Result<Self> {
        let mut waivers = Vec::new();
        for (glob, rules) in &settings.waive {
            waivers.push(Waiver {
                skills: matcher(glob)?,
                rules: known_rules(rules)?,
            });
        }
        let exclude = settings.exclude.iter().map(|glob| matcher(glob));
        Ok(Self {
            bases,
            exclude: exclude.collect::<Result<_>>()?,
            off: known_rules(&settings.off)?,
            waivers,
        })
    }

    pub fn excludes(&self, file: &Path) -> bool {
        self.exclude.iter().any(|glob| self.matches(glob, file))
    }

    pub fn rules_off_for(&self, file: &Path) -> Vec<LintRule> {
        let mut off = self.off.clone();
        for waiver in &self.waivers {
            if self.matches(&waiver.skills, file) {
                off.extend(&waiver.rules);
            }
        }
        off
    }

    /// Whether `glob` matches the skill's file, its folder, or a folder above that.
    fn matches(&self, glob: &GlobMatcher, file: &Path) -> bool {
        let whole = std::path::absolute(file).unwrap_or_default();
        let mut spellings = vec![file];
        if glob.glob().glob().starts_with('/') {
            spellings.push(&whole);
        } else if file.is_absolute() {
            // The folders above a library are none of a relative glob's business.
            spellings.clear();
        }
        let real = whole.with_file_name("").canonicalize();
        let real = real
            .unwrap_or_default()
            .join(file.file_name().unwrap_or_default());
        for base in &self.bases {
            spellings.extend(whole.strip_prefix(base));
            spellings.extend(real.strip_prefix(base));
        }
        let mut paths = spellings.into_iter().flat_map(Path::ancestors);
        paths.any(|path| glob.is_match(path))
    }
}

/// As in `.gitignore`, a glob without a slash in it matches at any depth.
fn matcher(glob: &str) -> Result<GlobMatcher> {
    let trimmed = glob.trim_end_matches('/');
    let pattern = if trimmed.contains('/') {
        trimmed.trim_start_matches("./").to_owned()
    } else {
        format!("**/{trimmed}")
    };
    let parsed = Glob::new(&pattern).with_context(|| format!("`{glob}` is not a valid glob"))?;
    Ok(parsed.compile_matcher())
}

fn known_rules(names: &[String]) -> Result<Vec<LintRule>> {
    names.iter().map(|name| LintRule::named(name)).collect()
}
