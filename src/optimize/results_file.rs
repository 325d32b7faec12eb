//! The files that a run leaves beside its subject: the TSV, and a backup of what edits touch.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::record::{Iteration, StoredRun};
use crate::skill::{Skill, SubjectKind};
use crate::text;

const HEADER: &str = "iteration\tscore\tmax_score\tpct\tstatus\tchanges_summary\tcurrent_pct\t\
                      estimate_pct\treason\tcommit\tskill_tokens\tcost_usd\n";

pub struct RunFiles {
    main_file: String,
    results: PathBuf,
    backup: PathBuf,
    /// A folder, with the other files that edits have touched.
    other_backups: PathBuf,
}

impl RunFiles {
    /// The current run's files, or with a `number` an earlier one's. A description's run has none.
    pub fn of(skill: &Skill, number: Option<usize>) -> Option<Self> {
        let results = own_name(skill, "autoresearch-results")?;
        let number = number
            .map(|number| format!(".{number}"))
            .unwrap_or_default();
        let backup = format!("{}.backup{number}", skill.main_file());
        Some(Self {
            main_file: skill.main_file().to_owned(),
            results: skill.dir.join(format!("{results}{number}.tsv")),
            other_backups: skill.dir.join(format!("{backup}.files")),
            backup: skill.dir.join(backup),
        })
    }

    fn paths(&self) -> [&Path; 3] {
        [&self.results, &self.backup, &self.other_backups]
    }

    pub fn exist(&self) -> bool {
        self.paths()
            .iter()
            .any(|path| path.symlink_metadata().is_ok())
    }

    pub fn move_to(&self, other: &Self) -> Result<()> {
        for (from, to) in self.paths().into_iter().zip(other.paths()) {
            if from.symlink_metadata().is_ok() {
                fs::rename(from, to)
                    .with_context(|| format!("cannot set {} aside", from.display()))?;
            }
        }
        Ok(())
    }

    /// Makes the files say what the store says.
    pub fn write(&self, stored: &StoredRun) -> Result<()> {
        for (name, original) in &stored.run.originals {
            let Some(original) = original else {
                continue;
            };
            let mut path = self.backup.clone();
            if *name != self.main_file {
                path = self.other_backups.join(name);
            }
            // A backup that someone has changed is theirs.
            complete(&path, original)?;
        }
        let mut table = HEADER.to_owned();
        for iteration in stored.iterations.iter().filter(|it| it.status.is_some()) {
            table += &row(iteration);
        }
        if !complete(&self.results, &table)? {
            crate::file_io::write_file(&self.results, table)?;
        }
        Ok(())
    }
}

/// What a file that starts with `start` is called beside this subject, without its extension.
pub fn own_name(skill: &Skill, start: &str) -> Option<String> {
    match skill.kind {
        SubjectKind::Skill => Some(start.into()),
        // Several instruction files can share a folder.
        SubjectKind::Instructions => {
            let stem = skill.file.file_stem().unwrap_or_default();
            Some(format!("{start}-{}", stem.display()))
        }
        SubjectKind::Description => None,
    }
}

/// A crash has no score, so its `pct` is empty and not zero.
fn row(iteration: &Iteration) -> String {
    let pct = |pct: Option<f64>| pct.map(|pct| format!("{pct:.1}")).unwrap_or_default();
    // A leading quote would make a reader take the following rows for part of the cell.
    let words = |text: &str| text::cell(&text::one_line(text, 400).replace('"', "'"));
    let cells = [
        iteration.number.to_string(),
        iteration.tally.passed.to_string(),
        iteration.tally.total.to_string(),
        pct(iteration.tally.pct()),
        iteration.status_name(),
        words(&iteration.hypothesis),
        pct(iteration.current_pct),
        pct(Some(iteration.estimate)),
        words(&iteration.reason),
        iteration.commit.clone().unwrap_or_default(),
        iteration.skill_tokens.to_string(),
        format!("{:.6}", iteration.usd),
    ];
    cells.join("\t") + "\n"
}

/// Appends what the file lacks, which also mends a write that was cut short. False if the file
/// holds something else.
fn complete(path: &Path, wanted: &str) -> Result<bool> {
    let present = fs::read(path).unwrap_or_default();
    let Some(rest) = wanted.as_bytes().strip_prefix(present.as_slice()) else {
        return Ok(false);
    };
    if !rest.is_empty() {
        append(path, rest).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(true)
}

fn append(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)?
        .write_all(bytes)
}
