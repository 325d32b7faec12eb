//! The skill's own files, and how its text points at them.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

use crate::text;

/// How much linked text a chat model is given beside the skill.
const MOST_LINKED_BYTES: usize = 64 * 1024;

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

/// The names of what goes with a skill's text: no evals, results, backups, hidden files, or links that lead out of it.
pub fn bundled_files(dir: &Path) -> Vec<PathBuf> {
    let is_open = |path: &Path| path.strip_prefix(dir).is_ok_and(|name| !is_private(name));
    let is_wanted = |entry: &walkdir::DirEntry| {
        is_open(entry.path()) && inside(dir, entry.path()).is_some_and(|real| is_open(&real))
    };
    let entries = walkdir::WalkDir::new(dir)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_owned()))
        .collect()
}

fn is_private(name: &Path) -> bool {
    let is_own = |top: &std::ffi::OsStr| {
        top.eq_ignore_ascii_case("skill.md") || super::is_apparatus(&top.to_string_lossy())
    };
    name.iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."))
        || name.iter().next().is_some_and(is_own)
}

/// The text files that `body` links to, as (name, text), and the names of those left out for their size.
pub fn linked_texts(dir: &Path, body: &str) -> (Vec<(String, String)>, Vec<String>) {
    let (mut texts, mut left_out, mut room) = (
        Vec::<(String, String)>::new(),
        Vec::new(),
        MOST_LINKED_BYTES,
    );
    for path in links(body)
        .iter()
        .filter_map(|link| inside(dir, &link.path))
    {
        let name = path
            .strip_prefix(dir)
            .unwrap_or(&path)
            .to_string_lossy()
            .into_owned();
        if is_private(name.as_ref())
            || texts.iter().any(|text| text.0 == name)
            || left_out.contains(&name)
        {
            continue;
        }
        match text::read(&path, 16) {
            Ok(text) if text.len() <= room => {
                room -= text.len();
                texts.push((name, text));
            }
            Ok(_) => left_out.push(name),
            Err(_) => {}
        }
    }
    (texts, left_out)
}
