//! A body's paragraphs, and which of them the cases cannot speak for.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use regex::Regex;

use super::wording;
use crate::text;
use crate::words;

static SAFETY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)\b(never|must not|do not|don't|refuse|forbid\w*|safe(ty|ly)?|secur\w+|secrets?|passwords?|credentials?|confiden\w+|priva\w+|confirm\w*|permission|approv\w+|escalat\w+|emergenc\w+|legal|irreversibl\w+|destructive|danger\w*|warning|caution)\b";
    text::pattern(pattern)
});
static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"(?i)\b(?:if|when|whenever|unless|in case of|in case|in the event)\b([^,.:;\n]*)",
    )
});
static RARE_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"(?i)troubleshoot|edge case|error|fallback|recover|rollback|pitfall|exception|rare|gotcha",
    )
});

pub struct Paragraph<'a> {
    /// A paragraph, a list item or a code block, with its heading if nothing else stands under that.
    pub text: &'a str,
    heading: &'a str,
}

/// A heading, or whatever else stands at the top level of a text or of a list.
struct Block {
    range: Range<usize>,
    heading_level: Option<HeadingLevel>,
}

fn blocks(body: &str) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for (event, range) in Parser::new(body).into_offset_iter() {
        let heading_level = match event {
            Event::Start(Tag::Heading { level, .. }) => Some(level),
            Event::Start(Tag::Paragraph | Tag::Item | Tag::CodeBlock(_) | Tag::BlockQuote(_)) => {
                None
            }
            _ => continue,
        };
        if blocks
            .last()
            .is_none_or(|last| range.start >= last.range.end)
        {
            blocks.push(Block {
                range,
                heading_level,
            });
        }
    }
    blocks
}

pub fn of(body: &str) -> Vec<Paragraph<'_>> {
    let blocks = blocks(body);
    let mut paragraphs = Vec::new();
    let mut heading = "";
    for (at, block) in blocks.iter().enumerate() {
        if block.heading_level.is_some() {
            heading = &body[block.range.clone()];
            continue;
        }
        let mut start = block.range.start;
        // The first heading is the title, which stays.
        if at > 1 && is_whole_section(&blocks[at - 1], blocks.get(at + 1)) {
            start = blocks[at - 1].range.start;
        }
        let text = body[start..block.range.end].trim_end();
        paragraphs.push(Paragraph { text, heading });
    }
    paragraphs
}

/// Whether the block between these two is all that stands under its heading.
fn is_whole_section(before: &Block, after: Option<&Block>) -> bool {
    let Some(level) = before.heading_level else {
        return false;
    };
    after.is_none_or(|after| after.heading_level.is_some_and(|next| next <= level))
}

/// The paragraphs of `old` that `new` no longer has word for word.
pub fn lost<'a>(old: &'a str, new: &str) -> Vec<Paragraph<'a>> {
    let mut paragraphs = of(old);
    paragraphs.retain(|paragraph| !new.contains(paragraph.text));
    paragraphs
}

/// The starts of a text's longer words: enough to tell what it is about.
pub fn topics(text: &str) -> HashSet<String> {
    const EMPTY: [&str; 12] = [
        "user", "users", "that", "this", "they", "with", "have", "does", "your", "asks", "about",
        "there",
    ];
    let words = words::split(text)
        .into_iter()
        .filter(|word| word.len() > 3 && !EMPTY.contains(&word.as_str()));
    words.map(|word| word.chars().take(5).collect()).collect()
}

impl Paragraph<'_> {
    pub fn is_safety_rule(&self) -> bool {
        SAFETY.is_match(self.text) || SAFETY.is_match(self.heading)
    }

    /// Why an unchanged score would not show that it can go, given the `topics` of the cases and
    /// the whole `skill`.
    pub fn protection(&self, case_topics: &HashSet<String>, skill: &str) -> Option<&'static str> {
        let is_unmet = |condition: &str| {
            let wanted = topics(condition);
            2 * wanted.intersection(case_topics).count() <= wanted.len() && !wanted.is_empty()
        };
        let is_rare = RARE_HEADING.is_match(self.heading)
            || CONDITION
                .captures_iter(self.text)
                .any(|found| is_unmet(&found[1]));
        if wording::has_placeholder(self.text, skill) {
            Some("text that an agent fills in")
        } else if self.is_safety_rule() {
            Some("a safety rule")
        } else {
            is_rare.then_some("for a situation that no case seems to have")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_goes_with_the_only_paragraph_under_it() {
        let body = "# Title\n\nOne.\n\n## Alone\n\nTwo.\n\n## Pair\n\n- a\n- b\n";
        let texts: Vec<&str> = of(body).iter().map(|paragraph| paragraph.text).collect();
        assert_eq!(texts, ["One.", "## Alone\n\nTwo.", "- a", "- b"]);
    }

    #[test]
    fn a_condition_is_protected_unless_the_cases_meet_it() {
        let paragraphs = of("If the invoice is overdue, add a reminder.");
        let is_protected = |cases| paragraphs[0].protection(&topics(cases), "").is_some();
        assert!(is_protected("a parcel that came late"));
        assert!(!is_protected("an overdue invoice"));
    }
}
