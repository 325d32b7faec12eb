//! The files around a library that may depend on its skills: instructions, jobs, scripts and links.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::homes::Homes;
use crate::file_io;
use crate::skill::find;
use crate::text;
use crate::workspace::tracking;

/// What agents read at the start of a session, in lower case.
const INSTRUCTION_FILES: [&str; 15] = [
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    "copilot-instructions.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".hermes.md",
    "hermes.md",
    "soul.md",
    "tools.md",
    "heartbeat.md",
    "memory.md",
];
/// In an agent's own folder, such as `.claude` or `~/.hermes`.
const AGENT_INSTRUCTIONS: [&str; 11] = [
    "agents",
    "commands",
    "instructions",
    "prompts",
    "rules",
    "automations",
    "cron/jobs",
    "cron/jobs.json",
    "scheduled-tasks",
    "scheduled_tasks.json",
    "skill-bundles",
];
const AGENT_SETTINGS: [&str; 8] = [
    "config.toml",
    "config.yaml",
    "hooks",
    "hooks.json",
    "scripts",
    "settings.json",
    "settings.local.json",
    "workflows",
];
/// From the user's home.
const SYSTEM_JOBS: [&str; 2] = [".config/systemd/user", "Library/LaunchAgents"];
const PROGRAM_FOLDERS: [&str; 2] = [".local/bin", "bin"];
const BUILD_FOLDERS: [&str; 4] = ["target", "venv", ".venv", "__pycache__"];
/// Outside git, the folder above a library may be anything, so only its top is searched.
const MAX_DEPTH_OUTSIDE_GIT: usize = 4;
const MAX_DEPTH_IN_AGENT_FOLDER: usize = 3;
const MAX_FILE_MB: u64 = 16;

static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(concat!(
        r"^(makefile|justfile|package\.json|(taskfile|\.gitlab-ci|\.pre-commit-config)\.ya?ml",
        r"|.*crontab|.*\.(sh|py|cron))$"
    ))
});
/// An instruction file takes in another with `@path`.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"(?:^|\s)@([\w~./-]*\w)"));

/// A text outside the skills.
pub struct OutsideText {
    /// What to call it in a report.
    pub name: String,
    /// `None` if it cannot be read.
    pub text: Option<String>,
    /// It speaks to an agent, for which a skill's bare name is enough.
    pub is_instruction: bool,
}

#[derive(Default)]
pub struct Surroundings {
    instructions: BTreeSet<PathBuf>,
    scripts: BTreeSet<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    home: PathBuf,
}

impl Surroundings {
    /// `projects` are the folders that agents have worked in: any of them may use these skills.
    pub fn search(library: &Path, homes: &Homes, projects: &BTreeSet<&Path>) -> Self {
        let mut found = Self {
            home: homes.user.clone(),
            ..Self::default()
        };
        found.search_tree(library, usize::MAX, library);
        found.search_project_around(library);
        let mut tops: BTreeSet<&Path> = library.ancestors().skip(1).collect();
        tops.extend(projects);
        tops.insert(&homes.user);
        for top in tops {
            found.search_top(top, library);
        }

        let mut agent_folders = vec![
            homes.claude.clone(),
            homes.codex.clone(),
            homes.hermes.clone(),
            homes.user.join(".openclaw/workspace"),
            library.with_file_name(""),
        ];
        agent_folders.extend(file_io::children(&homes.hermes.join("profiles")));
        agent_folders.extend(file_io::children(&homes.user.join(".config")));
        for dir in agent_folders {
            found.search_agent_folder(&dir, library);
        }
        for project in file_io::children(&homes.claude.join("projects")) {
            found.instructions.extend(files_at(&project.join("memory")));
        }
        for name in SYSTEM_JOBS {
            found.scripts.extend(files_at(&homes.user.join(name)));
        }
        for name in PROGRAM_FOLDERS {
            found.search_tree(&homes.user.join(name), 1, library);
        }
        found
    }

    /// Reads the files that were found, what they import, and the user's crontab.
    pub fn sources(&self) -> Vec<OutsideText> {
        let mut sources = Vec::new();
        let mut seen = BTreeSet::new();
        let mut queue: Vec<PathBuf> = self.instructions.iter().rev().cloned().collect();
        while let Some(file) = queue.pop() {
            let Ok(real) = file.canonicalize() else {
                continue;
            };
            if real.is_file() && !seen.contains(&real) {
                seen.insert(real);
                let source = read(&file, true);
                if let Some(text) = &source.text {
                    queue.extend(self.imports(&file, text));
                }
                sources.push(source);
            }
        }
        // A folder of hooks or scripts may hold large programs, which name no skill.
        let scripts = self.scripts.iter().map(|file| read(file, false));
        sources.extend(scripts.filter(|script| script.text.is_some()));
        sources.extend(crontab());
        sources
    }

    fn imports(&self, file: &Path, text: &str) -> Vec<PathBuf> {
        IMPORT
            .captures_iter(text)
            .map(|found| match found[1].strip_prefix("~/") {
                Some(in_home) => self.home.join(in_home),
                None => file.with_file_name("").join(&found[1]),
            })
            .collect()
    }

    fn search_project_around(&mut self, library: &Path) {
        let repository = tracking::root_around(library);
        let depth = match repository {
            Some(_) => usize::MAX,
            None => MAX_DEPTH_OUTSIDE_GIT,
        };
        let mut above = library.ancestors().skip(1);
        let project = repository.as_deref().or(above.find(|dir| !is_hidden(dir)));
        // A whole home is too large to search; its agents' folders are searched apart.
        if let Some(project) = project.filter(|project| !self.home.starts_with(project)) {
            self.search_tree(project, depth, library);
        }
    }

    /// The files in `top` itself, and the agents' folders in it.
    fn search_top(&mut self, top: &Path, library: &Path) {
        for path in file_io::children(top) {
            if is_hidden(&path) && path.is_dir() && !find::is_passed_over(&path) {
                self.search_agent_folder(&path, library);
            } else if is_instruction_file(&path) {
                self.instructions.insert(path);
            }
        }
    }

    fn search_agent_folder(&mut self, dir: &Path, library: &Path) {
        let files = file_io::children(dir).into_iter();
        self.instructions
            .extend(files.filter(|file| is_instruction_file(file)));
        // Beside or in a library, these names may be skills or groups of skills.
        let is_outside = |file: &PathBuf| !file.starts_with(library);
        for name in AGENT_INSTRUCTIONS {
            let files = files_at(&dir.join(name));
            self.instructions.extend(files.filter(is_outside));
        }
        for name in AGENT_SETTINGS {
            let files = files_at(&dir.join(name));
            self.scripts.extend(files.filter(is_outside));
        }
        self.search_tree(&dir.join("skills"), MAX_DEPTH_IN_AGENT_FOLDER, library);
    }

    /// The library's own skills are left out: what they refer to is read from them directly.
    fn search_tree(&mut self, top: &Path, max_depth: usize, library: &Path) {
        // Through a link, the library's files would pass for files outside it.
        let Ok(top) = top.canonicalize() else {
            return;
        };
        let walk = WalkDir::new(top).max_depth(max_depth).into_iter();
        for entry in walk.filter_entry(|it| is_searched(it, library)).flatten() {
            let path = entry.path();
            if entry.path_is_symlink() {
                self.links.insert(path.to_owned());
            }
            if is_instruction_file(path) || is_agents_own(path) && !path.starts_with(library) {
                self.instructions.insert(path.to_owned());
            } else if SCRIPT.is_match(&lower_case_name(path)) {
                self.scripts.insert(path.to_owned());
            }
        }
    }
}

fn is_searched(entry: &DirEntry, library: &Path) -> bool {
    let dir = entry.path();
    if !entry.file_type().is_dir() || dir == library {
        return true;
    }
    let is_built = BUILD_FOLDERS.iter().any(|name| entry.file_name() == *name);
    let is_own_skill = dir.starts_with(library) && find::skill_file(dir).is_some();
    !is_built && !is_own_skill && !find::is_passed_over(dir)
}

fn lower_case_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().to_lowercase()
}

fn is_hidden(path: &Path) -> bool {
    lower_case_name(path).starts_with('.')
}

fn is_instruction_file(path: &Path) -> bool {
    INSTRUCTION_FILES.contains(&lower_case_name(path).as_str())
}

/// Such as a command in a package's own `.claude`.
fn is_agents_own(path: &Path) -> bool {
    let is_kind = |folder: &Path| AGENT_INSTRUCTIONS.contains(&lower_case_name(folder).as_str());
    let mut folders = path.ancestors().skip(1).take(MAX_DEPTH_IN_AGENT_FOLDER);
    folders.any(|folder| is_kind(folder) && folder.parent().is_some_and(is_hidden))
}

/// `path` if it is a file, or the files in it if it is a folder.
fn files_at(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    WalkDir::new(path)
        .max_depth(MAX_DEPTH_IN_AGENT_FOLDER)
        .into_iter()
        .flatten()
        .map(DirEntry::into_path)
        .filter(|path| path.is_file())
}

/// A stray byte must not hide what a file names, so it is read leniently.
fn read(file: &Path, is_instruction: bool) -> OutsideText {
    let bytes = file_io::read_bytes(file, MAX_FILE_MB).ok();
    OutsideText {
        name: text::shell_path(file),
        text: bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        is_instruction,
    }
}

/// Only the `crontab` program may read the user's table.
fn crontab() -> Option<OutsideText> {
    let mut command = Command::new("crontab");
    let output = command.arg("-l").stdin(Stdio::null()).output().ok()?;
    Some(OutsideText {
        name: "your crontab".into(),
        text: Some(String::from_utf8_lossy(&output.stdout).into_owned()),
        is_instruction: true,
    })
}
