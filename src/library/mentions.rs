//! Where one skill's text names another skill.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

pub static NAME: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"[\p{L}\d]+(?:[-_][\p{L}\d]+)*"));

/// Whether [`mentions`] can find `name` whole.
pub fn is_one_name(name: &str) -> bool {
    NAME.find(name)
        .is_some_and(|found| found.len() == name.len())
}

pub struct Mention {
    /// In lower case.
    pub name: String,
    pub at: usize,
    /// It is called a skill, or is a path to one. Otherwise it is only set off like a name.
    pub is_certain: bool,
}

/// A name such as `pdf` is also a plain word, so it counts only where something marks it as a name.
pub fn mentions<'a>(
    text: &'a str,
    is_skill: impl Fn(&str) -> bool + 'a,
) -> impl Iterator<Item = Mention> {
    NAME.find_iter(text)
        .filter(move |word| is_skill(&word.as_str().to_lowercase()))
        .filter_map(|word| {
            let (before, after) = (&text[..word.start()], &text[word.end()..]);
            let is_mark = |c: char| "`*\"'/$".contains(c);
            let (bare_before, bare_after) = (
                before.trim_end_matches(is_mark),
                after.trim_start_matches(is_mark),
            );
            let is_set_off = word.as_str().contains(['-', '_']) || bare_before.len() < before.len();
            let is_called_skill = bare_after
                .get(..6)
                .is_some_and(|next| next.eq_ignore_ascii_case(" skill"))
                && !bare_after[6..].starts_with('s');
            let is_certain = after.starts_with("/SKILL.md")
                || before.ends_with("../")
                || is_set_off && (is_called_skill || bare_before.ends_with("skill "));
            let is_listed = before.ends_with(['[', ','])
                || (before.ends_with("- ") || before.ends_with(": "))
                    && after.starts_with(['\r', '\n'])
                || before.ends_with(", ") && after.starts_with([',', ']']);
            (is_certain || is_set_off || is_called_skill || is_listed).then_some(Mention {
                name: word.as_str().to_lowercase(),
                at: word.start(),
                is_certain,
            })
        })
}
