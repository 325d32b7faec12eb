//! Reads the almost-JSON that models write when no schema holds them.
//!
//! It takes comments, missing and trailing commas, single, curly or no quotes, and raw line ends
//! and bare quotes inside strings. What could be read in two ways is refused.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::text::pattern;

const MAX_BYTES: usize = 64 * 1024;
const MAX_DEPTH: usize = 32;
const QUOTES: [char; 4] = ['"', '\'', '“', '”'];

static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^["'“]?([A-Za-z_]+)["'”]?\s*:"#));

pub struct Repaired<'a> {
    pub value: Value,
    /// The part of the text that it was read from.
    pub source: &'a str,
}

/// The one object in `text`, which must reach from its first key to the last closing brace.
///
/// A shorter reading is not tried, since it could end at a brace inside a string.
pub fn object_in(text: &str) -> Option<Repaired<'_>> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    let start = braces.find(|at| KEY.is_match(skip_blanks(&text[at + 1..])))?;
    let source = text.get(start..=text.rfind('}')?)?;
    let mut reader = Reader { rest: source };
    let value = reader.value(0)?;
    reader.rest.is_empty().then_some(Repaired { value, source })
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        self.rest = skip_blanks(self.rest);
        match self.rest.chars().next()? {
            '{' => self.object(depth),
            '[' => self.array(depth),
            quote if QUOTES.contains(&quote) => self.string(quote),
            _ => self.bare_word(),
        }
    }

    fn object(&mut self, depth: usize) -> Option<Value> {
        let mut object = Map::new();
        self.rest = &self.rest[1..];
        loop {
            self.rest = skip_separator(self.rest);
            if let Some(rest) = self.rest.strip_prefix('}') {
                self.rest = rest;
                return Some(object.into());
            }
            let (whole, [key]) = KEY.captures(self.rest)?.extract();
            self.rest = &self.rest[whole.len()..];
            let value = self.value(depth + 1)?;
            // One of the two may be text that a string quotes.
            if object.contains_key(key) {
                return None;
            }
            object.insert(key.to_owned(), value);
        }
    }

    fn array(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        self.rest = &self.rest[1..];
        loop {
            self.rest = skip_separator(self.rest);
            if let Some(rest) = self.rest.strip_prefix(']') {
                self.rest = rest;
                return Some(items.into());
            }
            items.push(self.value(depth + 1)?);
        }
    }

    /// A quote ends the string only if the next key, or a closing bracket, follows it.
    fn string(&mut self, opening: char) -> Option<Value> {
        let closing = if opening == '“' { '”' } else { opening };
        let mut string = String::new();
        let mut characters = self.rest[opening.len_utf8()..].chars();
        loop {
            let character = characters.next()?;
            if character == closing && can_follow_a_value(characters.as_str()) {
                self.rest = characters.as_str();
                return Some(string.into());
            }
            if character != '\\' {
                string.push(character);
                continue;
            }
            match characters.next()? {
                'n' | 'r' | 't' => string.push(' '),
                escaped @ ('"' | '\'' | '\\' | '/') => string.push(escaped),
                other => string.extend(['\\', other]),
            }
        }
    }

    fn bare_word(&mut self) -> Option<Value> {
        let is_in_word = |c: char| c.is_alphanumeric() || "+-.".contains(c);
        let length = self.rest.find(|c| !is_in_word(c))?;
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        if word.is_empty() {
            return None;
        }
        Some(serde_json::from_str(word).unwrap_or_else(|_| word.into()))
    }
}

fn can_follow_a_value(text: &str) -> bool {
    let next = skip_separator(text);
    if let Some(after) = next.strip_prefix(['}', ']']) {
        let after = skip_blanks(after);
        return after.is_empty() || after.starts_with([',', '{', '}', ']']);
    }
    // Without a comma or a space between them, a quote and a word are an opening quote.
    next.len() < text.len() && KEY.is_match(next)
}

fn skip_separator(text: &str) -> &str {
    let text = skip_blanks(text);
    skip_blanks(text.strip_prefix(',').unwrap_or(text))
}

/// Skips spaces and comments.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let comment = if text.starts_with("//") || text.starts_with("# ") {
            text.split_once('\n')
        } else if text.starts_with("/*") {
            text.split_once("*/")
        } else {
            None
        };
        match comment {
            Some((_, after)) => text = after,
            None => return text,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Option<Value> {
        object_in(text).map(|repaired| repaired.value)
    }

    #[test]
    fn common_slips_are_repaired() {
        for (text, reason) in [
            (r#"{"reason": "a "b", c", "n": 1}"#, r#"a "b", c"#),
            (
                r#"{"reason": "has {"k": "v"} in it", "n": 1}"#,
                r#"has {"k": "v"} in it"#,
            ),
            ("{\"reason\": \"a\nb\", \"n\": 1,}", "a\nb"),
            (
                "So: {\"reason\": \"http://a\", // why\n /* and */ \"n\": 1}.",
                "http://a",
            ),
            ("{'reason': 'it's', n: 1}", "it's"),
            ("{“reason”: “a”\n“n”: 1}", "a"),
        ] {
            assert_eq!(
                read(text),
                Some(json!({"reason": reason, "n": 1})),
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_unfinished_or_has_two_readings_is_refused() {
        for text in [
            r#"{"list": [{"a": "b"}"#,
            r#"{"a": "b", "a": "c",}"#,
            r#"{"a": "b"}, or {"a": "c"}"#,
            "} {a:",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
