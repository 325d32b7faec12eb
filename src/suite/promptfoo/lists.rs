//! Lists in one text, as in `contains-any: "1,000", OK`.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use crate::text;

/// An item in quotes, or else one that runs to the next comma.
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(?s)\A(?:"((?:\\.|""|[^"\\])*)"\s*(?:,|\z)|([^",][^,]*))"#));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| text::pattern(r#"\\(["\\])|"(")"#));

pub fn items_in(list: &str) -> Result<Vec<String>> {
    let mut items = Vec::new();
    let mut rest = list;
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(items);
        }
        let found = ITEM.captures(rest);
        let found = found.context("a quote in its list is not closed before a comma")?;
        items.push(item_of(&found));
        rest = &rest[found[0].len()..];
    }
}

fn item_of(found: &Captures) -> String {
    match found.get(1) {
        Some(quoted) => ESCAPE.replace_all(quoted.as_str(), "$1$2").into_owned(),
        None => found[2].trim().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_protect_commas_and_empty_items_are_dropped() {
        assert_eq!(items_in(r#" "1,000" ,"OK""#).unwrap(), ["1,000", "OK"]);
        assert_eq!(items_in("a b , ,5\" wide,").unwrap(), ["a b", "5\" wide"]);
        assert_eq!(items_in(r#""a\"b""c\\d\n""#).unwrap(), [r#"a"b"c\d\n"#]);
    }

    #[test]
    fn a_stray_quote_is_an_error() {
        assert!(items_in(r#""a, b"#).is_err());
        assert!(items_in(r#""a" b"#).is_err());
    }
}
