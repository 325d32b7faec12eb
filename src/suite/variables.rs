//! `{{name}}` placeholders in checks.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Case;
use crate::text;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\{\{\s*([^\W\d][\w -]*?)\s*\}\}"));

pub fn named_in(template: &str) -> Vec<&str> {
    if !template.contains("{{") {
        return Vec::new();
    }
    PLACEHOLDER
        .captures_iter(template)
        .filter_map(|found| Some(found.get(1)?.as_str()))
        .collect()
}

/// Replaces each placeholder once: a value that itself holds `{{name}}` stays as it is.
pub fn replace(template: &str, value_of: impl Fn(&str) -> String) -> String {
    if !template.contains("{{") {
        return template.to_owned();
    }
    PLACEHOLDER
        .replace_all(template, |found: &Captures| value_of(&found[1]))
        .into_owned()
}

pub fn fill(template: &str, case: &Case) -> String {
    replace(template, |name| {
        case.variable(name).unwrap_or_default().to_owned()
    })
}
