//! A check's command as text: how it reaches the shell, and what can be read from it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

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
    let mut lexer = Lexer::default();
    // Script and numbers of variables take turns.
    for (index, part) in marked.split('\0').enumerate() {
        if index % 2 == 0 {
            lexer.code_in(part);
            result += part;
            continue;
        }
        let variable = format!("${{CASE_{part}}}");
        result += &match lexer.quote {
            None => format!("\"{variable}\""),
            Some('"') => variable,
            Some(_) => format!("'\"{variable}\"'"),
        };
        lexer.is_in_word = true;
    }
    result
}

/// Follows the shell's quotes and comments through a script.
#[derive(Default)]
struct Lexer {
    quote: Option<char>,
    is_in_word: bool,
}

impl Lexer {
    /// The next part of the script without its comments, and with `""` for each quoted text.
    fn code_in(&mut self, part: &str) -> String {
        let mut code = String::new();
        let mut characters = part.chars();
        while let Some(character) = characters.next() {
            match (character, self.quote) {
                ('#', None) if !self.is_in_word => {
                    characters.find(|&next| next == '\n');
                    code.push('\n');
                    continue;
                }
                ('\\', None | Some('"')) => {
                    characters.next();
                }
                ('"' | '\'', None) => {
                    self.quote = Some(character);
                    code += "\"\"";
                }
                (_, None) => code.push(character),
                (_, Some(quote)) if quote == character => self.quote = None,
                (_, Some(_)) => {}
            }
            self.is_in_word = !character.is_whitespace();
        }
        code
    }
}

/// The plain names that stand where a shell script takes a command. It errs toward finding fewer.
pub fn programs_in(script: &str) -> BTreeSet<String> {
    const BEFORE_A_COMMAND: &str = "! { if then else elif while until do exec env time timeout \
        xargs nice nohup";
    let code = Lexer::default().code_in(script);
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
    fn only_words_in_a_commands_place_are_programs() {
        let script = "A=1 timeout 5 jq . x 2>&1 | grep 'a; b' # c\nif ! ajv; then n=$(wc -l); fi";
        let found = Vec::from_iter(programs_in(script));
        assert_eq!(found, ["ajv", "fi", "grep", "jq", "wc"]);
    }
}
