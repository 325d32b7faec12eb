//! Finds and kills all the descendants of child programs.
//!
//! Each child leads a process group, which is enough for most. On Linux, those that leave the group
//! are known by a mark in their environment, or by their parent.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// The variable that holds a child's mark.
pub const MARK_VARIABLE: &str = "SKILLRACE_CHILD";
/// A process can start another before it is killed, so the search is repeated.
const MAX_SEARCHES: usize = 20;

/// A process, as `/proc/PID/stat` describes it.
pub struct Process {
    id: i32,
    state: char,
    parent: i32,
    group: i32,
}

impl Process {
    /// `None` if it is gone, or if the system has no `/proc`.
    pub fn with_id(id: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name comes first, in brackets, and may hold anything.
        let (_, after_name) = stat.rsplit_once(") ")?;
        let mut fields = after_name.split(' ');
        Some(Self {
            id,
            state: fields.next()?.parse().ok()?,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
        })
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't')
    }

    fn has_mark(&self, mark_start: &str) -> bool {
        // The kernel's own threads are in no group, and have no environment to read.
        if self.group == 0 {
            return false;
        }
        let wanted = format!("{MARK_VARIABLE}={mark_start}");
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        let mut variables = environment.split(|&byte| byte == 0);
        variables.any(|variable| variable.starts_with(wanted.as_bytes()))
    }
}

/// Kills the `groups`, each process whose mark starts with `mark_start`, and their descendants.
pub fn kill(groups: &[i32], mark_start: &str) {
    let mut killed = HashSet::new();
    for _ in 0..MAX_SEARCHES {
        // The search comes first, since a dead parent no longer leads to its children.
        let members = members(groups, mark_start);
        for group in groups.iter().copied().filter_map(Pid::from_raw) {
            kill_process_group(group, Signal::KILL).ok();
        }
        if members.is_subset(&killed) {
            return;
        }
        for member in members.iter().copied().filter_map(Pid::from_raw) {
            kill_process(member, Signal::KILL).ok();
        }
        killed.extend(members);
    }
}

fn members(groups: &[i32], mark_start: &str) -> HashSet<i32> {
    let processes = all_processes();
    let mut members = HashSet::new();
    let mut newcomers: Vec<i32> = processes
        .iter()
        .filter(|process| groups.contains(&process.group) || process.has_mark(mark_start))
        .map(|process| process.id)
        .collect();
    while let Some(member) = newcomers.pop() {
        if members.insert(member) {
            let children = processes.iter().filter(|process| process.parent == member);
            newcomers.extend(children.map(|child| child.id));
        }
    }
    members
}

fn all_processes() -> Vec<Process> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(Process::with_id)
        .collect()
}
