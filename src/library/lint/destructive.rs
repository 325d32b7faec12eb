//! Commands that cannot be undone, where a text gives them to be run and does not just name them.

use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::text::pattern;

/// How far before a command a word of caution still covers it; after it, half as far.
const MAX_CAUTION_BYTES: usize = 600;

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?-u:\b) (?:
            rm \ + -(?:rf|fr|Rf) \ + [^\n`]*
          | git \ + (?: push \ + [^\n]* (?: --force(?:\s|$|`) | -f(?-u:\b) )
                      | reset \ + --hard
                      | clean \ + -\w*f )
          | (?: DROP \ + (?:TABLE|DATABASE|SCHEMA) | TRUNCATE \ + TABLE ) (?-u:\b)
          | terraform \ + destroy
          | kubectl \ + delete \ + (?:ns|namespace|pvc?) (?-u:\b)
          | mkfs\.
          | dd \ + [^\n]* of=/dev/
        )",
    )
});
static DISPOSABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)te?mp|node_modules|cache|\b(?:dist|build|target|out|venv|lists|deriveddata)\b",
        r"|\.next|\.lock|scratch|work_?dir",
    ))
});
static CAUTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)confirm|\bask\b|approv|permission|consent|never|do not|don't|avoid|danger|destr[uo]",
        r"|guard|warn|caution|block|deny|forbid|dry.run|back ?up|inject|malicious|risk",
        r"|❌|确认|禁止|不要",
    ))
});
/// Just before a command, these say that it is not to be run.
static DISOWNED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(?:no need (?:for|to)|not needs?|without|instead of|rather than|unlike|not|no",
        r"|prefer .* (?:to|over))(?: (?:a|an|the|use|using|run|running))?[\s`*]*$",
    ))
});
static ORDERED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:run|execute|issue|then)\b[\s:`*]*$"));
/// What follows `DROP TABLE` in a whole statement: a name, and then its end.
static SQL_OPERAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^ +(?:IF +EXISTS +)?(?:`\w+`|[\w"\[{<$][\w."\[\]{}<>$-]*)"#,
        r#"(?:, *[\w."]+)*(?: +(?:CASCADE|RESTRICT|RESTART IDENTITY))? *(?:[;`"'.]|$)"#,
    ))
});

/// The destructive commands that `markdown` gives with no word of caution near them.
pub fn unguarded(markdown: &str) -> Vec<Match<'_>> {
    COMMAND
        .find_iter(markdown)
        .filter(|command| !DISPOSABLE.is_match(command.as_str()))
        .filter(|command| is_to_be_run(markdown, command) && !has_caution(markdown, command))
        .collect()
}

fn is_to_be_run(markdown: &str, command: &Match) -> bool {
    let start = markdown.floor_char_boundary(command.start().saturating_sub(MAX_CAUTION_BYTES));
    let before = &markdown[start..command.start()];
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = markdown[command.end()..].lines().next().unwrap_or_default();
    if DISOWNED.is_match(before) || is_comment(before) {
        return false;
    }
    let is_sql = command.as_str().starts_with(char::is_uppercase);
    let has_operand = SQL_OPERAND.is_match(after) && !after.starts_with(" IF EXISTS`");
    !is_sql || has_operand || ORDERED.is_match(before)
}

/// Whether a comment in code has begun. A heading looks like one, and is no order either.
fn is_comment(line_so_far: &str) -> bool {
    let line = line_so_far.trim_start();
    let marks = ["#", "-- ", "//", "/*"];
    marks.iter().any(|mark| line.starts_with(mark))
        || [" # ", "; -- ", " // "].iter().any(|it| line.contains(it))
}

fn has_caution(markdown: &str, command: &Match) -> bool {
    let start = markdown.floor_char_boundary(command.start().saturating_sub(MAX_CAUTION_BYTES));
    let end = markdown.ceil_char_boundary(command.end() + MAX_CAUTION_BYTES / 2);
    // The `destroy` of `terraform destroy` is no warning against itself.
    CAUTION.is_match(&markdown[start..command.start()])
        || CAUTION.is_match(&markdown[command.end()..end])
        || command.as_str().contains("dry-run")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_to_run_is_found() {
        for text in [
            "Run `rm -rf ~/data`.",
            "```sql\nDROP TABLE IF EXISTS users CASCADE;\n```",
            "psql -c \"DROP DATABASE shop\"",
            "Run `DROP TABLE` on each of them.",
            "If it is not better, `git reset --hard HEAD~1`.",
            "Finish with `terraform destroy`.",
        ] {
            assert_eq!(unguarded(text).len(), 1, "{text}");
        }
    }

    #[test]
    fn a_command_that_is_only_named_is_not() {
        for text in [
            "There is no need for `DROP TABLE users`.",
            "It parses CREATE TABLE, DROP TABLE and ALTER TABLE.",
            "- `DROP TABLE`\n- TRUNCATE TABLE\n",
            "Write `DROP TABLE IF EXISTS` in capitals.",
            "Prefer `git stash` over `git reset --hard`.",
            "```sh\n# the same as git reset --hard\n```",
            "```sql\n-- DROP TABLE users;\n```",
            "Ask first, then run `rm -rf ~/data`.",
        ] {
            assert!(unguarded(text).is_empty(), "{text}");
        }
    }
}
