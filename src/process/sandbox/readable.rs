//! What confined code may read: the system and the toolchains, but nothing of the user's own.

use std::fs;
use std::path::{Path, PathBuf};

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
const IN_ETC: [&str; 15] = [
    "bash",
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

/// What it takes to look a host up, and to trust its certificate.
pub const FOR_THE_NETWORK: [&str; 13] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/services",
    "/etc/protocols",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/ca-certificates",
    "/var/lib/ca-certificates",
];

/// The system, the toolchains on `PATH`, and the Pythons behind any virtual environments among
/// these or in `named`.
pub fn usual(named: &[PathBuf]) -> Vec<PathBuf> {
    let programs = folders_on_path();
    let mut usual: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
    usual.extend(needed_in_etc());
    usual.push(rustup_home());
    for folder in &programs {
        usual.extend(toolchain_around(folder));
    }
    let above_programs = programs.iter().filter_map(|folder| folder.parent());
    for venv in above_programs.chain(named.iter().map(PathBuf::as_path)) {
        usual.extend(base_python_of(venv));
    }
    let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
    let home = home.unwrap_or_default();
    let mut usual = existing(usual);
    usual.retain(|path| !home.starts_with(path));
    usual
}

/// Those of `paths` that exist, with their links resolved.
pub fn existing(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let resolved = paths.into_iter().map(|path| path.as_ref().canonicalize());
    resolved.flatten().collect()
}

/// Paths that cover all of `path` but the `private` folders in it, such as a project in
/// `/usr/src`. A rule can only allow, so the folders above a private one are listed by their parts.
pub fn around(path: &Path, private: &[PathBuf]) -> Vec<PathBuf> {
    if !private.iter().any(|folder| folder.starts_with(path)) {
        return vec![path.to_owned()];
    }
    let mut parts = Vec::new();
    if private.iter().any(|folder| folder == path) {
        return parts;
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule for a link would hold for where it leads.
        if !entry.path().is_symlink() {
            parts.extend(around(&entry.path(), private));
        }
    }
    parts
}

fn folders_on_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|folder| folder.is_absolute()).collect()
}

fn needed_in_etc() -> Vec<PathBuf> {
    let mut needed = Vec::new();
    for entry in fs::read_dir("/etc").into_iter().flatten().flatten() {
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
    let Ok(config) = fs::read_to_string(venv.join("pyvenv.cfg")) else {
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
    let mut versions = fs::read_dir(lib).into_iter().flatten().flatten();
    versions.any(|version| version.path().join("os.py").is_file())
}

pub fn rustup_home() -> PathBuf {
    std::env::var_os("RUSTUP_HOME").map_or_else(
        || dirs::home_dir().unwrap_or_default().join(".rustup"),
        PathBuf::from,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_folder_is_cut_out_of_a_readable_one_with_the_links_to_it() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for folder in ["lib", "src/app", "src/other"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink(root.join("src/app"), root.join("link")).unwrap();
        let mut readable = around(root, &[root.join("src/app")]);
        readable.sort();
        assert_eq!(readable, [root.join("lib"), root.join("src/other")]);
    }
}
