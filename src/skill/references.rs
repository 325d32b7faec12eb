//! The files that a text refers to, in any of the ways that authors name them: a link, a path in
//! prose or code, a bare file name, an id, or a whole folder.
//!
//! It errs toward finding too much. The result decides what is reported as untested, never what
//! is sent.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::links;
use super::tree::normalize;
use crate::text;

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"[a-z]+://[^\s)>`]+"));
static OWN_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(\$\{?\w*SKILL_DIR\}?|\{baseDir\})"?/"#));
static PLUGIN_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"\$\{?\w*PLUGIN_ROOT\}?"?/"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"[A-Za-z0-9_./@+-]+"));

/// A skill that tells a model to update "CHANGELOG.md" does not mean its own.
const HOUSEKEEPING: [&str; 3] = ["changelog", "license", "readme"];

/// A folder's files, by each name that a text could call them, in lower case.
#[derive(Default)]
pub struct Index {
    by_path: HashMap<String, Vec<PathBuf>>,
    by_file_name: HashMap<String, Vec<PathBuf>>,
    by_stem: HashMap<String, Vec<PathBuf>>,
    by_folder: HashMap<String, Vec<PathBuf>>,
    /// Names with spaces or other scripts, which have no clear ends in a sentence.
    unusual: Vec<PathBuf>,
}

#[derive(Default)]
pub struct References {
    /// Files of the index.
    pub files: BTreeSet<PathBuf>,
    /// Paths that match none, relative to the folder. Most are no files at all.
    pub other_paths: BTreeSet<PathBuf>,
}

/// One word of a text that may name something.
struct Mention<'a> {
    word: &'a str,
    /// It stands where a name would: in backticks, in code, or before "folder".
    is_name: bool,
}

impl Index {
    pub fn new<'a>(names: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut index = Self::default();
        for name in names {
            index.add(name);
        }
        index
    }

    fn add(&mut self, name: &Path) {
        let file_name = lower_case(name.file_name().unwrap_or_default());
        let stem = lower_case(name.file_stem().unwrap_or_default());
        if name.iter().count() == 1 && HOUSEKEEPING.contains(&stem.as_str()) {
            return;
        }
        if WORD.find(&file_name).map(|word| word.len()) != Some(file_name.len()) {
            self.unusual.push(name.to_owned());
        }
        file_under(&mut self.by_path, lower_case(name), name);
        file_under(&mut self.by_file_name, file_name, name);
        file_under(&mut self.by_stem, stem, name);
        for folder in name.ancestors().skip(1) {
            if folder.file_name().is_some() {
                file_under(&mut self.by_folder, lower_case(folder), name);
            }
        }
    }

    /// What `text` refers to. It is the file `from`, whose extension says whether it is prose.
    pub fn references(&self, text: &str, from: &Path) -> References {
        let mut found = References::default();
        let base = from.parent().unwrap_or(from);
        let extension = lower_case(from.extension().unwrap_or_default());
        let is_prose = ["md", "mdx", "txt", "rst"].contains(&extension.as_str());
        if is_prose {
            for link in links::links(text) {
                let mention = Mention {
                    word: &link.path,
                    is_name: true,
                };
                self.look_up(&mention, base, &mut found);
            }
        }
        let text = ADDRESS.replace_all(text, " ");
        let text = OWN_FOLDER.replace_all(&text, " ./");
        // A plugin keeps each skill in `skills/<name>`.
        let text = PLUGIN_FOLDER.replace_all(&text, " ../../");
        for word in WORD.find_iter(&text) {
            let mut mention = mention_at(&text, word.range());
            mention.is_name |= !is_prose;
            self.look_up(&mention, base, &mut found);
        }
        for name in &self.unusual {
            if text.contains(&*name.file_name().unwrap_or_default().to_string_lossy()) {
                found.files.insert(name.clone());
            }
        }
        found
    }

    fn look_up(&self, mention: &Mention, base: &Path, found: &mut References) {
        let word = mention.word;
        let is_path = word.contains(['/', '.']);
        if !is_path && !mention.is_name && !word.contains(['-', '_']) {
            return;
        }
        let paths = [normalize(&base.join(word)), normalize(Path::new(word))];
        for path in &paths {
            if let Some(files) = self.by_path.get(&lower_case(path)) {
                found.files.extend(files.iter().cloned());
                return;
            }
        }
        if is_path {
            let relative = paths.iter().filter(|path| path.is_relative());
            found.other_paths.extend(relative.cloned());
        }
        if paths[0].starts_with("..") {
            return;
        }
        if let Some(files) = self.loosely_named(mention, &paths[0]) {
            found.files.extend(files.iter().cloned());
        }
    }

    fn loosely_named(&self, mention: &Mention, path: &Path) -> Option<&Vec<PathBuf>> {
        let word = mention.word.to_lowercase();
        let word = word.trim_end_matches('/');
        let last_part = word.rsplit('/').next()?;
        if mention.is_name || mention.word.contains('/') {
            // What comes before the folder may be a variable, or wherever the skill is installed.
            let endings = word.match_indices('/').map(|(at, _)| &word[at + 1..]);
            let path = lower_case(path);
            let mut spellings = [path.as_str(), word].into_iter().chain(endings);
            if let Some(files) = spellings.find_map(|folder| self.by_folder.get(folder)) {
                return Some(files);
            }
        }
        if let Some(files) = self.by_file_name.get(last_part) {
            return Some(files);
        }
        // `pour-slowly` for rules/pour-slowly.md, and `scripts.fill` for scripts/fill.py.
        self.by_stem.get(last_part.rsplit('.').next()?)
    }
}

fn mention_at(text: &str, place: std::ops::Range<usize>) -> Mention<'_> {
    let mut word = text[place.clone()]
        .trim_end_matches('.')
        .trim_start_matches('@');
    if let Some(emphasized) = word.strip_prefix('_').and_then(|it| it.strip_suffix('_')) {
        word = emphasized;
    }
    let after = &text[place.end..];
    // In `rules/*.md` or `rules/<name>.md`, the folder is all that is known.
    if after.starts_with(['*', '<', '{', '[', '$'])
        && let Some(slash) = word.rfind('/')
    {
        word = &word[..=slash];
    }
    let before = &text[..place.start];
    let is_quoted = before.ends_with('`') && after.starts_with('`') || before.ends_with("[[");
    let is_place = before.ends_with("files under ") || before.ends_with("files in ");
    Mention {
        word,
        is_name: is_quoted
            || is_place
            || after.starts_with(" folder")
            || after.starts_with(" director"),
    }
}

fn file_under(map: &mut HashMap<String, Vec<PathBuf>>, key: String, name: &Path) {
    map.entry(key).or_default().push(name.to_owned());
}

fn lower_case(name: impl AsRef<std::ffi::OsStr>) -> String {
    name.as_ref().to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn referred(text: &str, from: &str) -> String {
        let names = [
            "CHANGELOG.md",
            "README.md",
            "references/a b.md",
            "references/guide.md",
            "rules/pour-slowly.md",
            "rules/warm.md",
            "scripts/fill.py",
        ]
        .map(PathBuf::from);
        let found = Index::new(names.iter()).references(text, Path::new(from));
        let names: Vec<_> = found.files.iter().map(|n| n.to_string_lossy()).collect();
        names.join(" ")
    }

    #[test]
    fn every_way_to_name_a_file_is_found() {
        for text in [
            "Read references/guide.md.",
            "Read [it](./references/guide.md#top).",
            "Read GUIDE.md first",
            "Read `guide`.",
            "Read @guide.md",
            "Read _guide.md_ now",
            "Read [[guide]]",
            "请阅读references/guide.md文件",
            "```sh\ncat ${CLAUDE_SKILL_DIR}/references/guide.md\n```",
        ] {
            assert_eq!(referred(text, "SKILL.md"), "references/guide.md", "{text}");
        }
        assert_eq!(referred("See a b.md", "SKILL.md"), "references/a b.md");
        assert_eq!(
            referred("Do pour-slowly.", "SKILL.md"),
            "rules/pour-slowly.md"
        );
        assert_eq!(referred("import fill", "scripts/go.py"), "scripts/fill.py");
        assert_eq!(
            referred("../rules/warm.md", "references/x.md"),
            "rules/warm.md"
        );
    }

    #[test]
    fn a_folder_stands_for_its_files() {
        for text in [
            "All in rules/",
            "`rules`",
            "rules/r*.md",
            "the rules folder",
            "all files under rules",
        ] {
            let files = referred(text, "SKILL.md");
            assert_eq!(files, "rules/pour-slowly.md rules/warm.md", "{text}");
        }
    }

    #[test]
    fn a_variable_for_the_skills_or_the_plugins_folder_leads_outside() {
        let text = "cat $SKILL_DIR/../a.md ${CLAUDE_PLUGIN_ROOT}/shared/b.md";
        let found = Index::default().references(text, Path::new("SKILL.md"));
        assert_eq!(
            found.other_paths,
            ["../a.md", "../../shared/b.md"].map(PathBuf::from).into()
        );
    }

    #[test]
    fn ordinary_words_and_addresses_name_nothing() {
        let text = "Follow the rules, keep it warm, as a guide. Update CHANGELOG.md. \
                    See https://example.com/README.md";
        assert_eq!(referred(text, "SKILL.md"), "");
    }
}
