//! Brings archived skills back, and undoes merges. It never overwrites.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::log::Move;
use super::moves::Archive;
use super::record::{Merge, Record};
use crate::library::curate::protection::is_pinned;
use crate::skill::{Skill, find};
use crate::text;

#[derive(Default, Serialize)]
pub struct Restored {
    pub restored: Vec<PathBuf>,
    /// The result of the merge that was undone; of the last, if there were several.
    pub archived: Option<PathBuf>,
    /// The results of all the merges that were undone.
    pub undone: Vec<PathBuf>,
    /// What could not come back, each with the reason.
    pub left: Vec<String>,
}

impl Archive {
    /// Brings back the skill last archived under `name`. If it was merged, or `name` is a merge's
    /// result, the merge is undone: the result is archived as it is now, and its parents return.
    pub fn restore(&self, name: &str) -> Result<Restored> {
        let records = Record::all_in(&self.dir)?;
        let name = name.trim_end_matches('/');
        let named = records.iter().filter(|record| answers_to(record, name));
        let Some(record) = named.max_by_key(|it| (!it.is_undone_result(), it.time)) else {
            bail!(
                "nothing named `{name}` is archived in {}; it holds: {}",
                self.library.display(),
                listing(&records)
            );
        };
        let mut outcome = Restored::default();
        self.restore_record(record, &records, &mut outcome)?;
        Ok(outcome)
    }

    /// Undoes all that the curator did, the latest first. One that fails does not stop the others.
    pub fn restore_all(&self) -> Result<Restored> {
        let records = Record::all_in(&self.dir)?;
        let mut outcome = Restored::default();
        let mut merges_seen = HashSet::new();
        for record in records.iter().rev() {
            // That was the curator's own work, and its parents are back already.
            if record.is_undone_result() {
                continue;
            }
            // All the parents of a merge come back with the first.
            if let Some(merge) = record.merged_into() {
                let is_first = merges_seen.insert(&merge.id);
                if !is_first {
                    continue;
                }
            }
            if let Err(error) = self.restore_record(record, &records, &mut outcome) {
                outcome.left.push(format!("{}: {error:#}", record.folder));
            }
        }
        Ok(outcome)
    }

    fn restore_record(&self, record: &Record, all: &[Record], out: &mut Restored) -> Result<()> {
        let returning = match record.merged_into() {
            Some(merge) => self.clear_way_for_parents(merge, all, out)?,
            None => vec![record],
        };
        for record in returning {
            self.bring_back(record, Move::Restore)?;
            out.restored.push(record.origin.clone());
        }
        Ok(())
    }

    /// Archives a merge's result, and returns the records of its parents.
    fn clear_way_for_parents<'a>(
        &self,
        merge: &Merge,
        all: &'a [Record],
        out: &mut Restored,
    ) -> Result<Vec<&'a Record>> {
        let (results, parents): (Vec<&Record>, Vec<&Record>) = all
            .iter()
            .filter(|record| record.merge.as_ref().is_some_and(|it| it.id == merge.id))
            .partition(|record| record.is_undone_result());
        for parent in &parents {
            if parent.origin != merge.into {
                self.ensure_free(&parent.origin)?;
            }
        }
        let result = self.library.join(&merge.into);
        // An earlier restore may have been killed after it archived the result.
        if !results.is_empty() || !result.exists() {
            return Ok(parents);
        }
        let skill = find::skill_file(&result).and_then(|file| Skill::read(&file).ok());
        ensure!(
            !skill.as_ref().is_some_and(is_pinned),
            "undoing the merge would archive {}, which is pinned; unpin it or move it away first",
            merge.into.display()
        );
        let undone = Merge {
            is_result: true,
            ..merge.clone()
        };
        self.move_in(&merge.into, "its merge was undone", Some(undone))?;
        out.restored.retain(|path| *path != merge.into);
        out.archived = Some(merge.into.clone());
        out.undone.push(merge.into.clone());
        Ok(parents)
    }
}

fn answers_to(record: &Record, name: &str) -> bool {
    let merged_into = record.merge.as_ref().map(|merge| &merge.into);
    let mut paths = merged_into.into_iter().chain([&record.origin]);
    record.folder == name || (!name.is_empty() && paths.any(|path| path.ends_with(name)))
}

fn listing(records: &[Record]) -> String {
    if records.is_empty() {
        return "nothing".into();
    }
    let names: Vec<&str> = records.iter().map(|it| it.folder.as_str()).collect();
    text::one_line(&names.join(", "), 600)
}
