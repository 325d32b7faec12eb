//! The Agent Skills specification, and what each agent adds to it or lets pass.

use serde_json::Value;

use super::{Severity, Subject};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Agent {
    /// The specification alone
    Spec,
    ClaudeCode,
    Codex,
    Hermes,
    Openclaw,
}

const KEYS: [(Agent, &str); 4] = [
    (
        Agent::Spec,
        "name description license compatibility metadata allowed-tools pinned",
    ),
    (
        Agent::ClaudeCode,
        "when_to_use argument-hint arguments disable-model-invocation user-invocable disallowed-tools model effort context agent background hooks paths shell",
    ),
    (
        Agent::Hermes,
        "version author platforms required_environment_variables prerequisites",
    ),
    (
        Agent::Openclaw,
        "homepage user-invocable disable-model-invocation command-dispatch command-tool command-arg-mode",
    ),
];
const MOST_CHARS: [(&str, usize); 3] =
    [("name", 64), ("description", 1024), ("compatibility", 500)];
const CLAUDE_LISTING_CHARS: usize = 1536;

impl Agent {
    /// Where this agent is stricter or more forgiving than the usual rule.
    pub(super) fn severity_of(self, rule: &str) -> Option<Severity> {
        match (self, rule) {
            (Self::Spec, "unknown-key") => Some(Severity::Error),
            (Self::ClaudeCode, "name-missing" | "name-folder" | "name-format") => {
                Some(Severity::Note)
            }
            (Self::ClaudeCode, "frontmatter-missing" | "description-missing" | "field-length") => {
                Some(Severity::Warning)
            }
            (Self::Codex | Self::Hermes | Self::Openclaw, "name-folder" | "name-format") => {
                Some(Severity::Warning)
            }
            _ => None,
        }
    }
}

impl Subject<'_> {
    pub(super) fn check_frontmatter(&mut self) {
        if self.skill.text.starts_with('\u{feff}') {
            self.report("bom", 1, "the file starts with a byte order mark, which hides the frontmatter from some agents; save it as UTF-8 without one");
        }
        if self.document.yaml.is_none() {
            let fix = if self.document.is_unclosed() {
                "never ends; close it with a line of `---`"
            } else {
                "is missing; start the file with `---`, `name:`, `description:` and `---`"
            };
            return self.report("frontmatter-missing", 1, format!("the frontmatter {fix}"));
        }
        let opening = self
            .document
            .head
            .lines()
            .position(|line| line.contains("---"))
            .unwrap_or(0)
            + 1;
        if opening > 1 {
            self.report(
                "frontmatter-missing",
                1,
                "the frontmatter must start on the first line; remove the blank lines above it",
            );
        }
        match self.document.strict_fields() {
            Ok(_) => self.check_cuts(),
            Err(error) => {
                let line = opening + error.location().map_or(1, |at| at.line() as usize);
                let cause = error.to_string();
                let cause = cause.split(" at line").next().unwrap_or_default();
                self.report(
                    "yaml-invalid",
                    line,
                    format!(
                        "YAML rejects this ({cause}); put a value that holds `: ` or starts with a symbol in quotes"
                    ),
                );
            }
        }
        self.check_name();
        self.check_fields();
    }

    /// In a plain value, ` #` starts a comment.
    fn check_cuts(&mut self) {
        let mut is_plain_prose = false;
        for (line, number) in self.document.head.lines().zip(1..) {
            let entry = line
                .split_once(':')
                .filter(|_| !line.starts_with([' ', '\t', '#']));
            if let Some((key, value)) = entry {
                is_plain_prose = ["description", "when_to_use", "compatibility"].contains(&key)
                    && !value.trim_start().starts_with(['"', '\'', '|', '>']);
            }
            if let Some((_, lost)) = line
                .trim_start()
                .split_once(" #")
                .filter(|(kept, _)| is_plain_prose && !kept.starts_with('#'))
            {
                self.report(
                    "yaml-cut",
                    number,
                    format!(
                        "YAML drops `#{}` as a comment; put the value in quotes",
                        text::clip(lost, 40)
                    ),
                );
            }
        }
    }

    fn check_name(&mut self) {
        let (name, line) = (self.field("name"), self.line_of_field("name"));
        let name = &*text::composed(name.trim());
        let named_folder = self.skill.named_dir.file_name().unwrap_or_default();
        if name.is_empty() {
            return self.report(
                "name-missing",
                line,
                format!("there is no `name`; add `name: {}`", self.skill.name),
            );
        }
        if name != name.to_lowercase()
            || name
                .split('-')
                .any(|part| part.is_empty() || !part.chars().all(char::is_alphanumeric))
        {
            self.report(
                "name-format",
                line,
                format!("`{name}` must be lower-case letters and digits, joined by single hyphens"),
            );
        }
        if name != text::composed(&self.skill.name) && named_folder != name {
            self.report(
                "name-folder",
                line,
                format!(
                    "the name `{name}` differs from the folder `{}`; rename one of them",
                    self.skill.name
                ),
            );
        }
    }

    fn check_fields(&mut self) {
        if self.field("description").trim().is_empty() {
            self.report(
                "description-missing",
                self.line_of_field("description"),
                "there is no `description`; say what the skill does and when to use it",
            );
        }
        for (key, most) in MOST_CHARS {
            let is_listing = key == "description" && self.profile.agent == Some(Agent::ClaudeCode);
            let (text, most) = if is_listing {
                (
                    self.field(key) + &self.field("when_to_use"),
                    CLAUDE_LISTING_CHARS,
                )
            } else {
                (self.field(key), most)
            };
            let length = text.trim().chars().count();
            if matches!(
                self.fields.get(key),
                Some(Value::Array(_) | Value::Object(_))
            ) {
                self.report(
                    "field-type",
                    self.line_of_field(key),
                    format!("`{key}` must be text; put it in quotes"),
                );
            } else if length > most {
                self.report(
                    "field-length",
                    self.line_of_field(key),
                    format!("`{key}` has {length} characters; shorten it to {most}"),
                );
            }
        }
        let agent = self.profile.agent;
        let is_known = |key: &str| {
            KEYS.iter().any(|(owner, keys)| {
                (*owner == Agent::Spec || agent.is_none_or(|agent| agent == *owner))
                    && keys.split(' ').any(|known| known == key)
            })
        };
        let unknown: Vec<String> = self
            .fields
            .keys()
            .filter(|key| !is_known(key) || agent == Some(Agent::Spec) && *key == "pinned")
            .cloned()
            .collect();
        if let Some(first) = unknown
            .first()
            .filter(|_| self.document.strict_fields().is_ok())
        {
            let whose = if agent.is_some() {
                "this agent does not define"
            } else {
                "no known agent defines"
            };
            self.report(
                "unknown-key",
                self.line_of_field(first),
                format!(
                    "{whose} `{}`; correct it, or move it under `metadata`",
                    unknown.join("`, `")
                ),
            );
        }
    }
}
