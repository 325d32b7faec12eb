//! A skill's files at one moment, from the disk or from a git revision. A command measures this
//! copy, so nothing that happens in the checkout afterwards can change its results.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::listing::{self, Entry, Listing, Withheld};
use super::own_output::is_own_output;
use super::patch::{Patch, Texts};
use super::references::Index;
use super::tree::{Node, Tree, resolve};
use super::{Document, Skill, SubjectKind};
use crate::file_io;
use crate::file_io::MEGABYTE;
use crate::hash;

pub const MAX_FOLDER_MB: u64 = 200;
/// A larger file is data, and is not searched for references.
const MAX_SEARCHED_BYTES: usize = 4 << 20;
/// No larger file fits in a chat model's prompt, even as UTF-16.
const MAX_LINKABLE_BYTES: u64 = 128 * 1024;
const MAX_UNREFERRED_BYTES: u64 = 32 * MEGABYTE;
/// Of one folder that is referred to but withheld.
const MAX_WITHHELD_FILES: usize = 1000;

/// How much of the folder is needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// What the text refers to, and the small files that an edit could link: for a chat model.
    Linkable,
    /// For a program, which may open any of it.
    Whole,
}

#[derive(Clone)]
pub struct Blob {
    pub bytes: Rc<[u8]>,
    pub is_executable: bool,
    /// Of its name and its bytes.
    pub digest: String,
    /// Its name with links resolved.
    pub real_name: PathBuf,
    /// How many characters it has, if it is UTF-8 text.
    pub chars: Option<usize>,
}

pub type Files = BTreeMap<PathBuf, Blob>;

/// A file that the skill refers to, directly or through its other files.
#[derive(Clone, PartialEq)]
pub struct Referred {
    pub real: PathBuf,
    pub withheld: Option<Withheld>,
    /// Changes when the file does. `None` if it is private, and was not read.
    pub fingerprint: Option<String>,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub kind: SubjectKind,
    pub name: String,
    /// Its main file: `SKILL.md`, or the instruction file.
    pub text: Rc<str>,
    /// The other files that a model may be given.
    pub files: Files,
    pub referred: BTreeMap<PathBuf, Referred>,
    /// The paths, in or outside its folder, at which a change may change what it refers to.
    pub watched: BTreeSet<PathBuf>,
}

impl Blob {
    pub fn new(name: &Path, bytes: Vec<u8>, is_executable: bool) -> Self {
        let text = str::from_utf8(&bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        Self {
            chars: text.map(|text| text.chars().count()),
            digest: hash::hex([name.as_os_str().as_encoded_bytes(), &bytes]),
            bytes: bytes.into(),
            is_executable,
            real_name: name.to_owned(),
        }
    }

    pub fn read(tree: &dyn Tree, name: &Path, entry: &Entry) -> Result<Self> {
        let is_executable = matches!(
            entry.node,
            Node::File {
                is_executable: true
            }
        );
        Ok(Self::new(name, tree.read(&entry.real)?, is_executable))
    }

    /// The digest, and whether the file can be run.
    pub fn fingerprint(&self) -> String {
        let mode = if self.is_executable { "x" } else { "" };
        format!("{}{mode}", self.digest)
    }

    /// Its text, with every line ending in `\n`, if it is UTF-8 or marked UTF-16.
    pub fn text(&self) -> Option<String> {
        file_io::decode(&self.bytes).ok()
    }

    /// Its text byte for byte, which is what a patch applies to.
    pub fn exact_text(&self) -> Option<&str> {
        self.chars.and(str::from_utf8(&self.bytes).ok())
    }

    /// The text in which to look for references, if it is text.
    pub fn searchable_text(&self) -> Option<&str> {
        if self.bytes.len() > MAX_SEARCHED_BYTES {
            return None;
        }
        str::from_utf8(&self.bytes).ok()
    }

    pub fn write_to(&self, path: &Path) -> Result<()> {
        file_io::write_file(path, &self.bytes)?;
        if self.is_executable {
            fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

impl Snapshot {
    /// Reads the skill's folder from `tree`. `answers` are the suite's files, by their real paths.
    pub fn take(
        tree: &dyn Tree,
        skill: &Skill,
        scope: Scope,
        answers: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        if skill.kind != SubjectKind::Skill {
            return Ok(Self {
                kind: skill.kind,
                ..Self::of_text(&skill.name, &skill.text)
            });
        }
        let mut listing = listing::list(tree, &skill.dir)?;
        for entry in listing.values_mut() {
            if answers.contains(&entry.real) {
                entry.withheld = Some(Withheld::Apparatus);
            }
        }
        let mut reader = Reader {
            tree,
            skill,
            scope,
            answers,
            listing: &listing,
            room: MAX_FOLDER_MB * MEGABYTE,
            unsearched: VecDeque::new(),
            snapshot: Self::of_text(&skill.name, &skill.text),
        };
        reader.read_referred()?;
        reader.read_the_rest()?;
        Ok(reader.snapshot)
    }

    /// A skill that has no other files.
    pub fn of_text(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn main_file(&self) -> &str {
        self.kind.main_file(&self.name)
    }

    /// What the file of this name holds, byte for byte.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        if name == self.main_file() {
            Some(&self.text)
        } else {
            self.files.get(Path::new(name)).and_then(Blob::exact_text)
        }
    }

    /// A copy of what the files of these names hold.
    pub fn texts<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Texts {
        let mut texts = Texts::new();
        for name in names {
            texts.insert(name.to_owned(), self.text_of(name).map(str::to_owned));
        }
        texts
    }

    /// A copy in which these files hold these texts. It shares the bytes of all others.
    pub fn with_texts(&self, texts: &Texts) -> Self {
        let mut edited = self.clone();
        for (name, text) in texts {
            if name == self.main_file() {
                edited.text = text.as_deref().unwrap_or_default().into();
            } else {
                edited.set_file(Path::new(name), text.as_deref());
            }
        }
        edited
    }

    /// A file changes under every name that leads to it.
    fn set_file(&mut self, real_name: &Path, text: Option<&str>) {
        let mut names = BTreeSet::from([real_name.to_owned()]);
        let links = self
            .files
            .iter()
            .filter(|(_, blob)| blob.real_name == real_name);
        names.extend(links.map(|(name, _)| name.clone()));
        for name in names {
            let old = self.files.remove(&name);
            let Some(text) = text else {
                self.referred.remove(&name);
                continue;
            };
            let is_executable = old.is_some_and(|old| old.is_executable);
            let mut blob = Blob::new(&name, text.into(), is_executable);
            blob.real_name = real_name.to_owned();
            self.files.insert(name, blob);
        }
    }

    pub fn patched(&self, patch: &Patch) -> Self {
        let mut texts = self.texts(patch.files());
        patch.apply_to(&mut texts);
        self.with_texts(&texts)
    }

    /// The files that either snapshot refers to, and that differ between them. A withheld or large
    /// file that only one refers to is among them, since the other has not read it.
    pub fn referred_changes(&self, other: &Self) -> BTreeSet<PathBuf> {
        let mut changed = BTreeSet::new();
        for name in self.referred.keys().chain(other.referred.keys()) {
            let sides = [self, other].map(|snapshot| snapshot.fingerprint_of(name));
            let is_private = [self, other].iter().any(|snapshot| {
                let referred = snapshot.referred.get(name);
                referred.is_some_and(|file| file.fingerprint.is_none())
            });
            if !is_private && sides[0] != sides[1] {
                changed.insert(name.clone());
            }
        }
        changed
    }

    fn fingerprint_of(&self, name: &Path) -> Option<String> {
        match self.referred.get(name) {
            Some(referred) => referred.fingerprint.clone(),
            None => self.files.get(name).map(Blob::fingerprint),
        }
    }
}

/// Fills a snapshot.
struct Reader<'a> {
    tree: &'a dyn Tree,
    skill: &'a Skill,
    scope: Scope,
    answers: &'a BTreeSet<PathBuf>,
    listing: &'a Listing,
    room: u64,
    /// Files whose own references are still to be followed.
    unsearched: VecDeque<(PathBuf, Blob)>,
    snapshot: Snapshot,
}

impl Reader<'_> {
    fn read_referred(&mut self) -> Result<()> {
        let index = Index::new(self.listing.keys());
        let body = Document::split(&self.skill.text).body;
        self.follow(&index, body, Path::new("SKILL.md"))?;
        while let Some((name, blob)) = self.unsearched.pop_front() {
            if let Some(text) = blob.searchable_text() {
                self.follow(&index, text, &name)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, index: &Index, text: &str, from: &Path) -> Result<()> {
        let references = index.references(text, from);
        for name in references.files {
            self.refer(&name, &self.listing[&name])?;
        }
        for name in &references.other_paths {
            let is_in_withheld_folder = name.ancestors().any(|up| self.listing.contains_key(up));
            if name.starts_with("..") || is_in_withheld_folder {
                self.refer_by_path(name, &self.skill.dir.join(name))?;
            }
        }
        // The links of a SKILL.md that is itself a link were written for where it really is.
        if from == Path::new("SKILL.md") {
            let real_folder = resolve(self.tree, &self.skill.file)?
                .real
                .with_file_name("");
            if real_folder != self.skill.dir {
                for name in &references.other_paths {
                    self.refer_by_path(name, &real_folder.join(name))?;
                }
            }
        }
        Ok(())
    }

    /// For what the listing does not reach.
    fn refer_by_path(&mut self, name: &Path, path: &Path) -> Result<()> {
        let found = resolve(self.tree, path)?;
        // A folder above the skill, or another skill with a gate of its own, is no part of it.
        let is_skill = path
            .file_name()
            .is_some_and(|n| n.eq_ignore_ascii_case("skill.md"));
        let has_own_gate = is_skill
            && self
                .tree
                .node(&found.real.with_file_name("evals"))?
                .is_some();
        if has_own_gate || found.real == self.skill.file || self.skill.dir.starts_with(&found.real)
        {
            return Ok(());
        }
        self.snapshot.watched.extend(found.links);
        self.snapshot.watched.insert(found.real.clone());
        let Some(node) = found.node else {
            return Ok(());
        };
        let withheld = listing::why_withheld(self.tree, &self.skill.dir, &found.real)?;
        match (withheld, found.real.strip_prefix(&self.skill.dir)) {
            (None, Ok(own_name)) => match self.listing.get(own_name) {
                Some(entry) => self.refer(own_name, entry),
                None => Ok(()),
            },
            _ => self.refer(
                name,
                &Entry {
                    real: found.real.clone(),
                    node,
                    withheld,
                },
            ),
        }
    }

    fn refer(&mut self, name: &Path, entry: &Entry) -> Result<()> {
        // Guidance that is kept in `evals/` is withheld too, but its changes must not pass unseen.
        let is_guidance =
            name.starts_with("evals") && name.extension().is_some_and(|it| it == "md");
        let is_apparatus = entry.withheld == Some(Withheld::Apparatus) && !is_guidance
            || self.answers.contains(&entry.real);
        if is_apparatus || self.snapshot.referred.contains_key(name) {
            return Ok(());
        }
        let mut referred = Referred {
            real: entry.real.clone(),
            withheld: entry.withheld,
            fingerprint: None,
        };
        if entry.withheld != Some(Withheld::Ignored) {
            self.snapshot.watched.insert(entry.real.clone());
            if entry.node == Node::Folder {
                return self.refer_to_withheld_folder(name, entry);
            }
            referred.fingerprint = self.read(name, entry)?;
            if referred.fingerprint.is_none() {
                referred.withheld = Some(Withheld::OwnOutput);
            }
        }
        self.snapshot.referred.insert(name.to_owned(), referred);
        Ok(())
    }

    fn refer_to_withheld_folder(&mut self, name: &Path, folder: &Entry) -> Result<()> {
        // One that cannot be listed is too large or closed to us, and so is not the skill's.
        let Ok(inside) = listing::list(self.tree, &folder.real) else {
            return Ok(());
        };
        for (own_name, mut entry) in inside.into_iter().take(MAX_WITHHELD_FILES) {
            if entry.withheld.is_none() {
                entry.withheld = folder.withheld;
                self.refer(&name.join(own_name), &entry)?;
            }
        }
        Ok(())
    }

    /// Reads a file that is referred to, and returns its fingerprint; `None` if it is our own.
    fn read(&mut self, name: &Path, entry: &Entry) -> Result<Option<String>> {
        let size = self.tree.size(&entry.real)?;
        let is_needed = self.scope == Scope::Whole && entry.withheld.is_none();
        if size > MAX_FOLDER_MB * MEGABYTE && !is_needed {
            return Ok(Some(format!("{size} bytes")));
        }
        let blob = Blob::read(self.tree, name, entry)?;
        if is_own_output(&blob.bytes) {
            return Ok(None);
        }
        let fingerprint = blob.fingerprint();
        // From a file beside the skill, references would lead on through the whole repository.
        if !name.starts_with("..") && blob.searchable_text().is_some() {
            self.unsearched.push_back((name.to_owned(), blob.clone()));
        }
        if is_needed || entry.withheld.is_none() && size <= MAX_LINKABLE_BYTES {
            self.keep(name, entry, blob)?;
        }
        Ok(Some(fingerprint))
    }

    fn read_the_rest(&mut self) -> Result<()> {
        let mut linkable_room = MAX_UNREFERRED_BYTES;
        for (name, entry) in self.listing {
            if entry.withheld.is_some() || self.snapshot.referred.contains_key(name) {
                continue;
            }
            let blob = if self.scope == Scope::Whole {
                self.ensure_room(self.tree.size(&entry.real)?)?;
                Blob::read(self.tree, name, entry)?
            } else {
                // Nothing needs this file yet, so one that cannot be read is no error.
                let size = self.tree.size(&entry.real).unwrap_or(u64::MAX);
                if size > MAX_LINKABLE_BYTES.min(linkable_room).min(self.room) {
                    continue;
                }
                linkable_room -= size;
                let Ok(blob) = Blob::read(self.tree, name, entry) else {
                    continue;
                };
                blob
            };
            if !is_own_output(&blob.bytes) {
                self.keep(name, entry, blob)?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, name: &Path, entry: &Entry, mut blob: Blob) -> Result<()> {
        let size = blob.bytes.len() as u64;
        self.ensure_room(size)?;
        self.room -= size;
        blob.real_name = entry.real.strip_prefix(&self.skill.dir)?.to_owned();
        self.snapshot.files.insert(name.to_owned(), blob);
        Ok(())
    }

    fn ensure_room(&self, size: u64) -> Result<()> {
        ensure!(
            size <= self.room,
            "{} holds more than {MAX_FOLDER_MB} MB; move large files out, or have git ignore them",
            self.skill.dir.display()
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::skill::patch::Change;

    #[test]
    fn a_patch_reaches_a_file_under_each_of_its_names_and_leaves_the_original_alone() {
        let mut snapshot = Snapshot::of_text("demo", "Body.");
        for name in ["a.md", "link.md"] {
            let mut blob = Blob::new(Path::new(name), "Old.".into(), false);
            blob.real_name = "a.md".into();
            snapshot.files.insert(name.into(), blob);
        }
        let patched = |change| {
            snapshot.patched(&Patch {
                changes: vec![change],
            })
        };

        let edited = patched(Change::edit("a.md", "Old.", 0..3, "New".into()));
        assert_eq!(
            edited.files[Path::new("link.md")].exact_text(),
            Some("New.")
        );
        assert!(patched(Change::remove("a.md", "Old.")).files.is_empty());
        assert_eq!(snapshot.files[Path::new("a.md")].exact_text(), Some("Old."));
    }
}
