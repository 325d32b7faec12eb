//! Holds the frontmatter against the Agent Skills specification.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::inspection::Inspection;
use super::profile::TargetAgent;
use super::rules::{LintRule, Severity};
use crate::text;
use crate::words;

const MAX_CHARS: [(&str, usize); 3] = [("name", 64), ("description", 1024), ("compatibility", 500)];
const CLAUDE_LISTING_CHARS: usize = 1536;
/// The fields that hold sentences, in which a `#` is likely meant as text.
const PROSE_KEYS: [&str; 3] = ["description", "when_to_use", "compatibility"];
/// What GitHub adds to a repository's name in a download.
const DOWNLOAD_SUFFIXES: [&str; 2] = ["-main", "-master"];

static TAG: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"</?\p{L}[^<>]*>"));

pub fn check(inspection: &mut Inspection) {
    if inspection.skill.text.starts_with('\u{feff}') {
        let message = "the file starts with a byte order mark, which hides the frontmatter \
                       from some agents; save it as UTF-8 without one";
        inspection.report(LintRule::Bom, 1, message);
    }
    if inspection.document.yaml.is_none() {
        let fix = if inspection.document.is_unclosed() {
            "never ends; close it with a line of `---`"
        } else {
            "is missing; start the file with `---`, `name:`, `description:` and `---`"
        };
        return inspection.report(
            LintRule::FrontmatterMissing,
            1,
            format!("the frontmatter {fix}"),
        );
    }
    let mut lines = inspection.document.head.lines();
    let blank_lines = lines.position(|line| line.contains("---")).unwrap_or(0);
    if blank_lines > 0 {
        let message =
            "the frontmatter must start on the first line; remove the blank lines above it";
        inspection.report(LintRule::FrontmatterMissing, 1, message);
    }
    let strict_fields = inspection.document.strict_fields();
    match &strict_fields {
        Ok(_) => check_cuts(inspection),
        Err(error) => report_invalid_yaml(inspection, error, blank_lines + 1),
    }
    check_name(inspection);
    check_description_is_there(inspection);
    for (key, max_chars) in MAX_CHARS {
        check_text_field(inspection, key, max_chars);
    }
    // Where YAML failed, what looks like a key may be part of a value.
    if strict_fields.is_ok() {
        check_keys(inspection);
    }
    check_brackets(inspection);
}

fn report_invalid_yaml(
    inspection: &mut Inspection,
    error: &serde_saphyr::Error,
    opening_line: usize,
) {
    let line = opening_line + error.location().map_or(1, |at| at.line() as usize);
    // The parser counts lines from the fence, so its own number would mislead.
    let cause = error.to_string();
    let cause = cause.split(" at line").next().unwrap_or_default();
    let message = format!(
        "YAML rejects this ({cause}); \
         put a value that holds `: ` or starts with a symbol in quotes"
    );
    inspection.report(LintRule::YamlInvalid, line, message);
}

fn check_cuts(inspection: &mut Inspection) {
    for key in PROSE_KEYS {
        // In a list or a map, a comment is a comment.
        if !inspection.fields.get(key).is_some_and(Value::is_string) {
            continue;
        }
        let first_line = inspection.line_of_field(key);
        let lines = inspection.document.head.lines().skip(first_line - 1);
        if let Some(cut) = cut_in(key, lines) {
            let message = format!(
                "YAML drops `#{}` as a comment; put the value in quotes",
                text::clip(cut.lost, 40)
            );
            inspection.report(LintRule::YamlCut, first_line + cut.lines_down, message);
        }
    }
}

/// The specification allows them, but Anthropic's upload refuses a tag, and the validator of
/// its skill-creator any angle bracket.
fn check_brackets(inspection: &mut Inspection) {
    let description = inspection.field("description");
    let line = inspection.line_of_field("description");
    // Where YAML failed, a leading `>` is the mark of a folded block.
    let is_block_mark = matches!(description.as_str(), ">" | ">-" | ">+");
    if let Some(tag) = TAG.find(&description) {
        let message = format!(
            "Anthropic's upload refuses a description with a tag such as `{}`; \
             drop the angle brackets",
            text::clip(tag.as_str(), 40)
        );
        inspection.report(LintRule::DescriptionBrackets, line, message);
    } else if description.contains(['<', '>']) && !is_block_mark {
        let message = "skill-creator refuses a description with `<` or `>`; use words";
        inspection.report_at_most(Severity::Note, LintRule::DescriptionBrackets, line, message);
    }
}

fn check_name(inspection: &mut Inspection) {
    let line = inspection.line_of_field("name");
    let written = inspection.field("name");
    let name = &*words::composed(written.trim());
    if name.is_empty() {
        let message = format!("there is no `name`; add `name: {}`", inspection.skill.name);
        return inspection.report(LintRule::NameMissing, line, message);
    }
    if !is_well_formed(name) {
        let message =
            format!("`{name}` must be lower-case letters and digits, joined by single hyphens");
        inspection.report(LintRule::NameFormat, line, message);
    }
    let named_folder = inspection.skill.named_dir.file_name().unwrap_or_default();
    let folder = words::composed(&inspection.skill.name);
    if name == folder || named_folder == name {
        return;
    }
    let is_download = folder
        .strip_prefix(name)
        .is_some_and(|suffix| DOWNLOAD_SUFFIXES.contains(&suffix));
    // Whoever checks out a repository names its folder, so the skill is not at fault.
    if is_download || inspection.skill.dir.join(".git").exists() {
        let message = format!("this checkout is `{folder}`; install the skill as `{name}`");
        inspection.report_at_most(Severity::Note, LintRule::NameFolder, line, message);
    } else {
        let message =
            format!("the name `{name}` differs from the folder `{folder}`; rename one of them");
        inspection.report(LintRule::NameFolder, line, message);
    }
}

fn check_description_is_there(inspection: &mut Inspection) {
    if inspection.field("description").trim().is_empty() {
        let line = inspection.line_of_field("description");
        let message = "there is no `description`; say what the skill does and when to use it";
        inspection.report(LintRule::DescriptionMissing, line, message);
    }
}

fn check_text_field(inspection: &mut Inspection, key: &str, mut max_chars: usize) {
    let line = inspection.line_of_field(key);
    if let Some(Value::Array(_) | Value::Object(_)) = inspection.fields.get(key) {
        let message = format!("`{key}` must be text; put it in quotes");
        return inspection.report(LintRule::FieldType, line, message);
    }
    let mut text = inspection.field(key);
    // Claude Code lists two fields together, and limits their sum.
    if key == "description" && inspection.profile.agent == Some(TargetAgent::ClaudeCode) {
        text += &inspection.field("when_to_use");
        max_chars = CLAUDE_LISTING_CHARS;
    }
    let length = text.trim().chars().count();
    if length > max_chars {
        let message = format!("`{key}` has {length} characters; shorten it to {max_chars}");
        inspection.report(LintRule::FieldLength, line, message);
    }
}

fn check_keys(inspection: &mut Inspection) {
    let keys = inspection.fields.keys().map(String::as_str);
    let unknown: Vec<&str> = keys
        .filter(|key| !inspection.profile.allows_key(key))
        .collect();
    let Some(first) = unknown.first() else {
        return;
    };
    let line = inspection.line_of_field(first);
    let whose = match inspection.profile.agent {
        Some(_) => "this agent does not define",
        None => "no known agent defines",
    };
    let keys = unknown.join("`, `");
    let message = format!("{whose} `{keys}`; correct it, or move it under `metadata`");
    inspection.report(LintRule::UnknownKey, line, message);
}

fn is_well_formed(name: &str) -> bool {
    let mut parts = name.split('-');
    name == name.to_lowercase()
        && parts.all(|part| !part.is_empty() && part.chars().all(char::is_alphanumeric))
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
