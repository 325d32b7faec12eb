//! The signals that end or stop a command. They are handled between steps, never inside one.

use std::io;
use std::task::Poll;

use rustix::process::{Signal as Number, getpid, kill_process};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    endings: Vec<Signal>,
    ctrl_z: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let mut endings = vec![
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ];
        endings.extend(listen_unless_ignored(libc::SIGHUP)?);
        endings.extend(listen_unless_ignored(libc::SIGQUIT)?);
        Ok(Self {
            endings,
            ctrl_z: listen_unless_ignored(libc::SIGTSTP)?,
        })
    }

    /// Waits until the command is asked to end.
    ///
    /// Meanwhile it obeys Ctrl-Z. No write to the store is under way at this point, so a stopped
    /// command does not lock others out.
    pub async fn until_ended(&mut self) {
        std::future::poll_fn(|context| {
            if let Some(ctrl_z) = &mut self.ctrl_z {
                while ctrl_z.poll_recv(context) == Poll::Ready(Some(())) {
                    kill_process(getpid(), Number::STOP).ok();
                }
            }
            for ending in &mut self.endings {
                if ending.poll_recv(context).is_ready() {
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await;
    }
}

/// `nohup` works by starting a program with SIGHUP ignored, and a handler would undo that.
fn listen_unless_ignored(number: libc::c_int) -> io::Result<Option<Signal>> {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
    let handler = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    if handler == libc::SIG_IGN {
        return Ok(None);
    }
    signal(SignalKind::from_raw(number)).map(Some)
}
