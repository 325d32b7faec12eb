//! What a command prints, and its exit code.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::progress::Bars;
use crate::error::NoResult;
use crate::file_io;
use crate::formats;
use crate::process::open_files;
use crate::report::{Page, html};
use crate::secrets;

/// In order of precedence, where several skills end differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    GateFailed = 1,
    BadInput = 2,
    NoResult = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<NoResult>() || error.chain().any(is_disk_trouble) {
            Self::NoResult
        } else {
            Self::BadInput
        }
    }

    pub fn unless(has_failed: bool) -> Self {
        if has_failed {
            Self::GateFailed
        } else {
            Self::Done
        }
    }
}

pub struct Output {
    pub is_json: bool,
    pub bars: Rc<Bars>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self {
            is_json,
            bars: Rc::default(),
        }
    }

    pub fn page(&self, value: &impl Serialize, page: impl FnOnce() -> Page) -> Result<Exit> {
        self.text(value, || page().terminal())
    }

    pub fn text(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<Exit> {
        self.stream(|out| {
            if self.is_json {
                formats::json::write_line(out, value)?;
            } else {
                out.write_all(secrets::hide(&text()).as_bytes())?;
            }
            Ok(())
        })
    }

    /// A reader that stops early, such as `head`, is no error.
    pub fn stream(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Exit> {
        self.bars.clear();
        let mut out = BufWriter::new(WatchedStdout::default());
        let result = write(&mut out).and_then(|()| Ok(out.flush()?));
        if !out.get_ref().has_lost_reader {
            result?;
        }
        Ok(Exit::Done)
    }

    pub fn html(&self, file: Option<&Path>, page: &Page) -> Result<()> {
        if let Some(file) = file {
            file_io::write_file(file, html::page(page)?)?;
        }
        Ok(())
    }

    /// Shows an error on stderr, and returns its exit code.
    pub fn complain(&self, error: &anyhow::Error) -> Exit {
        self.bars.clear();
        self.bars.say(&format!("error: {}", describe(error)));
        Exit::of(error)
    }

    /// As [`Self::complain`], and with `--json` also prints the error as the command's result.
    pub fn fail(&self, error: &anyhow::Error) -> Exit {
        let result = json!({
            "error": describe(error),
            "spent_usd": self.bars.spent_usd(),
            "skills": [],
        });
        // If stdout fails too, the first error is still the one to show.
        self.text(&result, String::new).ok();
        self.complain(error)
    }

    pub fn interrupted(&self) -> Exit {
        self.fail(&anyhow::anyhow!(
            "interrupted; repeat the command to go on \
             (`run` and `try` resume, and the others start over)"
        ));
        Exit::Interrupted
    }
}

/// Notes a broken pipe where it happens, since libraries wrap the error beyond recognition.
#[derive(Default)]
struct WatchedStdout {
    has_lost_reader: bool,
}

impl WatchedStdout {
    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        if let Err(error) = &result {
            self.has_lost_reader |= error.kind() == io::ErrorKind::BrokenPipe;
        }
        result
    }
}

impl Write for WatchedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}

/// A full disk or a failing store is not the fault of the input.
fn is_disk_trouble(cause: &(dyn std::error::Error + 'static)) -> bool {
    match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => true,
        _ => cause.is::<rusqlite::Error>(),
    }
}

fn describe(error: &anyhow::Error) -> String {
    let message = format!("{error:#}");
    match open_files::remedy_for(&message) {
        Some(remedy) => format!("{message}. {remedy}"),
        None => message,
    }
}
