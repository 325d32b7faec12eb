//! Locks that the system lets go of when their process ends.

use std::fs::{File, TryLockError};

/// Locks a file or folder for as long as it stays open. `None` if another process has it.
pub fn lock(file: File) -> Option<File> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => None,
        // A file system that has no locks must not keep everyone out.
        Ok(()) | Err(TryLockError::Error(_)) => Some(file),
    }
}
