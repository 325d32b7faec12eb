//! The report of `restore`.

use super::page::Page;
use crate::library::curate::archive::Restored;

pub fn page(result: &Restored) -> Page {
    let mut page = Page::default();
    let restored = result.restored.iter().map(|path| path.to_string_lossy());
    page.list("Restored", restored);
    let undone = result.undone.iter().map(|path| path.to_string_lossy());
    page.list("Archived, since its merge is undone", undone);
    page.list("Still archived", &result.left);
    if result.restored.is_empty() && result.left.is_empty() {
        page.text("There is nothing to restore.");
    }
    page
}
