//! The table of processes on a system without `/proc`, such as macOS.

use std::os::unix::ffi::OsStrExt;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Process, mark_among};

pub fn all() -> Vec<Process> {
    look_up(ProcessesToUpdate::All)
}

pub fn with_id(id: i32) -> Option<Process> {
    let id = Pid::from_u32(id.try_into().ok()?);
    look_up(ProcessesToUpdate::Some(&[id])).pop()
}

fn look_up(which: ProcessesToUpdate) -> Vec<Process> {
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted.with_environ(UpdateKind::Always);
    // It fails only on a system whose processes cannot be listed at all.
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    system.refresh_processes_specifics(which, true, wanted);
    system.processes().values().map(describe).collect()
}

fn describe(process: &sysinfo::Process) -> Process {
    let id = process.pid().as_u32() as i32;
    Process {
        id,
        is_stopped: process.status() == ProcessStatus::Stop,
        parent: process.parent().map_or(0, |parent| parent.as_u32() as i32),
        // SAFETY: it only reads a number. That is -1 for a process that is gone and 0 for the
        // kernel's threads, which the safe wrapper cannot express.
        group: unsafe { libc::getpgid(id) },
        mark: mark_among(process.environ().iter().map(|it| it.as_bytes())),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::super::{MARK_VARIABLE, members};
    use super::*;

    #[test]
    fn a_process_is_known_by_its_group_or_by_its_mark() {
        let mark = format!("test-{}/", std::process::id());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "echo; read line"]).process_group(0);
        command.env(MARK_VARIABLE, format!("{mark}1"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let id = child.id() as i32;
        let table = all();
        let alone = with_id(id);
        // This closes its input, which ends it.
        child.wait().unwrap();

        assert_eq!(members(&table, &[], &mark), [id].into());
        assert_eq!(members(&table, &[id], "no such mark"), [id].into());
        assert_eq!(alone.unwrap().parent, std::process::id() as i32);
    }
}
