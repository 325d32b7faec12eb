//! Confinement by Landlock, and by a seccomp filter for what Landlock does not cover.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tokio::process::Command;

use super::rules::{Confined, Rules};
use crate::process::child;

const CAPABILITY_VERSION: u32 = 0x2008_0522;

pub fn confined(program: &Path, dir: &Path, rules: &Rules) -> Result<Command> {
    let mut file_rules = Some(file_rules(rules)?);
    let filter = system_call_filter(rules.kind)?;
    let confine = move || {
        drop_capabilities()?;
        let refusal = io::ErrorKind::PermissionDenied;
        let file_rules = file_rules.take().ok_or(refusal)?;
        file_rules.restrict_self().map_err(|_| refusal)?;
        seccompiler::apply_filter(&filter).map_err(|_| refusal)?;
        Ok(())
    };
    let mut command = child::command(program, dir);
    // SAFETY: the rules and the filter were built before the fork; the child only makes system
    // calls.
    unsafe { command.pre_exec(confine) };
    Ok(command)
}

fn file_rules(rules: &Rules) -> Result<RulesetCreated> {
    let all = AccessFs::from_all(ABI::V6);
    let reading = AccessFs::from_read(ABI::V6);
    let writing = all & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let writable = [&rules.own_folder, Path::new("/dev/null")];
    Ok(Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(&rules.readable, reading))?
        .add_rules(path_beneath_rules(writable, writing))?)
}

/// Landlock covers neither UDP nor Unix sockets, nor `truncate` on older kernels.
fn system_call_filter(kind: Confined) -> Result<BpfProgram> {
    let always = Vec::new;
    let mut refused = BTreeMap::new();
    refused.insert(libc::SYS_io_uring_setup, always());
    refused.insert(libc::SYS_truncate, always());
    match kind {
        Confined::Check => {
            refused.insert(libc::SYS_socket, always());
            // Staying in the process group is what lets a time-out end everything.
            refused.insert(libc::SYS_setsid, always());
            refused.insert(libc::SYS_setpgid, always());
        }
        // Agents start their commands in groups of their own, which are found by their mark.
        Confined::Model => {
            let unix = libc::AF_UNIX as u64;
            let is_unix =
                SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, unix)?;
            refused.insert(libc::SYS_socket, vec![SeccompRule::new(vec![is_unix])?]);
        }
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let processor = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, processor)?;
    Ok(filter.try_into()?)
}

/// With root's capabilities it could read this process's environment in /proc.
fn drop_capabilities() -> io::Result<()> {
    let header = [CAPABILITY_VERSION, 0];
    let none = [0_u32; 6];
    // SAFETY: both pointers are to arrays with the layout that capset(2) reads.
    if unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), none.as_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
