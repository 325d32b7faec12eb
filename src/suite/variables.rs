//! `{{name}}` placeholders in checks.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\{\{\s*([^\W\d][\w -]*?)\s*\}\}"));

/// What placeholders are filled from: a case.
pub trait Variables {
    /// Empty if there is no such variable.
    fn value_of(&self, name: &str) -> &str;
}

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

pub fn fill(template: &str, case: &impl Variables) -> String {
    replace(template, |name| case.value_of(name).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_double_braces_is_a_placeholder() {
        let template = r#"{{ a b }} {{c}} {d} x{{2}} {{"e": 1}}"#;
        assert_eq!(named_in(template), ["a b", "c"]);
    }

    #[test]
    fn a_value_is_not_filled_in_again() {
        assert_eq!(replace("{{a}}!", |_| "{{b}}".into()), "{{b}}!");
    }
}
