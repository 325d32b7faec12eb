//! Secrets, hidden text and destructive commands.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Severity, Subject, destructive};
use crate::file_io;
use crate::skill::links;
use crate::text;
use crate::text::invisible;
use crate::text::pattern;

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

impl Subject<'_> {
    pub(super) fn check_safety(&mut self) {
        self.check_secrets();
        self.check_hidden_text();
        self.check_hidden_text_in_linked_files();
        for command in destructive::unguarded(self.document.body) {
            let message = format!(
                "`{}` cannot be undone; tell the agent to ask first",
                text::clip(command.as_str().trim(), 60)
            );
            let line = self.line_in_body(command.start());
            self.report("destructive-command", line, message);
        }
    }

    fn check_secrets(&mut self) {
        let text = &self.skill.text;
        for found in SECRET.find_iter(text) {
            let key = found.as_str();
            let looks_random = key.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
            if looks_random && !STAND_IN.is_match(key) {
                let message = format!(
                    "this looks like a real key (`{key:.4}…`); revoke it, \
                     and name an environment variable instead"
                );
                self.report("secret", text::line_at(text, found.start()), message);
            }
        }
    }

    fn check_hidden_text(&mut self) {
        for hidden in invisible::find(&self.skill.text) {
            self.report_hidden(&hidden, hidden.line, "this line");
        }
    }

    /// The model reads these too. Each is reported once, at the line that links to it.
    fn check_hidden_text_in_linked_files(&mut self) {
        let mut seen = BTreeSet::from([self.skill.file.clone()]);
        for link in links::links(self.document.body) {
            let Some(file) = links::inside(&self.skill.dir, &link.path) else {
                continue;
            };
            if !seen.insert(file.clone()) {
                continue;
            }
            let text = file_io::read(&file, MAX_LINKED_MB).unwrap_or_default();
            if let Some(hidden) = invisible::find(&text).iter().find(|it| it.can_mislead) {
                let place = format!("line {} of `{}`", hidden.line, link.path);
                self.report_hidden(hidden, self.line_in_body(link.at), &place);
            }
        }
    }

    fn report_hidden(&mut self, hidden: &invisible::Hidden, line: usize, place: &str) {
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
        self.report_at_most(ceiling, "hidden-text", line, message);
    }
}
