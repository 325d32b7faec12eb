//! Changes to several places of a snapshot, which apply together or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{DiffOp, TextDiff};

use crate::hash;

/// Text files by their names in the subject's folder. `None` for one that does not exist.
pub type Texts = BTreeMap<String, Option<String>>;

/// After this long a diff settles for one that is right but not the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// This is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    /// Each applies to what the ones before it have made.
    pub changes: Vec<Change>,
}

/// Exact bytes of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub file: String,
    pub kind: ChangeKind,
    pub at: usize,
    pub removed: String,
    pub added: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Edit,
    Create,
    Remove,
}

impl Change {
    /// Replaces `range` of a file that holds `text`.
    pub fn edit(file: &str, text: &str, range: std::ops::Range<usize>, added: String) -> Self {
        Self {
            file: file.to_owned(),
            kind: ChangeKind::Edit,
            at: range.start,
            removed: text[range].to_owned(),
            added,
        }
    }

    pub fn create(file: &str, text: &str) -> Self {
        Self {
            kind: ChangeKind::Create,
            ..Self::edit(file, "", 0..0, text.to_owned())
        }
    }

    pub fn remove(file: &str, text: &str) -> Self {
        Self {
            kind: ChangeKind::Remove,
            ..Self::edit(file, text, 0..text.len(), String::new())
        }
    }

    /// `texts` must hold the file as it was when this change was made.
    pub fn apply_to(&self, texts: &mut Texts) {
        let slot = texts.entry(self.file.clone()).or_default();
        if self.kind == ChangeKind::Remove {
            *slot = None;
            return;
        }
        let range = self.at..self.at + self.removed.len();
        slot.get_or_insert_default()
            .replace_range(range, &self.added);
    }

    /// Whether it brings no word of its own.
    fn only_removes(&self) -> bool {
        let mut removed = self.removed.split_whitespace();
        let mut added = self.added.split_whitespace();
        self.added.len() < self.removed.len() && added.all(|word| removed.any(|old| old == word))
    }
}

impl Patch {
    /// One change for each stretch of lines in which the texts differ.
    pub fn between(before: &Texts, after: &Texts) -> Self {
        let mut changes = Vec::new();
        for name in changed_names(before, after) {
            match (text_in(before, name), text_in(after, name)) {
                (Some(old), Some(new)) => changes.extend(line_changes(name, old, new)),
                (Some(old), None) => changes.push(Change::remove(name, old)),
                (None, new) => changes.push(Change::create(name, new.unwrap_or_default())),
            }
        }
        Self { changes }
    }

    pub fn apply_to(&self, texts: &mut Texts) {
        for change in &self.changes {
            change.apply_to(texts);
        }
    }

    pub fn files(&self) -> BTreeSet<&str> {
        self.changes.iter().map(|it| it.file.as_str()).collect()
    }

    /// The same for patches that differ only in place, spacing or letter case.
    pub fn key(&self) -> String {
        let mut parts = Vec::new();
        for change in &self.changes {
            for text in [&change.removed, &change.added] {
                let words: Vec<&str> = text.split_whitespace().collect();
                parts.push(words.join(" ").to_lowercase());
            }
        }
        hash::hex(parts)
    }

    pub fn only_removes(&self) -> bool {
        self.changes.iter().all(Change::only_removes)
    }
}

pub fn text_in<'a>(texts: &'a Texts, name: &str) -> Option<&'a str> {
    texts.get(name)?.as_deref()
}

/// The files that differ. One that is not listed does not exist.
pub fn changed_names<'a>(before: &'a Texts, after: &'a Texts) -> BTreeSet<&'a str> {
    let names = before.keys().chain(after.keys()).map(String::as_str);
    names
        .filter(|name| text_in(before, name) != text_in(after, name))
        .collect()
}

fn line_changes(file: &str, old: &str, new: &str) -> Vec<Change> {
    let old_lines: Vec<&str> = old.split_inclusive('\n').collect();
    let new_lines: Vec<&str> = new.split_inclusive('\n').collect();
    let mut config = TextDiff::configure();
    let diff = config
        .timeout(DIFF_TIME)
        .diff_slices(&old_lines, &new_lines);
    let mut changes = Vec::new();
    let mut at = 0;
    for op in diff.ops() {
        let added = new_lines[op.new_range()].concat();
        let length = added.len();
        if !matches!(op, DiffOp::Equal { .. }) {
            changes.push(Change {
                file: file.to_owned(),
                kind: ChangeKind::Edit,
                at,
                removed: old_lines[op.old_range()].concat(),
                added,
            });
        }
        at += length;
    }
    changes
}

/// A unified diff of every file that differs.
pub fn diff(before: &Texts, after: &Texts) -> String {
    let mut diff = String::new();
    for name in changed_names(before, after) {
        let old = text_in(before, name);
        let new = text_in(after, name);
        let mut config = TextDiff::configure();
        let lines = config
            .timeout(DIFF_TIME)
            .diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
        let mut unified = lines.unified_diff();
        unified.context_radius(2);
        unified.header(&label("a", name, old), &label("b", name, new));
        diff += &unified.to_string();
    }
    diff
}

fn label(side: &str, name: &str, text: Option<&str>) -> String {
    match text {
        Some(_) => format!("{side}/{name}"),
        None => "/dev/null".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(first: Option<String>, second: Option<String>) -> Texts {
        Texts::from([("a.md".into(), first), ("b/c.md".into(), second)])
    }

    #[test]
    fn a_diff_names_each_file_and_what_became_of_it() {
        let before = texts(Some("One\n".into()), None);
        let after = texts(None, Some("Two\n".into()));
        assert_eq!(
            diff(&before, &after),
            "--- a/a.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-One\n\
             --- /dev/null\n+++ b/b/c.md\n@@ -0,0 +1 @@\n+Two\n"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_patch_between_two_folders_turns_one_into_the_other(
            files in prop::array::uniform4(prop::option::of("[abé\r\n]{0,30}")),
        ) {
            let [first, second, third, fourth] = files;
            let mut folder = texts(first, second);
            let after = texts(third, fourth);
            Patch::between(&folder, &after).apply_to(&mut folder);
            prop_assert_eq!(folder, after);
        }
    }
}
