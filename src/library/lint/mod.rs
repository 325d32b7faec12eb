//! What is wrong with a skill, found without a model.

mod advice;
mod destructive;
mod files;
mod frontmatter;
mod inspection;
mod profile;
mod rules;
mod safety;
mod scope;
mod sentence;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

pub use profile::{Profile, TargetAgent};
pub use rules::{LintRule, Severity};
pub use scope::LintScope;

use crate::skill::Skill;
use crate::words;
use inspection::{Inspection, LintFinding};

#[derive(Default, Serialize)]
pub struct Linted {
    pub path: PathBuf,
    pub name: String,
    pub findings: Vec<LintFinding>,
    /// What it costs in every conversation, and what it costs when loaded.
    pub description_tokens: usize,
    pub body_tokens: usize,
}

/// One result for each of `files` that is not excluded.
pub fn lint(files: &[PathBuf], profile: &Profile, scope: &LintScope) -> Vec<Linted> {
    let library: HashSet<String> = files.iter().map(|file| folder_name(file)).collect();
    files
        .par_iter()
        .filter(|file| !scope.excludes(file))
        .map(|file| {
            let mut linted = lint_one(file, profile, &library);
            let off = scope.rules_off_for(file);
            linted.findings.retain(|it| !off.contains(&it.rule));
            linted.findings.sort_by_key(|finding| finding.line);
            linted
        })
        .collect()
}

fn folder_name(file: &Path) -> String {
    let whole = std::path::absolute(file).unwrap_or_default();
    whole
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn lint_one(file: &Path, profile: &Profile, library: &HashSet<String>) -> Linted {
    let mut linted = Linted {
        path: file.to_owned(),
        name: folder_name(file),
        ..Linted::default()
    };
    let skill = match Skill::read(file) {
        Ok(skill) => skill,
        Err(error) => {
            linted.findings.push(LintFinding {
                rule: LintRule::Unreadable,
                severity: Severity::Error,
                line: 1,
                message: format!("{error:#}"),
            });
            return linted;
        }
    };
    let mut inspection = Inspection::new(&skill, profile);
    frontmatter::check(&mut inspection);
    files::check(&mut inspection, library);
    safety::check(&mut inspection);
    advice::check(&mut inspection, library);
    linted.description_tokens = inspection.description_tokens();
    linted.body_tokens = words::tokens(inspection.document.body);
    linted.findings = inspection.findings;
    linted
}
