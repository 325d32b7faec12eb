//! The table of processes on Linux. Reading `/proc` directly is cheap enough to do after each child.

use std::fs;

use super::{Process, mark_among};

pub fn all() -> Vec<Process> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(with_id)
        .collect()
}

pub fn with_id(id: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name comes first, in brackets, and may hold anything.
    let (_, after_name) = stat.rsplit_once(") ")?;
    let mut fields = after_name.split(' ');
    let mut process = Process {
        id,
        is_stopped: matches!(fields.next()?, "T" | "t"),
        parent: fields.next()?.parse().ok()?,
        group: fields.next()?.parse().ok()?,
        mark: None,
    };
    // The kernel's own threads are in no group, and have no environment to read.
    if process.group != 0 {
        let environment = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        process.mark = mark_among(environment.split(|&byte| byte == 0));
    }
    Some(process)
}
