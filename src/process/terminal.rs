//! Writing to stderr.

use std::io::{self, Write};

use crate::text;

/// Shows a line on stderr. A closed terminal must not end a run, as it would with `eprintln!`.
pub fn say(line: &str) {
    writeln!(io::stderr(), "{}", text::printable(line)).ok();
}
