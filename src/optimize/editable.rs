//! Which of a subject's files an edit may touch. Whatever measures the subject is out of reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::eval::{Evaluator, Linked};
use crate::skill::patch::Texts;
use crate::skill::snapshot::Blob;
use crate::skill::tree::normalize;
use crate::skill::{Document, Skill, Snapshot, SubjectKind, find, listing};
use crate::workspace::{Checkout, Disk};

const PROSE: [&str; 5] = ["md", "mdx", "markdown", "txt", "rst"];
/// In these folders, data and markup are guidance too.
const GUIDANCE_FOLDERS: [&str; 7] = [
    "references",
    "reference",
    "examples",
    "example",
    "templates",
    "template",
    "assets",
];
/// No program runs these.
const DATA: [&str; 12] = [
    "json", "jsonl", "yaml", "yml", "toml", "csv", "tsv", "xml", "html", "css", "svg", "tex",
];
const RECORDS: [&str; 3] = ["license", "changelog", "notice"];
const MAX_NAME_BYTES: usize = 200;

pub struct Editable {
    skill: Skill,
    /// The files as the command found them.
    on_disk: Rc<Snapshot>,
    globs: GlobSet,
    /// Fixtures and graders that lie among the skill's own files, by their real names.
    apparatus: BTreeSet<PathBuf>,
    /// Whether the model is a program, which gets every file and may run it.
    gets_folder: bool,
    disk: Disk,
    checkout: Option<Checkout>,
}

impl Editable {
    pub fn of(evaluator: &Evaluator, patterns: &[String]) -> Result<Self> {
        let skill = &evaluator.skill;
        let subject = &evaluator.subject;
        let mut apparatus = BTreeSet::new();
        for name in subject.read_by_checks(&evaluator.suite, &evaluator.working_copy()) {
            let blob = subject.snapshot.files.get(&name);
            apparatus.extend(blob.map(|blob| blob.real_name.clone()));
        }
        let fixtures = evaluator.suite.files_for_the_model();
        for file in fixtures.chain(subject.graders.originals()) {
            apparatus.extend(file.strip_prefix(&skill.dir).map(Path::to_owned));
        }
        Ok(Self {
            skill: skill.clone(),
            on_disk: subject.snapshot.clone(),
            globs: glob_set(patterns)?,
            apparatus,
            gets_folder: subject.gets_folder,
            disk: Disk::around(&skill.file),
            checkout: Checkout::of(skill)?,
        })
    }

    /// The real name of the file that an edit calls `given`, if it may be touched. The error tells
    /// the edit's author why not.
    pub fn resolve(&self, given: &str, current: &Snapshot) -> Result<String, String> {
        let path = normalize(Path::new(given.trim()));
        let main_file = current.main_file();
        if given.trim().is_empty() || path.as_os_str().eq_ignore_ascii_case(main_file) {
            return Ok(main_file.to_owned());
        }
        let blob = current.files.get(&path);
        let name = blob.map_or(&path, |blob| &blob.real_name);
        let refusal = match blob {
            _ if self.skill.kind != SubjectKind::Skill => Some("is not the file under test"),
            Some(blob) => self.why_not_edited(blob),
            None => self.why_not_created(name),
        };
        match refusal.or_else(|| self.why_not_committed(name)) {
            Some(reason) => Err(format!("`{given}` {reason}, so no edit may touch it")),
            None => Ok(name.to_string_lossy().into_owned()),
        }
    }

    fn why_not_edited(&self, blob: &Blob) -> Option<&'static str> {
        if self.apparatus.contains(&blob.real_name) {
            return Some("is a fixture or a grader");
        }
        if blob.chars.is_none() || blob.real_name.to_str().is_none() {
            return Some("is not UTF-8 text");
        }
        let is_program = blob.is_executable || blob.bytes.starts_with(b"#!");
        self.why_not_guidance(&blob.real_name, is_program)
    }

    fn why_not_created(&self, name: &Path) -> Option<&'static str> {
        let is_inside = name
            .components()
            .all(|it| matches!(it, Component::Normal(_)));
        let text = name.to_string_lossy();
        if !is_inside || text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
            return Some("is no plain path inside the skill's folder");
        }
        let path = self.skill.dir.join(name);
        let mut folders = path
            .ancestors()
            .skip(1)
            .take_while(|it| *it != self.skill.dir);
        let is_blocked = folders.any(|folder| folder.is_symlink() || folder.is_file());
        // What is on disk but not in the snapshot was withheld from it.
        let is_taken = path.symlink_metadata().is_ok() && !self.on_disk.files.contains_key(name);
        let withheld = listing::why_withheld(&self.disk, &self.skill.dir, &path);
        if is_blocked || is_taken || !matches!(withheld, Ok(None)) {
            return Some("is not among the files that the model gets");
        }
        self.why_not_guidance(name, false)
    }

    fn why_not_guidance(&self, name: &Path, is_program: bool) -> Option<&'static str> {
        if name.file_name().is_some_and(find::is_skill_name) {
            return Some("is another skill");
        }
        if self.is_named(name) {
            return None;
        }
        let is_one_of = |part: Option<&std::ffi::OsStr>, known: &[&str]| {
            part.is_some_and(|part| known.iter().any(|it| part.eq_ignore_ascii_case(it)))
        };
        let is_in_guidance = is_one_of(name.iter().next(), &GUIDANCE_FOLDERS);
        let cannot_run = !self.gets_folder || is_one_of(name.extension(), &DATA);
        let is_guidance = is_one_of(name.extension(), &PROSE) || is_in_guidance && cannot_run;
        let is_record = is_one_of(name.file_stem(), &RECORDS);
        if is_guidance && !is_record && !is_program && !name.starts_with("scripts") {
            return None;
        }
        Some("is no reference, example or template, and `--edit` does not name it")
    }

    fn why_not_committed(&self, name: &Path) -> Option<&'static str> {
        let checkout = self.checkout.as_ref()?;
        (!checkout.can_commit(&name.to_string_lossy()))
            .then_some("is under a git filter or in another repository")
    }

    /// Whether `--edit` names the file.
    pub fn is_named(&self, name: &Path) -> bool {
        self.globs.is_match(name)
    }

    /// The other files that an edit may change, by their real names.
    pub fn files<'s>(&self, snapshot: &'s Snapshot) -> impl Iterator<Item = &'s Blob> {
        let own = snapshot
            .files
            .iter()
            .filter(|(name, blob)| **name == blob.real_name);
        own.map(|(_, blob)| blob)
            .filter(|blob| self.why_not_edited(blob).is_none())
    }

    /// The other files whose text bears on the model: all that may be edited for a program, and the
    /// linked ones for a chat model.
    pub fn in_effect<'s>(&self, snapshot: &'s Snapshot) -> Vec<&'s Blob> {
        if self.gets_folder {
            return self.files(snapshot).collect();
        }
        let mut blobs = linked(snapshot);
        // A check may run code that calls these.
        let is_named = |blob: &&Blob| self.is_named(&blob.real_name);
        blobs.extend(self.files(snapshot).filter(is_named));
        blobs.sort_by_key(|blob| &blob.real_name);
        blobs.dedup_by_key(|blob| &blob.real_name);
        blobs
    }

    /// Each text that bears on the model in `old`, with what is left of it in `new`. Dropping a link
    /// drops a whole file.
    pub fn text_pairs<'s>(&self, old: &'s Snapshot, new: &'s Snapshot) -> Vec<TextPair<'s>> {
        let mut pairs = vec![TextPair {
            old: Document::split(&old.text).body,
            new: Document::split(&new.text).body,
        }];
        let remaining = self.in_effect(new).into_iter();
        let remaining: BTreeMap<_, _> = remaining.map(|blob| (&blob.real_name, blob)).collect();
        for blob in self.in_effect(old) {
            let left = remaining.get(&blob.real_name);
            pairs.push(TextPair {
                old: blob.exact_text().unwrap_or_default(),
                new: left.and_then(|blob| blob.exact_text()).unwrap_or_default(),
            });
        }
        pairs
    }

    /// The main file, and every other that an edit may change.
    pub fn texts(&self, snapshot: &Snapshot) -> Texts {
        let mut names = vec![snapshot.main_file()];
        for blob in self.files(snapshot) {
            if self.why_not_committed(&blob.real_name).is_none() {
                names.extend(blob.real_name.to_str());
            }
        }
        snapshot.texts(names)
    }

    /// The size that the growth limit and the price of tokens go by.
    pub fn size(&self, snapshot: &Snapshot) -> Size {
        let document = Document::split(&snapshot.text);
        let main = match self.skill.kind {
            SubjectKind::Description => &document.description(),
            SubjectKind::Skill | SubjectKind::Instructions => document.body,
        };
        let mut size = Size {
            chars: main.chars().count(),
            bytes: main.len(),
        };
        for blob in self.in_effect(snapshot) {
            size.chars += blob.chars.unwrap_or(blob.bytes.len());
            size.bytes += blob.bytes.len();
        }
        size
    }
}

pub struct TextPair<'s> {
    pub old: &'s str,
    pub new: &'s str,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub chars: usize,
    pub bytes: usize,
}

impl Size {
    pub fn tokens(self) -> usize {
        self.bytes.div_ceil(4)
    }
}

/// The files that a chat model is given beside the main one.
pub fn linked(snapshot: &Snapshot) -> Vec<&Blob> {
    let names = Linked::by(Document::split(&snapshot.text).body, snapshot).given;
    let blobs = names
        .iter()
        .filter_map(|name| snapshot.files.get_key_value(name));
    let own = blobs.filter(|(name, blob)| **name == blob.real_name);
    own.map(|(_, blob)| blob).collect()
}

fn glob_set(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let mut glob = GlobBuilder::new(pattern.trim_start_matches("./"));
        let glob = glob.literal_separator(true).build();
        set.add(glob.with_context(|| format!("--edit {pattern} is no valid pattern"))?);
    }
    Ok(set.build()?)
}
