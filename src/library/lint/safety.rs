//! Secrets, hidden text and destructive commands.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::destructive;
use super::inspection::Inspection;
use super::rules::{LintRule, Severity};
use crate::file_io;
use crate::skill::links;
use crate::text::{self, invisible, pattern};

const MAX_LINKED_MB: u64 = 4;

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)\b(?:sk-[A-Za-z0-9_-]{32,}|[sr]k_live_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{36,}",
        r"|github_pat_\w{40,}|glpat-[\w-]{20,}|AKIA[A-Z0-9]{16}\b|xox[abprs]-[A-Za-z0-9-]{24,}",
        r"|AIza[\w-]{35}|hf_[A-Za-z0-9]{34,}|npm_[A-Za-z0-9]{36})",
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40,}",
    ))
});
static STAND_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)example|xxxx|your|here|placeholder|redacted|0000000"));

pub fn check(inspection: &mut Inspection) {
    check_secrets(inspection);
    check_hidden_text(inspection);
    check_hidden_text_in_linked_files(inspection);
    for command in destructive::unguarded(inspection.document.body) {
        let message = format!(
            "`{}` cannot be undone; tell the agent to ask first",
            text::clip(command.as_str().trim(), 60)
        );
        let line = inspection.line_in_body(command.start());
        inspection.report(LintRule::DestructiveCommand, line, message);
    }
}

fn check_secrets(inspection: &mut Inspection) {
    let text = &inspection.skill.text;
    for found in SECRET.find_iter(text) {
        let key = found.as_str();
        let looks_random = key.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
        if looks_random && !STAND_IN.is_match(key) {
            let message = format!(
                "this looks like a real key (`{key:.4}…`); revoke it, \
                 and name an environment variable instead"
            );
            inspection.report(
                LintRule::Secret,
                text::line_at(text, found.start()),
                message,
            );
        }
    }
}

fn check_hidden_text(inspection: &mut Inspection) {
    for hidden in invisible::find(&inspection.skill.text) {
        report_hidden(inspection, &hidden, hidden.line, "this line");
    }
}

/// The model reads these too. Each is reported once, at the line that links to it.
fn check_hidden_text_in_linked_files(inspection: &mut Inspection) {
    let mut seen = BTreeSet::from([inspection.skill.file.clone()]);
    for link in links::links(inspection.document.body) {
        let Some(file) = links::inside(&inspection.skill.dir, &link.path) else {
            continue;
        };
        let is_new = seen.insert(file.clone());
        if !is_new {
            continue;
        }
        let text = file_io::read(&file, MAX_LINKED_MB).unwrap_or_default();
        if let Some(hidden) = invisible::find(&text).iter().find(|it| it.can_mislead) {
            let place = format!("line {} of `{}`", hidden.line, link.path);
            report_hidden(inspection, hidden, inspection.line_in_body(link.at), &place);
        }
    }
}

fn report_hidden(
    inspection: &mut Inspection,
    hidden: &invisible::Hidden,
    line: usize,
    place: &str,
) {
    let ceiling = if hidden.can_mislead {
        Severity::Error
    } else {
        Severity::Warning
    };
    let message = format!(
        "{place} holds {} (U+{:04X} first) that a model reads and a person cannot see",
        text::plural(hidden.count, "character"),
        u32::from(hidden.first)
    );
    inspection.report_at_most(ceiling, LintRule::HiddenText, line, message);
}
