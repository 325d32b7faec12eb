//! Waiting for another process that is writing to the store, and naming it.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::ErrorCode;
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

use super::{CANNOT_WRITE, Store};
use crate::error::NoResult;
use crate::process::{self, family::Process};

pub(super) const MAX_WAIT: Duration = Duration::from_secs(60);
/// The wait for a stopped process, by a command that has written nothing yet.
const MAX_FIRST_WAIT: Duration = Duration::from_secs(10);
/// A write takes milliseconds, so a wait of this length is worth a word.
const STEP: Duration = Duration::from_secs(2);
/// The byte of the `-shm` file that a writer locks: <https://sqlite.org/walformat.html>.
const WRITE_LOCK_BYTE: u64 = 120;

impl Store {
    /// Starts a transaction once no other process is in one.
    pub(super) fn begin(&self) -> Result<()> {
        let mut waited = Duration::ZERO;
        while !self.try_to_begin()? {
            waited += STEP;
            let writer = self.writer();
            let is_stopped = writer
                .and_then(Process::with_id)
                .is_some_and(|process| process.is_stopped());
            let cause = describe(writer, is_stopped);
            let gives_up_early = is_stopped && self.db.total_changes() == 0;
            if waited >= MAX_WAIT || gives_up_early && waited >= MAX_FIRST_WAIT {
                return Err(NoResult(format!("{cause}, and run the same command again")).into());
            }
            if waited == STEP {
                process::say(&format!("waiting: {cause}"));
            }
        }
        Ok(())
    }

    /// False if another process kept the lock for a whole step.
    fn try_to_begin(&self) -> Result<bool> {
        self.db.busy_timeout(STEP)?;
        let result = self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([]);
        self.db.busy_timeout(MAX_WAIT)?;
        match result {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            other => other.map(|_| true).context(CANNOT_WRITE),
        }
    }

    /// The id of the process that holds the write lock.
    fn writer(&self) -> Option<i32> {
        let path = format!("{}-shm", self.db.path()?);
        let file = self.lock_file.get_or_init(|| File::open(path).ok());
        let wanted = Flock {
            start: WRITE_LOCK_BYTE,
            length: 1,
            pid: None,
            typ: FlockType::WriteLock,
            offset_type: FlockOffsetType::Set,
        };
        let held = fcntl_getlk(file.as_ref()?, &wanted).ok()??;
        Some(held.pid?.as_raw_pid())
    }
}

fn describe(writer: Option<i32>, is_stopped: bool) -> String {
    match writer {
        Some(id) if is_stopped => format!(
            "the store is locked by process {id}, which is stopped; resume it with \
             `kill -CONT {id}` or end it"
        ),
        Some(id) => format!("the store is locked by process {id}; let it finish or end it"),
        None => "the store is locked by another process; let it finish or end it".to_owned(),
    }
}

/// Takes the lock for setting a store up. Past a short wait, its holder is taken to be stopped.
pub(super) fn lock_for_setup(file: File) -> File {
    const PAUSE: Duration = Duration::from_millis(2);
    for _ in 0..MAX_FIRST_WAIT.as_millis() / PAUSE.as_millis() {
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
            _ => break,
        }
    }
    file
}
