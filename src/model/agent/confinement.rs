//! What a program may read while it runs a skill's scripts.

use std::path::{Path, PathBuf};

use crate::process::sandbox::ModelSandbox;
use crate::settings::{self, Settings};

const CERTIFICATE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"];

pub fn sandbox(executable: &Path, arguments: &[String], settings: &Settings) -> ModelSandbox {
    let mut named = settings.checks.readable.clone();
    named.push(installation_of(executable));
    named.extend(arguments.iter().filter_map(|word| file_named_by(word)));
    for variable in CERTIFICATE_VARIABLES {
        named.extend(std::env::var_os(variable).map(PathBuf::from));
    }
    reading(&named, settings)
}

/// For an agent's commands alone, which need nothing of the agent's own.
pub fn for_commands(settings: &Settings) -> ModelSandbox {
    reading(&settings.checks.readable, settings)
}

fn reading(named: &[PathBuf], settings: &Settings) -> ModelSandbox {
    // The skill, its suite and the stored answers are in these, which may lie in a system folder.
    let mut private = Vec::new();
    private.extend(settings::home());
    private.extend(settings.project_dir.clone());
    private.extend(std::env::current_dir());
    ModelSandbox::new(named, &private)
}

/// The program's file, or for one from npm the packages that were installed with it.
fn installation_of(executable: &Path) -> PathBuf {
    let file = executable.canonicalize().unwrap_or(executable.to_owned());
    let packages = file.ancestors().filter(|up| up.ends_with("node_modules"));
    packages.last().unwrap_or(&file).to_owned()
}

/// The file in `/a/file` or `--flag=/a/file`. A folder does not count: it may hold the suite.
fn file_named_by(argument: &str) -> Option<PathBuf> {
    let value = match argument.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => value,
        _ => argument,
    };
    let path = Path::new(value);
    (path.is_absolute() && path.is_file()).then(|| path.to_owned())
}
