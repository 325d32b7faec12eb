//! How a skill's text points at its files.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

/// A relative path that a Markdown text names.
pub struct Link {
    pub path: String,
    /// The byte at which it stands.
    pub at: usize,
    /// A real link, and not just a path in backticks, which may be an example.
    pub is_explicit: bool,
}

pub fn links(markdown: &str) -> Vec<Link> {
    let link = |(event, range): (Event, std::ops::Range<usize>)| {
        let (target, is_explicit) = match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                if !dest_url.contains('@') =>
            {
                (dest_url, true)
            }
            Event::Code(code) if code.contains('.') && !code.contains(char::is_whitespace) => {
                (code, false)
            }
            _ => return None,
        };
        let path = target.split(['#', '?']).next()?;
        let path = ["${CLAUDE_SKILL_DIR}/", "{baseDir}/"]
            .iter()
            .find_map(|root| path.strip_prefix(root))
            .unwrap_or(path);
        let path = percent_encoding::percent_decode_str(path)
            .decode_utf8_lossy()
            .into_owned();
        let is_relative = !path.is_empty() && !path.contains(':') && !path.starts_with(['/', '~']);
        is_relative.then_some(Link {
            path,
            at: range.start,
            is_explicit,
        })
    };
    Parser::new(markdown)
        .into_offset_iter()
        .filter_map(link)
        .collect()
}

/// `relative` as a real path, if it exists and no `..` or link leads it out of `dir`, itself a real path.
pub fn inside(dir: &Path, relative: impl AsRef<Path>) -> Option<PathBuf> {
    dir.join(relative)
        .canonicalize()
        .ok()
        .filter(|path| path.starts_with(dir))
}
