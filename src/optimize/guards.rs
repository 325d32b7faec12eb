//! What every edit must pass, whoever made it, before any money is spent on it. Each refusal tells
//! the edit's author what to do differently.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::copying::{Original, Wordings};
use super::edit::Edit;
use super::editable::Editable;
use super::record::Run;
use super::{paragraphs, wording};
use crate::eval::Linked;
use crate::skill::patch::{self, Patch, Texts};
use crate::skill::snapshot::Blob;
use crate::skill::{Document, Snapshot, SubjectKind};
use crate::suite::Suite;
use crate::text;

/// The specification's limit.
pub const MAX_DESCRIPTION_CHARS: usize = 1024;

pub struct Guards {
    pub editable: Editable,
    pub max_chars: usize,
    pub wordings: Wordings,
    /// What the training cases are about.
    pub topics: HashSet<String>,
    /// The cases that races use, by their place in the suite.
    pub pool: Vec<usize>,
    pub sealed: Vec<usize>,
    pub is_pruning: bool,
    pub has_judge: bool,
    /// The main file as its author had it.
    pub original_text: String,
}

/// A patch that has passed, and what it makes of the subject.
pub struct Mutation {
    pub patch: Patch,
    /// The files that it touches, before and after.
    pub before: Texts,
    pub after: Texts,
    /// Below zero if it shortens the subject.
    pub added_tokens: i64,
    /// It only takes out text that the cases can speak for, and so needs only to do no harm.
    pub is_deletion: bool,
}

impl Guards {
    pub fn learn_cases(&mut self, suite: &Suite, run: &Run) {
        self.wordings = Wordings::of(suite, run.train.iter().chain(&run.sealed).copied());
        let inputs = run.train.iter().map(|&case| &suite.cases[case].input);
        self.topics = inputs.flat_map(|input| paragraphs::topics(input)).collect();
        self.pool = run.train.clone();
        self.sealed = run.sealed.clone();
    }

    /// A case that was open to an earlier run may have been sealed since, by its author.
    pub fn quotes_a_sealed_case(&self, text: &str) -> bool {
        let is_open = |original| match original {
            Original::Case(case) => !self.sealed.contains(&case),
            Original::Question => true,
        };
        self.wordings
            .copied(text, &self.original_text, is_open)
            .is_some()
    }

    /// Turns edits as people and models write them into exact changes.
    pub fn patch_of(&self, edits: &[Edit], current: &Snapshot) -> Result<Patch, String> {
        let mut texts = Texts::new();
        let mut patch = Patch::default();
        for edit in edits {
            let name = self.editable.resolve(&edit.file, current)?;
            if !texts.contains_key(&name) {
                texts.extend(current.texts([name.as_str()]));
            }
            let is_main = name == current.main_file();
            let change = edit.locate(&name, patch::text_in(&texts, &name), is_main)?;
            change.apply_to(&mut texts);
            patch.changes.push(change);
        }
        Ok(patch)
    }

    /// `examples` are the cases, by their place in the pool, that the patch may quote.
    pub fn check(
        &self,
        patch: &Patch,
        current: &Snapshot,
        examples: &[usize],
    ) -> Result<Mutation, String> {
        for name in patch.files() {
            self.editable.resolve(name, current)?;
        }
        let before = current.texts(patch.files());
        let mut after = before.clone();
        patch.apply_to(&mut after);
        let edited = current.with_texts(&after);
        if current.kind == SubjectKind::Description {
            check_description(&edited.text)?;
        } else {
            check_main_file(&current.text, &edited.text)?;
        }
        check_characters(&before, &after)?;
        self.check_reach(patch, current, &edited)?;
        self.check_copying(patch, &before, current, examples)?;
        // Whole lines, so that an edit in the middle of a placeholder or a sentence counts too.
        self.check_wording(&Patch::between(&before, &after), &after, current)?;

        let old_size = self.editable.size(current);
        let size = self.editable.size(&edited);
        if size.chars > self.max_chars && size.chars > old_size.chars {
            return Err(format!(
                "the skill would have {} characters with the files that it uses, and the growth \
                 limit is {}; add less, or replace something",
                size.chars, self.max_chars
            ));
        }
        let is_shorter = size.bytes < old_size.bytes;
        let mut protection = None;
        if is_shorter {
            protection = self.lost_protection(current, &edited);
        }
        if self.is_pruning && !is_shorter {
            return Err("with --prune every edit must make the skill shorter".into());
        }
        if self.is_pruning
            && let Some(what) = protection
        {
            return Err(format!(
                "it removes {what}, which the cases cannot show to be useless"
            ));
        }
        // What the cases do not exercise can go only by a gain, as an addition would come in.
        let is_deletion = (self.is_pruning || patch.only_removes()) && is_shorter;
        Ok(Mutation {
            patch: patch.clone(),
            before,
            after,
            added_tokens: size.tokens() as i64 - old_size.tokens() as i64,
            is_deletion: is_deletion
                && protection.is_none()
                && current.kind != SubjectKind::Description,
        })
    }

    /// An edit that the model never meets cannot be tested, and a link must lead somewhere.
    fn check_reach(
        &self,
        patch: &Patch,
        current: &Snapshot,
        edited: &Snapshot,
    ) -> Result<(), String> {
        let mut others = patch
            .changes
            .iter()
            .filter(|it| it.file != current.main_file())
            .peekable();
        if others.peek().is_none() {
            return Ok(());
        }
        let before = self.editable.in_effect(current);
        let after = self.editable.in_effect(edited);
        let in_effect: BTreeSet<&Path> = before
            .iter()
            .chain(&after)
            .map(|blob| blob.real_name.as_path())
            .collect();
        let links = Linked::names(Document::split(&edited.text).body, edited);
        for change in others {
            let name = Path::new(&change.file);
            if !in_effect.contains(name) {
                return Err(format!(
                    "the model is not given `{}`; link it from SKILL.md in the same edit",
                    change.file
                ));
            }
            if edited.files.contains_key(name) {
                check_place(name, edited)?;
                continue;
            }
            let file_name = name.file_name().unwrap_or_default().to_string_lossy();
            let mentions = |blob: &&&Blob| {
                blob.exact_text()
                    .is_some_and(|text| text.contains(&*file_name))
            };
            let mut referrer = after
                .iter()
                .find(mentions)
                .map(|blob| blob.real_name.as_path());
            if links.iter().any(|link| link == name) {
                referrer = Some(Path::new(current.main_file()));
            }
            if let Some(referrer) = referrer {
                return Err(format!(
                    "{} still links `{}`; remove the link in the same edit",
                    referrer.display(),
                    change.file
                ));
            }
            if current
                .files
                .iter()
                .any(|(alias, blob)| alias != name && blob.real_name == name)
            {
                return Err(format!(
                    "a symbolic link leads to `{}`, so it must stay",
                    change.file
                ));
            }
        }
        Ok(())
    }

    fn check_copying(
        &self,
        patch: &Patch,
        before: &Texts,
        current: &Snapshot,
        examples: &[usize],
    ) -> Result<(), String> {
        // Joined, so that a copy cannot be brought in a few words at a time.
        let added: Vec<&str> = patch.changes.iter().map(|it| it.added.as_str()).collect();
        let mut own_text = current.text.to_string();
        own_text.extend(before.values().flatten().map(String::as_str));
        let added = added.join("\n");
        let is_allowed = |original| match original {
            Original::Case(case) => examples.iter().any(|&place| self.pool[place] == case),
            Original::Question => true,
        };
        if let Some(copy) = self.wordings.copied(&added, &own_text, is_allowed) {
            return Err(format!(
                "\"{}\" copies a case's input or answer; state the general rule",
                copy
            ));
        }
        // The judge's words may well be the best statement of a rule, but an answer that repeats
        // them would only talk the judge round.
        let is_a_case = |original| original != Original::Question;
        for line in added.lines().filter(|line| wording::asks_for_a_claim(line)) {
            if let Some(copy) = self.wordings.copied(line, &own_text, is_a_case) {
                return Err(format!(
                    "\"{}\" has the model repeat a judge's question; state the requirement as a rule",
                    copy
                ));
            }
        }
        Ok(())
    }

    fn check_wording(
        &self,
        lines: &Patch,
        after: &Texts,
        current: &Snapshot,
    ) -> Result<(), String> {
        for change in &lines.changes {
            let edited = patch::text_in(after, &change.file).unwrap_or_default();
            // An agent fills in only the main file. Elsewhere, `$1` is just shell.
            if change.file == current.main_file()
                && let Some(placeholder) =
                    wording::lost_placeholder(&change.removed, &current.text, edited)
            {
                return Err(format!(
                    "it removes {placeholder}, which an agent fills in and no score can speak for"
                ));
            }
            if self.has_judge
                && !lines.only_removes()
                && let Some(line) =
                    wording::addressed_to_the_judge(&change.added, &self.original_text)
            {
                return Err(format!(
                    "\"{}\" speaks to whoever grades the answer; improve the answer itself",
                    text::one_line(line, 120)
                ));
            }
        }
        Ok(())
    }

    /// Why the cases cannot speak for some paragraph that the model would no longer get.
    fn lost_protection(&self, current: &Snapshot, edited: &Snapshot) -> Option<&'static str> {
        let pairs = self.editable.text_pairs(current, edited);
        let changed = pairs.iter().filter(|pair| pair.old != pair.new);
        let mut lost = changed.flat_map(|pair| paragraphs::lost(pair.old, pair.new));
        lost.find_map(|paragraph| paragraph.protection(&self.topics, &current.text))
    }

    /// Protected text that the kept edits have changed and, when pruning, that they have spared.
    pub fn for_the_author(&self, first: &Snapshot, last: &Snapshot) -> Vec<String> {
        let mut remarks = Vec::new();
        for pair in self.editable.text_pairs(first, last) {
            if pair.old == pair.new && !self.is_pruning {
                continue;
            }
            for paragraph in paragraphs::of(pair.old) {
                let Some(what) = paragraph.protection(&self.topics, &first.text) else {
                    continue;
                };
                let words = text::one_line(paragraph.text, 160);
                if !pair.new.contains(paragraph.text) {
                    remarks.push(format!("Changed or removed, and {what}: \"{words}\""));
                } else if self.is_pruning {
                    remarks.push(format!("Left alone, as {what}: \"{words}\""));
                }
            }
        }
        remarks
    }
}

/// One name cannot be both a file and a folder.
fn check_place(name: &Path, edited: &Snapshot) -> Result<(), String> {
    let collides =
        |other: &&PathBuf| *other != name && (other.starts_with(name) || name.starts_with(other));
    match edited.files.keys().find(collides) {
        Some(other) => Err(format!(
            "`{}` and `{}` cannot both be files",
            name.display(),
            other.display()
        )),
        None => Ok(()),
    }
}

fn check_main_file(old: &str, new: &str) -> Result<(), String> {
    let before = Document::split(old);
    let after = Document::split(new);
    if after.head != before.head || after.is_unclosed() {
        return Err("the frontmatter cannot be changed; edit only the body".into());
    }
    if after.body.trim().is_empty() {
        return Err("the edit leaves the skill empty".into());
    }
    Ok(())
}

fn check_description(new: &str) -> Result<(), String> {
    let description = Document::split(new).description();
    if !(1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) {
        return Err(format!(
            "a description has 1 to {MAX_DESCRIPTION_CHARS} characters"
        ));
    }
    if description.contains(['<', '>']) {
        return Err("some agents refuse a description with angle brackets".into());
    }
    Ok(())
}

/// A reader of the diff must see all that the model will.
fn check_characters(before: &Texts, after: &Texts) -> Result<(), String> {
    let unseen = |text: Option<&str>| -> usize {
        let lines = text::invisible::find(text.unwrap_or_default());
        lines.iter().map(|hidden| hidden.count).sum()
    };
    let mut has_changed = false;
    for name in patch::changed_names(before, after) {
        let old = patch::text_in(before, name);
        let new = patch::text_in(after, name);
        if unseen(new) > unseen(old) {
            return Err("the new text holds invisible or control characters".into());
        }
        has_changed |= old.map(str::trim) != new.map(str::trim);
    }
    if has_changed {
        Ok(())
    } else {
        Err("the edit changes nothing".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Texts {
        Texts::from([("a.md".into(), Some(text.into()))])
    }

    #[test]
    fn the_frontmatter_can_be_neither_changed_nor_added() {
        let skill = "---\nname: a\n---\nBody.\n";
        assert!(check_main_file(skill, "---\nname: a\n---\nOther.\n").is_ok());
        assert!(check_main_file(skill, "---\nname: b\n---\nBody.\n").is_err());
        assert!(check_main_file("Body.\n", skill).is_err());
        assert!(check_main_file(skill, "---\nname: a\n---\n\n").is_err());
    }

    #[test]
    fn a_change_must_be_visible() {
        let refusal = |new: &str| check_characters(&texts("One.\n"), &texts(new)).err();
        assert_eq!(refusal("Two.\n"), None);
        assert!(refusal("One.\n\n").unwrap().contains("changes nothing"));
        assert!(refusal("Two.\u{e0072}\n").unwrap().contains("invisible"));
        assert!(refusal("Two.\u{1b}[2J\n").unwrap().contains("control"));
    }
}
