//! One skill under inspection, and what has been found so far.

use serde::Serialize;
use serde_json::{Map, Value};

use super::profile::Profile;
use super::rules::{LintRule, Severity};
use crate::formats::json::plain;
use crate::skill::{Document, Skill};
use crate::text;
use crate::words;

const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Serialize)]
pub struct LintFinding {
    pub rule: LintRule,
    pub severity: Severity,
    pub line: usize,
    pub message: String,
}

pub struct Inspection<'a> {
    pub skill: &'a Skill,
    pub document: Document<'a>,
    pub fields: Map<String, Value>,
    pub profile: &'a Profile,
    pub findings: Vec<LintFinding>,
}

impl<'a> Inspection<'a> {
    pub fn new(skill: &'a Skill, profile: &'a Profile) -> Self {
        let document = skill.document();
        Self {
            skill,
            document,
            fields: document.fields(),
            profile,
            findings: Vec::new(),
        }
    }

    pub fn report(&mut self, rule: LintRule, line: usize, message: impl Into<String>) {
        self.report_at_most(Severity::Error, rule, line, message);
    }

    /// For a case that is milder, or less certain, than the rule's usual one.
    pub fn report_at_most(
        &mut self,
        ceiling: Severity,
        rule: LintRule,
        line: usize,
        message: impl Into<String>,
    ) {
        self.findings.push(LintFinding {
            rule,
            severity: self.profile.severity_of(rule).min(ceiling),
            line,
            message: text::one_line(&message.into(), MAX_MESSAGE_BYTES),
        });
    }

    /// A skill that only the user can start is not listed to the model.
    pub fn description_tokens(&self) -> usize {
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

    pub fn field(&self, name: &str) -> String {
        self.fields.get(name).map(plain).unwrap_or_default()
    }

    pub fn is_manual(&self) -> bool {
        self.field("disable-model-invocation") == "true"
    }

    pub fn line_of_field(&self, name: &str) -> usize {
        self.document
            .head
            .lines()
            .position(|line| line.split(':').next() == Some(name))
            .map_or(1, |at| at + 1)
    }

    pub fn line_in_body(&self, at: usize) -> usize {
        text::line_at(&self.skill.text, self.document.head.len() + at)
    }
}
