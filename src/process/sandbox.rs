//! Confines model-written code: it writes only in its own folder, has no network, and reads no secrets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::process::Command;

use crate::text::MEGABYTE;

const MOST_FILE_BYTES: u64 = 256 * MEGABYTE;
const SYSTEM: [&str; 18] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sys/devices/system/cpu",
    "/dev/urandom",
    "/dev/random",
    "/dev/zero",
    "/var/cache/fontconfig",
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
        let etc = std::fs::read_dir("/etc").into_iter().flatten().flatten();
        let etc = etc
            .filter(|entry| {
                IN_ETC
                    .iter()
                    .any(|start| entry.file_name().to_string_lossy().starts_with(start))
            })
            .map(|entry| entry.path());
        let programs: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect();
        let beside = programs
            .iter()
            .flat_map(|folder| BESIDE_PROGRAMS.map(|name| folder.with_file_name(name)));
        let home = dirs::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .unwrap_or_default();
        let found = SYSTEM
            .iter()
            .map(PathBuf::from)
            .chain(etc)
            .chain(beside)
            .chain(programs.clone())
            .chain([rustup_home()]);
        let found = found
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !home.starts_with(path));
        let readable: Vec<_> = found
            .chain(more.filter_map(|path| path.canonicalize().ok()))
            .collect();
        let sandbox = Self {
            readable: Some(readable),
        };
        sandbox.shell("true", &std::env::temp_dir(), Path::new("/usr")).context(
            "command checks run model-written code, and this system has no means to confine it (Landlock or Seatbelt). \
             To run them anyway, set `unconfined = true` under [checks] in skillrace.toml",
        )?;
        Ok(sandbox)
    }

    /// A shell that runs `script` with `dir` as its working folder and its home, and can also read
    /// `skill_dir`.
    pub fn shell(&self, script: &str, dir: &Path, skill_dir: &Path) -> Result<Command> {
        let mut command = match &self.readable {
            Some(readable) => {
                let mut readable = readable.clone();
                readable.push(skill_dir.canonicalize()?);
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
            current: Some(MOST_FILE_BYTES),
            maximum: Some(MOST_FILE_BYTES),
        };
        // SAFETY: one system call, which allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
        Ok(command)
    }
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
