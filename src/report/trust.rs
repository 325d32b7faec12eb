//! The report of `trust`.

use std::path::Path;

use super::page::Page;

pub fn page(file: &Path, granted: &[String]) -> Page {
    let file = file.display();
    let mut page = Page::default();
    if granted.is_empty() {
        page.text(format!("{file} asks for nothing that needs trust."));
    } else {
        page.text(format!("{file} may now:"));
        page.list("", granted);
    }
    page
}
