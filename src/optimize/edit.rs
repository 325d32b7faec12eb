//! One edit as a proposer or the ideas file writes it, and where in a file it falls.

use std::ops::Range;

use serde::Deserialize;

use crate::skill::Document;
use crate::skill::patch::Change;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum Op {
    #[default]
    Insert,
    Replace,
    Delete,
    Create,
    /// In place of an edit: the fault is not the skill's.
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    /// Empty for the main file.
    pub file: String,
    pub op: Op,
    pub find: String,
    pub text: String,
}

impl Edit {
    /// The exact change to the file `name`, which holds `contents` if it exists. The error tells the
    /// edit's author what to do differently.
    pub fn locate(
        &self,
        name: &str,
        contents: Option<&str>,
        is_main: bool,
    ) -> Result<Change, String> {
        let has_no_find = self.find.trim().is_empty();
        if matches!(self.op, Op::Insert | Op::Create) && self.text.trim().is_empty() {
            return Err("`text` is empty, so the edit changes nothing".into());
        }
        let contents = match (contents, self.op) {
            (_, Op::None) => return Err("`none` stands only for a whole reply with no edit".into()),
            (None, Op::Create) => {
                return Ok(Change::create(name, &format!("{}\n", self.text.trim_end())));
            }
            (Some(_), Op::Create) => return Err(format!("`{name}` exists; edit it instead")),
            (None, _) => return Err(format!("there is no `{name}`; use `create` for a new file")),
            (Some(contents), Op::Delete) if has_no_find && !is_main => {
                return Ok(Change::remove(name, contents));
            }
            (Some(contents), _) => contents,
        };
        let document = Document::split(contents);
        // Only the main file has a frontmatter that is out of bounds.
        let head = if is_main { document.head } else { "" };
        let body = &contents[head.len()..];
        let found = match self.op {
            Op::Insert if has_no_find => body.len()..body.len(),
            _ if has_no_find => return Err("`find` must hold the text to replace or delete".into()),
            _ => find_once(body, &self.find).map_err(|count| self.not_once(count, name, head))?,
        };
        let (range, added) = self.replacement(body, found, document.line_end());
        let range = head.len() + range.start..head.len() + range.end;
        Ok(Change::edit(name, contents, range, added))
    }

    /// What goes from `body`, and what comes in its place.
    fn replacement(
        &self,
        body: &str,
        found: Range<usize>,
        line_end: &str,
    ) -> (Range<usize>, String) {
        let text = self.text.replace("\r\n", "\n").replace('\n', line_end);
        let lines = whole_lines(body, &found);
        if self.op == Op::Insert {
            let is_at_line_start = lines.end == 0 || body[..lines.end].ends_with('\n');
            let opening = if is_at_line_start { "" } else { line_end };
            let text = text.trim_end_matches(['\r', '\n']);
            return (lines.end..lines.end, format!("{opening}{text}{line_end}"));
        }
        if self.op == Op::Replace && !text.is_empty() {
            return (found, text);
        }
        let beside = [&body[lines.start..found.start], &body[found.end..lines.end]];
        if beside.iter().all(|text| text.trim().is_empty()) {
            (with_gap(body, lines), String::new())
        } else {
            (found, String::new())
        }
    }

    fn not_once(&self, count: usize, name: &str, head: &str) -> String {
        match count {
            0 if head.contains(self.find.trim()) => {
                "the frontmatter cannot be changed; edit only the body".into()
            }
            0 => {
                format!("`find` is not in the skill's {name}; copy it exactly, and name its `file`")
            }
            _ => format!("`find` is in {name} {count} times; give enough text to single one out"),
        }
    }
}

/// Lines in `find` match whatever line ends the file has. The error is how often it is there.
fn find_once(body: &str, find: &str) -> Result<Range<usize>, usize> {
    let find = find.replace("\r\n", "\n");
    let plain = body.replace("\r\n", "\n");
    let places: Vec<usize> = plain.match_indices(&find).map(|(at, _)| at).collect();
    let [at] = places[..] else {
        return Err(places.len());
    };
    Ok(place_in(body, at)..place_in(body, at + find.len()))
}

/// From a place in `body` without its carriage returns, to the same place with them.
fn place_in(body: &str, mut at: usize) -> usize {
    for (pair, _) in body.match_indices("\r\n") {
        at += usize::from(pair < at);
    }
    at
}

fn whole_lines(body: &str, range: &Range<usize>) -> Range<usize> {
    let start = body[..range.start].rfind('\n').map_or(0, |at| at + 1);
    if body[..range.end].ends_with('\n') {
        return start..range.end;
    }
    let rest = body[range.end..].split_inclusive('\n').next();
    start..range.end + rest.map_or(0, str::len)
}

/// Whole lines, and one of the two blank lines that their removal would leave side by side.
fn with_gap(body: &str, lines: Range<usize>) -> Range<usize> {
    let blank = |line: Option<&str>| line.filter(|line| line.trim().is_empty()).map(str::len);
    let before = blank(body[..lines.start].split_inclusive('\n').next_back());
    let after = blank(body[lines.end..].split_inclusive('\n').next());
    match (before, after) {
        (Some(_), Some(after)) => lines.start..lines.end + after,
        (Some(before), None) if lines.end == body.len() => lines.start - before..lines.end,
        _ => lines,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::skill::patch::Texts;

    fn edited(text: &str, op: Op, find: &str, new: &str) -> Result<String, String> {
        let edit = Edit {
            op,
            find: find.into(),
            text: new.into(),
            ..Edit::default()
        };
        let mut texts = Texts::from([("a".into(), Some(text.into()))]);
        edit.locate("a", Some(text), true)?.apply_to(&mut texts);
        Ok(texts["a"].clone().unwrap())
    }

    #[test]
    fn edits_keep_line_ends_and_tidy_gaps() {
        let head = "\u{feff}---\r\nname: a\r\n---\r\n";
        let text = format!("{head}One.\r\nTwo.\r\n\r\nThree.\r\n\r\nFour.");
        let body = |op, find, new| edited(&text, op, find, new).unwrap().replace(head, "");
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
    }

    #[test]
    fn a_refusal_says_what_to_do() {
        let refusal = |op, find| edited("---\nname: a\n---\nOne. Two.", op, find, "X").unwrap_err();
        assert!(refusal(Op::Replace, "name: a").contains("frontmatter"));
        assert!(refusal(Op::Delete, ".").contains("2 times"));
        assert!(refusal(Op::Delete, "").contains("`find` must hold"));
        assert!(refusal(Op::Create, "").contains("exists"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_edit_touches_the_frontmatter_or_mixes_line_ends(
            before in "[ab é\n-]{0,30}",
            find in "[ab\n]{0,2}X[ab\n]{0,2}",
            after in "[ab é\n-]{0,30}",
            op in prop::sample::select(&[Op::Insert, Op::Replace, Op::Delete][..]),
            new in "c[abc\n-]{0,12}",
            end in "\r?\n",
        ) {
            let head = "---\nname: ab\n---\n".replace('\n', &end);
            let body = [before, find.clone(), after].concat().replace('\n', &end);
            let result = edited(&format!("{head}{body}"), op, &find, &new).unwrap();
            prop_assert!(result.starts_with(&head));
            prop_assert_eq!(result.contains('X'), op == Op::Insert);
            prop_assert_eq!(result.matches(&end).count(), result.matches('\n').count());
            prop_assert_eq!(result.matches('\r').count(), result.matches("\r\n").count());
        }
    }
}
