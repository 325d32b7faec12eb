//! The Agent Skills specification, and what each agent adds to it or lets pass.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Severity, Subject};
use crate::text;
use crate::words;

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
        "when_to_use argument-hint arguments disable-model-invocation user-invocable \
         disallowed-tools model effort context agent background hooks paths shell",
    ),
    (
        Agent::Hermes,
        "version author platforms required_environment_variables prerequisites",
    ),
    (
        Agent::Openclaw,
        "homepage user-invocable disable-model-invocation command-dispatch command-tool \
         command-arg-mode",
    ),
];
const MAX_CHARS: [(&str, usize); 3] = [("name", 64), ("description", 1024), ("compatibility", 500)];
const CLAUDE_LISTING_CHARS: usize = 1536;
/// The fields that hold sentences, in which a `#` is likely meant as text.
const PROSE_KEYS: [&str; 3] = ["description", "when_to_use", "compatibility"];
/// What GitHub adds to a repository's name in a download.
const DOWNLOAD_SUFFIXES: [&str; 2] = ["-main", "-master"];

static TAG: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"</?\p{L}[^<>]*>"));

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
            let message = "the file starts with a byte order mark, which hides the frontmatter \
                           from some agents; save it as UTF-8 without one";
            self.report("bom", 1, message);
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
                        "YAML rejects this ({cause}); \
                         put a value that holds `: ` or starts with a symbol in quotes"
                    ),
                );
            }
        }
        self.check_name();
        self.check_fields();
        self.check_brackets();
    }

    fn check_cuts(&mut self) {
        for key in PROSE_KEYS {
            // In a list or a map, a comment is a comment.
            if !self.fields.get(key).is_some_and(Value::is_string) {
                continue;
            }
            let first_line = self.line_of_field(key);
            let lines = self.document.head.lines().skip(first_line - 1);
            if let Some(cut) = cut_in(key, lines) {
                let message = format!(
                    "YAML drops `#{}` as a comment; put the value in quotes",
                    text::clip(cut.lost, 40)
                );
                self.report("yaml-cut", first_line + cut.lines_down, message);
            }
        }
    }

    /// The specification allows them, but Anthropic's upload refuses a tag, and the validator of
    /// its skill-creator any angle bracket.
    fn check_brackets(&mut self) {
        let description = self.field("description");
        let line = self.line_of_field("description");
        // Where YAML failed, a leading `>` is the mark of a folded block.
        let is_block_mark = matches!(description.as_str(), ">" | ">-" | ">+");
        if let Some(tag) = TAG.find(&description) {
            let message = format!(
                "Anthropic's upload refuses a description with a tag such as `{}`; \
                 drop the angle brackets",
                text::clip(tag.as_str(), 40)
            );
            self.report("description-brackets", line, message);
        } else if description.contains(['<', '>']) && !is_block_mark {
            let message = "skill-creator refuses a description with `<` or `>`; use words";
            self.report_at_most(Severity::Note, "description-brackets", line, message);
        }
    }

    fn check_name(&mut self) {
        let (name, line) = (self.field("name"), self.line_of_field("name"));
        let name = &*words::composed(name.trim());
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
        let folder = words::composed(&self.skill.name);
        if name == folder || named_folder == name {
            return;
        }
        let is_download = folder
            .strip_prefix(name)
            .is_some_and(|suffix| DOWNLOAD_SUFFIXES.contains(&suffix));
        // Whoever checks out a repository names its folder, so the skill is not at fault.
        if is_download || self.skill.dir.join(".git").exists() {
            let message = format!("this checkout is `{folder}`; install the skill as `{name}`");
            self.report_at_most(Severity::Note, "name-folder", line, message);
        } else {
            let message =
                format!("the name `{name}` differs from the folder `{folder}`; rename one of them");
            self.report("name-folder", line, message);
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
        for (key, most) in MAX_CHARS {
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

/// The end of a sentence that YAML takes for a comment.
struct Cut<'a> {
    lost: &'a str,
    /// From the line of the key.
    lines_down: usize,
}

/// In an unquoted value, ` #` starts a comment. `lines` start with the line of `key`.
fn cut_in<'a>(key: &str, mut lines: impl Iterator<Item = &'a str>) -> Option<Cut<'a>> {
    let first = lines.next()?.strip_prefix(key)?.strip_prefix(':')?;
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let mut has_begun = false;
    for (lines_down, line) in [first].into_iter().chain(rest).enumerate() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if !has_begun && line.starts_with(['"', '\'', '|', '>']) {
            return None;
        }
        has_begun = true;
        if let Some((kept, lost)) = line.split_once(" #") {
            // As in `Use when asked.  # keep this short`.
            let is_meant = kept.ends_with([' ', '.']) && lost.starts_with(' ');
            return (!is_meant).then_some(Cut { lost, lines_down });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(yaml: &str) -> Option<&str> {
        cut_in("description", yaml.lines()).map(|cut| cut.lost)
    }

    #[test]
    fn only_the_end_of_an_unquoted_sentence_is_a_cut() {
        assert_eq!(lost("description: Use for bug #7"), Some("7"));
        assert_eq!(lost("description:\n  Use for\n  bug # 7"), Some(" 7"));
        for whole in [
            "description:\n  'Use for bug #7'",
            "description: >\n  Use for bug #7",
            "description: # see below\n  Use when asked",
            "description: Use when asked.  # keep this short",
            "description: Use for C#\nlicense: MIT #1",
        ] {
            assert_eq!(lost(whole), None, "{whole}");
        }
    }
}
