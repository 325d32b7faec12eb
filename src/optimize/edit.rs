//! One edit to a skill's body, and the guards that hold for every edit, whoever made it.

use serde::{Deserialize, Serialize};

use crate::hash;
use crate::skill::Document;
use crate::text;
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Insert,
    Replace,
    Delete,
}

/// An edit as a proposer or the ideas file writes it.
#[derive(Clone, Debug)]
pub struct Edit {
    pub op: Op,
    pub find: String,
    pub text: String,
}

/// An edit as exact bytes of the whole file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    at: usize,
    pub removed: String,
    pub added: String,
}

impl Edit {
    /// The error tells the edit's author what to do differently.
    pub fn locate(&self, skill: &str) -> Result<Change, String> {
        let document = Document::split(skill);
        let (body, end) = (document.body, document.line_end());
        let text = self.text.replace("\r\n", "\n").replace('\n', end);
        if self.op == Op::Insert && text.trim().is_empty() {
            return Err("`text` is empty, so the edit changes nothing".into());
        }
        let found = match (self.op, self.find.trim().is_empty()) {
            (Op::Insert, true) => body.len()..body.len(),
            (_, true) => return Err("`find` must hold the text to replace or delete".into()),
            _ => find_once(document, &self.find)?,
        };
        let rest_of_line = body[found.end..]
            .split_inclusive('\n')
            .next()
            .unwrap_or_default();
        let line_end = if body[..found.end].ends_with('\n') {
            found.end
        } else {
            found.end + rest_of_line.len()
        };
        let line_start = body[..found.start].rfind('\n').map_or(0, |at| at + 1);
        let (range, added) = match self.op {
            Op::Insert => {
                let opening = if line_end == 0 || body[..line_end].ends_with('\n') {
                    ""
                } else {
                    end
                };
                (
                    line_end..line_end,
                    format!("{opening}{}{end}", text.trim_end_matches(['\r', '\n'])),
                )
            }
            Op::Replace if !text.is_empty() => (found, text),
            _ if body[line_start..found.start].trim().is_empty()
                && body[found.end..line_end].trim().is_empty() =>
            {
                (with_gap(body, line_start..line_end), String::new())
            }
            _ => (found, String::new()),
        };
        Ok(Change {
            at: document.head.len() + range.start,
            removed: body[range].to_owned(),
            added,
        })
    }
}

/// Lines in `find` match whatever line ends the file has.
fn find_once(document: Document, find: &str) -> Result<std::ops::Range<usize>, String> {
    let (plain, find) = (
        document.body.replace("\r\n", "\n"),
        find.replace("\r\n", "\n"),
    );
    let in_body = |at: usize| {
        document
            .body
            .match_indices("\r\n")
            .fold(at, |at, (pair, _)| at + usize::from(pair < at))
    };
    match plain
        .match_indices(&find)
        .map(|found| found.0)
        .collect::<Vec<_>>()[..]
    {
        [at] => Ok(in_body(at)..in_body(at + find.len())),
        [] if document.head.contains(find.trim()) => {
            Err("the frontmatter cannot be changed; edit only the body".into())
        }
        [] => Err("`find` is not in the skill; copy it exactly".into()),
        ref places => Err(format!(
            "`find` is in the skill {} times; give enough text to single one out",
            places.len()
        )),
    }
}

/// Whole lines, and one of the two blank lines that their removal would leave side by side.
fn with_gap(body: &str, lines: std::ops::Range<usize>) -> std::ops::Range<usize> {
    let blank = |line: Option<&str>| line.filter(|line| line.trim().is_empty()).map(str::len);
    match (
        blank(body[..lines.start].split_inclusive('\n').next_back()),
        blank(body[lines.end..].split_inclusive('\n').next()),
    ) {
        (Some(_), Some(after)) => lines.start..lines.end + after,
        (Some(before), None) if lines.end == body.len() => lines.start - before..lines.end,
        _ => lines,
    }
}

impl Change {
    /// The one stretch of whole lines in which two texts differ.
    pub fn between(old: &str, new: &str) -> Self {
        let same = |(a, b): (&str, &str)| (a == b).then_some(a.len());
        let at: usize = old
            .split_inclusive('\n')
            .zip(new.split_inclusive('\n'))
            .map_while(same)
            .sum();
        let tail: usize = old[at..]
            .split_inclusive('\n')
            .rev()
            .zip(new[at..].split_inclusive('\n').rev())
            .map_while(same)
            .sum();
        Self {
            at,
            removed: old[at..old.len() - tail].to_owned(),
            added: new[at..new.len() - tail].to_owned(),
        }
    }

    pub fn applied_to(&self, text: &str) -> String {
        [
            &text[..self.at],
            &self.added,
            &text[self.at + self.removed.len()..],
        ]
        .concat()
    }

    /// The same for edits that differ only in place, spacing or letter case.
    pub fn key(&self) -> String {
        hash::hex([&self.removed, &self.added].map(|text| {
            text.split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .to_lowercase()
        }))
    }

    pub fn tokens(&self) -> i64 {
        words::tokens(&self.added) as i64 - words::tokens(&self.removed) as i64
    }

    /// Whether it brings no word of its own.
    pub fn only_removes(&self) -> bool {
        let mut removed = self.removed.split_whitespace();
        self.added.len() < self.removed.len()
            && self
                .added
                .split_whitespace()
                .all(|word| removed.any(|old| old == word))
    }

    /// The edited text, if the guards allow it. The body may have up to `most_chars` characters.
    pub fn guarded(&self, text: &str, most_chars: usize) -> Result<String, String> {
        let edited = self.applied_to(text);
        let (before, after) = (Document::split(text), Document::split(&edited));
        let (size, old_size) = (after.body.chars().count(), before.body.chars().count());
        if after.head != before.head || after.is_unclosed() {
            Err("the frontmatter cannot be changed; edit only the body".into())
        } else if after.body.trim() == before.body.trim() {
            Err("the edit changes nothing".into())
        } else if after.body.trim().is_empty() {
            Err("the edit leaves the skill empty".into())
        } else if size > most_chars && size > old_size {
            Err(format!(
                "the body would have {size} characters, and the growth limit is {most_chars}; add less, or replace something"
            ))
        } else if self.added.chars().any(|c| {
            c != '\r'
                && text::printable(c.encode_utf8(&mut [0; 4])).is_empty()
                && !self.removed.contains(c)
        }) {
            Err("the new text holds control characters".into())
        } else if invisible_count(after.body) > invisible_count(before.body) {
            Err("the new text holds invisible characters".into())
        } else {
            Ok(edited)
        }
    }
}

/// A reader of the diff could not see what these tell the model.
fn invisible_count(body: &str) -> usize {
    let lines = text::invisible::find(body);
    lines.iter().map(|hidden| hidden.count).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edited(text: &str, op: Op, find: &str, new: &str) -> Result<String, String> {
        Edit {
            op,
            find: find.into(),
            text: new.into(),
        }
        .locate(text)?
        .guarded(text, 1000)
    }

    #[test]
    fn edits_keep_line_ends_and_tidy_gaps() {
        let text = "\u{feff}---\r\nname: a\r\n---\r\nOne.\r\nTwo.\r\n\r\nThree.\r\n\r\nFour.";
        let body = |op, find, new| {
            edited(text, op, find, new)
                .unwrap()
                .replace("\u{feff}---\r\nname: a\r\n---\r\n", "")
        };
        assert_eq!(
            body(Op::Insert, "One", "A\nB"),
            "One.\r\nA\r\nB\r\nTwo.\r\n\r\nThree.\r\n\r\nFour."
        );
        assert_eq!(
            body(Op::Insert, "", "A"),
            "One.\r\nTwo.\r\n\r\nThree.\r\n\r\nFour.\r\nA\r\n"
        );
        assert_eq!(
            body(Op::Replace, "Two.\n\nThree", "X"),
            "One.\r\nX.\r\n\r\nFour."
        );
        assert_eq!(body(Op::Delete, "Three.", ""), "One.\r\nTwo.\r\n\r\nFour.");
        assert!(
            edited(text, Op::Replace, "name: a", "name: b")
                .unwrap_err()
                .contains("frontmatter")
        );
        assert!(
            edited(text, Op::Delete, ".", "")
                .unwrap_err()
                .contains("4 times")
        );
        assert!(
            edited(
                "Plain.\n",
                Op::Replace,
                "Plain.",
                "---\nname: b\n---\nPlain."
            )
            .unwrap_err()
            .contains("frontmatter")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_edit_touches_the_frontmatter_or_mixes_line_ends(
            body in "[ab é\n-]{1,60}", op in prop::sample::select(&[Op::Insert, Op::Replace, Op::Delete][..]),
            find in "[ab é\n-]{0,3}", new in "[abc\n-]{0,12}", end in "\r?\n",
        ) {
            let head = "---\nname: ab\n---\n".replace('\n', &end);
            let text = format!("{head}{}", body.replace('\n', &end));
            if let Ok(result) = edited(&text, op, &find, &new) {
                prop_assert!(result.starts_with(&head));
                prop_assert_eq!(result.matches(&end).count(), result.matches('\n').count());
                prop_assert_eq!(result.matches('\r').count(), result.matches("\r\n").count());
                prop_assert_eq!(Change::between(&text, &result).applied_to(&text), result);
            }
        }
    }
}
