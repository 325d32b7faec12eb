//! Works out what a run's edits make of the user's files as they are now, and writes that.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::record::Rewrite;
use crate::file_io;
use crate::skill::patch::{self, Texts};
use crate::skill::{Document, Skill, SubjectKind};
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
            (Some(base), Some(ours), Some(theirs)) => match merged(skill.kind, base, ours, theirs)?
            {
                Some(merged) => Some(merged),
                None => return Ok(conflict),
            },
            (base, ours, theirs) if is_same(base, ours) => theirs.map(str::to_owned),
            _ => return Ok(conflict),
        };
        if new != old {
            let name = name.to_owned();
            rewrites.push(Rewrite { name, old, new });
        }
    }
    if removes_a_linked_file(skill, &rewrites) {
        return Ok(Landing::Conflict(skill.main_file().to_owned()));
    }
    Ok(Landing::Clean(rewrites))
}

/// `None` for a conflict.
fn merged(kind: SubjectKind, base: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    if kind == SubjectKind::Description {
        return Ok(with_description(base, ours, theirs));
    }
    // The user may have taken the edits by hand, and a merge would then add some of them twice.
    let has_lines = has_lines_of(base, ours, theirs);
    if has_lines && are_in_place(base, ours, theirs) {
        return Ok(Some(ours.to_owned()));
    }
    let merged = three_way(base, ours, theirs)?;
    Ok(merged.or_else(|| has_lines.then(|| ours.to_owned())))
}

/// By field, since a merge by lines would conflict with a change to the next one.
fn with_description(base: &str, ours: &str, theirs: &str) -> Option<String> {
    let [old, present, new] = [base, ours, theirs].map(|text| Document::split(text).description());
    if present == new {
        return Some(ours.to_owned());
    }
    (present == old).then(|| Document::split(ours).with_field("description", &new))
}

/// The user may have linked a file since the run removed it.
fn removes_a_linked_file(skill: &Skill, rewrites: &[Rewrite]) -> bool {
    let main = rewrites.iter().find(|it| it.name == skill.main_file());
    let text = main.and_then(|it| it.new.as_deref()).unwrap_or(&skill.text);
    rewrites
        .iter()
        .any(|it| it.new.is_none() && text.contains(&it.name))
}

/// Whether the files show the run's edits anywhere, in their places or not.
pub fn shows_edits(skill: &Skill, base: &Texts, tip: &Texts) -> bool {
    patch::changed_names(base, tip).into_iter().all(|name| {
        let ours = read(skill, name).ok().flatten().unwrap_or_default();
        let [base, theirs] =
            [base, tip].map(|texts| patch::text_in(texts, name).unwrap_or_default());
        has_lines_of(base, &ours, theirs)
    })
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
fn has_lines_of(base: &str, ours: &str, theirs: &str) -> bool {
    let [before, now, after] =
        [base, ours, theirs].map(|text| text.lines().collect::<HashSet<&str>>());
    let mut changed = before.symmetric_difference(&after);
    // Equal sets mean that the run only moved or repeated lines.
    before != after && changed.all(|line| now.contains(line) == after.contains(line))
}

/// Whether each added line has, in `ours`, one of the neighbours that the run gave it.
fn are_in_place(base: &str, ours: &str, theirs: &str) -> bool {
    let old: HashSet<&str> = base.lines().collect();
    let [ours, theirs] = [ours, theirs].map(|text| {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        [""].into_iter()
            .chain(lines)
            .chain([""])
            .collect::<Vec<&str>>()
    });
    let pairs: HashSet<&[&str]> = ours.windows(2).collect();
    let mut added = theirs.windows(3).filter(|around| !old.contains(around[1]));
    added.all(|around| pairs.contains(&around[..2]) || pairs.contains(&around[1..]))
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
    fn the_same_line_elsewhere_is_not_the_edit() {
        let merge = |ours| {
            merged(
                SubjectKind::Skill,
                "a\nb\nc\nd\n",
                ours,
                "a\nNEW\nb\nc\nd\n",
            )
            .unwrap()
            .unwrap()
        };
        assert_eq!(
            merge("a\nb\nc\nd\nNever:\nNEW\n"),
            "a\nNEW\nb\nc\nd\nNever:\nNEW\n"
        );
        assert_eq!(merge("a\nNEW\nmine\nb\nc\nd\n"), "a\nNEW\nmine\nb\nc\nd\n");
    }

    #[test]
    fn a_description_conflicts_only_with_another_description() {
        let skill = |description, version| {
            format!("---\ndescription: {description}\nversion: {version}\n---\n")
        };
        let merge = |ours: String| with_description(&skill("Old", 1), &ours, &skill("New", 1));
        let merged = merge(skill("Old", 2)).unwrap();
        assert_eq!(Document::split(&merged).description(), "New");
        assert!(merged.contains("version: 2"));
        assert_eq!(merge(skill("Mine", 1)), None);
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
