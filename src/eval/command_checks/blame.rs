//! Decides whose doing a complaint is: the checker's, or that of the model or the skill.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::complaints::{Complaint, Missing};
use super::script::programs_in;
use crate::file_io;
use crate::model::File;
use crate::suite::Case;
use crate::text;

const MAX_SOURCE_MB: u64 = 1;
/// By custom these are the module under test, and no library.
const NAMES_OF_SOLUTIONS: [&str; 5] = ["solution", "submission", "answer", "main", "app"];

/// What the suite says of the files that its checks use.
pub struct SuiteFiles {
    /// The names of those in `evals/`, from the skill's folder.
    pub graders: BTreeSet<PathBuf>,
    /// The names that some check expects the model to write, one a line.
    pub expected: String,
}

/// The texts that show who brought a name into a check.
pub struct Authors<'a> {
    case: &'a Case,
    suite_files: &'a SuiteFiles,
    /// The check's command, and the scripts that it leads to.
    checker: String,
    /// What those of them that are in the shell's language run.
    pub programs: BTreeSet<String>,
    /// The skill's own scripts, and the case's files, which the model was free to mend.
    under_test: String,
}

impl<'a> Authors<'a> {
    pub fn read(
        script: &str,
        skill_dir: &Path,
        case: &'a Case,
        case_files: &[File],
        suite_files: &'a SuiteFiles,
    ) -> Self {
        let mut authors = Self {
            case,
            suite_files,
            checker: String::new(),
            programs: BTreeSet::new(),
            under_test: String::new(),
        };
        authors.add_to_checker(Path::new("command.sh"), script);
        for file in case_files {
            let path = Path::new(&file.name);
            let source = file.text().unwrap_or_default();
            if stem_of(path).starts_with("check") || stem_of(path).starts_with("test") {
                authors.add_to_checker(path, source);
            } else {
                authors.under_test += &format!("\n{source}");
            }
        }
        if script.contains("SKILL_DIR") {
            authors.follow_into(skill_dir);
        }
        authors
    }

    /// Reads each file that the checker names, until no more are named.
    fn follow_into(&mut self, skill_dir: &Path) {
        let entries = WalkDir::new(skill_dir).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        let mut unread: Vec<PathBuf> = files.map(|entry| entry.into_path()).collect();
        while let Some(index) = unread.iter().position(|path| self.leads_to(path)) {
            let path = unread.swap_remove(index);
            let source = file_io::read(&path, MAX_SOURCE_MB).unwrap_or_default();
            if path.starts_with(skill_dir.join("scripts")) {
                self.under_test += &format!("\n{source}");
            } else {
                self.add_to_checker(&path, &source);
            }
        }
    }

    fn leads_to(&self, path: &Path) -> bool {
        mentions(&self.checker, stem_of(path)) || mentions(&self.under_test, stem_of(path))
    }

    fn add_to_checker(&mut self, path: &Path, source: &str) {
        let first_line = source.lines().next().unwrap_or_default();
        let has_shell_line = first_line.starts_with("#!") && first_line.ends_with("sh");
        if has_shell_line || path.extension().is_some_and(|ending| ending == "sh") {
            self.programs.extend(programs_in(source));
        }
        let source = source.replace("${SKILL_DIR}", "$SKILL_DIR");
        self.checker.push('\n');
        self.checker += &source.replace("\"$SKILL_DIR\"", "$SKILL_DIR");
    }

    /// Whether the missing thing is one that the checker must bring. If not, its lack is a failure.
    pub fn is_checkers(&self, complaint: &Complaint, exit_code: Option<i32>) -> bool {
        let name = complaint.name.as_str();
        if complaint.missing == Missing::Access {
            // With a plain yes or no, it was only a warning.
            return !matches!(exit_code, Some(0 | 1));
        }
        if name.starts_with("$SKILL_DIR/") {
            return !name.starts_with("$SKILL_DIR/scripts/");
        }
        if complaint.is_local() {
            return self.is_misplaced_grader(name) && !self.is_asked_of_model(complaint);
        }
        if self.is_asked_of_model(complaint) {
            return false;
        }
        let first_part = first_part(complaint);
        if mentions(&self.checker, first_part) {
            return true;
        }
        // It comes from some tool that the checker uses, and tools print harmless warnings too.
        !mentions(&self.under_test, first_part)
            && match complaint.missing {
                Missing::Program => matches!(exit_code, Some(126 | 127)),
                Missing::Module => exit_code != Some(0),
                Missing::File | Missing::Access => false,
                Missing::Start => true,
            }
    }

    /// Whether the checker expects that a program may be missing, and has another way.
    pub fn is_optional(&self, complaint: &Complaint) -> bool {
        if complaint.missing == Missing::File || complaint.name.starts_with('$') {
            return false;
        }
        let name = regex::escape(&complaint.name);
        let is_looked_for = format!(r"(command -v|which|type|hash) +{name}(\s|$)");
        let is_function = format!(r"(^|\s){name} *\(\)");
        let guard = text::pattern(&format!("{is_looked_for}|{is_function}"));
        if complaint.missing == Missing::Program && guard.is_match(&self.checker) {
            return true;
        }
        let uses = self.checker.split(['\n', ';']).filter_map(|command| {
            let (first_way, other_way) = command.split_once("||")?;
            mentions(first_way, &complaint.name).then_some(other_way)
        });
        // `|| true` and `|| exit 1` do nothing in the program's place.
        let mut other_ways = uses.map(programs_in);
        other_ways.any(|programs| programs.iter().any(|program| !only_reports(program)))
    }

    /// Whether the case or the suite asks the model to make it.
    pub fn is_asked_of_model(&self, complaint: &Complaint) -> bool {
        let asked = format!("{}\n{}", self.case.input, self.suite_files.expected);
        let name = first_part(complaint);
        if complaint.is_local() {
            return mentions(&asked, name.rsplit('/').next().unwrap_or(name));
        }
        match complaint.missing {
            Missing::Module => {
                let name = regex::escape(name);
                let as_file = format!(r"(^|[^\w.-]){name}(\.py|/)");
                let as_module = format!(r"(module|package) (named|called) \W?{name}\b");
                NAMES_OF_SOLUTIONS.contains(&name.as_str())
                    || text::pattern(&format!("{as_file}|{as_module}")).is_match(&asked)
                    || self.case.files.iter().any(|file| {
                        let top = file.name.trim_start_matches("./").split(['/', '.']).next();
                        top == Some(first_part(complaint))
                    })
            }
            // The model can define a command only if the checker loads its code, or its folder.
            Missing::Program => {
                let loads = text::pattern(r"(?m)(^|[\s;&('])(\.|source) +[\w.]|PATH=\S*(\.|PWD)");
                loads.is_match(&self.checker) && mentions(&asked, name)
            }
            Missing::File | Missing::Start | Missing::Access => false,
        }
    }

    /// Whether a path that was meant to start at the skill or the suite lacks its `$SKILL_DIR`.
    fn is_misplaced_grader(&self, name: &str) -> bool {
        let name = name.trim_start_matches("./");
        let in_evals = Path::new("evals").join(name);
        name.starts_with("evals/") || self.suite_files.graders.contains(&in_evals)
    }

    /// A command that fails if the thing really is missing. `None` unless the checker plainly uses
    /// it, since the name may have been printed by the model.
    pub fn probe_for(&self, complaint: &Complaint) -> Option<String> {
        let name = complaint.name.as_str();
        let quoted = shlex::try_quote(name).ok()?;
        let escaped = regex::escape(name);
        if let Some(relative) = name.strip_prefix("$SKILL_DIR/") {
            let relative = shlex::try_quote(relative).ok()?;
            let is_used = self.checker_matches(&format!(r#"{escaped}["']?([\s;|&)]|$)"#));
            return is_used.then(|| format!("test -e \"$SKILL_DIR\"/{relative}"));
        }
        match complaint.missing {
            Missing::Program => {
                let by_python = format!(r#"(run|call|output|Popen)\(\[["']{escaped}["']"#);
                let by_first_line = format!(r"(?m)^#!\S*env {escaped}$");
                let is_used = self.programs.contains(name)
                    || self.checker_matches(&by_python)
                    || self.checker_matches(&by_first_line);
                let has_own_path = self.checker_matches(r"\bPATH\b|activate");
                (is_used && !has_own_path).then(|| format!("command -v {quoted}"))
            }
            Missing::Module => {
                let by_import = format!(r#"(?m)(^\s*|-c ["']|; )(import|from) {escaped}[\s.,;"']"#);
                let by_option = format!(r"python3? -m {escaped}(\s|$)");
                let is_used = self.checker_matches(&by_import) || self.checker_matches(&by_option);
                if is_used {
                    self.import_probe(name)
                } else {
                    None
                }
            }
            Missing::File | Missing::Start | Missing::Access => None,
        }
    }

    fn checker_matches(&self, pattern: &str) -> bool {
        text::pattern(pattern).is_match(&self.checker)
    }

    /// `None` where the checker may well see other modules than a plain `python3` does.
    fn import_probe(&self, module: &str) -> Option<String> {
        let is_name = module.chars().all(|c| c.is_alphanumeric() || c == '_');
        let has_own_paths =
            self.checker_matches(r"PYTHONPATH|sys\.path|activate|ImportError|env/bin/python|\bcd ");
        let mut graders = self.suite_files.graders.iter();
        let is_grader = graders.any(|path| mentions(&path.to_string_lossy(), module));
        (is_name && !has_own_paths && !is_grader).then(|| format!("python3 -c 'import {module}'"))
    }
}

/// Of a Python module its package, and of anything else its whole name.
fn first_part(complaint: &Complaint) -> &str {
    let name = complaint.name.as_str();
    match name.split_once('.') {
        Some((package, _)) if complaint.missing == Missing::Module && !complaint.is_local() => {
            package
        }
        _ => name,
    }
}

fn stem_of(path: &Path) -> &str {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    stem.unwrap_or_default()
}

fn only_reports(program: &str) -> bool {
    let known = "true false exit return echo printf cat head tail";
    known.split(' ').any(|name| name == program)
}

/// Whether `name` is in `text`, and not as part of a longer word.
fn mentions(text: &str, name: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(is_in_word) && !text[at + name.len()..].starts_with(is_in_word)
        })
}
