//! From a subject on disk to a search: a new one, or the one that was interrupted.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::copying::Wordings;
use super::editable::Editable;
use super::guards::Guards;
use super::history::EarlierEdits;
use super::journal::Journal;
use super::options::{Bounds, Options};
use super::proposer::Proposers;
use super::record::{Inherited, RecordedFiles, Run, StoredRun, Verdict};
use super::results::{self, Offer};
use super::sampler::Sampler;
use super::search::Search;
use super::{preflight, resume};
use crate::eval::{Evaluator, Lab, some_names};
use crate::race::{Evidence, Terms};
use crate::skill::patch::{self, Texts};
use crate::skill::{Skill, SubjectKind};
use crate::store::{Kind, Summary};
use crate::suite::{Side, split};
use crate::workspace::{Workspace, head};
use crate::{hash, logging, process, text};

/// All that a search needs, checked before any call or any change.
pub struct Setup<'a> {
    lab: &'a Lab,
    pub evaluator: Evaluator,
    pub editable: Editable,
    /// The files that a new run starts from. Those that it leaves out are taken from the disk.
    pub originals: Texts,
    options: Options,
    bounds: Bounds,
    workspace: Workspace,
    proposers: Proposers,
    newest: Option<StoredRun>,
    lock: File,
}

/// A skill's description shares the lock of its skill, since a merge of either writes one file.
pub fn lock(skill: &Skill) -> Result<File> {
    process::lock(File::open(skill.path())?).with_context(|| {
        format!(
            "another skillrace is working on {}; wait for it, or stop it first",
            skill.name
        )
    })
}

impl<'a> Setup<'a> {
    pub fn check(lab: &'a Lab, skill: Skill, options: &Options) -> Result<Self> {
        let evaluator = Evaluator::of(lab, skill)?;
        ensure_training_cases(&evaluator)?;
        let skill = &evaluator.skill;
        let mut setup = Self {
            lab,
            options: options.clone(),
            bounds: Bounds::of(options, &evaluator.settings.run)?,
            proposers: Proposers::of(lab, &evaluator, options)?,
            lock: lock(skill)?,
            workspace: Workspace::open(skill, &lab.home)?,
            newest: StoredRun::newest(&lab.store, skill)?,
            originals: evaluator.subject.snapshot.texts([skill.main_file()]),
            editable: Editable::of(&evaluator, &options.edit_globs)?,
            evaluator,
        };
        if options.is_manual {
            // The author edits these very files, so a series keeps its own copy of them all.
            setup.originals = setup.editable.texts(&setup.evaluator.subject.snapshot);
        }
        setup.choose_between_old_and_new()?;
        setup.workspace.ensure_not_checked_out()?;
        let is_in_users_repo = setup.workspace.private_repo.is_none();
        head::ensure_writable(&setup.evaluator.skill, is_in_users_repo)?;
        Ok(setup)
    }

    fn choose_between_old_and_new(&mut self) -> Result<()> {
        if let Some(run) = self
            .unfinished()
            .map(|stored| &stored.run)
            .filter(|run| run.has_started())
        {
            let conditions = run.conditions.clone();
            let branch = run.branch.clone();
            let model = self.evaluator.model.clone();
            self.evaluator.model = resume::model_as_it_was(self.lab, &self.evaluator, &conditions)?;
            match self
                .unfinished()
                .map(|stored| self.ensure_unchanged(stored))
            {
                // A description's search is short, and `triggers` has no --fresh.
                Some(Err(_)) if self.evaluator.skill.kind == SubjectKind::Description => {
                    self.evaluator.model = model;
                    self.options.fresh = true;
                }
                Some(Err(change)) => return Err(change),
                _ => self.workspace.switch_to(&branch)?,
            }
        } else if self.options.continue_from_tip {
            self.offer_to_continue()?;
        }
        Ok(())
    }

    fn unfinished(&self) -> Option<&StoredRun> {
        self.newest
            .as_ref()
            .filter(|stored| !stored.job.is_finished && !self.options.fresh)
    }

    /// A run that has not started is taken up only if nothing has changed, and is otherwise
    /// replaced.
    fn resumable(&self) -> Option<&Run> {
        let stored = self.unfinished()?;
        let run = &stored.run;
        let has_same_start = self.options.continue_from_tip == run.inherited.is_some()
            && (!run.is_manual || run.originals == self.originals);
        let is_alike = run.has_started() || has_same_start;
        (is_alike && self.ensure_unchanged(stored).is_ok()).then_some(run)
    }

    /// The command that this one resumes.
    pub fn interrupted_command(&self) -> Option<u64> {
        self.resumable()
            .filter(|run| run.has_started())
            .map(|run| run.command)
    }

    fn ensure_unchanged(&self, stored: &StoredRun) -> Result<()> {
        let name = &self.evaluator.skill.name;
        let path = text::shell_path(self.evaluator.skill.path());
        if stored.run.is_manual && !self.options.is_manual {
            bail!(
                "{name} has an open series of `skillrace try`; end it with `skillrace try {path} \
                 --finish`, or set it aside with --fresh"
            );
        }
        if self.options.is_manual && !stored.run.is_manual {
            bail!(
                "{name} has an unfinished run; finish it with `skillrace run`, or set it aside with --fresh"
            );
        }
        resume::ensure_unchanged(&self.evaluator, &self.editable, &self.options, stored)
    }

    /// A run that kept nothing does not hide an earlier result.
    fn offer_to_continue(&self) -> Result<Offer> {
        let store = &self.lab.store;
        let skill = &self.evaluator.skill;
        let latest = StoredRun::required(store, skill)
            .context("there is nothing for --continue to go on from")?;
        let mut offer = Offer::of(store, latest)?;
        if !offer.has_edits()
            && let Some(waiting) = results::waiting(store, &skill.key())?.into_iter().next()
        {
            offer = waiting;
        }
        let run = &offer.stored.run;
        let name = &skill.name;
        ensure!(
            !run.is_merged,
            "the last run of {name} is merged already; run without --continue"
        );
        ensure!(
            run.outcome
                .as_ref()
                .is_none_or(|outcome| outcome.verdict != Verdict::Worse),
            "the last run made {name} worse, so there is nothing to build on; run without --continue"
        );
        // Otherwise scripts that a model wrote would run as the author's own do.
        if let Some(glob) = run
            .conditions
            .edit_globs
            .iter()
            .find(|it| !self.options.edit_globs.contains(it))
        {
            bail!("the last run of {name} had `--edit {glob}`; pass that with --continue too");
        }
        Ok(offer)
    }

    pub fn open(mut self, command: u64) -> Result<Search<'a>> {
        let is_resumed = self.resumable().is_some();
        let is_done = self.newest.as_ref().is_some_and(|stored| {
            let run = &stored.run;
            run.command == command && run.outcome.is_some() && self.ensure_unchanged(stored).is_ok()
        });
        let store = &self.lab.store;
        let mut stored = match self.newest.take() {
            Some(stored) if is_resumed || is_done => stored,
            newest => store.atomically(|| self.replace(newest))?,
        };
        let log = logging::span_of_run(&logging::file_of(&self.lab.home, stored.job.id));
        if is_resumed {
            log.in_scope(|| self.take_up(&mut stored));
        }
        stored.run.command = command;
        stored.run.limits = self.options.limits.or(stored.run.limits);
        store.take_over_job(stored.job.id)?;
        store.save_state(stored.job.id, &stored.run)?;
        self.into_search(stored, log)
    }

    /// Stores a new run, and sets the newest aside if it is unfinished.
    fn replace(&self, newest: Option<StoredRun>) -> Result<StoredRun> {
        let store = &self.lab.store;
        let skill = &self.evaluator.skill;
        if let Some(abandoned) = newest.filter(|stored| !stored.job.is_finished) {
            let summary = Summary {
                outcome: "set aside".into(),
                ..Summary::default()
            };
            store.finish_job(abandoned.job.id, &summary)?;
        }
        let run = self.new_run()?;
        let job = store.start_job(Kind::Run, &skill.key())?;
        store.save_state(job, &run)?;
        StoredRun::newest(store, skill)?.context("the new run is not in the store")
    }

    fn new_run(&self) -> Result<Run> {
        let store = &self.lab.store;
        let key = self.evaluator.skill.key();
        let cases = &self.evaluator.suite.cases;
        let sides = split::sides(cases, &store.sides(&key)?);
        store.save_sides(&key, cases.iter().zip(sides.iter().copied()))?;
        let mut order: Vec<usize> = (0..cases.len()).collect();
        order.sort_by_cached_key(|&case| {
            hash::number([self.lab.seed.to_string(), cases[case].key()])
        });
        let (train, sealed) = order
            .into_iter()
            .partition(|&case| sides[case] == Side::Train);

        let snapshot = &self.evaluator.subject.snapshot;
        let mut run = Run {
            conditions: resume::conditions(&self.evaluator, &self.options),
            proposer: self.proposers.model_name(),
            seed: self.lab.seed,
            is_manual: self.options.is_manual,
            originals: self.originals.clone(),
            files: RecordedFiles::Each(resume::manifest(snapshot)),
            private_repo: self.workspace.private_repo.clone(),
            train,
            sealed,
            ..Run::default()
        };
        if self.options.continue_from_tip {
            let offer = self.offer_to_continue()?;
            run.first_commit = offer.stored.tip_commit().map(str::to_owned);
            run.inherited = Some(Inherited {
                job: offer.stored.job.id,
                hypotheses: offer.stored.hypotheses(),
                needs_test: offer.objection().is_some(),
                texts: offer.tip,
            });
            run.originals = offer.stored.run.originals;
        }
        run.first_tokens = self
            .editable
            .size(&snapshot.with_texts(&run.tested_against()))
            .tokens();
        Ok(run)
    }

    /// Leaves out of a resumed run whatever has turned up in the folder since it began.
    fn take_up(&mut self, stored: &mut StoredRun) {
        let note = |line: &str| self.lab.watcher.note(&self.evaluator.skill.name, line);
        let run = &mut stored.run;
        let subject = &mut self.evaluator.subject;
        if let RecordedFiles::Each(manifest) = &run.files {
            let mut recorded = resume::as_recorded(&subject.snapshot, manifest);
            if run.is_manual {
                // The series keeps its own copy of these, and what differs is the author's edit.
                let is_editable = |name: &Path| {
                    self.editable
                        .resolve(&name.to_string_lossy(), &subject.snapshot)
                        .is_ok()
                };
                recorded.left_out.retain(|name| !is_editable(name));
            }
            subject.snapshot = recorded.snapshot.into();
            if subject.gets_folder && !recorded.left_out.is_empty() {
                let names = some_names(recorded.left_out.iter().map(AsRef::as_ref));
                note(&format!(
                    "new since the run began, and so left out of it: {names}"
                ));
            }
        } else {
            run.files = RecordedFiles::Each(resume::manifest(&subject.snapshot));
            run.conditions.suite = self.evaluator.suite_hash.clone();
            for (name, text) in &self.originals {
                run.originals
                    .entry(name.clone())
                    .or_insert_with(|| text.clone());
            }
        }
        if !run.has_started() {
            return;
        }
        let done = stored.iterations.len().saturating_sub(1);
        note(&format!(
            "resuming after {}",
            text::plural(done, "iteration")
        ));
        if run.proposer != self.proposers.model_name() {
            note(
                "the proposer has changed; the results so far still count, since it has no part in scoring",
            );
        }
    }

    fn into_search(self, stored: StoredRun, log: tracing::Span) -> Result<Search<'a>> {
        let Self {
            lab, mut evaluator, ..
        } = self;
        let run = &stored.run;
        evaluator.seed = run.seed;
        evaluator.has_fixed_graders = true;
        evaluator.has_untrusted_scripts = !run.conditions.edit_globs.is_empty();

        if run.is_manual {
            // The disk holds the author's latest edit, which checks must not see as the original.
            evaluator.subject.snapshot =
                evaluator.subject.snapshot.with_texts(&run.originals).into();
        }
        let snapshot = evaluator.subject.snapshot.clone();
        let first_size = self.editable.size(&snapshot.with_texts(&run.originals));
        let original_text = patch::text_in(&run.originals, snapshot.main_file());
        let guards = Guards {
            editable: self.editable,
            max_chars: self.bounds.max_chars(first_size.chars),
            wordings: Wordings::default(),
            topics: HashSet::new(),
            pool: Vec::new(),
            sealed: Vec::new(),
            is_pruning: self.options.prune,
            has_judge: evaluator.judge.is_some(),
            original_text: original_text.unwrap_or_default().to_owned(),
        };
        let account = Rc::new(lab.budget.open(stored.job.id)?);
        let skill = evaluator.skill.clone();
        let rule = self.options.rule;
        Ok(Search {
            options: self.options,
            bounds: self.bounds,
            current: snapshot.with_texts(&stored.tip()).into(),
            sampler: Sampler::new(lab, evaluator, account, run.train.clone()),
            journal: Journal::new(lab, skill, self.workspace, stored),
            evidence: Evidence::new(Vec::new(), Terms::new(rule, 0, true)),
            proposers: self.proposers,
            guards,
            earlier: EarlierEdits::default(),
            log,
            _lock: self.lock,
        })
    }
}

pub fn ensure_training_cases(evaluator: &Evaluator) -> Result<()> {
    let suite = &evaluator.suite;
    let path = suite.path.display();
    if suite.cases.is_empty() && evaluator.skill.kind == SubjectKind::Skill {
        let command = preflight::how_to_add_cases(&evaluator.skill);
        bail!("{path} has no cases; add some, or draft them with `{command}`");
    }
    ensure!(!suite.cases.is_empty(), "{path} has no cases; add some");
    ensure!(
        suite.cases.iter().any(|case| case.side != Some(Side::Test)),
        "every case of {path} is marked `test`; leave some to train on"
    );
    Ok(())
}
