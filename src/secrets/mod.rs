//! The keys that this process knows of, and their removal from any text.
//!
//! There is one list for the whole process, since a key of one provider is no less secret in the
//! reply of another. It is applied where text crosses a border: to and from a server, to and from a
//! child program, and to the terminal or a report. [`recognize`] decides what goes on the list.

mod recognize;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, PoisonError, RwLock};

use regex::bytes::{NoExpand, Regex, RegexBuilder};
use walkdir::WalkDir;

pub use recognize::{
    in_address, in_command_line, in_key, in_passed_variable, in_variable, in_webhook,
};

const MASK: &str = "[redacted]";

static KNOWN: LazyLock<RwLock<Secrets>> = LazyLock::new(|| RwLock::new(Secrets::of_environment()));

#[derive(Default)]
struct Secrets {
    values: Vec<String>,
    /// Finds any of the values in one pass. `None` while there are none.
    finder: Option<Regex>,
}

impl Secrets {
    fn of_environment() -> Self {
        let mut found = Vec::new();
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
                found.extend(recognize::in_variable(name, value));
            }
        }
        let mut secrets = Self::default();
        secrets.add(found);
        secrets
    }

    fn add(&mut self, values: Vec<String>) {
        let count_before = self.values.len();
        for value in values {
            // Agents report in JSON, which spells quotes and line ends differently.
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            let escaped = quoted[1..quoted.len() - 1].to_owned();
            for spelling in [value, escaped] {
                if !self.values.contains(&spelling) {
                    self.values.push(spelling);
                }
            }
        }
        if self.values.len() == count_before {
            return;
        }
        // Where one key is the start of another, the longer must match.
        self.values.sort_by_key(|value| Reverse(value.len()));
        let literals: Vec<String> = self.values.iter().map(|key| regex::escape(key)).collect();
        let finder = RegexBuilder::new(&literals.join("|"))
            .size_limit(usize::MAX)
            .build();
        self.finder = Some(finder.expect("escaped text is a valid pattern"));
    }

    fn hide<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.finder {
            Some(finder) => finder.replace_all(bytes, NoExpand(MASK.as_bytes())),
            None => Cow::Borrowed(bytes),
        }
    }
}

/// Hides these values from now on.
pub fn learn(values: Vec<String>) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.add(values);
}

/// How many keys are known. It only ever grows.
pub fn count() -> usize {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.values.len()
}

/// `bytes` with a mask in place of each known key. They are borrowed if they hold none.
pub fn hide_in_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.hide(bytes)
}

/// `text` with a mask in place of each known key.
pub fn hide(text: &str) -> Cow<'_, str> {
    match hide_in_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// A model's name as it is stored and shown. A `command:` line may hold keys of its own.
pub fn hide_in_model_name(name: &str) -> String {
    if let Some(line) = name.strip_prefix("command:") {
        learn(in_command_line(line));
    }
    hide(name).into_owned()
}

/// A file from which keys were removed, and what it holds now.
pub struct MaskedFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Masks the keys in every file under `folder`, which is about to be handed to a program.
pub fn hide_in_folder(folder: &Path) -> io::Result<Vec<MaskedFile>> {
    let mut masked = Vec::new();
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    if known.values.is_empty() {
        return Ok(masked);
    }
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        let original = fs::read(entry.path())?;
        if let Cow::Owned(bytes) = known.hide(&original) {
            // It is replaced and not overwritten, since it may be read-only or have other links.
            let permissions = fs::metadata(entry.path())?.permissions();
            let path = entry.into_path();
            fs::remove_file(&path)?;
            fs::write(&path, &bytes)?;
            fs::set_permissions(&path, permissions)?;
            masked.push(MaskedFile { path, bytes });
        }
    }
    Ok(masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_whole_and_also_as_json_spells_it() {
        let mut secrets = Secrets::default();
        secrets.add(vec!["abcd1234".into(), "abcd1234-more".into()]);
        secrets.add(vec!["pa\"ss.$1".into()]);
        let hidden = secrets.hide(br#"abcd1234-more, "pa\"ss.$1", pa"ssX$1"#);
        assert_eq!(&*hidden, br#"[redacted], "[redacted]", pa"ssX$1"#);
    }
}
