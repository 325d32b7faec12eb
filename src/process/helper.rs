//! Second copies of this program, for work that must go on when the first is killed.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// This program with `role` as its first argument, out of reach of the terminal's signals.
pub fn command(role: &str) -> io::Result<Command> {
    // Linux's link still leads to this very program after an upgrade has replaced its file.
    let mut program = PathBuf::from("/proc/self/exe");
    if !program.exists() {
        program = std::env::current_exe()?;
    }
    let mut command = Command::new(program);
    command.arg0("skillrace").arg(role).process_group(0);
    Ok(command)
}

/// Called by a helper. It ends by itself, so it can sit out a signal sent to all of a service.
pub fn ignore_requests_to_end() {
    answer_requests_to_end(libc::SIG_IGN);
}

/// Called by a helper before it becomes another program, which would go on ignoring them.
pub fn heed_requests_to_end() {
    answer_requests_to_end(libc::SIG_DFL);
}

fn answer_requests_to_end(answer: libc::sighandler_t) {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: no handler is installed, so no code runs on a signal.
        unsafe { libc::signal(signal, answer) };
    }
}
