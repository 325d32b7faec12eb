//! What is wrong with a skill, found without a model.

mod advice;
mod frontmatter;
mod safety;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

pub use frontmatter::Agent;

use crate::skill::{Document, Skill};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

pub const RULES: [(&str, Severity); 24] = [
    ("unreadable", Severity::Error),
    ("frontmatter-missing", Severity::Error),
    ("yaml-invalid", Severity::Error),
    ("yaml-cut", Severity::Error),
    ("name-missing", Severity::Error),
    ("name-format", Severity::Error),
    ("name-folder", Severity::Error),
    ("description-missing", Severity::Error),
    ("field-length", Severity::Error),
    ("field-type", Severity::Error),
    ("dead-link", Severity::Error),
    ("secret", Severity::Error),
    ("bom", Severity::Warning),
    ("unknown-key", Severity::Warning),
    ("empty-body", Severity::Warning),
    ("too-long", Severity::Warning),
    ("destructive-command", Severity::Warning),
    ("version-missing", Severity::Warning),
    ("section-missing", Severity::Warning),
    ("no-verification", Severity::Note),
    ("vague-step", Severity::Note),
    ("names-other-skill", Severity::Note),
    ("description-no-trigger", Severity::Note),
    ("manual-procedure", Severity::Note),
];

#[derive(Default)]
pub struct Profile {
    pub agent: Option<Agent>,
    pub is_strict: bool,
    pub off: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub line: usize,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Linted {
    pub path: PathBuf,
    pub name: String,
    pub findings: Vec<Finding>,
    /// What it costs in every conversation, and what it costs when loaded.
    pub description_tokens: usize,
    pub body_tokens: usize,
}

/// One skill under inspection.
struct Subject<'a> {
    skill: &'a Skill,
    document: Document<'a>,
    fields: Map<String, Value>,
    profile: &'a Profile,
    findings: Vec<Finding>,
}

pub fn lint(files: &[PathBuf], profile: &Profile) -> Result<Vec<Linted>> {
    for name in &profile.off {
        ensure!(
            RULES.iter().any(|rule| rule.0 == name),
            "there is no rule `{name}`; the rules are: {}",
            RULES.map(|rule| rule.0).join(", ")
        );
    }
    let names: HashSet<String> = files.iter().map(|file| folder_name(file)).collect();
    Ok(files
        .par_iter()
        .map(|file| lint_one(file, profile, &names))
        .collect())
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
    match Skill::read(file) {
        Err(error) => linted.findings.push(Finding {
            rule: "unreadable",
            severity: Severity::Error,
            line: 1,
            message: format!("{error:#}"),
        }),
        Ok(skill) => {
            let document = skill.document();
            let mut subject = Subject {
                skill: &skill,
                document,
                fields: document.fields(),
                profile,
                findings: Vec::new(),
            };
            subject.check_frontmatter();
            subject.check_safety();
            subject.advise(library);
            linted.description_tokens = if subject.is_manual() {
                0
            } else {
                text::tokens(
                    &[
                        skill.name.clone(),
                        subject.field("description"),
                        subject.field("when_to_use"),
                    ]
                    .join(" "),
                )
            };
            (linted.body_tokens, linted.findings) = (text::tokens(document.body), subject.findings);
        }
    }
    linted
        .findings
        .retain(|finding| !profile.off.iter().any(|off| off == finding.rule));
    linted.findings.sort_by_key(|finding| finding.line);
    linted
}

impl Subject<'_> {
    fn report(&mut self, rule: &'static str, line: usize, message: impl Into<String>) {
        let usual = RULES
            .iter()
            .find(|known| known.0 == rule)
            .map_or(Severity::Error, |known| known.1);
        let severity = self
            .profile
            .agent
            .and_then(|agent| agent.severity_of(rule))
            .unwrap_or(usual);
        self.findings.push(Finding {
            rule,
            severity,
            line,
            message: text::one_line(&message.into(), 400),
        });
    }

    fn field(&self, name: &str) -> String {
        self.fields
            .get(name)
            .map(text::json::plain)
            .unwrap_or_default()
    }

    fn is_manual(&self) -> bool {
        self.field("disable-model-invocation") == "true"
    }

    fn line_of_field(&self, name: &str) -> usize {
        self.document
            .head
            .lines()
            .position(|line| line.split(':').next() == Some(name))
            .map_or(1, |at| at + 1)
    }

    fn line_in_body(&self, at: usize) -> usize {
        text::line_at(&self.skill.text, self.document.head.len() + at)
    }
}
