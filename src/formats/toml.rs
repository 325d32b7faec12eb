//! TOML files, with errors that name the file and the line.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

pub fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = crate::text::line_at(text, error.span().map_or(0, |span| span.start));
        let source = crate::text::one_line(text.lines().nth(line - 1).unwrap_or_default(), 100);
        // The value may be a key that someone pasted in by mistake.
        let shown = source.split('=').next().unwrap_or_default().trim();
        anyhow!(
            "{}:{line}: {} (at `{shown}`)",
            path.display(),
            error.message().trim()
        )
    })
}
