//! What a resumed run must have as it was: its files, and its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::record::{Limits, Manifest, Run, Stored};
use crate::eval::{Evaluator, Linked};
use crate::hash;
use crate::skill::snapshot::Blob;
use crate::skill::{Document, Skill, Snapshot};
use crate::store::{Kind, Store};

const MAIN_FILE: &str = "SKILL.md";

pub fn manifest(snapshot: &Snapshot) -> Manifest {
    let mut manifest = Manifest::new();
    // An editor or git may change every line end, which changes nothing for a model.
    manifest.insert(
        MAIN_FILE.into(),
        hash::hex([snapshot.text.replace('\r', "")]),
    );
    for (name, blob) in &snapshot.files {
        manifest.insert(name.to_string_lossy().into(), blob.fingerprint());
    }
    manifest
}

/// The files that differ from when the run began, and that its results depend on.
pub fn changed_files(evaluator: &Evaluator, stored: &Stored) -> Vec<PathBuf> {
    let run = &stored.run;
    let today = evaluator.working_copy();
    let Some(then) = &run.files else {
        // Format 1 has only a hash of them all, and none for a series of `try`.
        let is_same =
            run.is_manual || [&today.text_hash, &today.content_hash].contains(&&run.disk_hash);
        return if is_same {
            Vec::new()
        } else {
            vec!["a file".into()]
        };
    };
    let snapshot = &evaluator.subject.snapshot;
    let now = manifest(snapshot);
    let mut in_use = evaluator.subject.read_by_checks(&evaluator.suite, &today);
    for text in [
        &run.first,
        &run.tip(&stored.iterations).0,
        &evaluator.skill.text,
    ] {
        in_use.extend(Linked::names(Document::split(text).body, snapshot));
    }
    let mut changed = Vec::new();
    for name in then.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
        let path = Path::new(name);
        let matters = match then.get(name) {
            _ if name == MAIN_FILE => !run.is_manual,
            _ if in_use.contains(path) => true,
            None => evaluator.subject.gets_folder && snapshot.referred.contains_key(path),
            // Most likely a log, which the run's own output has since filled.
            Some(fingerprint) if *fingerprint == empty(path).fingerprint() => false,
            Some(_) if evaluator.suite.runs_programs() && path.starts_with("scripts") => true,
            Some(_) => evaluator.subject.gets_folder,
        };
        if matters && then.get(name) != now.get(name) {
            changed.push(path.to_owned());
        }
    }
    changed
}

fn empty(name: &Path) -> Blob {
    Blob::new(name, Vec::new(), false)
}

/// Today's snapshot, less what has turned up in the folder since the run began. Also returns the
/// names of that.
pub fn as_recorded(today: &Snapshot, then: &Manifest) -> (Snapshot, Vec<PathBuf>) {
    let mut snapshot = today.clone();
    let mut left_out = Vec::new();
    for (name, blob) in &today.files {
        if then.get(&*name.to_string_lossy()) != Some(&blob.fingerprint()) {
            snapshot.files.remove(name);
            left_out.push(name.clone());
        }
    }
    for (name, fingerprint) in then {
        let blob = empty(Path::new(name));
        if blob.fingerprint() == *fingerprint {
            snapshot.files.insert(name.into(), blob);
        }
    }
    (snapshot, left_out)
}

/// The `--budget` and `--max-calls` that these skills' unfinished runs were given, less what other
/// skills of the same commands have used of them.
pub fn limits_of_unfinished(store: &Store, skills: &[Skill]) -> Result<Limits> {
    let mut by_command: BTreeMap<u64, Limits> = BTreeMap::new();
    for skill in skills {
        let newest = store
            .jobs_of(&skill.key(), Some(Kind::Run))?
            .into_iter()
            .next();
        if let Some(job) = newest.filter(|job| !job.is_finished)
            && let Some(run) = store.state::<Run>(job.id)?
            && run.limits != Limits::default()
        {
            by_command.entry(run.command).or_insert(run.limits);
        }
    }
    if by_command.is_empty() {
        return Ok(Limits::default());
    }
    let own: BTreeSet<String> = skills.iter().map(Skill::key).collect();
    for job in store.latest_jobs(1)? {
        if job.kind != Kind::Run || own.contains(&job.skill) {
            continue;
        }
        let Some(run) = store.state::<Run>(job.id)? else {
            continue;
        };
        let Some(limits) = by_command.get_mut(&run.command) else {
            continue;
        };
        for spend in store.spend_by_role(job.id)?.values() {
            limits.usd = limits.usd.map(|usd| (usd - spend.usd).max(0.0));
            limits.calls = limits
                .calls
                .map(|calls| calls.saturating_sub(spend.calls as u64));
        }
    }
    let all = || by_command.values();
    Ok(Limits {
        usd: all().filter_map(|limits| limits.usd).reduce(|a, b| a + b),
        calls: all().filter_map(|limits| limits.calls).reduce(|a, b| a + b),
    })
}
