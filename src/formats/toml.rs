//! TOML files, with errors that name the file and the line.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::text;

const MAX_SHOWN_BYTES: usize = 100;

pub fn parse<T: DeserializeOwned>(source: &str, path: &Path) -> Result<T> {
    toml::from_str(source).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text::line_at(source, start);
        let cause = error.message().trim();
        let key = key_on_line(source, line);
        anyhow!("{}:{line}: {cause} (at `{key}`)", path.display())
    })
}

/// The value is left out, since it may be an API key that someone pasted in by mistake.
fn key_on_line(source: &str, line: usize) -> String {
    let whole = source.lines().nth(line - 1).unwrap_or_default();
    let shown = text::one_line(whole, MAX_SHOWN_BYTES);
    let key = shown.split('=').next().unwrap_or_default();
    key.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_line_and_its_key_but_not_the_value() {
        let result = parse::<toml::Table>("a = 1\nkey = hunter2\n", Path::new("f.toml"));
        let error = result.unwrap_err().to_string();
        assert!(error.starts_with("f.toml:2: "), "{error}");
        assert!(error.ends_with("(at `key`)"), "{error}");
    }
}
