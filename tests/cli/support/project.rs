use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{CHECKS, SKILL, Server, cases};

/// With these prices a scripted reply costs a tenth of a cent, and a call reserves twice that.
pub const PRICES: &str = "[prices.\"mock:runner\"]\ninput = 0\noutput = 10\n[prices.\"mock:writer\"]\ninput = 0\noutput = 10\n";
pub const CALL_USD: f64 = 0.001;

pub struct Project {
    pub root: TempDir,
    pub dir: PathBuf,
    pub home: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.out, self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error} in:\n{}\n{}", self.out, self.err))
    }

    #[track_caller]
    pub fn skill(&self) -> Value {
        self.json()["skills"][0].clone()
    }
}

impl Project {
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [dir, home] =
            ["project", "home"].map(|name| root.path().canonicalize().unwrap().join(name));
        for folder in [&dir, &home] {
            fs::create_dir(folder).unwrap();
        }
        Self {
            root,
            dir,
            home,
            variables: Vec::new(),
        }
    }

    /// The skill `demo` with 24 cases, and settings that point at the server.
    pub fn without_git(server: &Server) -> Self {
        let project = Self::empty();
        project.add_skill("demo", SKILL);
        let models = "model = \"mock:runner\"\nproposer = \"mock:writer\"\njudge = \"mock:judge\"\nmax_output_tokens = 200\n";
        project.write(
            "skillrace.toml",
            format!(
                "{models}[providers.mock]\nbase_url = \"{}/v1\"\n",
                server.url
            ),
        );
        project
    }

    pub fn new(server: &Server) -> Self {
        let project = Self::without_git(server);
        project.git("init -q -b main");
        project.commit();
        project
    }

    pub fn priced(server: &Server) -> Self {
        let project = Self::new(server);
        project.append("skillrace.toml", PRICES);
        project
    }

    pub fn add_skill(&self, folder: &str, text: &str) {
        self.write(&format!("{folder}/SKILL.md"), text);
        self.write(
            &format!("{folder}/evals/suite.toml"),
            format!("cases = \"cases.csv\"\n{CHECKS}"),
        );
        self.write(&format!("{folder}/evals/cases.csv"), cases(24));
    }

    /// Adds top-level settings.
    pub fn set(&self, lines: &str) {
        self.write(
            "skillrace.toml",
            format!("{lines}\n{}", self.read("skillrace.toml")),
        );
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Makes `path` a link to `target`, in place of any link that is there.
    pub fn link(&self, target: &str, path: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::remove_file(&path).ok();
        std::os::unix::fs::symlink(target, path).unwrap();
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    pub fn replace(&self, path: &str, old: &str, new: &str) {
        super::assert_has(&self.read(path), old);
        self.write(path, self.read(path).replace(old, new));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.join(path).exists()
    }

    /// A command with an empty home, and of this process's environment only `PATH`.
    pub fn program(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", &self.home);
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(self.variables.clone())
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let arguments = format!(
            "-c user.name=test -c user.email=test@example.com -c protocol.file.allow=always {arguments}"
        );
        Done::from(self.program("git", &arguments).output().unwrap())
            .exits(0)
            .out
    }

    pub fn commit(&self) {
        self.git("add -A");
        self.git("commit -q -m Change");
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.program(env!("CARGO_BIN_EXE_skillrace"), arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn run(&self, arguments: &str) -> Done {
        self.spawn(arguments).wait_with_output().unwrap().into()
    }

    /// Runs a command that must succeed, and returns its first skill's JSON.
    #[track_caller]
    pub fn skill(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).exits(0).skill()
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        self.read("demo/autoresearch-results.tsv")
            .lines()
            .skip(1)
            .map(|row| row.split('\t').map(Into::into).collect())
            .collect()
    }

    pub fn statuses(&self) -> Vec<String> {
        self.rows().into_iter().map(|row| row[4].clone()).collect()
    }

    pub fn tip(&self) -> String {
        self.git("show autoresearch/demo:demo/SKILL.md")
    }
}

/// Every file under a folder, but for git's own.
pub fn files_in(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(dir)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git")
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| {
            (
                entry.path().strip_prefix(dir).unwrap().into(),
                fs::read(entry.path()).unwrap(),
            )
        })
        .collect()
}

#[track_caller]
pub fn wait_until(is_ready: impl Fn() -> bool) {
    let patience = (0..60_000).map(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
    assert!(
        patience.into_iter().any(|()| is_ready()),
        "it never happened"
    );
}
