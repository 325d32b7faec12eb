//! Works out what a run's edits make of the user's files as they are now, and writes that.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::record::Rewrite;
use crate::file_io;
use crate::skill::Skill;
use crate::skill::patch::{self, Texts};
use crate::workspace::Checkout;
use crate::workspace::merge::three_way;

pub const CHANGELOG: &str = "CHANGELOG.md";

pub enum Landing {
    /// Empty if the files have the edits already.
    Clean(Vec<Rewrite>),
    /// In the file of this name.
    Conflict(String),
}

/// A three-way merge of each file that differs between `base` and `tip`. It writes nothing.
pub fn plan(skill: &Skill, base: &Texts, tip: &Texts) -> Result<Landing> {
    let mut rewrites = Vec::new();
    for name in patch::changed_names(base, tip) {
        let conflict = Landing::Conflict(name.to_owned());
        if name != skill.main_file() && is_behind_link(skill, name) {
            return Ok(conflict);
        }
        let Ok(old) = read(skill, name) else {
            return Ok(conflict);
        };
        let new = match (
            patch::text_in(base, name),
            old.as_deref(),
            patch::text_in(tip, name),
        ) {
            (_, ours, theirs) if is_same(ours, theirs) => continue,
            (Some(base), Some(ours), Some(theirs)) if holds_edits(base, ours, theirs) => continue,
            (Some(base), Some(ours), Some(theirs)) => match three_way(base, ours, theirs)? {
                Some(merged) => Some(merged),
                None => return Ok(conflict),
            },
            (base, ours, theirs) if is_same(base, ours) => theirs.map(str::to_owned),
            _ => return Ok(conflict),
        };
        let name = name.to_owned();
        rewrites.push(Rewrite { name, old, new });
    }
    Ok(Landing::Clean(rewrites))
}

/// An edit names a real file, so a link on the way is new, and may lead anywhere.
fn is_behind_link(skill: &Skill, name: &str) -> bool {
    let path = skill.path_of(name);
    let mut way = path.ancestors().take_while(|it| *it != skill.dir);
    way.any(|it| it.is_symlink())
}

/// `None` if there is no such file.
fn read(skill: &Skill, name: &str) -> std::io::Result<Option<String>> {
    match fs::read_to_string(skill.path_of(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn is_same(first: Option<&str>, second: Option<&str>) -> bool {
    let plain = |text: Option<&str>| text.map(|text| text.replace("\r\n", "\n"));
    plain(first) == plain(second)
}

/// Whether `ours` has every line that the run added, and none that it removed.
fn holds_edits(base: &str, ours: &str, theirs: &str) -> bool {
    let [before, now, after] =
        [base, ours, theirs].map(|text| text.lines().collect::<HashSet<&str>>());
    let mut changed = before.symmetric_difference(&after);
    // Equal sets mean that the run only moved or repeated lines.
    before != after && changed.all(|line| now.contains(line) == after.contains(line))
}

/// Whether a merge was begun, and nothing else has touched its files since.
pub fn is_under_way(skill: &Skill, rewrites: &[Rewrite]) -> bool {
    let is_untouched =
        |it: &Rewrite| read(skill, &it.name).is_ok_and(|now| now == it.old || now == it.new);
    !rewrites.is_empty() && rewrites.iter().all(is_untouched)
}

/// Writes the files, and commits them together if none had changes of the user's.
pub fn write(skill: &Skill, rewrites: &[Rewrite], message: &str) -> Result<Option<String>> {
    let checkout = Checkout::of(skill)?;
    let is_clean = |it: &&Rewrite| {
        let checkout = checkout.as_ref();
        checkout.is_some_and(|checkout| {
            checkout
                .is_clean(&it.name, it.old.as_deref())
                .unwrap_or(false)
        })
    };
    let (clean, changed): (Vec<&Rewrite>, Vec<&Rewrite>) = rewrites.iter().partition(is_clean);
    for (done, rewrite) in rewrites.iter().enumerate() {
        if let Err(error) = put(skill, &rewrite.name, rewrite.new.as_deref()) {
            for earlier in &rewrites[..done] {
                put(skill, &earlier.name, earlier.old.as_deref())?;
            }
            return Err(error);
        }
    }
    // The edits stand without their line in the changelog, but not without each other.
    let Some(checkout) = checkout.filter(|_| changed.iter().all(|it| it.name == CHANGELOG)) else {
        return Ok(None);
    };
    let texts = clean
        .iter()
        .map(|it| (it.name.clone(), it.new.clone()))
        .collect();
    let commit = checkout.commit_to_head(&texts, message).with_context(|| {
        let place = skill.path().display();
        format!("{place} holds the merged text, but could not be committed; commit it yourself")
    })?;
    Ok(Some(commit))
}

fn put(skill: &Skill, name: &str, text: Option<&str>) -> Result<()> {
    let path = skill.path_of(name);
    match text {
        Some(text) if path.exists() => file_io::replace_file(&path, text.as_bytes()),
        Some(text) => file_io::write_file(&path, text),
        None if path.exists() => {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What becomes of a reference that was `base`, is `ours` on disk, and `theirs` in the run.
    fn landed(
        base: Option<&str>,
        ours: Option<&str>,
        theirs: Option<&str>,
    ) -> Result<Option<String>, String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("SKILL.md"), "Body.").unwrap();
        let skill = Skill::read(&folder.path().join("SKILL.md")).unwrap();
        put(&skill, "refs/a.md", ours).unwrap();
        let texts = |text: Option<&str>| Texts::from([("refs/a.md".into(), text.map(Into::into))]);
        match plan(&skill, &texts(base), &texts(theirs)).unwrap() {
            Landing::Conflict(name) => Err(name),
            Landing::Clean(rewrites) => {
                write(&skill, &rewrites, "").unwrap();
                Ok(read(&skill, "refs/a.md").unwrap())
            }
        }
    }

    #[test]
    fn a_file_is_created_or_removed_only_where_the_user_has_left_it_alone() {
        assert_eq!(landed(None, None, Some("new")), Ok(Some("new".into())));
        assert_eq!(landed(Some("old"), Some("old"), None), Ok(None));
        assert!(landed(None, Some("mine"), Some("new")).is_err());
        assert!(landed(Some("old"), Some("mine"), None).is_err());
        assert!(landed(Some("old"), None, Some("new")).is_err());
    }
}
