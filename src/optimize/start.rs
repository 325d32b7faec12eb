//! From a skill on disk to a search: a new one, or the one that was interrupted.

use std::fs::File;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::ideas::{self, Idea};
use super::record::{Conditions, Manifest, Run, Stored, Verdict};
use super::results::Offer;
use super::search::Search;
use super::{Bounds, Options, resume};
use crate::eval::{Evaluator, Lab, some_names};
use crate::hash;
use crate::model::{Model, Role};
use crate::process;
use crate::settings::Source;
use crate::skill::Skill;
use crate::store::{Kind, Summary};
use crate::suite::{Side, split};
use crate::text;
use crate::workspace::{Workspace, head};

/// All that a search needs, checked before any call or any change.
pub struct Setup<'a> {
    pub lab: &'a Lab,
    pub evaluator: Evaluator,
    pub options: Options,
    pub bounds: Bounds,
    pub workspace: Workspace,
    pub sources: Vec<Source>,
    pub ideas: Vec<Idea>,
    /// The proposer, then its fallback.
    pub proposers: Vec<Rc<Model>>,
    /// For `try`: the text that a new series starts from.
    manual_base: Option<String>,
    newest: Option<Stored>,
    _lock: File,
}

pub fn lock(skill: &Skill) -> Result<File> {
    process::lock(File::open(&skill.dir)?).with_context(|| {
        format!(
            "another skillrace is working on {}; wait for it, or stop it first",
            skill.name
        )
    })
}

impl<'a> Setup<'a> {
    pub fn check(
        lab: &'a Lab,
        skill: Skill,
        options: &Options,
        manual_base: Option<String>,
    ) -> Result<Self> {
        let evaluator = Evaluator::of(lab, skill)?;
        let (skill, settings) = (&evaluator.skill, &evaluator.settings);
        ensure!(
            !evaluator.suite.cases.is_empty(),
            "{} has no cases; add some, or draft them with `skillrace init {} --add 40`",
            evaluator.suite.path.display(),
            text::shell_path(&skill.dir)
        );
        ensure!(
            evaluator
                .suite
                .cases
                .iter()
                .any(|case| case.side != Some(Side::Test)),
            "every case of {} is marked `test`; leave some to train on",
            evaluator.suite.path.display()
        );
        let proposer = if manual_base.is_some() {
            None
        } else {
            settings.proposer_name()?
        };
        let usual: &[Source] = match (options.prune, proposer) {
            (true, None) => &[Source::Deletions],
            (true, Some(_)) => &[Source::Deletions, Source::Proposer],
            (false, None) => &[Source::Ideas, Source::Examples, Source::Deletions],
            (false, Some(_)) => &[Source::Ideas, Source::Proposer],
        };
        ensure!(
            proposer.is_some() || !options.rewrite_first,
            "--rewrite-first needs a model that can write; name one with --proposer"
        );
        let names = proposer
            .into_iter()
            .chain(proposer.and(settings.fallback_proposer.as_deref()));
        let lock = lock(skill)?;
        let workspace = Workspace::open(skill, &lab.home)?;
        let mut setup = Self {
            _lock: lock,
            lab,
            options: options.clone(),
            bounds: options.bounds(&settings.run)?,
            workspace,
            sources: settings
                .run
                .sources
                .clone()
                .filter(|_| !options.prune)
                .unwrap_or(usual.to_vec()),
            ideas: ideas::of(skill)?,
            proposers: names
                .map(|name| lab.model(name, Role::Proposer, settings))
                .collect::<Result<_>>()?,
            manual_base,
            newest: Stored::all(&lab.store, skill)?.next().transpose()?,
            evaluator,
        };
        if let Some(stored) = setup.unfinished().filter(|stored| stored.run.has_started()) {
            setup.ensure_unchanged(stored)?;
            let branch = stored.run.branch.clone();
            setup.workspace.switch_to(&branch)?;
        } else if options.continue_from_tip {
            setup.tip_to_continue()?;
        }
        setup.workspace.ensure_not_checked_out()?;
        head::ensure_writable(
            &setup.evaluator.skill.dir,
            setup.workspace.private_repo.is_none(),
        )?;
        Ok(setup)
    }

    fn unfinished(&self) -> Option<&Stored> {
        self.newest
            .as_ref()
            .filter(|stored| !stored.job.is_finished && !self.options.fresh)
    }

    /// A run that has not started is taken up only if nothing has changed, and is otherwise replaced.
    fn resumable(&self) -> Option<&Run> {
        let stored = self.unfinished()?;
        let run = &stored.run;
        let is_alike = run.has_started()
            || self.options.continue_from_tip == run.first_commit.is_some()
                && self
                    .manual_base
                    .as_ref()
                    .is_none_or(|base| *base == run.first);
        (is_alike && self.ensure_unchanged(stored).is_ok()).then_some(run)
    }

    /// The command that this one resumes.
    pub fn interrupted_command(&self) -> Option<u64> {
        self.resumable()
            .filter(|run| run.has_started())
            .map(|run| run.command)
    }

    fn conditions(&self) -> Conditions {
        let (evaluator, sampling) = (&self.evaluator, self.evaluator.model.sampling);
        Conditions {
            suite: evaluator.suite_hash.clone(),
            model: evaluator.model.name.clone(),
            judge: evaluator.judge.as_ref().map(|judge| judge.name.clone()),
            sampling: format!("{:?} {}", sampling.temperature, sampling.max_tokens),
            rule: self.options.rule,
            prune: self.options.prune,
        }
    }

    fn ensure_unchanged(&self, stored: &Stored) -> Result<()> {
        let run = &stored.run;
        let then = &run.conditions;
        let now = self.conditions();
        let skill = &self.evaluator.skill;
        match (run.is_manual, self.manual_base.is_some()) {
            (true, false) => bail!(
                "{} has an open series of `skillrace try`; end it with `skillrace try {} --finish`, or set it aside with --fresh",
                skill.name,
                text::shell_path(&skill.dir)
            ),
            (false, true) => bail!(
                "{} has an unfinished run; finish it with `skillrace run`, or set it aside with --fresh",
                skill.name
            ),
            _ => {}
        }
        let files = resume::changed_files(&self.evaluator, stored);
        let mut which = String::new();
        if !files.is_empty() {
            which = format!(" ({})", some_names(files.iter().map(AsRef::as_ref)));
        }
        // Format 1 left the graders out of the suite's hash.
        let is_same_suite = then.suite == now.suite
            || run.files.is_none() && then.suite == self.evaluator.suite.fingerprint();
        let changes = [
            ("the skill", !files.is_empty()),
            ("the suite", !is_same_suite),
            ("the model", then.model != now.model),
            ("the judge", then.judge != now.judge),
            (
                "the temperature or output cap",
                then.sampling != now.sampling,
            ),
            (
                "--rule or --prune",
                (then.rule, then.prune) != (now.rule, now.prune),
            ),
        ];
        let changed: Vec<_> = changes
            .iter()
            .filter(|change| change.1)
            .map(|change| change.0)
            .collect();
        ensure!(
            changed.is_empty(),
            "{}: {} changed since its unfinished run began{which}, so old and new results cannot be counted together. Undo the change \
             to resume, or pass --fresh to set that run aside and start anew",
            skill.name,
            changed.join(" and ")
        );
        Ok(())
    }

    fn tip_to_continue(&self) -> Result<Stored> {
        let earlier = Stored::required(&self.lab.store, &self.evaluator.skill)
            .context("there is nothing for --continue to go on from")?;
        ensure!(
            !earlier.run.is_merged,
            "the last run of {} is merged already; run without --continue",
            self.evaluator.skill.name
        );
        let is_worse = earlier
            .run
            .outcome
            .as_ref()
            .is_some_and(|outcome| outcome.verdict == Verdict::Worse);
        ensure!(
            !is_worse,
            "the last run made {} worse, so there is nothing to build on; run without --continue",
            self.evaluator.skill.name
        );
        Ok(earlier)
    }

    pub fn open(mut self, command: u64) -> Result<Search<'a>> {
        let (store, is_resumed) = (&self.lab.store, self.resumable().is_some());
        let is_done = self.newest.as_ref().is_some_and(|stored| {
            let run = &stored.run;
            run.command == command && run.outcome.is_some() && self.ensure_unchanged(stored).is_ok()
        });
        let mut stored = match self.newest.take() {
            Some(stored) if is_resumed || is_done => Stored {
                run: Run {
                    command,
                    ..stored.run
                },
                ..stored
            },
            newest => store.atomically(|| {
                if let Some(abandoned) = newest.filter(|stored| !stored.job.is_finished) {
                    store.finish_job(
                        abandoned.job.id,
                        &Summary {
                            outcome: "set aside".into(),
                            ..Summary::default()
                        },
                    )?;
                }
                let run = self.new_run(command)?;
                store.save_state(
                    store.start_job(Kind::Run, &self.evaluator.skill.key())?,
                    &run,
                )?;
                Stored::all(store, &self.evaluator.skill)?
                    .next()
                    .context("the new run is not in the store")?
            })?,
        };
        store.take_over_job(stored.job.id)?;
        stored.run.limits = self.options.limits.or(stored.run.limits);
        store.save_state(stored.job.id, &stored.run)?;
        if is_resumed && let Some(files) = &stored.run.files {
            self.keep_to(files);
        }
        if is_resumed && stored.run.has_started() {
            self.lab.watcher.note(
                &self.evaluator.skill.name,
                &format!(
                    "resuming after {}",
                    text::plural(stored.iterations.len().saturating_sub(1), "iteration")
                ),
            );
            if stored.run.proposer != self.proposer_name() {
                self.lab.watcher.note(
                    &self.evaluator.skill.name,
                    "the proposer has changed; the results so far still count, since it has no part in scoring",
                );
            }
        }
        self.evaluator.seed = stored.run.seed;
        Search::restore(self, stored)
    }

    /// Leaves out of the run whatever has turned up in the skill's folder since it began.
    fn keep_to(&mut self, files: &Manifest) {
        let subject = &mut self.evaluator.subject;
        let (snapshot, left_out) = resume::as_recorded(&subject.snapshot, files);
        subject.snapshot = snapshot.into();
        if subject.gets_folder && !left_out.is_empty() {
            let names = some_names(left_out.iter().map(AsRef::as_ref));
            let line = format!("new since the run began, and so left out of it: {names}");
            self.lab.watcher.note(&self.evaluator.skill.name, &line);
        }
    }

    fn proposer_name(&self) -> Option<String> {
        self.proposers.first().map(|model| model.name.clone())
    }

    fn new_run(&self, command: u64) -> Result<Run> {
        let (skill, cases, store) = (
            &self.evaluator.skill,
            &self.evaluator.suite.cases,
            &self.lab.store,
        );
        let sides = split::sides(cases, &store.sides(&skill.key())?);
        store.save_sides(&skill.key(), cases.iter().zip(sides.iter().copied()))?;
        let mut order: Vec<usize> = (0..cases.len()).collect();
        order.sort_by_cached_key(|&case| {
            hash::number([self.lab.seed.to_string(), cases[case].key()])
        });
        let (train, sealed) = order
            .into_iter()
            .partition(|&case| sides[case] == Side::Train);
        let snapshot = self
            .manual_base
            .clone()
            .unwrap_or_else(|| skill.text.clone());
        let mut run = Run {
            command,
            conditions: self.conditions(),
            proposer: self.proposer_name(),
            seed: self.lab.seed,
            is_manual: self.manual_base.is_some(),
            first: snapshot.clone(),
            snapshot,
            files: Some(resume::manifest(&self.evaluator.subject.snapshot)),
            private_repo: self.workspace.private_repo.clone(),
            train,
            sealed,
            ..Run::default()
        };
        if self.options.continue_from_tip {
            let offer = Offer::of(store, self.tip_to_continue()?)?;
            run.tests_inherited = offer.objection().is_some();
            let earlier = offer.stored;
            (run.first, run.first_commit) = earlier.run.tip(&earlier.iterations);
            run.inherited = earlier.run.hypotheses(&earlier.iterations);
            run.snapshot = earlier.run.snapshot;
        }
        Ok(run)
    }
}
