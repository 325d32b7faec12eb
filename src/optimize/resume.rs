//! What a resumed run must have as it was: its conditions, its files and its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::editable::Editable;
use super::options::Options;
use super::record::{Conditions, GivenLimits, Manifest, RecordedFiles, Run, StoredRun};
use crate::eval::{Evaluator, Lab, Linked, Version, some_names};
use crate::hash;
use crate::model::{Model, Role};
use crate::settings::Amount;
use crate::skill::snapshot::Blob;
use crate::skill::{Document, Skill, Snapshot, patch};
use crate::store::{Kind, Store};

pub fn conditions(evaluator: &Evaluator, options: &Options) -> Conditions {
    Conditions {
        suite: evaluator.suite_hash.clone(),
        model: evaluator.model.name.clone(),
        judge: evaluator.judge.as_ref().map(|judge| judge.name.clone()),
        temperature: evaluator.model.sampling.temperature,
        max_tokens: evaluator.model.sampling.max_tokens,
        tuning: evaluator.tuning(),
        rule: options.rule,
        prune: options.prune,
        edit_globs: options.edit_globs.clone(),
    }
}

/// The model, sampled as the run began wherever the settings are silent: an upgrade that changes a
/// default must not strand a run.
pub fn model_as_it_was(lab: &Lab, evaluator: &Evaluator, then: &Conditions) -> Result<Rc<Model>> {
    let mut settings = evaluator.settings.clone();
    settings.temperature = settings.temperature.or(then.temperature.map(Amount));
    let stated_cap = settings.max_answer_tokens.or(settings.max_output_tokens);
    if stated_cap.is_none() && then.max_tokens != evaluator.model.sampling.max_tokens {
        settings.max_answer_tokens = NonZeroU32::new(then.max_tokens);
    }
    lab.model(settings.model_name()?, Role::Model, &settings)
}

pub fn ensure_unchanged(
    evaluator: &Evaluator,
    editable: &Editable,
    options: &Options,
    stored: &StoredRun,
) -> Result<()> {
    let then = &stored.run.conditions;
    let now = conditions(evaluator, options);
    let files = changed_files(evaluator, editable, stored);
    // A run without a list of its files has no record of its graders either.
    let lacks_graders = !matches!(stored.run.files, RecordedFiles::Each(_));
    let is_same_suite =
        then.suite == now.suite || lacks_graders && then.suite == evaluator.suite.fingerprint();

    let mut changed = Vec::new();
    for (what, is_same) in [
        ("the skill", files.is_empty()),
        ("the suite", is_same_suite),
        ("the model", then.model == now.model),
        ("the judge", then.judge == now.judge),
        (
            "the temperature or output cap",
            then.temperature == now.temperature && then.max_tokens == now.max_tokens,
        ),
        (
            "`reasoning_effort` or `extra_body`",
            then.tuning == now.tuning,
        ),
        (
            "--rule or --prune",
            then.rule == now.rule && then.prune == now.prune,
        ),
        ("--edit", then.edit_globs == now.edit_globs),
    ] {
        if !is_same {
            changed.push(what);
        }
    }
    let mut which = String::new();
    if !files.is_empty() {
        which = format!(" ({})", some_names(files.iter().map(AsRef::as_ref)));
    }
    ensure!(
        changed.is_empty(),
        "{}: {} changed since its unfinished run began{which}, so old and new results cannot be \
         counted together. Undo the change to resume, or pass --fresh to set that run aside and \
         start anew",
        evaluator.skill.name,
        changed.join(" and ")
    );
    Ok(())
}

pub fn manifest(snapshot: &Snapshot) -> Manifest {
    let mut manifest = Manifest::new();
    // An editor or git may change every line end, which changes nothing for a model.
    let main = hash::hex([snapshot.text.replace('\r', "")]);
    manifest.insert(snapshot.main_file().into(), main);
    for (name, blob) in &snapshot.files {
        manifest.insert(name.to_string_lossy().into(), blob.fingerprint());
    }
    manifest
}

/// The files that differ from when the run began, and that its results depend on.
fn changed_files(evaluator: &Evaluator, editable: &Editable, stored: &StoredRun) -> Vec<PathBuf> {
    let run = &stored.run;
    let today = evaluator.working_copy();
    let then = match &run.files {
        RecordedFiles::Each(manifest) => manifest,
        RecordedFiles::Hash(hash) if has_hash(evaluator, stored, hash) => return Vec::new(),
        RecordedFiles::Hash(_) => return vec!["a file".into()],
    };
    let snapshot = &evaluator.subject.snapshot;
    let now = manifest(snapshot);
    let mut in_use = evaluator.subject.read_by_checks(&evaluator.suite, &today);
    for texts in [
        run.first(),
        stored.tip(),
        snapshot.texts([snapshot.main_file()]),
    ] {
        let main = patch::text_in(&texts, snapshot.main_file()).unwrap_or_default();
        in_use.extend(Linked::names(Document::split(main).body, snapshot));
    }
    let names: BTreeSet<&String> = then.keys().chain(now.keys()).collect();
    let mut changed = Vec::new();
    for name in names
        .into_iter()
        .filter(|name| then.get(*name) != now.get(*name))
    {
        let path = Path::new(name);
        let is_new_text = !then.contains_key(name) && editable.resolve(name, snapshot).is_ok();
        let matters = match then.get(name) {
            // Changing these is how the author of a series makes an edit.
            _ if run.is_manual && (run.originals.contains_key(name) || is_new_text) => false,
            _ if name == snapshot.main_file() || in_use.contains(path) => true,
            None => evaluator.subject.gets_folder && snapshot.referred.contains_key(path),
            // Most likely a log, which the run's own output has since filled.
            Some(fingerprint) if *fingerprint == empty(path).fingerprint() => false,
            Some(_) if evaluator.suite.runs_programs() && path.starts_with("scripts") => true,
            Some(_) => evaluator.subject.gets_folder,
        };
        if matters {
            changed.push(path.to_owned());
        }
    }
    changed
}

/// Whether today's files hash as those that the run began with. The main file of a series changes,
/// and at first it held the first version or the first edit.
fn has_hash(evaluator: &Evaluator, stored: &StoredRun, hash: &str) -> bool {
    let today = &evaluator.subject.snapshot;
    let mut candidates = vec![today.clone()];
    if stored.run.is_manual {
        let first = today.with_texts(&stored.run.first());
        let first_edit = stored.iterations.get(1).and_then(|it| it.patch.as_ref());
        candidates.extend(first_edit.map(|patch| first.patched(patch).into()));
        candidates.push(first.into());
    }
    let mut versions = candidates
        .iter()
        .map(|snapshot| Version::of_snapshot("", snapshot));
    versions.any(|version| version.text_hash == hash || version.content_hash == hash)
}

fn empty(name: &Path) -> Blob {
    Blob::new(name, Vec::new(), false)
}

pub struct AsRecorded {
    /// Today's, less what has turned up in the folder since the run began.
    pub snapshot: Snapshot,
    pub left_out: Vec<PathBuf>,
}

pub fn as_recorded(today: &Snapshot, then: &Manifest) -> AsRecorded {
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
    AsRecorded { snapshot, left_out }
}

/// The `--budget` and `--max-calls` that these skills' unfinished runs were given, less what other
/// skills of the same commands have used of them.
pub fn limits_of_unfinished(store: &Store, skills: &[Skill]) -> Result<GivenLimits> {
    let mut by_command: BTreeMap<u64, GivenLimits> = BTreeMap::new();
    for skill in skills {
        let newest = store
            .jobs_of(&skill.key(), Some(Kind::Run))?
            .into_iter()
            .next();
        if let Some(job) = newest.filter(|job| !job.is_finished)
            && let Some(run) = store.state::<Run>(job.id)?
            && run.limits != GivenLimits::default()
        {
            by_command.entry(run.command).or_insert(run.limits);
        }
    }
    if by_command.is_empty() {
        return Ok(GivenLimits::default());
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
    Ok(GivenLimits {
        usd: all().filter_map(|limits| limits.usd).reduce(|a, b| a + b),
        calls: all().filter_map(|limits| limits.calls).reduce(|a, b| a + b),
    })
}
