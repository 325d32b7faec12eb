//! Dead links, secrets and destructive commands.

use std::sync::LazyLock;

use regex::Regex;

use super::Subject;
use crate::skill::links;
use crate::text::{self, pattern};

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)\b(?:sk-[A-Za-z0-9_-]{32,}|[sr]k_live_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}|AKIA[A-Z0-9]{16}\b",
        r"|xox[abprs]-[A-Za-z0-9-]{24,}|AIza[\w-]{35}|hf_[A-Za-z0-9]{34,}|npm_[A-Za-z0-9]{36})|-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40,}",
    ))
});
static STAND_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)example|xxxx|your|here|placeholder|redacted|0000000"));
static PLACEHOLDER_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[{}<>$*\[\]|]|\.\.\.|…|^[^./]*$|path/to|^www\.|\.(com|org|io|net)(/|$)")
});
static DESTRUCTIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u:\b)rm +-(?:rf|fr|Rf) +[^\n]*|(?-u:\b)git +(?:push +[^\n]*(?:--force(?:\s|$|`)|-f(?-u:\b))|reset +--hard|clean +-\w*f)|(?-u:\b)(?:DROP +(?:TABLE|DATABASE|SCHEMA)|TRUNCATE +TABLE)(?-u:\b)",
        r"|(?-u:\b)terraform +destroy|(?-u:\b)kubectl +delete +(?:ns|namespace|pvc?)(?-u:\b)|(?-u:\b)mkfs\.|(?-u:\b)dd +[^\n]*of=/dev/",
    ))
});
static DISPOSABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)te?mp|node_modules|cache|\b(?:dist|build|target|out|venv|lists|deriveddata)\b|\.next|\.lock|scratch|work_?dir",
    )
});
static CAUTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)confirm|\bask\b|approv|permission|consent|never|do not|don't|avoid|danger|destr[uo]|guard|warn|caution|block|deny|forbid|dry.run|back ?up|inject|malicious|risk|❌|确认|禁止|不要",
    )
});
/// How far from a command a word of caution still covers it.
const NEARBY_BYTES: usize = 600;

impl Subject<'_> {
    pub(super) fn check_safety(&mut self) {
        let (skill, body) = (self.skill, self.document.body);
        for link in links::links(body) {
            let top = link
                .path
                .trim_start_matches("./")
                .split('/')
                .next()
                .unwrap_or_default();
            // A path in backticks may be in the user's project, unless it lies in a folder that the skill has.
            let is_own = if link.is_explicit {
                top != ".."
            } else {
                ["references", "assets"].contains(&top) && skill.dir.join(top).is_dir()
            };
            if is_own
                && !PLACEHOLDER_PATH.is_match(&link.path)
                && !skill.dir.join(&link.path).exists()
            {
                self.report(
                    "dead-link",
                    self.line_in_body(link.at),
                    format!(
                        "`{}` is not in the skill's folder; add the file or correct the link",
                        link.path
                    ),
                );
            }
        }
        let is_real = |found: &regex::Match| {
            !STAND_IN.is_match(found.as_str())
                && found
                    .as_str()
                    .contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        };
        for found in SECRET.find_iter(&skill.text).filter(is_real) {
            self.report(
                "secret",
                text::line_at(&skill.text, found.start()),
                format!(
                    "this looks like a real key (`{:.4}…`); revoke it, and name an environment variable instead",
                    found.as_str()
                ),
            );
        }
        for found in DESTRUCTIVE
            .find_iter(body)
            .filter(|found| !DISPOSABLE.is_match(found.as_str()))
        {
            let nearby = body.floor_char_boundary(found.start().saturating_sub(NEARBY_BYTES))
                ..body.ceil_char_boundary(found.end() + NEARBY_BYTES / 2);
            if !CAUTION.is_match(&body[nearby]) {
                self.report(
                    "destructive-command",
                    self.line_in_body(found.start()),
                    format!(
                        "`{}` cannot be undone; tell the agent to ask first",
                        text::clip(found.as_str().trim(), 60)
                    ),
                );
            }
        }
    }
}
