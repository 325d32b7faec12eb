//! A run's lasting state. Each step is stored before the branch, the backup or the TSV shows it, so
//! any step can be the last.

use std::rc::Rc;

use anyhow::Result;

use super::commit_message;
use super::guards::Mutation;
use super::pruning::NOT_CARRIED;
use super::record::{Iteration, Stop, StoredRun};
use super::results_file::RunFiles;
use crate::eval::Lab;
use crate::skill::Skill;
use crate::skill::patch::{self, Texts};
use crate::store::{Store, Summary};
use crate::workspace::Workspace;

pub struct Journal<'a> {
    lab: &'a Lab,
    store: Rc<Store>,
    skill: Skill,
    workspace: Workspace,
    pub stored: StoredRun,
}

impl<'a> Journal<'a> {
    pub fn new(lab: &'a Lab, skill: Skill, workspace: Workspace, stored: StoredRun) -> Self {
        Self {
            lab,
            store: lab.store.clone(),
            skill,
            workspace,
            stored,
        }
    }

    pub fn save_run(&self) -> Result<()> {
        self.store.save_state(self.stored.job.id, &self.stored.run)
    }

    fn save_iteration(&self, iteration: &Iteration) -> Result<()> {
        self.store
            .save_iteration(self.stored.job.id, iteration.number, iteration)
    }

    fn note(&self, line: &str) {
        self.lab.watcher.note(&self.skill.name, line);
    }

    /// Takes the branch and the files' names for this run, whose first commit holds `first`.
    pub fn start(&mut self, first: &Texts) -> Result<()> {
        let message = commit_message::subject(&self.skill.name, "snapshot of the skill on disk");
        let parent = self.stored.run.first_commit.as_deref();
        let commit = self.workspace.commit(parent, first, &message)?;
        self.set_earlier_run_aside()?;
        self.stored.run.branch = self.workspace.branch.clone();
        self.stored.run.first_commit = Some(commit.clone());
        self.stored.iterations[0].commit = Some(commit);
        self.store.atomically(|| {
            self.save_run()?;
            self.save_iteration(&self.stored.iterations[0])
        })?;
        self.publish()
    }

    /// Moves whatever has this run's names to numbered ones.
    fn set_earlier_run_aside(&self) -> Result<()> {
        let number = self.free_number();
        let earlier = StoredRun::newest_started(&self.store, &self.skill)?;
        let earlier = earlier.filter(|it| it.run.branch == self.workspace.branch);
        // A killed run may have left an edit on the branch that was never decided.
        if let Some(earlier) = &earlier
            && let Some(last) = earlier.iterations.last()
            && last.commit == self.workspace.tip_commit()
            && let Some(kept) = earlier.tip_commit()
        {
            self.workspace.move_to(kept)?;
        }
        self.workspace.copy_aside(number)?;
        if let Some(files) = RunFiles::of(&self.skill, None)
            && let Some(numbered) = RunFiles::of(&self.skill, Some(number))
        {
            files.move_to(&numbered)?;
        }
        let Some(StoredRun { job, mut run, .. }) = earlier else {
            return Ok(());
        };
        run.branch = self.workspace.numbered(number);
        let mut summary: Summary = job.summary;
        if summary.unmerged.is_some() {
            let branch = &run.branch;
            self.note(&format!(
                "the last run's result was never merged; it is kept on the branch {branch}"
            ));
            summary.unmerged = Some(branch.clone());
        }
        self.store.save_state(job.id, &run)?;
        self.store.finish_job(job.id, &summary)
    }

    fn free_number(&self) -> usize {
        let mut number = 1;
        while !self.workspace.is_free(number)
            || RunFiles::of(&self.skill, Some(number)).is_some_and(|files| files.exist())
        {
            number += 1;
        }
        number
    }

    /// Commits an edit to the branch, where it stays undecided until [`Self::record`].
    pub fn commit(&mut self, mut iteration: Iteration, mutation: Mutation) -> Result<()> {
        let commit = self.commit_on(self.stored.tip_commit(), &iteration, &mutation.after)?;
        iteration.commit = Some(commit.clone());
        iteration.diff = patch::diff(&mutation.before, &mutation.after);
        iteration.patch = Some(mutation.patch);
        tracing::debug!("iter {} tries:\n{}", iteration.number, iteration.diff);

        // A file that no edit has touched before is still as the user had it.
        let originals = &mut self.stored.run.originals;
        let known = originals.len();
        for (name, text) in mutation.before {
            originals.entry(name).or_insert(text);
        }
        let has_new_originals = originals.len() > known;
        self.store.atomically(|| {
            if has_new_originals {
                self.save_run()?;
            }
            self.save_iteration(&iteration)
        })?;
        self.stored.iterations.push(iteration);
        self.workspace.move_to(&commit)
    }

    fn commit_on(
        &self,
        parent: Option<&str>,
        iteration: &Iteration,
        texts: &Texts,
    ) -> Result<String> {
        let what = format!("iter {} — {}", iteration.number, iteration.hypothesis);
        let message = commit_message::subject(&self.skill.name, &what);
        self.workspace.commit(parent, texts, &message)
    }

    /// Stores a decided iteration, then keeps its commit or resets the branch, and logs its row.
    /// The kept edits of `regretted` are taken back with it.
    pub fn record(&mut self, iteration: Iteration, regretted: &[usize]) -> Result<()> {
        let number = iteration.number;
        let mut iterations = self.stored.iterations[..number].to_vec();
        iterations.push(iteration);
        for &earlier in regretted {
            iterations[earlier].discard(NOT_CARRIED.into());
        }
        self.store.atomically(|| {
            for &changed in regretted.iter().chain([&number]) {
                self.save_iteration(&iterations[changed])?;
            }
            Ok(())
        })?;
        self.stored.iterations = iterations;
        self.publish()?;
        for &changed in [&number].into_iter().chain(regretted) {
            self.note(&self.stored.iterations[changed].line());
        }
        Ok(())
    }

    /// Ends the search with these iterations, in which some kept edits may have been taken out.
    pub fn end_search(&mut self, stop: Stop, mut iterations: Vec<Iteration>) -> Result<()> {
        self.commit_kept_edits_anew(&mut iterations)?;
        let earlier = std::mem::replace(&mut self.stored.iterations, iterations);
        self.stored.run.stop = Some(stop);
        self.store.atomically(|| {
            for iteration in &self.stored.iterations {
                self.save_iteration(iteration)?;
            }
            self.save_run()
        })?;
        for (then, now) in earlier.iter().zip(&self.stored.iterations) {
            if then.status != now.status {
                self.note(&now.line());
            }
        }
        tracing::info!("the search stops: {stop}");
        self.publish()
    }

    /// The branch has one commit for each kept edit, so those after one that is gone need new ones.
    fn commit_kept_edits_anew(&self, iterations: &mut [Iteration]) -> Result<()> {
        let mut texts = self.stored.run.first();
        let mut parent = self.stored.run.first_commit.clone();
        let mut has_gap = false;
        for (then, now) in self.stored.iterations.iter().zip(iterations) {
            has_gap |= then.is_kept() && !now.is_kept();
            let Some(patch) = now.patch.as_ref().filter(|_| now.is_kept()) else {
                continue;
            };
            let before = texts.clone();
            patch.apply_to(&mut texts);
            if has_gap {
                let commit = self.commit_on(parent.as_deref(), now, &texts)?;
                now.raced_commit = now.commit.replace(commit);
                now.diff = patch::diff(&before, &texts);
            }
            parent = now.commit.clone();
        }
        Ok(())
    }

    /// Makes the branch, the backup and the TSV say what the store says.
    pub fn publish(&self) -> Result<()> {
        if !self.stored.run.has_started() {
            return Ok(());
        }
        let tip = self.workspace.tip_commit();
        let is_ours = self
            .stored
            .iterations
            .iter()
            .any(|it| it.commit == tip || it.raced_commit == tip);
        if tip.is_some() && !is_ours && !self.workspace.has_copy_aside()? {
            let number = self.free_number();
            self.workspace.copy_aside(number)?;
            self.note(&format!(
                "someone else moved {}; their commits are kept as {}",
                self.workspace.branch,
                self.workspace.numbered(number)
            ));
        }
        if let Some(commit) = self.stored.tip_commit() {
            self.workspace.move_to(commit)?;
        }
        match RunFiles::of(&self.skill, None) {
            Some(files) => files.write(&self.stored),
            None => Ok(()),
        }
    }
}

/// After Ctrl-C or an error, the branch holds only kept edits. After a kill, the next start sees to
/// that.
impl Drop for Journal<'_> {
    fn drop(&mut self) {
        if self.stored.undecided().is_some() {
            self.publish().ok();
        }
    }
}
