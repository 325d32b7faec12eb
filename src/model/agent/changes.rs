//! Finds what a program did to its working folder.

use std::fs;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::folder::{AGENT_SETTINGS, Folder};
use crate::file_io::MEGABYTE;
use crate::model::file::File;
use crate::model::reply::Reply;
use crate::model::transcript::Event;

const MAX_KEPT_BYTES: u64 = 20 * MEGABYTE;
const MAX_KEPT_FILES: usize = 500;
/// Past this many, a new file is not even named.
const MAX_NAMED_FILES: usize = 5000;
const BY_PRODUCTS: [&str; 3] = ["node_modules", "__pycache__", ".venv"];

/// Adds the new, changed and deleted files to the reply. Links are not followed.
pub fn collect(folder: &Folder, reply: &mut Reply) {
    let mut room = MAX_KEPT_BYTES;
    let mut named = 0;
    let walk = WalkDir::new(&folder.work).follow_root_links(false);
    let walk = walk.sort_by_file_name().into_iter();
    for entry in walk.filter_entry(is_part_of_the_work).flatten() {
        let Ok(path) = entry.path().strip_prefix(&folder.work) else {
            continue;
        };
        let Some(size) = size_of_file(entry.path()) else {
            continue;
        };
        let is_skipped = match folder.given.get(path) {
            Some(given) => given.len() as u64 == size && holds(entry.path(), given),
            None => named >= MAX_NAMED_FILES,
        };
        if is_skipped {
            continue;
        }
        named += 1;
        let name = path.to_string_lossy().into_owned();
        let fits = size <= room && reply.files.len() < MAX_KEPT_FILES;
        if fits && let Ok(bytes) = fs::read(entry.path()) {
            room -= size;
            reply
                .transcript
                .push(Event::FileWritten { name: name.clone() });
            reply.files.push(File { name, bytes });
        } else {
            reply.transcript.push(Event::FileNotKept { name });
        }
    }
    for path in folder.given.keys() {
        if size_of_file(&folder.work.join(path)).is_none() {
            let name = path.to_string_lossy().into_owned();
            reply.transcript.push(Event::FileDeleted { name });
        }
    }
}

fn is_part_of_the_work(entry: &DirEntry) -> bool {
    let mut left_out = AGENT_SETTINGS.iter().chain(&BY_PRODUCTS);
    !left_out.any(|name| entry.file_name() == *name)
}

/// `None` unless it is a plain file.
fn size_of_file(path: &Path) -> Option<u64> {
    let metadata = fs::symlink_metadata(path).ok()?;
    metadata.is_file().then_some(metadata.len())
}

fn holds(path: &Path, expected: &[u8]) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == expected)
}
