//! Commit messages. Forges act on words in them, so a model's words must stay only words.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

static ISSUE: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"(?i)(#|\bGH-)([0-9])"));
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)\b((?:clos|fix|resolv|implement)\w*:?)\s+(https?://|\w+-[0-9])")
});
static MENTION: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"(^|\W)@(\w)"));

pub fn subject(skill: &str, what: &str) -> String {
    let skill = text::one_line(skill, 200);
    format!("autoresearch({}): {}", inert(&skill), inert(what))
}

pub fn with_body(subject: &str, evidence: &str, hypotheses: &[String]) -> String {
    let mut message = format!("{subject}\n\n{evidence}\n");
    for hypothesis in hypotheses {
        message += &format!("\n- {}", inert(hypothesis));
    }
    message
}

/// Without what would skip CI, close an issue or call on someone.
fn inert(words: &str) -> String {
    let words = words
        .replace('[', "(")
        .replace(']', ")")
        .replace("NO_CI", "NO CI");
    let words = ISSUE.replace_all(&words, "no. $2");
    let words = CLOSING.replace_all(&words, "$1 (see) $2");
    MENTION.replace_all(&words, "$1(at)$2").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hypothesis_gives_a_forge_no_orders() {
        assert_eq!(
            subject(
                "demo",
                "[skip ci] Fixes #12, closes https://x.example/1 for @ops"
            ),
            "autoresearch(demo): (skip ci) Fixes no. 12, closes (see) https://x.example/1 for (at)ops"
        );
    }
}
