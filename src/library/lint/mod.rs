//! What is wrong with a skill, found without a model.

mod advice;
mod destructive;
mod files;
mod frontmatter;
mod rules;
mod safety;
mod selection;
mod sentence;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

pub use frontmatter::Agent;
pub use rules::{RULES, Severity};
pub use selection::Selection;

use crate::formats;
use crate::skill::{Document, Skill};
use crate::text;
use crate::words;

pub struct Profile {
    pub agent: Option<Agent>,
    pub is_strict: bool,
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

/// One result for each of `files` that is not excluded.
pub fn lint(files: &[PathBuf], profile: &Profile, selection: &Selection) -> Vec<Linted> {
    let library: HashSet<String> = files.iter().map(|file| folder_name(file)).collect();
    files
        .par_iter()
        .filter(|file| !selection.excludes(file))
        .map(|file| {
            let mut linted = lint_one(file, profile, &library);
            let off = selection.rules_off_for(file);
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
            linted.findings.push(Finding {
                rule: "unreadable",
                severity: Severity::Error,
                line: 1,
                message: format!("{error:#}"),
            });
            return linted;
        }
    };
    let document = skill.document();
    let mut subject = Subject {
        skill: &skill,
        document,
        fields: document.fields(),
        profile,
        findings: Vec::new(),
    };
    subject.check_frontmatter();
    subject.check_files(library);
    subject.check_safety();
    subject.advise(library);
    linted.description_tokens = subject.description_tokens();
    linted.body_tokens = words::tokens(document.body);
    linted.findings = subject.findings;
    linted
}

impl Subject<'_> {
    fn report(&mut self, rule: &'static str, line: usize, message: impl Into<String>) {
        self.report_at_most(Severity::Error, rule, line, message);
    }

    /// For a case that is milder, or less certain, than the rule's usual one.
    fn report_at_most(
        &mut self,
        ceiling: Severity,
        rule: &'static str,
        line: usize,
        message: impl Into<String>,
    ) {
        let usual = rules::named(rule).map_or(Severity::Error, |rule| rule.severity);
        let for_agent = self.profile.agent.and_then(|agent| agent.severity_of(rule));
        self.findings.push(Finding {
            rule,
            severity: for_agent.unwrap_or(usual).min(ceiling),
            line,
            message: text::one_line(&message.into(), 400),
        });
    }

    /// A skill that only the user can start is not listed to the model.
    fn description_tokens(&self) -> usize {
        if self.is_manual() {
            return 0;
        }
        let listing = [
            self.skill.name.clone(),
            self.field("description"),
            self.field("when_to_use"),
        ];
        words::tokens(&listing.join(" "))
    }

    fn field(&self, name: &str) -> String {
        self.fields
            .get(name)
            .map(formats::json::plain)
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
