//! The folder that a check's command sees as `$SKILL_DIR`: a version's own files, and a copy of
//! `evals/` that was made when the command began.
//!
//! A command may run model-written code, which can read whatever the command can. So a check gets
//! the suite's answers, and private files, only if it names them itself.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;
use tempfile::TempDir;

use crate::file_io::{self, MEGABYTE};
use crate::skill::listing::{self, Entry, Listing, Withheld};
use crate::skill::references::Index;
use crate::skill::snapshot::{Blob, Files, MAX_FOLDER_MB};
use crate::skill::tree::{Node, Tree, normalize};
use crate::skill::{Skill, Snapshot, SubjectKind, is_own_output};
use crate::suite::{Case, Check, Suite};
use crate::text;
use crate::workspace::Disk;

/// The rest of each word that starts with the variable, up to anything that the shell would expand.
static IN_SKILL_DIR: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"SKILL_DIR\}?["']*/?([\w./@+-]*)"#));

/// The same, with its variables.
static TEMPLATE_IN_SKILL_DIR: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"SKILL_DIR\}?["']*/((?:[\w./@+"'-]|\{\{[^{}]+\}\})*)"#));

#[derive(Default)]
pub struct Graders {
    /// By their names from the skill's folder.
    files: Files,
    originals: Vec<PathBuf>,
    /// Those of them that hold cases or answers.
    answers: BTreeSet<PathBuf>,
    /// Those that a variable picks for some case, and so hold that case's answer.
    golden: BTreeSet<PathBuf>,
    /// Those that are hidden, or that git ignores.
    private: BTreeSet<PathBuf>,
    /// Installed packages are too large to copy, so the copy links to them.
    packages: BTreeMap<PathBuf, PathBuf>,
    /// Links out of the skill stay links: `readable` decides whether they can be followed.
    outward_links: BTreeMap<PathBuf, PathBuf>,
    folders: RefCell<HashMap<FolderKey, TempDir>>,
    /// Where each file was first written, by its fingerprint.
    copies: RefCell<HashMap<String, PathBuf>>,
    uses: RefCell<HashMap<UsesKey, Rc<Uses>>>,
}

/// A snapshot's address, which stays its own for as long as [`Uses`] holds it.
type SnapshotId = *const Snapshot;

#[derive(PartialEq, Eq, Hash)]
struct FolderKey {
    snapshot: SnapshotId,
    gets_evals: bool,
    named: BTreeSet<PathBuf>,
}

#[derive(PartialEq, Eq, Hash)]
struct UsesKey {
    snapshot: SnapshotId,
    paths: Vec<String>,
}

/// What one command reads in `$SKILL_DIR`, as far as its text and its scripts show.
struct Uses {
    files: BTreeSet<PathBuf>,
    /// The answers and private files that it asks for by name.
    named: BTreeSet<PathBuf>,
    _snapshot: Rc<Snapshot>,
}

impl Graders {
    pub fn take(skill: &Skill, suite: &Suite, answers: &BTreeSet<PathBuf>) -> Result<Self> {
        let mut graders = Self::default();
        if !suite.runs_programs() {
            return Ok(graders);
        }
        let disk = Disk::around(&skill.file);
        let mut entries = withheld_entries(&disk, skill)?;
        if let Some(evals) = entries.remove(Path::new("evals"))
            && evals.real.starts_with(&skill.dir)
        {
            // People keep a whole suite out of git, and that makes no grader more private.
            let disk = Disk::around(&evals.real.join(suite.path.file_name().unwrap_or_default()));
            for (name, entry) in listing::list(&disk, &evals.real)? {
                entries.insert(Path::new("evals").join(name), entry);
            }
        }
        let mut roots = vec![skill.dir.clone()];
        if let Some(folder) = folder_of_named_suite(skill)? {
            let disk = Disk::around(&folder.join(suite.path.file_name().unwrap_or_default()));
            for (name, entry) in listing::list(&disk, &folder)? {
                entries.insert(Path::new("evals").join(name), entry);
            }
            roots.push(folder);
        }
        let named: BTreeSet<String> = suite.all_checks().flat_map(paths_in).collect();
        let mut room = MAX_FOLDER_MB * MEGABYTE;
        for (name, entry) in entries {
            if !graders.needs_copy(&name, &entry, &named, &roots) {
                continue;
            }
            let size = disk.size(&entry.real)?;
            ensure!(
                size <= room,
                "the files for the checks of {} come to more than {MAX_FOLDER_MB} MB",
                skill.dir.display()
            );
            room -= size;
            let blob = Blob::read(&disk, &name, &entry)?;
            if is_own_output(&blob.bytes) {
                continue;
            }
            if answers.contains(&entry.real) {
                graders.answers.insert(name.clone());
            }
            graders.originals.push(entry.real);
            graders.files.insert(name, blob);
        }
        for case in &suite.cases {
            for check in suite.checks_of(case) {
                let own = graders.golden_files(check, case);
                graders.golden.extend(own);
            }
        }
        Ok(graders)
    }

    /// The files that a path such as `evals/expected/{{name}}.txt` stands for in this case.
    fn golden_files(&self, check: &Check, case: &Case) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        for script in check.spec.command.iter().chain(&check.spec.render) {
            for found in TEMPLATE_IN_SKILL_DIR.captures_iter(script) {
                let template = found[1].replace(['"', '\''], "");
                let filled = check.fill(&template, case);
                if filled != template {
                    let path = normalize(Path::new(&*filled));
                    let from_there = self.files.range(path.clone()..).map(|(name, _)| name);
                    files.extend(
                        from_there
                            .take_while(|name| name.starts_with(&path))
                            .cloned(),
                    );
                }
            }
        }
        files
    }

    /// Notes what an entry is, and says whether its bytes are needed.
    fn needs_copy(
        &mut self,
        name: &Path,
        entry: &Entry,
        named: &BTreeSet<String>,
        roots: &[PathBuf],
    ) -> bool {
        if !roots.iter().any(|root| entry.real.starts_with(root)) {
            self.outward_links.insert(name.into(), entry.real.clone());
            return false;
        }
        if entry.node == Node::Folder {
            if name.ends_with("node_modules") || entry.real.join("pyvenv.cfg").is_file() {
                self.packages.insert(name.into(), entry.real.clone());
            }
            return false;
        }
        match entry.withheld {
            // A link from `evals/` to one of the skill's own files is outside `evals/` only.
            None | Some(Withheld::Outside) => true,
            Some(Withheld::Apparatus | Withheld::OwnOutput) => false,
            Some(Withheld::Hidden | Withheld::Ignored) => {
                let file_name = name.file_name().unwrap_or_default().to_string_lossy();
                let is_wanted =
                    named.contains(&*name.to_string_lossy()) && !file_name.starts_with(".env");
                if is_wanted {
                    self.private.insert(name.into());
                }
                is_wanted
            }
        }
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Where those files really are.
    pub fn originals(&self) -> impl Iterator<Item = &PathBuf> {
        self.originals.iter()
    }

    pub fn packages(&self) -> impl Iterator<Item = &PathBuf> {
        self.packages.values()
    }

    /// The files, of the skill and of the suite, that this check reads.
    pub fn read_by(&self, check: &Check, snapshot: &Rc<Snapshot>) -> BTreeSet<PathBuf> {
        self.uses(check, snapshot).files.clone()
    }

    /// Changes when a grader of this check does. Empty if it has none.
    pub fn fingerprint_of(&self, check: &Check, snapshot: &Rc<Snapshot>) -> String {
        let uses = self.uses(check, snapshot);
        let graders = uses.files.difference(&self.answers);
        let blobs = graders.filter_map(|name| self.files.get(name));
        blobs.map(Blob::fingerprint).collect()
    }

    fn uses(&self, check: &Check, snapshot: &Rc<Snapshot>) -> Rc<Uses> {
        let key = UsesKey {
            snapshot: Rc::as_ptr(snapshot),
            paths: paths_in(check),
        };
        let mut known = self.uses.borrow_mut();
        let uses = known
            .entry(key)
            .or_insert_with_key(|key| Rc::new(self.follow(&key.paths, snapshot)));
        uses.clone()
    }

    fn follow(&self, paths: &[String], snapshot: &Rc<Snapshot>) -> Uses {
        let mut uses = Uses {
            files: BTreeSet::new(),
            named: BTreeSet::new(),
            _snapshot: snapshot.clone(),
        };
        if paths.is_empty() {
            return uses;
        }
        let index = Index::new(self.files.keys().chain(snapshot.files.keys()));
        let command = paths.join(" ");
        let mut unsearched = vec![(PathBuf::new(), command.as_str())];
        while let Some((from, text)) = unsearched.pop() {
            for name in index.references(text, &from).files {
                let file_name = name.file_name().unwrap_or_default().to_string_lossy();
                let is_answers = self.answers.contains(&name);
                let is_private = self.private.contains(&name);
                if is_answers && names_in_code(text, &file_name) || is_private && text == command {
                    uses.named.insert(name.clone());
                }
                let blob = self.files.get(&name).or(snapshot.files.get(&name));
                if uses.files.insert(name.clone())
                    && !is_answers
                    && let Some(text) = blob.and_then(Blob::searchable_text)
                {
                    unsearched.push((name, text));
                }
            }
        }
        uses
    }

    /// `$SKILL_DIR` for this check, this case and this version of the skill.
    pub fn folder_for(
        &self,
        check: &Check,
        case: &Case,
        snapshot: &Rc<Snapshot>,
    ) -> Result<PathBuf> {
        let mut key = FolderKey {
            snapshot: Rc::as_ptr(snapshot),
            gets_evals: names_skill_dir(check),
            named: self.uses(check, snapshot).named.clone(),
        };
        key.named.extend(self.golden_files(check, case));
        if let Some(folder) = self.folders.borrow().get(&key) {
            return Ok(folder.path().to_owned());
        }
        let folder = TempDir::with_prefix("skillrace-")?;
        let is_given = |name: &PathBuf| {
            let is_reserved = [&self.answers, &self.private, &self.golden]
                .iter()
                .any(|it| it.contains(name));
            key.named.contains(name) || key.gets_evals && !is_reserved
        };
        let graders = self.files.iter().filter(|(name, _)| is_given(name));
        for (name, blob) in snapshot.files.iter().chain(graders) {
            self.copy(blob, &folder.path().join(name))?;
        }
        for (name, real) in self.packages.iter().chain(&self.outward_links) {
            let link = folder.path().join(name);
            // An earlier version may have had real files there.
            if !link.exists() {
                std::fs::create_dir_all(link.with_file_name(""))?;
                std::os::unix::fs::symlink(real, link)?;
            }
        }
        let path = folder.path().to_owned();
        self.folders.borrow_mut().insert(key, folder);
        Ok(path)
    }

    /// With golden files there is a folder for each case, so all share one copy of each other file.
    fn copy(&self, blob: &Blob, path: &Path) -> Result<()> {
        let mut copies = self.copies.borrow_mut();
        if let Some(first) = copies.get(&blob.fingerprint()) {
            std::fs::create_dir_all(path.with_file_name(""))?;
            if std::fs::hard_link(first, path).is_ok() {
                return Ok(());
            }
        }
        copies.insert(blob.fingerprint(), path.to_owned());
        blob.write_to(path)
    }
}

fn names_in_code(script: &str, file_name: &str) -> bool {
    let is_comment = |line: &str| {
        ["#", "//"]
            .iter()
            .any(|sign| line.trim_start().starts_with(sign))
    };
    script
        .lines()
        .any(|line| line.contains(file_name) && !is_comment(line))
}

/// What a snapshot leaves out, and so a grader may be among.
fn withheld_entries(disk: &Disk, skill: &Skill) -> Result<Listing> {
    if skill.kind == SubjectKind::Skill {
        let mut entries = listing::list(disk, &skill.dir)?;
        entries.retain(|_, entry| entry.withheld.is_some());
        return Ok(entries);
    }
    // An instruction file's folder is a whole project, of which only `evals/` is ours.
    let mut entries = Listing::new();
    if let Ok(real) = skill.dir.join("evals").canonicalize() {
        let evals = Entry {
            real,
            node: Node::Folder,
            withheld: Some(Withheld::Apparatus),
        };
        entries.insert("evals".into(), evals);
    }
    Ok(entries)
}

/// The folder of a suite that `--suite` names stands in for `evals/`, unless it is the whole project.
fn folder_of_named_suite(skill: &Skill) -> Result<Option<PathBuf>> {
    let folder = skill
        .suite
        .as_deref()
        .map(file_io::real_folder_of)
        .transpose()?;
    let own_evals = skill.dir.join("evals");
    Ok(folder.filter(|folder| !skill.dir.starts_with(folder) && !folder.starts_with(own_evals)))
}

pub fn names_skill_dir(check: &Check) -> bool {
    !paths_in(check).is_empty()
}

/// The paths under `$SKILL_DIR` in a check's commands. After a bare `cd "$SKILL_DIR"`, any word of
/// the command may be one.
fn paths_in(check: &Check) -> Vec<String> {
    let mut paths = Vec::new();
    for script in check.spec.command.iter().chain(&check.spec.render) {
        for found in IN_SKILL_DIR.captures_iter(script) {
            if found[1].is_empty() {
                paths.extend(script.split_whitespace().map(str::to_owned));
            } else {
                paths.push(found[1].to_owned());
            }
        }
    }
    paths
}
