//! The one walker that finds skills for every command.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Where `curate` puts skills away.
pub const ARCHIVE_DIR: &str = "_archived";
const NEVER_ENTERED: [&str; 3] = [".git", "node_modules", ARCHIVE_DIR];
pub const SKILL_FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const MOST_DEPTH: usize = 64;

/// The skill file in `dir`, in any letter case.
pub fn skill_file(dir: &Path) -> Option<PathBuf> {
    SKILL_FILES
        .iter()
        .map(|name| dir.join(name))
        .find(|file| file.is_file())
}

/// The skills that `paths` name. A skill's own folder means that skill alone, whatever is nested in it.
pub fn named(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    gather(paths, |dir| {
        skill_file(dir).map_or_else(|| below(dir), |file| Ok(vec![file]))
    })
}

/// Every skill in or under `paths`, nested ones too.
pub fn all(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    gather(paths, below)
}

fn gather(
    paths: &[PathBuf],
    in_folder: impl Fn(&Path) -> Result<Vec<PathBuf>>,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        ensure!(
            path.exists(),
            "{} does not exist; name a skill's folder, its SKILL.md, or a folder of skills",
            path.display()
        );
        let is_markdown = path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
        ensure!(
            path.is_dir() || is_markdown,
            "{} is no skill; name a skill's folder or its SKILL.md",
            path.display()
        );
        let found = if path.is_dir() {
            in_folder(path)?
        } else {
            vec![path.clone()]
        };
        ensure!(
            !found.is_empty(),
            "there is no SKILL.md in or under {}; name a skill's folder",
            path.display()
        );
        files.extend(found);
    }
    let mut seen = HashSet::new();
    files.retain(|file| {
        seen.insert(
            Path::new(".")
                .join(file)
                .with_file_name("")
                .canonicalize()
                .ok(),
        )
    });
    Ok(files)
}

/// Real folders are walked before linked ones, so a skill that can be reached both ways gets its own path.
pub fn below(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    let mut queue = VecDeque::from([(root.to_owned(), root.canonicalize()?, 0)]);
    while let Some((dir, real, depth)) = queue.pop_front() {
        ensure!(
            depth <= MOST_DEPTH,
            "{} is nested more than {MOST_DEPTH} folders deep",
            dir.display()
        );
        let Some(entries) = seen
            .insert(real.clone())
            .then(|| fs::read_dir(&dir).ok())
            .flatten()
        else {
            continue;
        };
        let entries: Vec<_> = entries.flatten().collect();
        let has_skill = entries
            .iter()
            .any(|entry| entry.file_name().eq_ignore_ascii_case("skill.md"));
        files.extend(has_skill.then(|| skill_file(&dir)).flatten());
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            // A skill's evals may hold other skills as test data.
            if NEVER_ENTERED.iter().any(|never| name == *never) || has_skill && name == "evals" {
                continue;
            }
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => queue.push_front((path, real.join(name), depth + 1)),
                // A link to a folder above would lead out of the library, into everything beside it.
                Ok(kind) if kind.is_symlink() => {
                    let target = path
                        .canonicalize()
                        .ok()
                        .filter(|target| target.is_dir() && !real.starts_with(target));
                    queue.extend(target.map(|target| (path, target, depth + 1)));
                }
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}
