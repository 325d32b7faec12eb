//! Text as people are shown it: cut to size, and kept from steering whatever shows it.

pub mod invisible;

use std::path::Path;

use crate::secrets;

/// One of the program's own regular expressions.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a valid pattern")
}

/// The 1-based line that holds byte `at`.
pub fn line_at(text: &str, at: usize) -> usize {
    1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count()
}

/// At most about `most` bytes of `text`, cut in the middle so that both ends show.
pub fn clip(text: &str, most: usize) -> String {
    clip_with(text, most, " […] ")
}

pub fn clip_with(text: &str, most: usize, mark: &str) -> String {
    // A key that was cut in two could no longer be found.
    let text = &*secrets::hide(text);
    if text.len() <= most {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(most * 2 / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - most / 3)..];
    format!("{head}{mark}{tail}")
}

/// Without keys, or the characters that could steer a terminal, reorder a line or break an XML
/// file.
pub fn printable(text: &str) -> String {
    secrets::hide(text)
        .chars()
        .filter(|&c| c == '\n' || c == '\t' || !steers(c))
        .collect()
}

pub fn steers(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Whether it takes no room on a screen. Honest text needs some of these, so they are not removed.
pub fn is_zero_width(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}'
    ) || matches!(c, '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// One printable line of at most about `most` bytes.
pub fn one_line(text: &str, most: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    clip(&printable(&words.join(" ")), most)
}

/// A table cell that a spreadsheet will not take for a formula.
pub fn cell(text: &str) -> String {
    // What counts is the text as it is written, once the characters before a sign are gone.
    let text = printable(text);
    let visible = text.trim_start_matches(|c: char| c.is_whitespace() || is_zero_width(c));
    if visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{text}")
    } else {
        text
    }
}

/// Dollars, with enough digits to show a small sum.
pub fn usd(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 {
        format!("${amount:.4}")
    } else {
        format!("${:.2}", amount.abs())
    }
}

/// A Markdown code block that nothing in `text` can close.
pub fn fenced(text: &str, language: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!(
        "{fence}{language}\n{}\n{fence}",
        text.trim_end_matches('\n')
    )
}

/// `count` and its noun, which takes an `s` unless the count is 1.
pub fn plural(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// A path as a shell word, relative to the working folder if it lies inside it.
pub fn shell_path(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let shown = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
    let shown = if shown.is_empty() { "." } else { &shown };
    shlex::try_quote(shown).map_or_else(|_| shown.to_owned(), Into::into)
}

/// To the precision that a person waiting wants.
pub fn duration(length: std::time::Duration) -> String {
    match length.as_secs_f64() {
        seconds if seconds < 90.0 => format!("{seconds:.0} s"),
        seconds if seconds < 5400.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clip_shows_both_ends_and_splits_no_character() {
        assert_eq!(clip("aéééééééz", 6), "aé […] z");
        assert_eq!(clip("short", 6), "short");
    }

    #[test]
    fn nothing_inside_a_fence_can_close_it() {
        assert_eq!(fenced("````\n", "md"), "`````md\n````\n`````");
    }

    #[test]
    fn no_hidden_character_lets_a_formula_into_a_cell() {
        assert_eq!(cell("\x01=cmd"), "'=cmd");
        assert_eq!(cell("\u{202e} \x7f@sum"), "' @sum");
        assert_eq!(cell("\u{feff}+1"), "'\u{feff}+1");
        assert_eq!(cell("a=b"), "a=b");
    }
}
