//! Recognizes what skillrace itself printed or wrote, under any name. People save reports and logs
//! in the skill's folder, and those hold cases and answers.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

/// Every kind of output shows what it is within this many bytes.
const OPENING_BYTES: usize = 2000;

static OPENINGS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        r"\A<!doctype html>(?s-u:.)* skillrace</title>",
        r#"\A<\?xml[^>]*>\s*<testsuites name="skillrace""#,
        r#"\A\{"(spent_usd|rollouts)":"#,
        r#"\A\{"(skill|name)":"[^"]*","(job":[0-9]+,"kind"|branch":"autoresearch/|spent_usd")"#,
        r#"\A\{"format":[0-9]+,"shard":"#,
        r"\Askill,job,kind,stage,",
        // Pages, as the terminal shows them and as Markdown: `run`, `eval`, `try` and `audit`.
        r"\A.+: (improved|worse|unproven|unchanged|unfinished)\n+.+\n+Kept [0-9]+ of ",
        r"\A.+: .+\n+[0-9]+ of [0-9]+ checks passed, with ",
        r"\A.+: no result\n+NO RESULT: ",
        r"\A.+: about [0-9.]+% on the training cases, ",
        r"\A.+: [0-9]+ findings? about its suite\n",
        // Progress, from stderr.
        r"\A(.*\n){0,9}.+: ([0-9]+/[0-9]+, .*\$[0-9.]+ spent, |iter 0 baseline: |resuming after [0-9])",
        r"\A.+: sends SKILL\.md",
    ])
    .expect("valid patterns")
});

pub fn is_own_output(bytes: &[u8]) -> bool {
    // Compiling the patterns takes longer than a small command does, and few files come close.
    let opening = &bytes[..bytes.len().min(OPENING_BYTES)];
    let first_line = opening.split(|&byte| byte == b'\n').next();
    let may_be_ours = first_line.is_some_and(|line| {
        line.contains(&b':') || line.starts_with(b"<") || line.starts_with(b"skill,")
    });
    may_be_ours && OPENINGS.is_match(opening)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_that_only_starts_alike_is_not_ours() {
        assert!(is_own_output(br#"{"skill":"demo","job":7,"kind":"run"}"#));
        assert!(!is_own_output(br#"{"name":"Ann","job":"nurse"}"#));
        assert!(!is_own_output(br#"{"name":"Ann","branch":"Leeds"}"#));
    }
}
