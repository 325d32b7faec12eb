//! What a command measures, copied once: the skill's files and its graders. It also says which of
//! them reach the model.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::Version;
use super::graders::Graders;
use crate::hash;
use crate::skill::listing::Withheld;
use crate::skill::snapshot::Scope;
use crate::skill::tree::Tree;
use crate::skill::{Skill, Snapshot};
use crate::suite::Suite;
use crate::text;
use crate::workspace::Disk;

const MAX_NAMES_SHOWN: usize = 30;

pub struct Subject {
    pub snapshot: Rc<Snapshot>,
    pub graders: Graders,
    /// Whether the model is a program, which gets the whole folder.
    pub gets_folder: bool,
    scope: Scope,
    /// The files that hold the cases and their answers, by real path.
    answers: BTreeSet<PathBuf>,
}

impl Subject {
    /// `other_answers` are the files of any other suites that the command uses.
    pub fn take(
        skill: &Skill,
        suite: &Suite,
        gets_folder: bool,
        other_answers: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        ensure_fixtures_may_be_sent(suite)?;
        let mut answers = suite.answer_files(skill);
        answers.extend(other_answers.iter().cloned());
        let scope = if gets_folder || suite.runs_programs() {
            Scope::Whole
        } else {
            Scope::Linkable
        };
        let disk = Disk::around(&skill.file);
        Ok(Self {
            snapshot: Snapshot::take(&disk, skill, scope, &answers)?.into(),
            graders: Graders::take(skill, suite, &answers)?,
            gets_folder,
            scope,
            answers,
        })
    }

    /// A snapshot of `other`, to be compared with `own`, the skill that this is a copy of.
    pub fn rival(&self, tree: &dyn Tree, other: &Skill, own: &Skill) -> Result<Rc<Snapshot>> {
        let mut answers = self.answers.clone();
        for file in &self.answers {
            if let Ok(name) = file.strip_prefix(&own.dir) {
                answers.insert(other.dir.join(name));
            }
        }
        // What its author has made private since is not sent with an older version either.
        for (name, referred) in &self.snapshot.referred {
            if referred.withheld == Some(Withheld::Ignored) {
                answers.insert(other.dir.join(name));
            }
        }
        Ok(Snapshot::take(tree, other, self.scope, &answers)?.into())
    }

    /// The files beside `SKILL.md` that the model is given.
    pub fn given<'v>(&self, version: &'v Version) -> BTreeSet<&'v Path> {
        match version.snapshot() {
            Some(snapshot) if self.gets_folder => {
                snapshot.files.keys().map(AsRef::as_ref).collect()
            }
            _ => version.linked.given.iter().map(AsRef::as_ref).collect(),
        }
    }

    /// The files that the suite's commands read, in this version and in `evals/`.
    pub fn read_by_checks(&self, suite: &Suite, version: &Version) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        if let Some(snapshot) = version.snapshot() {
            for check in suite.all_checks().filter(|check| check.runs_programs()) {
                files.extend(self.graders.read_by(check, snapshot));
            }
        }
        files
    }

    /// Changes when a grader does. `None` if no check has one.
    pub fn graders_hash(&self, suite: &Suite) -> Option<String> {
        let checks = suite.all_checks().filter(|check| check.runs_programs());
        let fingerprints: BTreeSet<String> = checks
            .map(|check| self.graders.fingerprint_of(check, &self.snapshot))
            .filter(|fingerprint| !fingerprint.is_empty())
            .collect();
        (!fingerprints.is_empty()).then(|| hash::hex(fingerprints))
    }

    /// Why the model is not given a file that the version refers to. Completes "The file ...".
    pub fn why_not_given(version: &Version, name: &Path) -> &'static str {
        let snapshot = version.snapshot();
        let referred = snapshot.and_then(|snapshot| snapshot.referred.get(name));
        if let Some(withheld) = referred.and_then(|file| file.withheld) {
            return withheld.reason();
        }
        if version.linked.too_large.contains(name) {
            return "is past the 64 KB of linked text that a chat model gets";
        }
        let blob = snapshot.and_then(|snapshot| snapshot.files.get(name));
        if blob.is_some_and(|blob| blob.text().is_some()) {
            "is not linked from SKILL.md, which a chat model needs"
        } else {
            "is no text that a chat model could take"
        }
    }

    /// What goes to the model, and what the skill refers to that does not, a line each.
    pub fn describe(&self, suite: &Suite) -> Vec<String> {
        let version = Version::of_snapshot("", &self.snapshot);
        let given = self.given(&version);
        let mut lines = Vec::new();
        let cases = suite.cases.iter();
        let fixtures: BTreeSet<&Path> = cases
            .flat_map(|case| &case.files)
            .map(|file| Path::new(&file.name))
            .collect();
        if !given.is_empty() || !fixtures.is_empty() {
            let files = [Path::new(self.snapshot.main_file())]
                .into_iter()
                .chain(given.clone());
            let mut line = format!("sends {} to the model", some_names(files));
            if !fixtures.is_empty() {
                line += &format!(", and with their cases {}", some_names(fixtures));
            }
            lines.push(line);
        }
        let mut by_reason: Vec<(&str, Vec<&Path>)> = Vec::new();
        for name in self.snapshot.referred.keys() {
            if given.contains(name.as_path()) {
                continue;
            }
            let reason = Self::why_not_given(&version, name);
            match by_reason.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, names)) => names.push(name),
                None => by_reason.push((reason, vec![name])),
            }
        }
        for (reason, names) in by_reason {
            let each = if names.len() > 1 { ": each" } else { "" };
            let count = text::plural(names.len(), "file");
            let names = some_names(names);
            lines.push(format!(
                "the model is not given {count} that the skill refers to: {names}{each} {reason}"
            ));
        }
        lines
    }
}

pub fn some_names<'a>(names: impl IntoIterator<Item = &'a Path>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(MAX_NAMES_SHOWN);
    let shown: Vec<_> = first.map(Path::to_string_lossy).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A suite may come from anyone, and must not be able to send what its user keeps private.
fn ensure_fixtures_may_be_sent(suite: &Suite) -> Result<()> {
    let Ok(suite_file) = suite.path.canonicalize() else {
        return Ok(());
    };
    let disk = Disk::around(&suite_file);
    for file in suite.files_for_the_model() {
        ensure!(
            !disk.is_ignored(file)?,
            "{} would send {} to the model, but git ignores that file; if it is not private, \
             track it with `git add -f`",
            suite.path.display(),
            file.display()
        );
    }
    Ok(())
}
