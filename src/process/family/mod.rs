//! Finds and kills all the descendants of child programs.
//!
//! Each child leads a process group, which is enough for most. Those that leave the group are known
//! by a mark in their environment, or by their parent.

#[cfg(any(test, not(target_os = "linux")))]
mod portable;
#[cfg(target_os = "linux")]
mod proc_folder;

use std::collections::HashSet;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

#[cfg(not(target_os = "linux"))]
use portable as table;
#[cfg(target_os = "linux")]
use proc_folder as table;

/// The variable that holds a child's mark.
pub const MARK_VARIABLE: &str = "SKILLRACE_CHILD";
/// A process can start another before it is killed, so the search is repeated.
const MAX_SEARCHES: usize = 20;

pub struct Process {
    id: i32,
    is_stopped: bool,
    parent: i32,
    group: i32,
    mark: Option<String>,
}

impl Process {
    /// `None` if it is gone.
    pub fn with_id(id: i32) -> Option<Self> {
        table::with_id(id)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    fn has_mark(&self, mark_start: &str) -> bool {
        let mark = self.mark.as_ref();
        mark.is_some_and(|mark| mark.starts_with(mark_start))
    }
}

/// The mark in an environment, whose variables are given as `NAME=value`.
fn mark_among<'a>(mut variables: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let start = format!("{MARK_VARIABLE}=");
    let mark = variables.find_map(|variable| variable.strip_prefix(start.as_bytes()))?;
    Some(String::from_utf8_lossy(mark).into_owned())
}

/// Kills the `groups`, each process whose mark starts with `mark_start`, and their descendants.
pub fn kill(groups: &[i32], mark_start: &str) {
    let mut killed = HashSet::new();
    for _ in 0..MAX_SEARCHES {
        // The search comes first, since a dead parent no longer leads to its children.
        let members = members(&table::all(), groups, mark_start);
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

fn members(processes: &[Process], groups: &[i32], mark_start: &str) -> HashSet<i32> {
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
