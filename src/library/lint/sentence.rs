//! What a sentence means by a path in backticks: a file to read, an output, or a mere example.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::library::mentions::mentions;
use crate::text::pattern;

/// How far from a path its sentence is looked for.
const MAX_SENTENCE_BYTES: usize = 300;

/// A full stop, but not that of "e.g."; a blank line; or the next item, row or heading.
static SENTENCE_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[^.][^.][.!?]\s|。|\n\s*\n|\n\s*(?:[-*+|#]|\d+\.)"));
static PATH_IN_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`\s]*[./][^`\s]*`"));

/// Before a path: the agent is sent to it, or it heads an item in a list of files.
static SENT_THERE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(?:read|see|load|open|consult|follow|refer|use|using|check|run|copy|review",
        r"|reference|search|apply|per|in|from)\b|见|读|参考",
        r"|^[\s\d*+,.)>-]*$|[|:：→—(（][\s*+,]*$",
    ))
});
/// Just before a path, as in "append the result to".
static MADE_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(?:(?:creat|writ|sav|stor|generat|produc|plac|mov)(?:e|es)|written|saved",
        r"|(?:append|add|output|put|record|log|export|cache|land)s?|go|goes)",
        r"(?:(?: [\w'-]+){0,5} (?:to|into|in|as|at|under|called|named)|(?: a| the)?(?: file)?)",
        r"[\s:*]*$|(?:生成|写入|保存到)\s*$",
    ))
});
static MADE_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^[\s*:,(—–-]*(?:which )?(?:is |are |will be |gets )?(?:auto-)?",
        r"(?:created|generated|written) (?:by|at|on|when|during|after|each|if)\b",
    ))
});
/// Shortly before a path.
static EXAMPLE_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:\be\.g\b|\bfor (?:example|instance)\b|\bexamples?\**:|\bsuch as\b|\blike\b",
        r"|\b(?:say|might|could|would|optional(?:ly)?|if (?:present|there is))\b|例如|如：)",
        r"(?s:.){0,60}$",
    ))
});
/// Shortly after a path.
static EXAMPLE_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\s*exists\b|^(?s:.){0,20}\b(?:(?:if|when) (?:it exists|present|available|there is)",
        r"|optional|for (?:example|instance))\b",
    ))
});
/// Captures what a skill is called, as in "the cups skill".
static SOME_SKILL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:the\s+[`*]*([\w-]+)[`*]*|(another|that|other))\s+skill\b"));

/// The words on either side of a path, without any other paths.
pub struct Sentence {
    before: String,
    after: String,
}

impl Sentence {
    /// `at` is the path's opening backtick.
    pub fn around(markdown: &str, at: usize) -> Self {
        let start = markdown.floor_char_boundary(at.saturating_sub(MAX_SENTENCE_BYTES));
        let end = markdown.ceil_char_boundary(at + MAX_SENTENCE_BYTES);
        let before = SENTENCE_END.split(&markdown[start..at]).last();
        let before = PATH_IN_CODE.replace_all(before.unwrap_or_default(), "");
        // The spaces let a full stop right after the path end the sentence.
        let rest = PATH_IN_CODE.replace_all(&markdown[at..end], "  ");
        let after = SENTENCE_END.split(&rest).next();
        Self {
            before: before.into_owned(),
            after: after.unwrap_or_default().to_owned(),
        }
    }

    pub fn makes_the_file(&self) -> bool {
        MADE_BEFORE.is_match(&self.before) || MADE_AFTER.is_match(&self.after)
    }

    /// Whether the skill called `own_name` is broken without the file.
    pub fn needs_the_file(&self, own_name: &str, library: &HashSet<String>) -> bool {
        SENT_THERE.is_match(&self.before)
            && !EXAMPLE_BEFORE.is_match(&self.before)
            && !EXAMPLE_AFTER.is_match(&self.after)
            && !self.speaks_of_another_skill(own_name, library)
    }

    fn speaks_of_another_skill(&self, own_name: &str, library: &HashSet<String>) -> bool {
        let whole = format!("{} {}", self.before, self.after);
        let mut neighbours = mentions(&whole, |name| name != own_name && library.contains(name));
        let mut phrases = SOME_SKILL.captures_iter(&whole);
        neighbours.next().is_some() || phrases.any(|phrase| phrase.extract::<1>().1 != [own_name])
    }
}
