//! The one truth: every job, result and cent, in a SQLite file that all of a user's processes share.

mod jobs;
mod ledger;
mod migrate;
mod records;
mod waiting;

use std::cell::OnceCell;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

pub use jobs::{Job, JobId, Kind, Summary};
pub use ledger::{Charge, Nanos, Spend, nanos, to_usd};

const FILE: &str = "store.sqlite";
const FORMAT: i64 = 2;
const CANNOT_WRITE: &str =
    "cannot write to the store; free some space and run the same command again";

pub struct Store {
    pub home: PathBuf,
    db: Connection,
    /// SQLite's `-shm` file, once it has been looked at. Closing it would release all of this
    /// process's locks on it, so it stays open until `db` is closed.
    lock_file: OnceCell<Option<File>>,
}

impl Store {
    pub fn open(home: &Path) -> Result<Self> {
        Self::connect(home).with_context(|| {
            format!(
                "cannot open the store in {}; SKILLRACE_HOME moves it",
                home.display()
            )
        })
    }

    /// A store whose changes, a migration included, are never written. It need not exist.
    pub fn open_to_look(home: &Path) -> Result<Self> {
        let file = home.join(FILE);
        let db = if file.exists() {
            Connection::open(file)?
        } else {
            Connection::open_in_memory()?
        };
        let store = Self::on(db, home)?;
        // It is never committed, and every other transaction nests in it.
        store.db.execute_batch("BEGIN")?;
        store.upgrade_from(store.format()?)?;
        Ok(store)
    }

    fn on(db: Connection, home: &Path) -> Result<Self> {
        db.busy_timeout(waiting::MAX_WAIT)?;
        db.set_prepared_statement_cache_capacity(32);
        Ok(Self {
            home: home.to_owned(),
            db,
            lock_file: OnceCell::new(),
        })
    }

    fn format(&self) -> Result<i64> {
        let format = self
            .db
            .pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, from a newer skillrace; upgrade skillrace"
        );
        Ok(format)
    }

    fn connect(home: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        // SQLite does not wait for another process that is switching a new file to WAL.
        let _setting_up = waiting::lock_for_setup(File::create(home.join("store.lock"))?);
        let store = Self::on(Connection::open(home.join(FILE))?, home)?;
        let format = store.format()?;
        store.db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000",
        )?;
        if format < FORMAT {
            store.atomically(|| store.upgrade_from(format))?;
        }
        Ok(store)
    }

    fn upgrade_from(&self, format: i64) -> Result<()> {
        match format {
            FORMAT => return Ok(()),
            0 => self.db.execute_batch(include_str!("schema.sql"))?,
            _ => migrate::to_format_2(self)?,
        }
        Ok(self.db.pragma_update(None, "user_version", FORMAT)?)
    }

    /// All of `work`'s writes or none, with no other process writing between them. It may be nested.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return work();
        }
        self.begin()?;
        let done = work().and_then(|value| self.write("COMMIT", []).map(|_| value));
        if !self.db.is_autocommit() {
            self.write("ROLLBACK", [])?;
        }
        done
    }

    fn write(&self, sql: &str, values: impl rusqlite::Params) -> Result<usize> {
        // Even a single statement gets a transaction, which is where the waiting is done.
        self.atomically(|| {
            let mut statement = self.db.prepare_cached(sql)?;
            statement.execute(values).context(CANNOT_WRITE)
        })
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl Fn(&rusqlite::Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.db
            .prepare_cached(sql)?
            .query_and_then(values, read)?
            .collect()
    }
}

fn json_in<T: serde::de::DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str()?)?)
}

fn pid() -> i64 {
    std::process::id().into()
}

fn is_alive(pid: i64) -> bool {
    rustix::process::Pid::from_raw(pid as i32)
        .is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
}
