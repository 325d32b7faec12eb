//! Confinement by the Seatbelt of macOS.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::rules::{Confined, Rules};
use crate::process::child;

const SEATBELT: &str = "/usr/bin/sandbox-exec";
const PROFILE: &str = r#"(version 1)
    (deny default)
    (allow process-fork process-exec sysctl-read file-read-metadata)
    (allow signal (target same-sandbox))
    (allow file-read* (literal "/"))
    (allow file* (literal "/dev/null") (subpath (param "OWN")))"#;
/// Names are looked up, and certificates checked, by the system's own services.
const NETWORK: &str = r#"
    (allow system-socket)
    (allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
    (allow mach-lookup (global-name "com.apple.trustd.agent"))"#;

pub fn confined(program: &Path, dir: &Path, rules: &Rules) -> Result<Command> {
    ensure!(Path::new(SEATBELT).exists(), "there is no {SEATBELT}");
    let mut command = child::command(SEATBELT, dir);
    let mut profile = PROFILE.to_owned();
    if rules.kind == Confined::Model {
        profile += NETWORK;
    }
    command.args(["-D", &format!("OWN={}", rules.own_folder.display())]);
    for (number, path) in rules.readable.iter().enumerate() {
        command.args(["-D", &format!("READ{number}={}", path.display())]);
        profile += &format!("(allow file-read* (subpath (param \"READ{number}\")))");
    }
    command.args(["-p", &profile]).arg(program);
    Ok(command)
}
