//! Which skills an `eval` is about. None that it should have tested drops out without a word.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::settings;
use crate::skill::find::folder_of;
use crate::skill::snapshot::Scope;
use crate::skill::tree::{Node, Tree, resolve};
use crate::skill::{Skill, Snapshot, find, is_by_product};
use crate::suite::Suite;
use crate::workspace::Disk;
use crate::workspace::past::{History, Past};

#[derive(Default)]
pub struct Selection {
    pub skills: Vec<Skill>,
    pub unusable: Vec<Unusable>,
    /// The names of the skills that have no suite, and had none.
    pub without_suite: Vec<String>,
    /// The suite that was named for them all.
    suite: Option<PathBuf>,
}

/// A skill that cannot be tested.
pub struct Unusable {
    pub name: String,
    pub error: anyhow::Error,
}

impl Unusable {
    fn at(folder: &Path, error: anyhow::Error) -> Self {
        let folder = std::path::absolute(folder).unwrap_or_default();
        Self {
            name: folder.file_name().unwrap_or_default().display().to_string(),
            error,
        }
    }
}

/// The skills under `roots`; with `changed_since`, only those that a change there can affect.
pub fn select(
    roots: &[PathBuf],
    suite: Option<&Path>,
    changed_since: Option<&Past>,
    against: Option<&Past>,
) -> Result<Selection> {
    let pasts: Vec<&Past> = against.into_iter().chain(changed_since).collect();
    let mut selection = Selection {
        suite: suite.map(Path::to_owned),
        ..Selection::default()
    };
    let mut seen = HashSet::new();
    for root in roots {
        let mut files = find::named(std::slice::from_ref(root))?;
        let has_suites = files
            .iter()
            .any(|file| Suite::is_intended_in(folder_of(file)));
        files.retain(|file| !seen.contains(&find::identity(file)));
        for past in &pasts {
            let history = past.of(root)?;
            if root.is_dir() && find::skill_file(root).is_none() {
                add_moved(&history, root, &mut files, &mut selection)?;
            }
        }
        for file in files {
            let folder = folder_of(&file);
            seen.insert(find::identity(&file));
            if let Err(error) = selection.consider(&file, has_suites, changed_since, &pasts) {
                selection.unusable.push(Unusable::at(folder, error));
            }
        }
    }
    Ok(selection)
}

impl Selection {
    /// With `has_suites`, some skill beside this one has a suite, so having none is no mistake.
    fn consider(
        &mut self,
        file: &Path,
        has_suites: bool,
        changed_since: Option<&Past>,
        pasts: &[&Past],
    ) -> Result<()> {
        if let Some(past) = changed_since
            && !has_changed(&*past.of(folder_of(file))?, file, self.suite.as_deref())?
        {
            return Ok(());
        }
        let skill = Skill::read(file)?;
        if self.suite.is_some() || Suite::is_intended_in(&skill.dir) {
            self.skills
                .push(Skill::load(file)?.with_suite(self.suite.as_deref()));
            return Ok(());
        }
        for past in pasts {
            ensure_it_had_no_suite(&*past.of(&skill.named_dir)?, &skill)?;
        }
        if has_suites {
            self.without_suite.push(skill.name);
            Ok(())
        } else {
            Suite::of(&skill).map(drop)
        }
    }
}

fn ensure_it_had_no_suite(history: &History, skill: &Skill) -> Result<()> {
    // A skill that git does not see has no past in which it could have had one.
    if !history.sees(&skill.file) {
        return Ok(());
    }
    let Some(earlier) = history.earlier(skill)? else {
        return Ok(());
    };
    match Suite::locate_in(&history.revision, &earlier.dir)? {
        Some(suite) => Err(anyhow!(
            "its suite is gone, so the change cannot be tested: at {} it had {}",
            history.revision.name,
            suite.strip_prefix(&earlier.dir).unwrap_or(&suite).display()
        )),
        None => Ok(()),
    }
}

/// Whether anything changed that decides the skill's score: its folder, the links that lead to it,
/// what it refers to elsewhere, its suite's files or its settings.
fn has_changed(history: &History, file: &Path, suite: Option<&Path>) -> Result<bool> {
    let file = std::path::absolute(file)?;
    let disk = Disk::around(&file);
    let real_folder = resolve(&disk, folder_of(&file))?.real;
    let real_file = resolve(&disk, &file)?;
    if !history.sees(&real_file.real) {
        return Ok(true);
    }
    let mut watched = BTreeSet::from([real_file.real]);
    if file.file_name().is_some_and(find::is_skill_name) {
        watched.insert(real_folder);
    } else {
        // An instruction file's folder is a whole project.
        watched.insert(real_folder.join("evals"));
    }
    watched.extend(real_file.links);
    if any_changed(history, &watched)? {
        return Ok(true);
    }
    // What is wrong with a skill that has not changed is not this change's business.
    let Ok(skill) = Skill::read(&file) else {
        return Ok(false);
    };
    let skill = skill.with_suite(suite);
    let mut watched = BTreeSet::new();
    if let Ok(suite) = Suite::of(&skill) {
        watched.extend(suite.files_for_the_model().cloned());
        watched.extend(suite.sources);
    }
    if suite.is_some() || Suite::is_intended_in(&skill.dir) {
        watched.extend(settings_files(&skill)?);
    }
    let disk = Disk::around(&skill.file);
    if let Ok(snapshot) = Snapshot::take(&disk, &skill, Scope::Linkable, &BTreeSet::new()) {
        watched.extend(snapshot.watched);
    }
    any_changed(history, &watched)
}

fn any_changed(history: &History, paths: &BTreeSet<PathBuf>) -> Result<bool> {
    for path in paths {
        for change in history.changes_at(path)? {
            let name = change.file_name().unwrap_or_default().to_string_lossy();
            if !is_by_product(&name) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The settings file that applies, and each nearer place from which one may have been deleted.
fn settings_files(skill: &Skill) -> Result<Vec<PathBuf>> {
    let in_force = settings::project_file(&[&skill.dir, &skill.named_dir])?;
    let mut files = Vec::new();
    for folder in skill.dir.ancestors() {
        let file = folder.join(settings::FILE);
        if Some(&file) == in_force.as_ref() {
            break;
        }
        files.push(file);
    }
    files.extend(in_force);
    Ok(files)
}

/// Adds what a walk of today's `root` misses. It finds each skill once, so not through a link that
/// now leads to another skill than it did; and it finds none in a submodule that is not checked out.
fn add_moved(
    history: &History,
    root: &Path,
    files: &mut Vec<PathBuf>,
    selection: &mut Selection,
) -> Result<()> {
    let revision = &history.revision;
    let root = root.canonicalize()?;
    let disk = Disk::around(&root);
    for path in history.changes_at(&root)? {
        let today = disk.node(&path)?;
        let folder = folder_of(&path);
        let is_main_file = path.file_name().is_some_and(find::is_skill_name);
        if is_main_file && find::skill_file(folder).is_none() && Suite::is_intended_in(folder) {
            let error = anyhow!(
                "its SKILL.md is gone, but its suite is still there; remove both, or neither"
            );
            selection.unusable.push(Unusable::at(folder, error));
        }
        let is_empty = today == Some(Node::Folder) && disk.names(&path)?.is_empty();
        if is_empty && revision.submodule_commit(&path).is_some() {
            let error = anyhow!(
                "the submodule {} changed but is not checked out; run `git submodule update --init`",
                path.display()
            );
            selection.unusable.push(Unusable::at(&path, error));
        }
        if !matches!(today, Some(Node::Link(_)))
            || !path.is_dir()
            || revision.node(&path)?.is_none()
        {
            continue;
        }
        let known: HashSet<PathBuf> = files.iter().flat_map(std::path::absolute).collect();
        let behind = find::named(&[path]).unwrap_or_default();
        files.extend(behind.into_iter().filter(|file| !known.contains(file)));
    }
    Ok(())
}
