//! What a run shows outside the store: its branch, the backup and the TSV.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::commit_message;
use super::record::{Iteration, Stored};
use super::search::Search;
use crate::formats::json::plain;
use crate::skill::{BACKUP_FILE, RESULTS_FILE};
use crate::store::Summary;
use crate::text;

const HEADER: &str = "iteration\tscore\tmax_score\tpct\tstatus\tchanges_summary\tcurrent_pct\testimate_pct\treason\tcommit\tskill_tokens\tcost_usd\n";

impl Iteration {
    pub fn status_name(&self) -> String {
        self.status
            .map_or("racing".into(), |status| plain(&json!(status)))
    }

    /// For a person watching.
    pub fn line(&self) -> String {
        let score = self
            .tally
            .pct()
            .map(|pct| format!("{pct:.1}% on {}", text::plural(self.outputs, "output")));
        let errors = (self.tally.errors > 0).then(|| text::plural(self.tally.errors, "error"));
        let details: Vec<_> = score
            .into_iter()
            .chain(errors)
            .chain(Some(self.reason.clone()).filter(|reason| !reason.is_empty()))
            .collect();
        format!(
            "iter {} {}: {} ({})",
            self.number,
            self.status_name(),
            text::one_line(&self.hypothesis, 100),
            details.join("; ")
        )
    }

    /// A crash has no score, so its `pct` is empty and not zero.
    fn row(&self) -> String {
        let pct = |pct: Option<f64>| pct.map(|pct| format!("{pct:.1}")).unwrap_or_default();
        // A leading quote would make a reader take the following rows for part of the cell.
        let words = |text: &str| text::cell(&text::one_line(text, 400).replace('"', "'"));
        let cells = [
            self.number.to_string(),
            self.tally.passed.to_string(),
            self.tally.total.to_string(),
            pct(self.tally.pct()),
            self.status_name(),
            words(&self.hypothesis),
            pct(self.current_pct),
            pct(Some(self.estimate)),
            words(&self.reason),
            self.commit.clone().unwrap_or_default(),
            self.skill_tokens.to_string(),
            format!("{:.6}", self.usd),
        ];
        cells.join("\t") + "\n"
    }
}

impl Search<'_> {
    /// Moves whatever has this run's names to numbered ones, and makes the run's first commit.
    pub fn claim_branch_and_files(&mut self) -> Result<()> {
        let skill = &self.evaluator.skill;
        if self.run.has_started() {
            return Ok(());
        }
        if self.run.first_commit.is_none() {
            let message = commit_message::subject(&skill.name, "snapshot of the skill on disk");
            self.run.first_commit = Some(self.workspace.commit(None, &self.run.first, &message)?);
        }
        let (skill, store) = (&self.evaluator.skill, &self.lab.store);
        let names = |number: usize| {
            [
                (BACKUP_FILE, format!("{BACKUP_FILE}.{number}")),
                (
                    RESULTS_FILE,
                    RESULTS_FILE.replace(".tsv", &format!(".{number}.tsv")),
                ),
            ]
        };
        let exists = |name: &str| skill.dir.join(name).symlink_metadata().is_ok();
        let number = (1..)
            .find(|&number| {
                self.workspace.is_free(number) && !names(number).iter().any(|name| exists(&name.1))
            })
            .unwrap_or(1);
        let earlier = Stored::latest(store, skill)?
            .filter(|earlier| earlier.run.branch == self.workspace.branch);
        // A killed run may have left an edit on the branch that was never decided.
        let is_left_over = |last: &Iteration| {
            !last.is_kept() && last.commit.is_some() && last.commit == self.workspace.tip_commit()
        };
        let unsettled = earlier
            .iter()
            .filter(|earlier| earlier.iterations.last().is_some_and(is_left_over));
        unsettled
            .filter_map(|earlier| earlier.run.tip(&earlier.iterations).1)
            .try_for_each(|kept| self.workspace.move_to(&kept))?;
        self.workspace.copy_aside(number)?;
        for (name, numbered) in names(number).iter().filter(|name| exists(name.0)) {
            fs::rename(skill.dir.join(name), skill.dir.join(numbered))
                .with_context(|| format!("cannot set {name} aside in {}", skill.dir.display()))?;
        }
        if let Some(Stored { job, mut run, .. }) = earlier {
            run.branch = self.workspace.numbered(number);
            if job.summary.unmerged.is_some() {
                self.note(&format!(
                    "the last run's result was never merged; it is kept on the branch {}",
                    run.branch
                ));
            }
            store.save_state(job.id, &run)?;
            store.finish_job(
                job.id,
                &Summary {
                    unmerged: job.summary.unmerged.clone().map(|_| run.branch),
                    ..job.summary
                },
            )?;
        }
        (self.run.branch, self.commit) =
            (self.workspace.branch.clone(), self.run.first_commit.clone());
        self.commit
            .iter()
            .try_for_each(|commit| self.workspace.move_to(commit))?;
        self.iterations[0].commit = self.commit.clone();
        self.lab.store.atomically(|| {
            self.save_run().and_then(|()| {
                self.lab
                    .store
                    .save_iteration(self.account.job, 0, &self.iterations[0])
            })
        })?;
        self.align_with_store()
    }

    /// Makes the branch, the backup and the TSV say what the store says.
    pub fn align_with_store(&self) -> Result<()> {
        if !self.run.has_started() {
            return Ok(());
        }
        let is_ours = |tip: &String| {
            self.iterations
                .iter()
                .any(|iteration| iteration.commit.as_ref() == Some(tip))
        };
        if self
            .workspace
            .tip_commit()
            .is_some_and(|tip| !is_ours(&tip))
        {
            let number = (1..)
                .find(|&number| self.workspace.is_free(number))
                .unwrap_or(1);
            self.workspace.copy_aside(number)?;
            self.note(&format!(
                "someone else moved {}; their commits are kept as {}",
                self.workspace.branch,
                self.workspace.numbered(number)
            ));
        }
        self.commit
            .iter()
            .try_for_each(|commit| self.workspace.move_to(commit))?;
        let rows: String = self
            .iterations
            .iter()
            .filter(|iteration| iteration.status.is_some())
            .map(Iteration::row)
            .collect();
        let dir = &self.evaluator.skill.dir;
        extend_to(&dir.join(BACKUP_FILE), &self.run.snapshot, false)?;
        extend_to(&dir.join(RESULTS_FILE), &(HEADER.to_owned() + &rows), true)
    }
}

/// Appends what the file lacks, which also mends a write that was cut short.
fn extend_to(path: &Path, wanted: &str, may_replace: bool) -> Result<()> {
    let present = fs::read(path).unwrap_or_default();
    let written = match wanted.as_bytes().strip_prefix(present.as_slice()) {
        Some([]) => Ok(()),
        Some(rest) => OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(rest)),
        None if may_replace => fs::write(path, wanted),
        None => Ok(()),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}
