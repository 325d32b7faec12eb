//! Text in and out of files, and the small measures of it that every part shares.

pub mod invisible;
pub mod json;
pub mod lenient_json;
pub mod similar;
pub mod template;
pub mod toml;
pub mod yaml;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::secrets;

pub const MEGABYTE: u64 = 1 << 20;

/// A file's bytes, refused if there are more than `most_mb` megabytes of them.
pub fn read_bytes(path: &Path, most_mb: u64) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(cannot)?;
    ensure!(
        metadata.is_file(),
        "{} is not a regular file",
        path.display()
    );
    ensure!(
        metadata.len() <= most_mb * MEGABYTE,
        "{} is over the limit of {most_mb} MB",
        path.display()
    );
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .with_context(cannot)?;
    Ok(bytes)
}

/// A file of UTF-8, or of UTF-16 with a byte order mark, with every line ending in `\n`.
pub fn read(path: &Path, most_mb: u64) -> Result<String> {
    decode(&read_bytes(path, most_mb)?).map_err(|line| {
        let path = path.display();
        anyhow::anyhow!("{path}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })
}

/// As [`read`], from bytes. The error is the first line that is no such text.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        return Err(line_at(&text, at));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces a file whole or not at all, keeping its permissions and any link to it.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = fs::canonicalize(path)?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
        draft.write_all(contents)?;
        draft
            .as_file()
            .set_permissions(fs::metadata(&path)?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that the user asked for, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, contents))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// One of the program's own regular expressions.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a valid pattern")
}

/// The 1-based line that holds byte `at`.
pub fn line_at(text: &str, at: usize) -> usize {
    1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count()
}

/// A hash that is the same on every machine and in every version.
pub fn number_hash<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..8]
        .iter()
        .fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

/// [`number_hash`] in hexadecimal.
pub fn hash<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    format!("{:016x}", number_hash(parts))
}

/// A rough count that needs no tokenizer: four bytes a token.
pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}

/// With each accent written one way, whichever way the text had it.
pub fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// Lower-case words, without punctuation. In scripts written without spaces, each character is a word.
pub fn words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for c in composed(text).chars() {
        let alone =
            c.is_alphabetic() && matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{e00}'..='\u{eff}');
        if alone {
            words.push(c.into());
        }
        match words.last_mut() {
            Some(word) if c.is_alphanumeric() && !alone => word.extend(c.to_lowercase()),
            Some(word) if word.is_empty() => {}
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// At most about `most` bytes of `text`, cut in the middle so that both ends show.
pub fn clip(text: &str, most: usize) -> String {
    clip_with(text, most, " […] ")
}

fn clip_with(text: &str, most: usize, mark: &str) -> String {
    // A key that was cut in two could no longer be found.
    let text = &*secrets::hide(text);
    if text.len() <= most {
        return text.to_owned();
    }
    let (head, tail) = (
        text.floor_char_boundary(most * 2 / 3),
        text.ceil_char_boundary(text.len() - most / 3),
    );
    format!("{}{mark}{}", &text[..head], &text[tail..])
}

/// Without keys, or the characters that could steer a terminal, reorder a line or break an XML
/// file.
pub fn printable(text: &str) -> String {
    secrets::hide(text)
        .chars()
        .filter(|&c| c == '\n' || c == '\t' || !steers(c))
        .collect()
}

fn steers(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Whether it takes no room on a screen. Honest text needs some of these, so they are not removed.
fn is_zero_width(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}'
    ) || matches!(c, '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// One printable line of at most about `most` bytes.
pub fn one_line(text: &str, most: usize) -> String {
    clip(
        &printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")),
        most,
    )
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

/// Fills in a prompt's template.
pub fn render(template: &str, values: impl serde::Serialize) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(
        minijinja::syntax::SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    templates.add_filter("fenced", |text: &str| fenced(text, ""));
    templates.add_filter("clip", |text: &str, most: usize| {
        clip_with(
            text,
            most,
            "\n[skillrace left out the middle of this text]\n",
        )
    });
    template::render_within_limits(templates, template, values)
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

/// A unified diff of two versions of a skill.
pub fn diff(before: &str, after: &str) -> String {
    let mut config = ::similar::TextDiff::configure();
    let changes = config
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before, after);
    changes
        .unified_diff()
        .context_radius(2)
        .header("a/SKILL.md", "b/SKILL.md")
        .to_string()
}

/// `count` and its noun, which takes an `s` unless the count is 1.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A path as a shell word, relative to the working folder if it lies inside it.
pub fn shell_path(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let shown = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
    let shown = if shown.is_empty() { "." } else { &shown };
    shlex::try_quote(shown).map_or_else(|_| shown.to_owned(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_hidden_character_lets_a_formula_into_a_cell() {
        assert_eq!(cell("\x01=cmd"), "'=cmd");
        assert_eq!(cell("\u{202e} \x7f@sum"), "' @sum");
        assert_eq!(cell("\u{feff}+1"), "'\u{feff}+1");
        assert_eq!(cell("a=b"), "a=b");
    }
}
