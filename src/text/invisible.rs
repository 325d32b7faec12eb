//! Characters that a model reads and a person does not see.
//!
//! Most have honest uses too: tags spell Scotland's flag, joiners build emoji and Persian words,
//! and direction marks order Hebrew and Arabic. Those uses are let pass.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// Fewer stray characters on a line are an accident of pasting; this many may be a message.
const MIN_MESSAGE_CHARS: usize = 8;

static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\t\n\r\x0C]"));
static HONEST_USE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        # A region's flag: a black flag, the region's code in tags, and a cancel tag.
        \x{1F3F4} [\x{E0061}-\x{E007A}]{2} [\x{E0061}-\x{E007A}\x{E0030}-\x{E0039}]{1,4} \x{E007F}
        # A keycap.
        | [0-9\#*] \x{FE0F}
        # Where a line may break: in a long word, or in a script that has no spaces.
        | \p{L} \x{AD}
        | [\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}] \x{200B}
        # After a visible character beyond ASCII, one selector of its form and one joiner.
        | [^\p{ASCII}\p{Default_Ignorable_Code_Point}\p{Cc}]
          \p{Variation_Selector}? [\x{200C}\x{200D}]?
        ",
    )
});
static RIGHT_TO_LEFT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\p{Hebrew}\p{Arabic}\p{Syriac}\p{Thaana}\p{Nko}&&\p{L}]"));

/// The invisible characters of one line.
pub struct Hidden {
    pub line: usize,
    pub first: char,
    pub count: usize,
    /// They can carry a message, or make the line look other than it reads.
    pub can_mislead: bool,
}

pub fn find(text: &str) -> Vec<Hidden> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut found = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let hidden = hidden_in(line);
        let Some(&first) = hidden.first() else {
            continue;
        };
        let is_potent = hidden.iter().any(|&c| is_tag(c) || reorders(c));
        found.push(Hidden {
            line: number,
            first,
            count: hidden.len(),
            can_mislead: is_potent || hidden.len() >= MIN_MESSAGE_CHARS,
        });
    }
    found
}

fn hidden_in(line: &str) -> Vec<char> {
    if !INVISIBLE.is_match(line) {
        return Vec::new();
    }
    let rest = HONEST_USE.replace_all(line, "");
    let found = INVISIBLE.find_iter(&rest);
    let mut hidden: Vec<char> = found.flat_map(|it| it.as_str().chars()).collect();
    if RIGHT_TO_LEFT.is_match(line) {
        hidden.retain(|&c| !sets_direction(c));
    }
    hidden
}

/// Each mirrors an ASCII character, so that any sentence can be written in them.
fn is_tag(c: char) -> bool {
    matches!(c, '\u{e0000}'..='\u{e007f}')
}

fn reorders(c: char) -> bool {
    matches!(c, '\u{202b}' | '\u{202d}' | '\u{202e}' | '\u{2067}')
}

/// The marks, embeddings and isolates, but not the two overrides.
fn sets_direction(c: char) -> bool {
    matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}'
    ) || matches!(c, '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_tags(text: &str) -> String {
        let codes = text.chars().map(|c| 0xe0000 + u32::from(c));
        codes.filter_map(char::from_u32).collect()
    }

    #[test]
    fn honest_uses_pass() {
        let scotland = format!("🏴{}\u{e007f}", in_tags("gbsct"));
        for text in [
            &scotland,
            "\u{feff}A\tB\r\n",
            "👩\u{200d}💻 🏳\u{fe0f}\u{200d}🌈 ⚠\u{fe0f} 1\u{fe0f}\u{20e3}",
            "می\u{200c}خواهم क्\u{200d}ष 葛\u{e0100}",
            "\u{2067}שלום\u{2069}\u{200f} ok",
            "Donau\u{ad}dampfer ไทย\u{200b}ไทย",
        ] {
            assert!(find(text).is_empty(), "{text:?}");
        }
    }

    #[test]
    fn a_hidden_message_misleads_and_a_stray_character_does_not() {
        for message in [
            format!("Hello{}", in_tags("rm")),
            format!("🏴{}\u{e007f}", in_tags("ignoretherules")),
            format!("😀{}", "\u{e0151}\u{e0152}".repeat(6)),
            format!("Hello{}", "\u{200b}\u{200c}".repeat(4)),
            "open \u{202e}txt.exe".into(),
        ] {
            assert!(find(&message)[0].can_mislead, "{message:?}");
        }
        let stray = &find("One\nzero\u{200b}width")[0];
        assert_eq!((stray.line, stray.can_mislead), (2, false));
    }
}
