//! A skill's evals: cases, and the yes/no checks that grade an output on each.

mod case;
mod check;
mod fixtures;
mod native;
mod plugin_eval;
mod promptfoo;
mod skill_creator;
pub mod split;
pub mod table;
pub mod triggers;
pub mod variables;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use case::{Case, Side};
pub use check::{Check, CheckSpec, Method, Test};

use crate::hash;
use crate::skill::tree::{Node, Tree, resolve};
use crate::skill::{Skill, SubjectKind};
use crate::text;
use crate::workspace::Disk;
use fixtures::Fixtures;

pub const SUITE_FILE: &str = "evals/suite.toml";
/// Where each format keeps a skill's suite, in the order in which they are looked for.
const SUITE_FILES: [&str; 4] = [
    SUITE_FILE,
    "evals/evals.json",
    "evals/promptfooconfig.yaml",
    "promptfooconfig.yaml",
];
pub const IDEAS_FILE: &str = "evals/ideas.toml";
const MAX_MB: u64 = 256;
const CHECK_KEYS: [&str; 6] = [
    "contains",
    "equals",
    "regex",
    "judge",
    "json_schema",
    "max_words",
];
const MAX_CASES: usize = 1_000_000;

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
    quoted_files: BTreeSet<PathBuf>,
    fixtures: Fixtures,
    groups: OnceCell<Vec<usize>>,
}

impl Suite {
    /// Where the skill's suite is, in whichever format it has one.
    pub fn locate(skill: &Skill) -> Option<PathBuf> {
        Self::locate_in(&Disk::around(&skill.file), &skill.dir).ok()?
    }

    /// As [`Self::locate`], for the skill in the folder `dir` of any tree.
    pub fn locate_in(tree: &dyn Tree, dir: &Path) -> Result<Option<PathBuf>> {
        for name in SUITE_FILES {
            if resolve(tree, &dir.join(name))?.node.is_some() {
                return Ok(Some(dir.join(name)));
            }
        }
        let evals = resolve(tree, &dir.join("evals"))?;
        if evals.node != Some(Node::Folder) {
            return Ok(None);
        }
        for case in tree.names(&evals.real)? {
            for name in plugin_eval::CASE_FILES {
                if resolve(tree, &evals.real.join(&case).join(name))?
                    .node
                    .is_some()
                {
                    return Ok(Some(dir.join("evals")));
                }
            }
        }
        Ok(None)
    }

    /// Whether the skill in `dir` has a suite, or files that were surely meant for one.
    pub fn is_intended_in(dir: &Path) -> bool {
        let dir = std::path::absolute(dir).unwrap_or_default();
        if !matches!(Self::locate_in(&Disk::around(&dir), &dir), Ok(None)) {
            return true;
        }
        let entries = std::fs::read_dir(dir.join("evals")).into_iter().flatten();
        entries.flatten().any(|entry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            name.starts_with("cases.") || name.starts_with("suite") || name.ends_with(".toml")
        })
    }

    pub fn of(skill: &Skill) -> Result<Self> {
        if let Some(path) = &skill.suite {
            return Self::read(path, &skill.dir);
        }
        ensure!(
            skill.kind != SubjectKind::Instructions || Self::locate(skill).is_some(),
            "{} has no suite beside it; name one with --suite",
            skill.file.display()
        );
        let missing = || {
            let file = skill.dir.join(SUITE_FILE);
            format!(
                "{} does not exist; draft a suite with `skillrace init {}`",
                file.display(),
                text::shell_path(&skill.dir)
            )
        };
        Self::read(&Self::locate(skill).with_context(missing)?, &skill.dir)
    }

    /// Reads a suite in any of the formats. The files that its cases name are looked for in `skill_dir` too.
    pub fn read(path: &Path, skill_dir: &Path) -> Result<Self> {
        let mut suite = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        suite.note_source(path);
        match path
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase())
            .as_deref()
        {
            Some("toml") => native::read(path, &mut suite)?,
            _ => suite.import(path)?,
        }
        let folder = std::path::absolute(path)?
            .with_file_name("")
            .canonicalize()?;
        suite.validate(&[skill_dir, &folder])?;
        Ok(suite)
    }

    /// Adds the cases in a file of any format but our own TOML.
    fn import(&mut self, path: &Path) -> Result<()> {
        self.note_source(path);
        match path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .as_str()
        {
            _ if path.is_dir() => plugin_eval::read(path, self),
            "json" => skill_creator::read(path, self),
            "yaml" | "yml" => promptfoo::read_yaml(path, self),
            "jsonl" | "ndjson" => native::read_json_lines(path, self),
            "csv" | "tsv" | "txt" => native::read_table(path, self),
            _ => bail!(
                "{}: cases come from a .csv, .tsv, .jsonl, .json or .yaml file",
                path.display()
            ),
        }
    }

    fn note_source(&mut self, path: &Path) {
        self.sources.extend(path.canonicalize());
    }

    fn lose_assertion(&mut self, what: String) {
        self.left_out.push(what);
        self.lost_assertions += 1;
    }

    /// What the model under test must not read: this suite, and any other that the skill has.
    pub fn answer_files(&self, skill: &Skill) -> BTreeSet<PathBuf> {
        let usual = SUITE_FILES.iter().chain([&IDEAS_FILE]);
        let usual = usual.map(|name| skill.dir.join(name));
        self.sources.iter().cloned().chain(usual).collect()
    }

    /// The files that cases give the model, by their real paths.
    pub fn files_for_the_model(&self) -> impl Iterator<Item = &PathBuf> {
        self.fixtures.originals().chain(&self.quoted_files)
    }

    /// A suite of these checks, for cases that come from elsewhere.
    pub fn of_checks(path: &Path, checks: Vec<Check>) -> Self {
        Self {
            path: path.to_owned(),
            checks,
            ..Self::default()
        }
    }

    /// For each case, the first of its near-duplicates. An interval counts each group once.
    pub fn groups(&self) -> &[usize] {
        self.groups
            .get_or_init(|| split::near_duplicates(&self.cases))
    }

    pub fn runs_programs(&self) -> bool {
        self.all_checks().any(Check::runs_programs)
    }

    fn validate(&mut self, folders: &[&Path]) -> Result<()> {
        ensure!(
            self.cases.len() <= MAX_CASES,
            "{} has more than {MAX_CASES} cases",
            self.path.display()
        );
        let mut ids = HashSet::new();
        for (case, number) in self.cases.iter_mut().zip(1..) {
            if case.id.is_empty() {
                case.id = format!("#{number}");
            }
            ensure!(
                ids.insert(case.id.clone()),
                "{}: the id `{}` is used twice; give each case its own",
                case.origin,
                case.id
            );
            case.find_files(folders, &mut self.fixtures)?;
        }
        for case in &self.cases {
            let mut names = HashSet::new();
            for check in self.checks_of(case) {
                ensure!(
                    names.insert(&check.name),
                    "{}: two checks are named `{}`; rename one",
                    check.origin,
                    check.name
                );
                check.validate_for(case)?;
            }
            let is_used = |name: &str| {
                self.checks_of(case).any(|check| {
                    variables::named_in(&check.spec.stated().to_string())
                        .iter()
                        .any(|used| used.eq_ignore_ascii_case(name))
                })
            };
            if let Some(name) = CHECK_KEYS
                .iter()
                .find(|name| case.variables.contains_key(**name) && !is_used(name))
            {
                bail!(
                    "{}: `{name}` here is only a variable, which no check uses; put it in the case's `check` list, or use it as {{{{{name}}}}}",
                    case.origin
                );
            }
            ensure!(
                !names.is_empty(),
                "{}: this case has no checks; add a [[check]] to {}",
                case.origin,
                self.path.display()
            );
        }
        Ok(())
    }

    /// The shared checks, then the case's own.
    pub fn checks_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a Check> {
        self.checks.iter().chain(&case.checks)
    }

    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks
            .iter()
            .chain(self.cases.iter().flat_map(|case| &case.checks))
    }

    pub fn needs_judge(&self) -> bool {
        self.all_checks()
            .any(|check| matches!(check.method, Method::Judge(_)))
    }

    /// Changes whenever this case or one of its checks does, and with nothing else.
    pub fn fingerprint_of(&self, case: &Case) -> String {
        hash::hex(
            self.checks_of(case)
                .map(|check| check.spec.stated().to_string())
                .chain([case.key(), serde_json::json!(case.variables).to_string()]),
        )
    }

    /// Changes whenever a case or a check does.
    pub fn fingerprint(&self) -> String {
        let checks = self
            .all_checks()
            .map(|check| check.spec.stated().to_string());
        let cases = self.cases.iter().map(|case| {
            serde_json::json!([case.id, case.key(), case.side, case.variables]).to_string()
        });
        hash::hex(checks.chain(cases))
    }
}
