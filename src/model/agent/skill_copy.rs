//! A skill's files on disk, handed on from one rollout to the next.
//!
//! To write a large skill takes far longer than to look at it. So a copy is moved into each fresh
//! folder, and only what a program or an edit has changed is written again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::model::task::Installed;
use crate::secrets;
use crate::skill::snapshot::Blob;

/// Files are dated back, so that a write shows even within one tick of the file system's clock.
const BACKDATING: Duration = Duration::from_secs(10);

/// The copies that no rollout is using, by the name of their skill.
#[derive(Default)]
pub struct SpareCopies(RefCell<HashMap<String, Vec<SkillCopy>>>);

pub struct SkillCopy {
    name: String,
    /// Where it lies between rollouts.
    shelf: TempDir,
    place: PathBuf,
    root: WrittenFolder,
    /// The files were masked for this many keys.
    known_keys: usize,
}

/// What was written, and so what must still be there.
#[derive(Default)]
struct WrittenFolder {
    stamp: Stamp,
    files: HashMap<OsString, WrittenFile>,
    folders: HashMap<OsString, WrittenFolder>,
}

struct WrittenFile {
    bytes: Rc<[u8]>,
    is_executable: bool,
    stamp: Stamp,
}

/// Differs once a file has been written, replaced, linked or given other permissions.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stamp {
    inode: u64,
    mode: u32,
    size: u64,
    links: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let identity = Self {
            inode: metadata.ino(),
            mode: metadata.mode(),
            ..Self::default()
        };
        // A folder's entries are looked at one by one.
        if metadata.is_dir() {
            return identity;
        }
        Self {
            size: metadata.len(),
            links: metadata.nlink(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            ..identity
        }
    }
}

/// What a folder should hold.
#[derive(Default)]
struct WantedFolder<'a> {
    files: HashMap<&'a OsStr, &'a Blob>,
    folders: HashMap<&'a OsStr, WantedFolder<'a>>,
}

impl<'a> WantedFolder<'a> {
    fn add(&mut self, name: &'a Path, blob: &'a Blob) {
        let mut parts = name.iter();
        let file_name = parts.next_back().unwrap_or_default();
        let mut folder = self;
        for part in parts {
            folder = folder.folders.entry(part).or_default();
        }
        folder.files.insert(file_name, blob);
    }
}

impl SpareCopies {
    /// Puts exactly the skill's files at `place`, with known keys masked.
    pub fn install(&self, skill: &Installed, place: &Path) -> Result<SkillCopy> {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        let spare = self.0.borrow_mut().get_mut(&skill.name).and_then(Vec::pop);
        if let Some(mut copy) = spare.filter(|copy| copy.known_keys == secrets::count()) {
            fs::rename(copy.shelved(), place)?;
            copy.place = place.to_owned();
            if copy.update(skill).is_ok() {
                return Ok(copy);
            }
            // A program has left something that cannot be removed.
            fs::rename(place, copy.shelved())?;
        }
        let mut copy = SkillCopy {
            name: skill.name.clone(),
            shelf: TempDir::with_prefix("skill-")?,
            place: place.to_owned(),
            root: WrittenFolder::create(place)?,
            known_keys: secrets::count(),
        };
        copy.update(skill)?;
        Ok(copy)
    }

    /// Keeps a copy for a later rollout, unless the program has moved or replaced it.
    pub fn take_back(&self, copy: SkillCopy) {
        if copy.shelve().is_ok() {
            let mut spares = self.0.borrow_mut();
            spares.entry(copy.name.clone()).or_default().push(copy);
        }
    }
}

impl SkillCopy {
    fn shelved(&self) -> PathBuf {
        self.shelf.path().join("copy")
    }

    fn shelve(&self) -> Result<()> {
        // Through a link, the move would take away a folder that is not ours.
        ensure!(self.place.canonicalize()? == self.place);
        ensure!(Stamp::of(&fs::symlink_metadata(&self.place)?) == self.root.stamp);
        Ok(fs::rename(&self.place, self.shelved())?)
    }

    fn update(&mut self, skill: &Installed) -> Result<()> {
        let main_name = Path::new("SKILL.md");
        let main = Blob::new(main_name, skill.text.as_bytes().to_vec(), false);
        let mut wanted = WantedFolder::default();
        for (name, blob) in &skill.snapshot.files {
            wanted.add(name, blob);
        }
        wanted.add(main_name, &main);
        self.root.update(&self.place, &wanted)
    }
}

impl WrittenFolder {
    fn create(path: &Path) -> Result<Self> {
        fs::create_dir(path)?;
        Ok(Self {
            stamp: Stamp::of(&fs::symlink_metadata(path)?),
            ..Self::default()
        })
    }

    fn update(&mut self, path: &Path, wanted: &WantedFolder) -> Result<()> {
        self.keep_only_what_is_right(path, wanted)?;
        for (&name, blob) in &wanted.files {
            if !self.files.contains_key(name) {
                let file = WrittenFile::create(&path.join(name), blob)?;
                self.files.insert(name.to_owned(), file);
            }
        }
        for (&name, inner) in &wanted.folders {
            let path = path.join(name);
            let mut folder = match self.folders.remove(name) {
                Some(folder) => folder,
                None => Self::create(&path)?,
            };
            folder.update(&path, inner)?;
            self.folders.insert(name.to_owned(), folder);
        }
        Ok(())
    }

    /// Removes each entry that is unwanted or not as it was written. Links are not followed.
    fn keep_only_what_is_right(&mut self, path: &Path, wanted: &WantedFolder) -> Result<()> {
        let mut files = std::mem::take(&mut self.files);
        let mut folders = std::mem::take(&mut self.folders);
        self.files.reserve(files.len());
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let name = entry.file_name();
            let metadata = entry.metadata()?;
            let stamp = Stamp::of(&metadata);
            if let Some(file) = files.remove(&name)
                && file.stamp == stamp
                && wanted
                    .files
                    .get(&*name)
                    .is_some_and(|blob| file.holds(blob))
            {
                self.files.insert(name, file);
            } else if let Some(folder) = folders.remove(&name)
                && folder.stamp == stamp
                && wanted.folders.contains_key(&*name)
            {
                self.folders.insert(name, folder);
            } else if metadata.is_dir() {
                fs::remove_dir_all(entry.path())?;
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

impl WrittenFile {
    fn create(path: &Path, blob: &Blob) -> Result<Self> {
        let mut file = fs::File::options()
            .write(true)
            .create_new(true)
            .mode(if blob.is_executable { 0o755 } else { 0o644 })
            .open(path)?;
        file.write_all(&secrets::hide_in_bytes(&blob.bytes))?;
        file.set_modified(SystemTime::now() - BACKDATING)?;
        Ok(Self {
            bytes: blob.bytes.clone(),
            is_executable: blob.is_executable,
            stamp: Stamp::of(&file.metadata()?),
        })
    }

    fn holds(&self, blob: &Blob) -> bool {
        // Snapshots share the bytes of unchanged files, which spares nearly every comparison.
        let is_same = Rc::ptr_eq(&self.bytes, &blob.bytes) || self.bytes == blob.bytes;
        is_same && self.is_executable == blob.is_executable
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::skill::Snapshot;

    fn skill(files: &[(&str, &str)]) -> Installed {
        let mut snapshot = Snapshot::of_text("demo", "Main");
        for (name, text) in files {
            let blob = Blob::new(Path::new(name), text.as_bytes().to_vec(), false);
            snapshot.files.insert(name.into(), blob);
        }
        Installed {
            snapshot: snapshot.into(),
            ..Installed::text_only("demo", "Main")
        }
    }

    /// Every entry, with a file's text.
    fn listing(place: &Path) -> BTreeMap<PathBuf, Option<String>> {
        let mut listing = BTreeMap::new();
        for entry in walkdir::WalkDir::new(place).into_iter().flatten() {
            let name = entry.path().strip_prefix(place).unwrap().to_owned();
            listing.insert(name, fs::read_to_string(entry.path()).ok());
        }
        listing
    }

    #[test]
    fn a_reused_copy_holds_nothing_of_the_last_program_or_the_last_version() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let shared = [
            ("same", "1"),
            ("a/edited", "2"),
            ("a/gone", "3"),
            ("b/c", "4"),
        ];
        let old = skill(&[&shared[..], &[("old/x", "5"), ("text", "6")]].concat());
        let new = skill(&[&shared[..], &[("new/y", "7"), ("text", "8")]].concat());
        let spares = SpareCopies::default();

        let first = root.join("first");
        let copy = spares.install(&old, &first).unwrap();
        fs::write(first.join("a/edited"), "9").unwrap();
        fs::remove_file(first.join("a/gone")).unwrap();
        fs::create_dir_all(first.join("cache/deep")).unwrap();
        fs::rename(first.join("b"), root.join("outside")).unwrap();
        symlink(root.join("outside"), first.join("b")).unwrap();
        spares.take_back(copy);
        assert!(!first.exists());

        spares.install(&new, &root.join("second")).unwrap();
        SpareCopies::default()
            .install(&new, &root.join("fresh"))
            .unwrap();
        assert_eq!(listing(&root.join("second")), listing(&root.join("fresh")));
        assert!(root.join("outside/c").exists());
    }

    #[test]
    fn a_folder_that_a_link_leads_to_is_never_taken() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let spares = SpareCopies::default();
        let copy = spares
            .install(&skill(&[]), &root.join("skills/demo"))
            .unwrap();
        fs::remove_dir_all(root.join("skills")).unwrap();
        fs::create_dir_all(root.join("users/demo")).unwrap();
        symlink(root.join("users"), root.join("skills")).unwrap();
        spares.take_back(copy);
        assert!(root.join("users/demo").exists());
    }
}
