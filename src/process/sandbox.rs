//! Confines model-written code: it writes only in its own folder, has no network, and reads no secrets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::process::Command;

use crate::file_io::MEGABYTE;

const MAX_FILE_BYTES: u64 = 256 * MEGABYTE;
const SYSTEM: [&str; 26] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc/cpuinfo",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/proc/uptime",
    "/sys/devices/system/cpu",
    "/dev/urandom",
    "/dev/random",
    "/dev/zero",
    "/var/cache/fontconfig",
    // Node does not start if it cannot read OpenSSL's settings.
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/openssl.cnf",
    "/etc/crypto-policies",
    "/opt/homebrew",
    "/System",
    "/Library/Developer",
    "/Library/Fonts",
    "/Applications/Xcode.app",
];
/// The starts of the names in `/etc` that programs need. The rest may hold passwords.
const IN_ETC: [&str; 14] = [
    "ld.so",
    "alternatives",
    "passwd",
    "group",
    "nsswitch",
    "localtime",
    "locale",
    "fonts",
    "python",
    "perl",
    "java",
    "os-release",
    "mime",
    "ImageMagick",
];
/// What a folder on `PATH` needs of the folder above it.
const BESIDE_PROGRAMS: [&str; 9] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "versions",
    "version",
    "installs",
    "pyenv.d",
];

/// Whether a command may read about processes in `/proc`. Browsers need to, but it shows the
/// arguments of every program that is running.
#[derive(Clone, Copy, PartialEq)]
pub enum Processes {
    Visible,
    Hidden,
}

pub struct Sandbox {
    /// `None` if the user chose to run unconfined.
    readable: Option<Vec<PathBuf>>,
}

impl Sandbox {
    pub fn unconfined() -> Self {
        Self { readable: None }
    }

    /// Commands will be able to read the system, the toolchains on `PATH`, and `more`.
    pub fn new(more: impl Iterator<Item = PathBuf>) -> Result<Self> {
        let programs = folders_on_path();
        let mut usual: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        usual.extend(needed_in_etc());
        usual.push(rustup_home());
        for folder in &programs {
            usual.extend(toolchain_around(folder));
        }
        let more: Vec<PathBuf> = more.filter_map(|path| path.canonicalize().ok()).collect();
        let above_programs = programs.iter().filter_map(|folder| folder.parent());
        for venv in above_programs.chain(more.iter().map(PathBuf::as_path)) {
            usual.extend(base_python_of(venv));
        }

        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
        let home = home.unwrap_or_default();
        let usual = usual.iter().filter_map(|path| path.canonicalize().ok());
        let readable = usual.filter(|path| !home.starts_with(path)).chain(more);
        let sandbox = Self {
            readable: Some(readable.collect()),
        };
        let temp = std::env::temp_dir();
        let trial = sandbox.shell("true", &temp, Path::new("/usr"), Processes::Hidden);
        trial.context(
            "command checks run model-written code, and this system has no means to confine it \
             (Landlock or Seatbelt). To run them anyway, set `unconfined = true` under [checks] \
             in skillrace.toml",
        )?;
        Ok(sandbox)
    }

    pub fn is_confined(&self) -> bool {
        self.readable.is_some()
    }

    /// A shell that runs `script` with `dir` as its working folder and its home, and can also read
    /// `skill_dir`.
    pub fn shell(
        &self,
        script: &str,
        dir: &Path,
        skill_dir: &Path,
        processes: Processes,
    ) -> Result<Command> {
        let mut command = match &self.readable {
            Some(readable) => {
                let mut readable = readable.clone();
                readable.push(skill_dir.canonicalize()?);
                if processes == Processes::Visible {
                    readable.push("/proc".into());
                }
                system::confined_shell(&dir.canonicalize()?, &readable)?
            }
            None => super::command("/bin/sh", dir),
        };
        command
            .args(["-c", script])
            .env("HOME", dir)
            .env("TMPDIR", dir)
            .env("RUSTUP_HOME", rustup_home());
        let limit = Rlimit {
            current: Some(MAX_FILE_BYTES),
            maximum: Some(MAX_FILE_BYTES),
        };
        // SAFETY: one system call, which allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
        Ok(command)
    }
}

fn folders_on_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|folder| folder.is_absolute()).collect()
}

fn needed_in_etc() -> Vec<PathBuf> {
    let mut needed = Vec::new();
    for entry in std::fs::read_dir("/etc").into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if IN_ETC.iter().any(|start| name.starts_with(start)) {
            needed.push(entry.path());
        }
    }
    needed
}

/// A folder of programs, and what they need beside it.
fn toolchain_around(programs: &Path) -> Vec<PathBuf> {
    let mut toolchain = vec![programs.to_owned()];
    toolchain.extend(BESIDE_PROGRAMS.map(|name| programs.with_file_name(name)));
    toolchain
}

/// The installation from which a virtual environment was made, whose library it runs on.
///
/// A project can bring a `pyvenv.cfg` of its own, so the folder that it names must hold a Python.
fn base_python_of(venv: &Path) -> Vec<PathBuf> {
    let Ok(config) = std::fs::read_to_string(venv.join("pyvenv.cfg")) else {
        return Vec::new();
    };
    let settings = config.lines().filter_map(|line| line.split_once('='));
    let mut pythons: Vec<PathBuf> = settings
        .filter(|(key, _)| key.trim() == "home")
        .map(|(_, folder)| Path::new(folder.trim()).join("python3"))
        .collect();
    pythons.push(venv.join("bin/python"));
    let mut readable = Vec::new();
    for python in pythons.iter().filter_map(|path| path.canonicalize().ok()) {
        if let Some(programs) = python.parent()
            && has_python_library(&programs.with_file_name("lib"))
        {
            readable.extend(toolchain_around(programs));
        }
    }
    readable
}

fn has_python_library(lib: &Path) -> bool {
    let mut versions = std::fs::read_dir(lib).into_iter().flatten().flatten();
    versions.any(|version| version.path().join("os.py").is_file())
}

fn rustup_home() -> PathBuf {
    std::env::var_os("RUSTUP_HOME").map_or_else(
        || dirs::home_dir().unwrap_or_default().join(".rustup"),
        PathBuf::from,
    )
}

#[cfg(target_os = "linux")]
mod system {
    use std::io;

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        Scope, path_beneath_rules,
    };
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    use super::*;

    const CAPABILITY_VERSION: u32 = 0x2008_0522;

    pub fn confined_shell(dir: &Path, readable: &[PathBuf]) -> Result<Command> {
        let all = AccessFs::from_all(ABI::V6);
        let rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(ABI::V1))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(all)?
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V6)))?
            .add_rules(path_beneath_rules(
                [dir, Path::new("/dev/null")],
                all & !(AccessFs::MakeBlock | AccessFs::MakeChar),
            ))?;
        // Landlock covers neither UDP nor Unix sockets, nor `truncate` on older kernels. Staying in the process
        // group is what lets a time-out end everything.
        let refused = [
            libc::SYS_socket,
            libc::SYS_io_uring_setup,
            libc::SYS_truncate,
            libc::SYS_setsid,
            libc::SYS_setpgid,
        ];
        let (refused, refusal) = (
            refused.map(|call| (call, Vec::new())).into(),
            SeccompAction::Errno(libc::EPERM as u32),
        );
        let filter: BpfProgram = SeccompFilter::new(
            refused,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()?;
        let (mut command, mut rules) = (crate::process::command("/bin/sh", dir), Some(rules));
        let confine = move || {
            // With root's capabilities it could read this process's environment in /proc.
            let (header, none) = ([CAPABILITY_VERSION, 0], [0_u32; 6]);
            // SAFETY: both pointers are to arrays with the layout that capset(2) reads.
            if unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), none.as_ptr()) } != 0 {
                return Err(io::Error::last_os_error());
            }
            rules
                .take()
                .and_then(|rules| rules.restrict_self().ok())
                .ok_or(io::ErrorKind::PermissionDenied)?;
            seccompiler::apply_filter(&filter).map_err(|_| io::ErrorKind::PermissionDenied.into())
        };
        // SAFETY: the rules and the filter were built before the fork; the child only makes system calls.
        unsafe { command.pre_exec(confine) };
        Ok(command)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    const SEATBELT: &str = "/usr/bin/sandbox-exec";

    pub fn confined_shell(dir: &Path, readable: &[PathBuf]) -> Result<Command> {
        anyhow::ensure!(Path::new(SEATBELT).exists(), "there is no {SEATBELT}");
        let mut command = crate::process::command(SEATBELT, dir);
        let mut profile = String::from(
            "(version 1)(deny default)(allow process-fork process-exec sysctl-read file-read-metadata)\
             (allow signal (target same-sandbox))(allow file-read* (literal \"/\"))\
             (allow file* (literal \"/dev/null\") (subpath (param \"OWN\")))",
        );
        command.arg("-D").arg(format!("OWN={}", dir.display()));
        for (number, path) in readable.iter().enumerate() {
            command
                .arg("-D")
                .arg(format!("READ{number}={}", path.display()));
            profile += &format!("(allow file-read* (subpath (param \"READ{number}\")))");
        }
        command.args(["-p", &profile, "/bin/sh"]);
        Ok(command)
    }
}
