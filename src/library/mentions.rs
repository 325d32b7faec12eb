//! Where one skill's text names another skill.

use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::text;

/// What sets a word off as a name: code, emphasis, quotes, or an agent's sign for a skill.
const NAME_MARKS: [char; 6] = ['`', '*', '"', '\'', '/', '$'];

pub static NAME: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"[\p{L}\d]+(?:[-_][\p{L}\d]+)*"));

/// Whether [`mentions`] can find `name` whole.
pub fn is_one_name(name: &str) -> bool {
    NAME.find(name)
        .is_some_and(|found| found.len() == name.len())
}

pub struct SkillMention {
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
) -> impl Iterator<Item = SkillMention> {
    NAME.find_iter(text)
        .filter(move |word| is_skill(&word.as_str().to_lowercase()))
        .filter_map(|word| mention_at(word, text))
}

fn mention_at(word: Match, text: &str) -> Option<SkillMention> {
    let before = &text[..word.start()];
    let after = &text[word.end()..];
    let before_marks = before.trim_end_matches(NAME_MARKS);
    let after_marks = after.trim_start_matches(NAME_MARKS);

    let is_set_off = word.as_str().contains(['-', '_']) || before_marks.len() < before.len();
    let precedes_skill = starts_with_word_skill(after_marks);
    let follows_skill = before_marks.ends_with("skill ");
    let is_path = after.starts_with("/SKILL.md") || before.ends_with("../");
    if !(is_set_off || precedes_skill || is_path || is_list_item(before, after)) {
        return None;
    }
    Some(SkillMention {
        name: word.as_str().to_lowercase(),
        at: word.start(),
        is_certain: is_path || (is_set_off && (precedes_skill || follows_skill)),
    })
}

/// In the singular: "pdf skills" are a kind of skill, and not one of them.
fn starts_with_word_skill(text: &str) -> bool {
    let Some((word, rest)) = text.split_at_checked(" skill".len()) else {
        return false;
    };
    word.eq_ignore_ascii_case(" skill") && !rest.starts_with('s')
}

/// As in YAML's `[a, b]`, `- a` or `key: a`.
fn is_list_item(before: &str, after: &str) -> bool {
    let follows_marker = before.ends_with("- ") || before.ends_with(": ");
    let is_whole_value = follows_marker && after.starts_with(['\r', '\n']);
    let is_between_commas = before.ends_with(", ") && after.starts_with([',', ']']);
    before.ends_with(['[', ',']) || is_whole_value || is_between_commas
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if the text does not mention the skill `pdf`.
    fn is_certain(text: &str) -> Option<bool> {
        let mut found = mentions(text, |name| name == "pdf");
        found.next().map(|mention| mention.is_certain)
    }

    #[test]
    fn a_plain_word_is_a_mention_only_where_something_marks_it() {
        assert_eq!(is_certain("Make a PDF of it, with your pdf skills"), None);
        assert_eq!(is_certain("Use the pdf skill"), Some(false));
        assert_eq!(is_certain("needs: [docx, pdf]"), Some(false));
        assert_eq!(is_certain("Use the `pdf` skill"), Some(true));
        assert_eq!(is_certain("See ../pdf/notes.md"), Some(true));
    }
}
