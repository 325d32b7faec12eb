//! A run's claim to a branch: a locked file that says who holds it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::process;

/// It ends when it is dropped, or when the process does.
pub struct Claim {
    _lock: File,
}

pub enum Holder {
    /// Another process is working on this very skill, perhaps in another work tree.
    SameSkill,
    Other,
}

impl Claim {
    /// Claims `file` for the skill at `skill_path` in its repository, or says who has it.
    pub fn take(file: &Path, skill_path: &Path) -> Result<Result<Self, Holder>> {
        fs::create_dir_all(file.with_file_name(""))?;
        let opened = File::options().create(true).append(true).open(file)?;
        let process_id = std::process::id().to_string();
        let skill = skill_path.to_string_lossy();
        if let Some(mut lock) = process::lock(opened) {
            lock.set_len(0)?;
            lock.write_all(format!("{process_id} {skill}").as_bytes())?;
            return Ok(Ok(Self { _lock: lock }));
        }
        let mut holder = fs::read_to_string(file)?;
        if holder.is_empty() {
            // It has the lock, and is about to write its name.
            std::thread::sleep(Duration::from_millis(100));
            holder = fs::read_to_string(file)?;
        }
        let (their_id, their_skill) = holder.split_once(' ').unwrap_or_default();
        if their_skill == skill && their_id != process_id {
            Ok(Err(Holder::SameSkill))
        } else {
            Ok(Err(Holder::Other))
        }
    }
}
