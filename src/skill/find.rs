//! The one walker that finds skills for every command.
//!
//! What may be a skill but cannot be read (a dead link, a closed folder) is listed like any other
//! skill file. Reading it then fails, so no command passes over it in silence.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

/// Where `curate` puts skills away.
pub const ARCHIVE_DIR: &str = "_archived";
/// The usual spellings, the preferred one first.
pub const SKILL_FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
/// `.hub` holds the downloads that Hermes has put in quarantine.
const NEVER_ENTERED: [&str; 4] = [".git", "node_modules", ".hub", ARCHIVE_DIR];
/// How the names of other tools' archives end: Hermes has `.archive`, `.curator_backups` and
/// `.restore-backups`, and Claude Code has `.trash`.
const ARCHIVE_WORDS: [&str; 8] = [
    "archive",
    "archived",
    "archives",
    "backup",
    "backups",
    "trash",
    "quarantine",
    "disabled",
];
const MAX_DEPTH: usize = 64;

/// The skill file in `dir`, in any letter case. It may be one that cannot be read.
pub fn skill_file(dir: &Path) -> Option<PathBuf> {
    for name in SKILL_FILES {
        let file = dir.join(name);
        match file.symlink_metadata() {
            Ok(metadata) if !metadata.is_dir() => return Some(file),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Some(file),
            _ => {}
        }
    }
    let entries = entries_of(dir).ok()?;
    entries
        .iter()
        .find(|it| is_skill_file(it))
        .map(DirEntry::path)
}

/// Fails, with the cause, if a dead link or a closed folder is in the way of a skill file.
pub(super) fn ensure_reachable(file: &Path) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    let dir = folder_of(file);
    ensure_no_dead_link(file)?;
    ensure_no_dead_link(dir)?;
    for attempt in [fs::read_dir(dir).map(drop), fs::metadata(file).map(drop)] {
        if let Err(error) = attempt
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        {
            bail!(
                "cannot read the folder {}, which may hold a skill: {error}",
                dir.display()
            );
        }
    }
    Ok(())
}

/// Whether the walker stays out of `dir`: it holds no skills in use, only copies or retired ones.
pub fn is_passed_over(dir: &Path) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    if NEVER_ENTERED.contains(&name.as_ref()) {
        return true;
    }
    let last_word = name.rsplit(['.', '_', '-']).next().unwrap_or_default();
    let is_named_as_archive =
        name.starts_with(['.', '_']) && ARCHIVE_WORDS.contains(&last_word.to_lowercase().as_str());
    // A skill may well be called `_db-backup`.
    is_named_as_archive && !SKILL_FILES.iter().any(|file| dir.join(file).is_file())
}

/// The skills that `paths` name. A skill's own folder means that skill alone, whatever is in it.
/// A Markdown file of another name is an instruction file.
pub fn named(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    gather(paths, |dir| match skill_file(dir) {
        Some(file) => Ok(vec![file]),
        None => below(dir),
    })
}

/// Every skill in or under `paths`, nested ones too.
pub fn all(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for path in paths {
        ensure!(
            !is_instruction_file(path),
            "{} is no skill, since it is not named SKILL.md; name a skill's folder or its SKILL.md",
            path.display()
        );
    }
    gather(paths, below)
}

fn gather(
    paths: &[PathBuf],
    in_folder: impl Fn(&Path) -> Result<Vec<PathBuf>>,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let found = if path.is_dir() {
            in_folder(path)?
        } else {
            ensure_skill_file(path)?;
            vec![path.clone()]
        };
        ensure!(
            !found.is_empty(),
            "there is no SKILL.md in or under {}; name a skill's folder",
            path.display()
        );
        for file in found {
            if seen.insert(identity(&file)) {
                files.push(file);
            }
        }
    }
    Ok(files)
}

/// The same for every path to one subject. A skill is known by its folder.
pub fn identity(file: &Path) -> PathBuf {
    let dir = folder_of(file);
    let real_dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    match file.file_name() {
        Some(name) if !is_skill_name(name) => real_dir.join(name),
        _ => real_dir,
    }
}

fn is_instruction_file(path: &Path) -> bool {
    let is_markdown = path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("md"));
    is_markdown && path.is_file() && !path.file_name().is_some_and(is_skill_name)
}

fn ensure_skill_file(path: &Path) -> Result<()> {
    let has_skill_name = path.file_name().is_some_and(is_skill_name);
    if has_skill_name && ensure_reachable(path).is_err() {
        // This is the skill's own error, which shows when it is read.
        return Ok(());
    }
    ensure_no_dead_link(path)?;
    ensure!(
        path.exists(),
        "{} does not exist; name a skill's folder, its SKILL.md, or a folder of skills",
        path.display()
    );
    ensure!(
        has_skill_name || is_instruction_file(path),
        "{} is no skill; name a skill's folder, its SKILL.md, or a Markdown file of instructions",
        path.display()
    );
    Ok(())
}

/// Every skill file in or under `root`, in the order of their paths.
pub fn below(root: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = Walk::default();
    walk.queue.push_back(Folder {
        path: root.to_owned(),
        real: root.canonicalize()?,
        depth: 0,
        is_in_skill: false,
    });
    while let Some(folder) = walk.queue.pop_front() {
        ensure!(
            folder.depth <= MAX_DEPTH,
            "{} is nested more than {MAX_DEPTH} folders deep",
            folder.path.display()
        );
        if walk.seen.insert(folder.real.clone()) {
            walk.visit(&folder);
        }
    }
    Ok(walk.finish())
}

struct Folder {
    path: PathBuf,
    /// With links resolved.
    real: PathBuf,
    depth: usize,
    is_in_skill: bool,
}

#[derive(Default)]
struct Walk {
    /// Real folders come before linked ones, so a skill with both paths is listed by its own.
    queue: VecDeque<Folder>,
    seen: HashSet<PathBuf>,
    files: Vec<PathBuf>,
    /// Outside any skill, and named as a folder would be.
    dead_links: Vec<PathBuf>,
}

impl Walk {
    fn visit(&mut self, folder: &Folder) {
        let Ok(entries) = entries_of(&folder.path) else {
            self.files.push(folder.path.join(SKILL_FILES[0]));
            return;
        };
        let is_skill = entries.iter().any(is_skill_file);
        if is_skill {
            self.files.extend(skill_file(&folder.path));
        }
        // A library may have a SKILL.md at its top and still be a library.
        let is_in_skill = folder.is_in_skill || (is_skill && folder.depth > 0);
        for entry in entries {
            let path = entry.path();
            let is_plain_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            // A skill's evals may hold other skills as test data.
            let is_evals = is_skill && entry.file_name() == "evals";
            if is_plain_file || is_evals || is_skill_file(&entry) || is_passed_over(&path) {
                continue;
            }
            let mut child = Folder {
                real: folder.real.join(entry.file_name()),
                path,
                depth: folder.depth + 1,
                is_in_skill,
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.queue.push_front(child);
            } else if let Ok(target) = child.path.canonicalize() {
                // A link to a folder above would lead out of the library, into all beside it.
                if target.is_dir() && !folder.real.starts_with(&target) {
                    child.real = target;
                    self.queue.push_back(child);
                }
            } else if !is_in_skill && is_named_like_a_skill(&child.path) {
                self.dead_links.push(child.path);
            }
        }
    }

    /// A dead link is taken for a lost skill where skills are kept: beside others, or in `skills`.
    fn finish(self) -> Vec<PathBuf> {
        let shelves: HashSet<&Path> = self
            .files
            .iter()
            .filter_map(|file| file.parent()?.parent())
            .collect();
        let mut files = self.files.clone();
        for link in &self.dead_links {
            let shelf = folder_of(link);
            if shelves.contains(shelf) || shelf.ends_with("skills") || link.ends_with("skills") {
                files.push(link.join(SKILL_FILES[0]));
            }
        }
        files.sort();
        files
    }
}

fn entries_of(dir: &Path) -> io::Result<Vec<DirEntry>> {
    fs::read_dir(dir)?.collect()
}

pub fn folder_of(file: &Path) -> &Path {
    match file.parent() {
        Some(dir) if !dir.as_os_str().is_empty() => dir,
        _ => Path::new("."),
    }
}

pub fn is_skill_name(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(SKILL_FILES[0])
}

fn is_skill_file(entry: &DirEntry) -> bool {
    is_skill_name(&entry.file_name()) && !entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// `pdf` and `pdf-1.2` are, but `notes.md` and `.env` are not.
fn is_named_like_a_skill(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.rsplit_once('.') {
        Some((_, ending)) => !ending.starts_with(char::is_alphabetic),
        None => true,
    }
}

fn ensure_no_dead_link(path: &Path) -> Result<()> {
    if let Ok(target) = fs::read_link(path)
        && let Err(error) = fs::metadata(path)
    {
        bail!(
            "{} is a dead link to {}: {error}; mend the link or remove it",
            path.display(),
            target.display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::file_io;

    fn library(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files {
            file_io::write_file(&root.path().join(file), "Body").unwrap();
        }
        root
    }

    fn folders_below(root: &Path) -> Vec<String> {
        let mut names = Vec::new();
        for file in below(root).unwrap() {
            let dir = folder_of(&file).strip_prefix(root).unwrap();
            names.push(dir.display().to_string());
        }
        names
    }

    #[test]
    fn archives_are_entered_only_when_named() {
        let root = library(&[
            ".archive/a/SKILL.md",
            ".curator_backups/1/b/SKILL.md",
            ".hub/quarantine/c/SKILL.md",
            "group/.trash/d/SKILL.md",
            "_db-backup/SKILL.md",
            "backup/live/sKiLL.md",
        ]);
        assert_eq!(folders_below(root.path()), ["_db-backup", "backup/live"]);
        assert_eq!(folders_below(&root.path().join(".archive")), ["a"]);
    }

    #[test]
    fn dead_links_to_skills_are_listed_each_with_its_cause() {
        let root = library(&["good/SKILL.md", "lost-file/notes.md", "docs/a.md"]);
        for link in ["lost-file/SKILL.md", "lost-one", "lost-two"] {
            symlink("gone", root.path().join(link)).unwrap();
        }
        for no_skill in ["notes.md", "good/data", "docs/latest"] {
            symlink("gone", root.path().join(no_skill)).unwrap();
        }
        assert_eq!(
            folders_below(root.path()),
            ["good", "lost-file", "lost-one", "lost-two"]
        );
        let files = below(root.path()).unwrap();
        assert_eq!(named(&files).unwrap(), files);
        for file in &files[1..] {
            let cause = ensure_reachable(file).unwrap_err().to_string();
            assert!(cause.contains("is a dead link to gone"), "{cause}");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_listed_is_not_dropped() {
        // Permissions do not bind root, so a folder that has vanished stands in for a closed one.
        let root = library(&[]);
        let path = root.path().join("closed");
        let mut walk = Walk::default();
        walk.visit(&Folder {
            path: path.clone(),
            real: path.clone(),
            depth: 1,
            is_in_skill: false,
        });
        assert_eq!(walk.finish(), [path.join("SKILL.md")]);
    }

    #[test]
    fn a_file_of_another_name_is_a_subject_but_no_skill() {
        let root = library(&["a/skill.MD", "a/system.md"]);
        assert!(named(&[root.path().join("a/skill.MD")]).is_ok());
        assert!(named(&[root.path().join("a/system.md")]).is_ok());
        let error = all(&[root.path().join("a/system.md")]).unwrap_err();
        assert!(error.to_string().contains("not named SKILL.md"));
    }
}
