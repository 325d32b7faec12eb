//! Every rule, with its usual severity and its meaning.

use anyhow::{Result, bail};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

pub struct Rule {
    pub name: &'static str,
    /// An agent's profile, or a doubtful case, may change it.
    pub severity: Severity,
    pub meaning: &'static str,
}

pub const RULES: &[Rule] = &[
    Rule {
        name: "unreadable",
        severity: Severity::Error,
        meaning: "The file cannot be read: a dead link, a closed folder, or text that is not UTF-8",
    },
    Rule {
        name: "frontmatter-missing",
        severity: Severity::Error,
        meaning: "The file does not start with a closed block of frontmatter",
    },
    Rule {
        name: "yaml-invalid",
        severity: Severity::Error,
        meaning: "YAML rejects the frontmatter",
    },
    Rule {
        name: "yaml-cut",
        severity: Severity::Error,
        meaning: "YAML drops the end of an unquoted sentence as a comment",
    },
    Rule {
        name: "name-missing",
        severity: Severity::Error,
        meaning: "There is no `name`",
    },
    Rule {
        name: "name-format",
        severity: Severity::Error,
        meaning: "The name is not lower-case letters and digits, joined by single hyphens",
    },
    Rule {
        name: "name-folder",
        severity: Severity::Error,
        meaning: "The name differs from the folder's",
    },
    Rule {
        name: "description-missing",
        severity: Severity::Error,
        meaning: "There is no `description`",
    },
    Rule {
        name: "field-length",
        severity: Severity::Error,
        meaning: "The name, description or `compatibility` is over its limit",
    },
    Rule {
        name: "field-type",
        severity: Severity::Error,
        meaning: "The name, description or `compatibility` is a list or a map",
    },
    Rule {
        name: "dead-link",
        severity: Severity::Error,
        meaning: "A file that the text sends the agent to is not there",
    },
    Rule {
        name: "secret",
        severity: Severity::Error,
        meaning: "The text holds what looks like a real key",
    },
    Rule {
        name: "hidden-text",
        severity: Severity::Error,
        meaning: "The text holds characters that a model reads and a person cannot see",
    },
    Rule {
        name: "bom",
        severity: Severity::Warning,
        meaning: "The file starts with a byte order mark",
    },
    Rule {
        name: "unknown-key",
        severity: Severity::Warning,
        meaning: "No agent defines this frontmatter key",
    },
    Rule {
        name: "description-brackets",
        severity: Severity::Warning,
        meaning: "The description holds `<` or `>`, which Anthropic's tools refuse",
    },
    Rule {
        name: "file-case",
        severity: Severity::Warning,
        meaning: "The text names one of the skill's files in the wrong letter case",
    },
    Rule {
        name: "empty-body",
        severity: Severity::Warning,
        meaning: "There are no instructions below the frontmatter",
    },
    Rule {
        name: "too-long",
        severity: Severity::Warning,
        meaning: "The file has over 500 lines, or 80 with `--strict`",
    },
    Rule {
        name: "destructive-command",
        severity: Severity::Warning,
        meaning: "It gives a command that cannot be undone, with no word of caution",
    },
    Rule {
        name: "version-missing",
        severity: Severity::Warning,
        meaning: "With `--strict`: there is no `version` of the form 1.2.0",
    },
    Rule {
        name: "section-missing",
        severity: Severity::Warning,
        meaning: "With `--strict`: one of the five required sections is missing",
    },
    Rule {
        name: "no-verification",
        severity: Severity::Note,
        meaning: "Its steps never say how to check the result",
    },
    Rule {
        name: "vague-step",
        severity: Severity::Note,
        meaning: "A phrase such as `as usual` leaves the agent to guess",
    },
    Rule {
        name: "names-other-skill",
        severity: Severity::Note,
        meaning: "It relies on another skill, which may not be installed",
    },
    Rule {
        name: "description-no-trigger",
        severity: Severity::Note,
        meaning: "The description does not say when to use the skill",
    },
    Rule {
        name: "manual-procedure",
        severity: Severity::Note,
        meaning: "It looks like a procedure that only the user should start",
    },
];

pub fn named(name: &str) -> Result<&'static Rule> {
    if let Some(rule) = RULES.iter().find(|rule| rule.name == name) {
        return Ok(rule);
    }
    let names: Vec<&str> = RULES.iter().map(|rule| rule.name).collect();
    bail!(
        "there is no rule `{name}`; the rules are: {}",
        names.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_rule() {
        let manual = include_str!("../../../docs/library.md");
        for rule in RULES {
            let row = format!(
                "| `{}` | {:?} | {} |",
                rule.name, rule.severity, rule.meaning
            );
            assert!(manual.contains(&row), "{row}");
        }
    }
}
