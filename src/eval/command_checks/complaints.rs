//! Reads what shells and interpreters print when something that they need is not there.
//!
//! Model-written code can print the same words, so a complaint alone proves nothing.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;
use Missing::{Access, File, Module, Program, Start};

/// Each one may cost a run of the shell to confirm.
const MAX_COMPLAINTS: usize = 12;
const MAX_NAME_BYTES: usize = 500;
const DENIED: &str = "Permission denied";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missing {
    /// Something to run: a command, or a script that an interpreter was given.
    Program,
    Module,
    /// Something to read.
    File,
    /// A script or an interpreter that is there, but cannot start.
    Start,
    /// Access to something, in words that do not say to what.
    Access,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Complaint {
    pub missing: Missing,
    pub name: String,
}

/// Each form captures one name. Spaces in it mean nothing, and `~` stands for a real one. `NO_FILE`
/// stands for the system's words for a failed `open`.
#[rustfmt::skip]
const FORMS: [(Missing, &str); 20] = [
    // Shells.
    (Program, r"^\S+:~ (?:line~)? \d+:~ (?:eval:~|exec:~)* ([^:\n]+) :~not~found$"),
    (Program, r"^\S+:~ (?:.*:~)? ([^:\n]+) :~command~not~found$"),
    (Program, r"^\S+:~ (?:line~\d+:~)? ([^:\n]+) :~(?:cannot~execute|.*bad~interpreter)"),
    (Program, r"^\S+:~ (?:line~)? \d+:~ (?:eval:~|exec:~)* ([^:\s]+) :~NO_FILE"),
    (Program, r"^\S*sh:~ (?:(?:0|\d+:~(?:eval:~)?\.):~cannot~open~)? ([^:\s]+) :~NO_FILE"),
    // Programs that start another.
    (
        Program,
        r"^\S* (?:env|timeout|xargs|nice|nohup|stdbuf) :~ (?:failed~to~run~command~)?
          ['‘]? ([^:'’\n]+) ['’]? :~NO_FILE",
    ),
    (Program, r"can't~open~file~'([^'\n]+)'"),
    (Program, r"in~_execute_child\n (?:~.*\n)* \w+:~\[Errno~\d+\]~NO_FILE:~'([^'\n]+)'"),
    (Program, r"spawn(?:Sync)?~(\S+)~ENOENT"),
    // Python, Node, Perl, Ruby and the dynamic linker.
    (Module, r"^(?:E~+)? \S+:~ (?:.*\(\w+Error:~)? No~module~named~'?([\w.]+)"),
    (Module, r"^(?:E~+)? ImportError:~cannot~import~name~'\w+'~from~'([\w.]+)'"),
    (Module, r"Error.*:~Cannot~find~(?:module|package)~'([^'\n]+)'"),
    (Module, r"(?:^Can't~locate|cannot~load~such~file~--)~(\S+)~(?:in~@INC|\(LoadError)"),
    (Module, r"(\S+):~cannot~open~shared~object~file"),
    // Files.
    (File, r"(?: \[Errno~\d+\]~NO_FILE: | (?:ENOENT|EACCES):~[a-z~]+,~\w+ ) ~'([^'\n]+)'"),
    (File, r"^\S+:~ (?:.*(?:not|n't)~(?:open|read)~(?:file~)?)? ['‘]?([^:'‘’\s]+)['’]? :~NO_FILE"),
    (Program, r"^\S*sh:~0:~Can't~open~(\S+)$"),
    // Syntax errors in Python or Node, and in a shell.
    (
        Start,
        r#"\A\s* (?:File~")? (\$SKILL_DIR/[^\s":]+) (?:",~line~|:) \d+\n
           (?:.*\n){0,4} (?:Syntax|Indentation|Tab)Error"#,
    ),
    (Start, r"^(\$SKILL_DIR/[^\s:]+|/bin/sh) :~ (?:\w+:?~)* \d+:~ (?:eval:~)? [Ss]yntax~error"),
    // A Python that cannot read its own library.
    (Start, r"^Fatal~(Python)~error:~(?:init_|Failed~to~import)"),
];

/// The complaints in what a command printed, each name once.
pub fn complaints_in(printed: &str) -> Vec<Complaint> {
    static PATTERNS: LazyLock<Vec<(Missing, Regex)>> = LazyLock::new(|| {
        let no_file = "(?:No such file(?: or directory)?|Permission denied)";
        let mut patterns = Vec::new();
        for (missing, form) in FORMS {
            let form: String = form.split_whitespace().collect();
            let form = form.replace('~', " ").replace("NO_FILE", no_file);
            // Classes of ASCII alone are much quicker to compile.
            let form = form.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
            patterns.push((missing, pattern(&format!("(?m){form}"))));
        }
        patterns
    });
    let mut complaints: Vec<Complaint> = Vec::new();
    if printed.trim().is_empty() {
        return complaints;
    }
    for (missing, form) in PATTERNS.iter() {
        for captures in form.captures_iter(printed) {
            let name = &captures[1];
            let is_new = complaints.iter().all(|known| known.name != name);
            if is_new && name.len() <= MAX_NAME_BYTES {
                complaints.push(Complaint {
                    missing: *missing,
                    name: name.to_owned(),
                });
            }
            if complaints.len() == MAX_COMPLAINTS {
                return complaints;
            }
        }
    }
    if complaints.is_empty() && printed.contains(DENIED) {
        complaints.push(Complaint {
            missing: Access,
            name: DENIED.to_owned(),
        });
    }
    complaints
}

impl Complaint {
    /// Whether it names something in the check's working folder.
    pub fn is_local(&self) -> bool {
        let is_path = match self.missing {
            File => true,
            Program => self.name.contains('/') || has_script_ending(&self.name),
            Module => self.name.starts_with('.'),
            Start | Access => false,
        };
        is_path && !self.name.starts_with(['/', '$'])
    }

    /// The cause and the remedy, for a complaint that is the checker's.
    pub fn explain(&self) -> String {
        let name = &self.name;
        let readable = "add its folder to `readable` under [checks]";
        let advice = match self.missing {
            Access => format!("it was denied a file; find out which, and {readable}"),
            Start if name == "Python" => {
                format!("Python cannot read its own library; {readable}")
            }
            Start if name == "/bin/sh" => "its command has a syntax error; fix it".into(),
            Start => format!("`{name}` has a syntax error; fix it"),
            _ if self.is_local() => format!(
                "`{name}` is not in the folder where it runs; name the suite's files as \
                 $SKILL_DIR/evals/NAME"
            ),
            _ if name.starts_with("$SKILL_DIR") => format!(
                "`{name}` is missing or cannot be run; check its path, its mode and its `#!` line, \
                 and that it is neither hidden nor ignored by git"
            ),
            File => format!("`{name}` is missing or unreadable; create it, or {readable}"),
            Program | Module => {
                format!("`{name}` is missing or unreadable; install it, or {readable}")
            }
        };
        format!("the check could not run: {advice}")
    }
}

fn has_script_ending(name: &str) -> bool {
    let endings = [".sh", ".bash", ".py", ".js", ".txt"];
    endings.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_common_tools_are_understood() {
        for (printed, missing, name) in [
            ("/bin/sh: 1: eval: jq: not found", Program, "jq"),
            ("a.sh: line 3: jq: command not found", Program, "jq"),
            (
                "/usr/bin/env: ‘node’: No such file or directory",
                Program,
                "node",
            ),
            ("sh: 0: cannot open /a.sh: No such file", Program, "/a.sh"),
            ("bash: /a.sh: Permission denied", Program, "/a.sh"),
            ("/usr/bin/python3: No module named pytest", Module, "pytest"),
            ("Error: Cannot find module 'ajv'", Module, "ajv"),
            ("Can't locate A/B.pm in @INC", Module, "A/B.pm"),
            ("diff: /a.txt: Permission denied", File, "/a.txt"),
            (
                "Error: ENOENT: no such file or directory, open 'a'",
                File,
                "a",
            ),
            (
                "$SKILL_DIR/a.sh: line 2: syntax error near",
                Start,
                "$SKILL_DIR/a.sh",
            ),
            (
                "Fatal Python error: init_fs_encoding: failed",
                Start,
                "Python",
            ),
        ] {
            let name = name.to_owned();
            assert_eq!(complaints_in(printed), [Complaint { missing, name }]);
        }
    }

    #[test]
    fn a_checkers_own_findings_are_no_complaints() {
        assert_eq!(complaints_in("check: title: not found\nFAIL: 3 errors"), []);
    }
}
