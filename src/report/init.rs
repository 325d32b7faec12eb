//! The report of `init`.

use std::path::Path;

use super::page::Page;
use crate::draft::Drafted;
use crate::text::{plural, shell_path, usd};

pub fn page(drafted: &Drafted, skill_dir: &Path) -> Page {
    let mut page = Page::default();
    page.title(format!(
        "{}: {} and {}, for {}",
        drafted.name,
        plural(drafted.checks, "check"),
        plural(drafted.cases, "case"),
        usd(drafted.spent_usd)
    ));
    let files = drafted.written.iter();
    page.list("", files.map(|file| format!("wrote {}", shell_path(file))));
    page.command(
        "The suite is model-written. Read it and correct it, then:",
        &format!("skillrace run {}", shell_path(skill_dir)),
    );
    page
}
