//! Cleans up after this process however it ends, even by SIGKILL.
//!
//! All temporary folders of a command lie in one scratch folder. A second process, the watcher,
//! reads a pipe on which the command names its children. When the pipe closes, the command is gone:
//! the watcher kills those children and removes the folder. If the watcher was killed too, the next
//! command finds the folder unlocked, and does the same.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::{LazyLock, OnceLock};

use super::{family, helper};

/// The first argument that makes this program a watcher. The second is the scratch folder.
pub const ARGUMENT: &str = "--as-watcher";
/// Written once the folder is locked, so it tells an abandoned folder from one being set up.
const LOCKED_FILE: &str = ".locked-by-skillrace";
const FOLDER_PREFIX: &str = "skillrace-scratch-";

/// The name of the scratch folder, and the start of each child's mark.
static NAME: LazyLock<String> = LazyLock::new(|| format!("{FOLDER_PREFIX}{}", random_word()));
static PIPE: OnceLock<ChildStdin> = OnceLock::new();

/// The scratch folder and its watcher. Both go when this is dropped.
pub struct Scratch {
    folder: PathBuf,
    _lock: Option<File>,
    watcher: Option<Child>,
}

impl Scratch {
    /// A command that starts no program needs neither part, so a failure here is not an error.
    pub fn open() -> Self {
        let temp = std::env::temp_dir();
        let temp = std::path::absolute(&temp).unwrap_or(temp);
        clean_up_abandoned(&temp);
        let folder = temp.join(&*NAME);
        Self {
            watcher: start_watcher(&folder).ok(),
            _lock: make_scratch_folder(&folder).ok(),
            folder,
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_folder(&self.folder);
        if let Some(watcher) = &mut self.watcher {
            watcher.kill().ok();
            watcher.wait().ok();
        }
    }
}

fn start_watcher(folder: &Path) -> io::Result<Child> {
    let mut watcher = helper::command(ARGUMENT)?
        .arg(folder)
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(pipe) = watcher.stdin.take() {
        PIPE.set(pipe).ok();
    }
    Ok(watcher)
}

/// Makes `folder` the place of all temporary folders, and returns its lock.
fn make_scratch_folder(folder: &Path) -> io::Result<File> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    if lock.try_lock().is_ok() {
        File::create(folder.join(LOCKED_FILE))?;
    }
    tempfile::env::override_temp_dir(folder).ok();
    Ok(lock)
}

fn clean_up_abandoned(temp: &Path) {
    let Ok(entries) = fs::read_dir(temp) else {
        return;
    };
    for entry in entries.flatten() {
        let is_scratch = entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX);
        if is_scratch && is_abandoned(&entry.path()).unwrap_or(false) {
            clean_up(&entry.path(), &[]);
        }
    }
}

fn is_abandoned(folder: &Path) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(folder)?;
    let is_ours = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
    Ok(is_ours && folder.join(LOCKED_FILE).exists() && File::open(folder)?.try_lock().is_ok())
}

/// The watcher's whole life.
pub fn watch(folder: &Path) {
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match line.parse::<i32>() {
            Ok(started) if started > 0 => groups.insert(started),
            Ok(ended) => groups.remove(&-ended),
            Err(_) => continue,
        };
    }
    clean_up(folder, &Vec::from_iter(groups));
}

fn clean_up(folder: &Path, groups: &[i32]) {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with(FOLDER_PREFIX) {
        family::kill(groups, &format!("{name}/"));
        remove_folder(folder);
    }
}

fn remove_folder(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        make_writable(folder);
        fs::remove_dir_all(folder).ok();
    }
}

/// Programs leave read-only folders behind, such as Go's module cache.
fn make_writable(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o700)).ok();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

/// A mark for a new child, by which its descendants can be found.
pub(super) fn new_mark() -> String {
    format!("{}/{}", *NAME, random_word())
}

fn random_word() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// A child and its descendants. They are killed when this is dropped, or else by the watcher.
pub(super) struct Watched {
    group: i32,
    mark: String,
}

impl Watched {
    pub fn new(group: i32, mark: String) -> Self {
        tell_watcher(group);
        Self { group, mark }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        family::kill(&[self.group], &self.mark);
        tell_watcher(-self.group);
    }
}

/// A group's number when it starts, and its negative when it has ended.
fn tell_watcher(number: i32) {
    if let Some(mut pipe) = PIPE.get() {
        // One write, so that a kill cannot leave half a number, which would name a stranger.
        pipe.write_all(format!("{number}\n").as_bytes()).ok();
    }
}
