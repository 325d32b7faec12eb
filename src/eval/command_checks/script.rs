//! A check's command as text: how it reaches the shell, and what can be read from it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::suite::variables;
use crate::text::pattern;

/// What the shell is started with. It reads one line from stdin, and runs that.
///
/// Arguments and the environment would be open to the model-written code that the check runs, and
/// the script and its variables hold the expected answer. `read` takes no more than its line, so
/// the rest of stdin is left for the script.
pub const LOADER: &str = "LINE_END='\n'; IFS= read -r CHECK; eval \"$CHECK\"";

/// The line that [`LOADER`] reads: it sets shell variables to `values`, and runs `script`.
pub fn first_line(script: &str, values: &[&str]) -> String {
    let mut line = String::new();
    for (number, value) in values.iter().enumerate() {
        line += &format!("CASE_{number}={}; ", quoted_on_one_line(value));
    }
    line + &format!("eval {}\n", quoted_on_one_line(script))
}

fn quoted_on_one_line(text: &str) -> String {
    let escaped = text.replace('\'', r"'\''");
    format!("'{}'", escaped.replace('\n', "'\"$LINE_END\"'"))
}

/// Each `{{name}}` becomes a shell variable, quoted to suit where it stands, so its value is never
/// read as code.
pub fn with_shell_variables(script: &str, names: &[&str]) -> String {
    if names.is_empty() {
        return script.to_owned();
    }
    let marked = variables::replace(script, |name| {
        let number = names.iter().position(|known| *known == name);
        format!("\0{}\0", number.unwrap_or_default())
    });
    let mut result = String::new();
    // Script and numbers of variables take turns.
    for (index, part) in marked.split('\0').enumerate() {
        if index % 2 == 0 {
            result += part;
        } else {
            result += &expansion_after(&result, &format!("${{CASE_{part}}}"));
        }
    }
    result
}

/// How to write `variable` after `start`, so that it stands in double quotes.
///
/// A text splits into words only if its quotes are closed, which tells what `start` leaves open.
fn expansion_after(start: &str, variable: &str) -> String {
    if shlex::split(start).is_some() {
        format!("\"{variable}\"")
    } else if shlex::split(&format!("{start}\"")).is_some() {
        variable.to_owned()
    } else {
        format!("'\"{variable}\"'")
    }
}

/// The plain names that stand where a shell script takes a command. It errs toward finding fewer.
pub fn programs_in(script: &str) -> BTreeSet<String> {
    const BEFORE_A_COMMAND: &str = "! { if then else elif while until do exec env time timeout \
        xargs nice nohup";
    static QUOTE_OR_COMMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)\\.|'[^']*'|"(\\.|[^"\\])*"|(^|\s)#[^\n]*"#));
    let code = QUOTE_OR_COMMENT.replace_all(script, |found: &Captures| {
        let is_quote = found[0].starts_with(['"', '\'']);
        if is_quote { "\"\"" } else { "" }
    });
    // What follows any of these is not made of commands alone.
    let code = code.split("<<").next().unwrap_or_default();
    let code = code.split("case ").next().unwrap_or_default();
    let code = code.split("((").next().unwrap_or_default();
    let code = code.replace(">&", ">");
    let mut programs = BTreeSet::new();
    for command in code.split(['\n', ';', '&', '|', '(']) {
        let first = command.split_whitespace().find(|word| {
            let is_option = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            let is_prefix = BEFORE_A_COMMAND.split(' ').any(|known| known == *word);
            !is_option && !is_prefix && !word.contains('=')
        });
        let name = first.unwrap_or_default().trim_end_matches(')');
        let is_plain = |c: char| c.is_alphanumeric() || "_-+./".contains(c);
        // A word in capitals is an option's value, as in `timeout -s KILL`.
        if name.contains(char::is_lowercase) && name.chars().all(is_plain) {
            programs.insert(name.to_owned());
        }
    }
    programs
}

/// The script without what sends its error messages elsewhere.
pub fn with_errors_shown(script: &str) -> String {
    static REDIRECTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)\s(2|&)>>?\s*(&[1-]|[\w./-]+)"));
    REDIRECTION.replace_all(script, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_stands_in_double_quotes_wherever_it_is_written() {
        for (script, expected) in [
            ("a {{x}}", r#"a "${CASE_0}""#),
            (r#"a "it's {{x}}""#, r#"a "it's ${CASE_0}""#),
            (r#"a '"{{x}}' {{x}}"#, r#"a '"'"${CASE_0}"'' "${CASE_0}""#),
            (r#"a \' b#'{{x}}'"#, r#"a \' b#''"${CASE_0}"''"#),
            ("# don't\na {{x}}", "# don't\na \"${CASE_0}\""),
        ] {
            assert_eq!(with_shell_variables(script, &["x"]), expected);
        }
    }

    #[test]
    fn only_words_in_a_commands_place_are_programs() {
        let script = "A=1 timeout 5 jq . x 2>&1 | grep 'a; b' # c\nif ! ajv; then n=$(wc -l); fi";
        let found = Vec::from_iter(programs_in(script));
        assert_eq!(found, ["ajv", "fi", "grep", "jq", "wc"]);
    }
}
