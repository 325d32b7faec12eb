//! A body's paragraphs, and which of them the cases cannot speak for.

use std::collections::HashSet;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::guards;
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

pub fn of(body: &str) -> Vec<Paragraph<'_>> {
    let (mut blocks, mut covered) = (Vec::new(), 0);
    for (event, range) in Parser::new(body).into_offset_iter() {
        if let Event::Start(
            tag @ (Tag::Heading { .. }
            | Tag::Paragraph
            | Tag::Item
            | Tag::CodeBlock(_)
            | Tag::BlockQuote(_)),
        ) = event
            && range.start >= covered
        {
            covered = range.end;
            blocks.push((matches!(tag, Tag::Heading { .. }), range));
        }
    }
    let (mut paragraphs, mut heading) = (Vec::new(), 0..0);
    for (at, (is_heading, range)) in blocks.iter().enumerate() {
        if *is_heading {
            heading = range.clone();
            continue;
        }
        let level = |range: &std::ops::Range<usize>| {
            body[range.clone()]
                .bytes()
                .take_while(|&byte| byte == b'#')
                .count()
        };
        let ends_section = blocks
            .get(at + 1)
            .is_none_or(|next| next.0 && level(&next.1) <= level(&heading));
        let start = if at > 1 && blocks[at - 1].0 && ends_section {
            heading.start
        } else {
            range.start
        };
        paragraphs.push(Paragraph {
            text: body[start..range.end].trim_end(),
            heading: &body[heading.clone()],
        });
    }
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
        if guards::has_placeholder(self.text, skill) {
            Some("text that an agent fills in")
        } else if self.is_safety_rule() {
            Some("a safety rule")
        } else {
            is_rare.then_some("for a situation that no case seems to have")
        }
    }
}
