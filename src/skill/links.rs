//! How a skill's text points at its files.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Parser, Tag};

/// What agents replace with the skill's folder.
const SKILL_ROOTS: [&str; 2] = ["${CLAUDE_SKILL_DIR}/", "{baseDir}/"];

/// A relative path that a Markdown text names.
pub struct Link {
    pub path: String,
    /// The byte at which it stands.
    pub at: usize,
    /// A real link, and not just a path in backticks, which may be an example.
    pub is_explicit: bool,
}

pub fn links(markdown: &str) -> Vec<Link> {
    let events = Parser::new(markdown).into_offset_iter();
    events
        .filter_map(|(event, range)| link_in(event, range.start))
        .collect()
}

fn link_in(event: Event, at: usize) -> Option<Link> {
    let is_explicit = !matches!(event, Event::Code(_));
    let target = match event {
        // With an `@`, it is a mail address.
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
            if !dest_url.contains('@') =>
        {
            dest_url
        }
        Event::Code(code) if code.contains('.') && !code.contains(char::is_whitespace) => code,
        _ => return None,
    };
    Some(Link {
        path: relative_path_in(&target)?,
        at,
        is_explicit,
    })
}

fn relative_path_in(target: &str) -> Option<String> {
    let path = target.split(['#', '?']).next()?;
    let below_root = SKILL_ROOTS.iter().find_map(|root| path.strip_prefix(root));
    let path = percent_decode_str(below_root.unwrap_or(path)).decode_utf8_lossy();
    if path.is_empty() || path.contains(':') || path.starts_with(['/', '~']) {
        return None;
    }
    Some(path.into_owned())
}

/// `relative` as a real path, if it exists and no `..` or link leads it out of `dir`. `dir` must
/// be a real path.
pub fn inside(dir: &Path, relative: impl AsRef<Path>) -> Option<PathBuf> {
    dir.join(relative)
        .canonicalize()
        .ok()
        .filter(|path| path.starts_with(dir))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_paths_are_links() {
        let markdown = "[a](my%20notes.md#top) `{baseDir}/run.py` [b](https://example.com) \
                        [c](#top) `/etc/a.conf` `ls a.md` <me@example.com>";
        let paths: Vec<String> = links(markdown).into_iter().map(|link| link.path).collect();
        assert_eq!(paths, ["my notes.md", "run.py"]);
    }
}
