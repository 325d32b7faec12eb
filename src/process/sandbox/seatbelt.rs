//! Confinement by the Seatbelt of macOS.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::rules::{Confined, Rules};
use crate::process::child;

const SEATBELT: &str = "/usr/bin/sandbox-exec";
/// A later rule wins over an earlier one.
const PROFILE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata)
(allow signal (target same-sandbox))
; The default does not cover this, and another process's environment may hold API keys.
(deny process-info*)
(allow process-info* (target self))
; For the locks of Python's multiprocessing.
(allow ipc-posix-sem)
; For the user's name, and the place of xcrun's cache.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read*
  (literal "/")
  (subpath "/private/var/select")
  (subpath "/private/var/db/timezone")
  (subpath "/Library/Frameworks/Python.framework")
  (subpath "/Library/Python")
  (literal "/Library/Preferences/com.apple.dt.Xcode.plist")
  ; Never to be written: it says which programs the tools in /usr/bin run, outside the sandbox too.
  (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db$"))
; The standard streams are links into /dev/fd, which holds only what is already open.
(allow file-read* file-write-data
  (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr") (subpath "/dev/fd"))
(allow file* (literal "/dev/null") (subpath (param "OWN")))
"#;
/// Names are looked up, and certificates checked, by the system's own services.
const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
"#;
/// What runtimes ask about the machine. They are listed because the sysctl that gives out a
/// process's environment has no name by which it could be denied.
const SYSCTLS: [&str; 15] = [
    "kern.argmax",
    "kern.boottime",
    "kern.hostname",
    "kern.maxfiles",
    "kern.maxfilesperproc",
    "kern.maxproc",
    "kern.ngroups",
    "kern.secure_kernel",
    "kern.sysv.semmns",
    "kern.usrstack64",
    "kern.version",
    "sysctl.proc_cputype",
    "sysctl.proc_translated",
    "vm.loadavg",
    "vm.pagesize",
];
const SYSCTL_PREFIXES: [&str; 3] = ["hw.", "machdep.cpu.", "kern.os"];
/// Where the tools in `/usr/bin` look for the real ones. The first two are `xcode-select`'s links.
const DEVELOPER_FOLDERS: [&str; 4] = [
    "/var/db/xcode_select_link",
    "/var/select/developer_dir",
    "/Applications/Xcode.app/Contents/Developer",
    "/Library/Developer/CommandLineTools",
];
const APPLES_PYTHON: &str = "Library/Frameworks/Python3.framework/Versions/Current/bin";

#[cfg_attr(
    target_os = "linux",
    expect(dead_code, reason = "there, only the parts are tested")
)]
pub fn confined(program: &Path, dir: &Path, rules: &Rules) -> Result<Command> {
    ensure!(Path::new(SEATBELT).exists(), "there is no {SEATBELT}");
    let mut command = child::command(SEATBELT, dir);
    let mut readable = rules.readable.clone();
    let mut folders = DEVELOPER_FOLDERS.iter().map(Path::new);
    if let Some(developer) = folders.find_map(|folder| folder.canonicalize().ok()) {
        let path = std::env::var_os("PATH").unwrap_or_default();
        command.env("PATH", with_apples_python(&path, &developer)?);
        readable.push(installation_of(&developer).to_owned());
    }
    command.args(arguments(&readable, &rules.own_folder, rules.kind));
    command.arg(program);
    Ok(command)
}

/// Paths are passed as parameters, so that no name can be read as a rule.
fn arguments(readable: &[PathBuf], own_folder: &Path, kind: Confined) -> Vec<OsString> {
    let mut arguments = vec!["-D".into(), parameter("OWN", own_folder)];
    for (number, path) in readable.iter().enumerate() {
        arguments.extend(["-D".into(), parameter(&format!("READ{number}"), path)]);
    }
    arguments.extend(["-p".into(), profile(readable.len(), kind).into()]);
    arguments
}

fn parameter(name: &str, path: &Path) -> OsString {
    let mut parameter = OsString::from(format!("{name}="));
    parameter.push(path);
    parameter
}

fn profile(readable_paths: usize, kind: Confined) -> String {
    let mut profile = PROFILE.to_owned();
    for name in SYSCTLS {
        profile += &format!("(allow sysctl-read (sysctl-name \"{name}\"))\n");
    }
    for prefix in SYSCTL_PREFIXES {
        profile += &format!("(allow sysctl-read (sysctl-name-prefix \"{prefix}\"))\n");
    }
    for number in 0..readable_paths {
        profile += &format!("(allow file-read* (subpath (param \"READ{number}\")))\n");
    }
    if kind == Confined::Model {
        profile += NETWORK;
    }
    profile
}

/// `/usr/bin/python3` finds the real one through `xcrun`, which fails if it cannot write its cache.
/// So the real one is put just ahead of it, and any Python that the user prefers still comes first.
fn with_apples_python(path: &OsStr, developer: &Path) -> Result<OsString> {
    let mut folders: Vec<PathBuf> = std::env::split_paths(path).collect();
    if let Some(place) = folders.iter().position(|it| it == Path::new("/usr/bin")) {
        folders.insert(place, developer.join(APPLES_PYTHON));
    }
    Ok(std::env::join_paths(folders)?)
}

/// Xcode's tools load frameworks from all over the application.
fn installation_of(developer: &Path) -> &Path {
    let is_application = |folder: &&Path| folder.extension().is_some_and(|it| it == "app");
    developer
        .ancestors()
        .find(is_application)
        .unwrap_or(developer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without comments, and on one line.
    fn rules(kind: Confined) -> String {
        let profile = profile(2, kind);
        let lines = profile.lines().map(str::trim);
        let rules: Vec<&str> = lines.filter(|line| !line.starts_with(';')).collect();
        rules.join(" ")
    }

    #[test]
    fn no_rule_shows_another_process() {
        let rules = rules(Confined::Model);
        assert!(rules.contains("(deny process-info*) (allow process-info* (target self))"));
        assert_eq!(rules.matches("process-info").count(), 2);
        let named = rules.matches("(allow sysctl-read (sysctl-name").count();
        assert_eq!(rules.matches("sysctl-read").count(), named);
        for prefix in SYSCTL_PREFIXES {
            assert!(!"kern.procargs2".starts_with(prefix));
        }
    }

    #[test]
    fn the_profile_is_balanced_and_has_what_python_needs() {
        let rules = rules(Confined::Check);
        assert_eq!(rules.matches('(').count(), rules.matches(')').count());
        for part in [
            "ipc-posix-sem",
            "/dev/stderr",
            "/dev/fd",
            "Python.framework",
        ] {
            assert!(rules.contains(part), "{part}");
        }
    }

    #[test]
    fn only_a_model_has_the_network() {
        assert!(!rules(Confined::Check).contains("network"));
        assert!(rules(Confined::Model).contains("network-outbound (remote ip)"));
    }

    #[test]
    fn a_path_is_a_parameter_and_never_part_of_the_profile() {
        let arguments = arguments(&["/a\"b)".into()], Path::new("/own"), Confined::Check);
        assert_eq!(
            arguments[..5],
            ["-D", "OWN=/own", "-D", "READ0=/a\"b)", "-p"]
        );
        let profile = arguments[5].to_str().unwrap();
        assert!(profile.contains("(param \"READ0\")") && !profile.contains("/own"));
    }

    #[test]
    fn apples_python_comes_after_the_users_and_before_the_stub() {
        let developer = Path::new("/Applications/Xcode-26.app/Contents/Developer");
        let path = with_apples_python("/venv/bin:/usr/bin".as_ref(), developer).unwrap();
        let python = developer.join(APPLES_PYTHON);
        assert_eq!(path, *format!("/venv/bin:{}:/usr/bin", python.display()));
        assert_eq!(
            installation_of(developer),
            Path::new("/Applications/Xcode-26.app")
        );
    }
}
