//! What a suite holds, whichever format it came in.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::case::Case;
use super::check::{Check, Method};
use super::fixtures::Fixtures;
use super::locate::{self, IDEAS_FILE};
use super::split;
use crate::hash;
use crate::skill::Skill;

/// The largest file of cases that is read.
pub const MAX_FILE_MB: u64 = 256;
pub const MAX_CASES: usize = 1_000_000;

#[derive(Default)]
pub struct Suite {
    /// The file or folder that it was read from.
    pub path: PathBuf,
    /// The checks that every case gets.
    pub checks: Vec<Check>,
    pub cases: Vec<Case>,
    /// What another tool's format holds that has no match here, each with the reason.
    pub left_out: Vec<String>,
    /// How many of those are assertions, without which a gate would pass untested.
    pub lost_assertions: usize,
    /// Every file and folder that cases or checks were read from, by its real path.
    pub sources: BTreeSet<PathBuf>,
    /// The files whose text stands in a case's input.
    pub(super) quoted_files: BTreeSet<PathBuf>,
    pub(super) fixtures: Fixtures,
    /// The real path of the file under test, which another tool's suite may quote.
    pub(super) subject: Option<PathBuf>,
    /// The folder of the skill whose share of a plugin's cases is wanted. `None` takes them all.
    pub(super) share_of: Option<PathBuf>,
    groups: OnceCell<Vec<usize>>,
}

impl Suite {
    /// A suite of these checks, for cases that come from elsewhere.
    pub fn of_checks(path: &Path, checks: Vec<Check>) -> Self {
        Self {
            path: path.to_owned(),
            checks,
            ..Self::default()
        }
    }

    /// The shared checks, then the case's own.
    pub fn checks_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a Check> {
        self.checks.iter().chain(&case.checks)
    }

    /// The number of checks on the case that has most.
    pub fn most_checks(&self) -> usize {
        let own = self.cases.iter().map(|case| case.checks.len()).max();
        self.checks.len() + own.unwrap_or(0)
    }

    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        let own_checks = self.cases.iter().flat_map(|case| &case.checks);
        self.checks.iter().chain(own_checks)
    }

    pub fn needs_judge(&self) -> bool {
        self.all_checks()
            .any(|check| matches!(check.method, Method::Judge(_)))
    }

    pub fn runs_programs(&self) -> bool {
        self.all_checks().any(Check::runs_programs)
    }

    /// For each case, the first of its near-duplicates. An interval counts each group once.
    pub fn groups(&self) -> &[usize] {
        self.groups
            .get_or_init(|| split::near_duplicates(&self.cases))
    }

    /// What the model under test must not read: this suite, and any other that the skill has.
    pub fn answer_files(&self, skill: &Skill) -> BTreeSet<PathBuf> {
        let mut files = self.sources.clone();
        files.extend(locate::suite_files().map(|name| skill.dir.join(name)));
        files.insert(skill.dir.join(IDEAS_FILE));
        files
    }

    /// The files that cases give the model, by their real paths.
    pub fn files_for_the_model(&self) -> impl Iterator<Item = &PathBuf> {
        self.fixtures.originals().chain(&self.quoted_files)
    }

    /// Changes whenever this case or one of its checks does, and with nothing else. It is stored.
    pub fn fingerprint_of(&self, case: &Case) -> String {
        let mut parts: Vec<String> = self.checks_of(case).map(as_stated).collect();
        parts.push(case.key());
        parts.push(json!(case.variables).to_string());
        hash::hex(parts)
    }

    /// Changes whenever a case or a check does. It is stored.
    pub fn fingerprint(&self) -> String {
        let mut parts: Vec<String> = self.all_checks().map(as_stated).collect();
        for case in &self.cases {
            parts.push(json!([case.id, case.key(), case.side, case.variables]).to_string());
        }
        hash::hex(parts)
    }

    pub(super) fn note_source(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.sources.insert(real);
        }
    }

    pub(super) fn lose_assertion(&mut self, what: String) {
        self.left_out.push(what);
        self.lost_assertions += 1;
    }

    /// Adds a case from another tool's format, unless none of its checks could be carried over.
    pub(super) fn add_imported(&mut self, case: Case) {
        if case.checks.is_empty() && self.checks.is_empty() {
            let what = format!("{}: the case has no check that can be run", case.origin);
            self.left_out.push(what);
        } else {
            self.cases.push(case);
        }
    }
}

fn as_stated(check: &Check) -> String {
    check.spec.stated().to_string()
}
