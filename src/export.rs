//! Stored rollouts, as JSON Lines or CSV.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::eval::Rollout;
use crate::formats;
use crate::skill::Skill;
use crate::store::{Job, JobId, Kind, Store};
use crate::text;

const COLUMNS: [&str; 25] = [
    "skill",
    "job",
    "kind",
    "stage",
    "iteration",
    "version",
    "skill_hash",
    "suite_hash",
    "case_id",
    "case_hash",
    "repeat",
    "model",
    "judge",
    "temperature",
    "max_output_tokens",
    "seed",
    "input",
    "output",
    "cut_off",
    "input_tokens",
    "output_tokens",
    "usd",
    "check",
    "result",
    "reason",
];

#[derive(Serialize)]
pub struct Row<'a> {
    skill: &'a str,
    job: JobId,
    kind: Kind,
    #[serde(flatten)]
    rollout: Rollout,
}

/// The newest job that has outputs, or all that still do, the oldest first.
pub fn jobs(store: &Store, skill: &Skill, all: bool) -> Result<Vec<Job>> {
    let mut jobs = store.jobs_of(&skill.key(), None)?;
    jobs.retain(|job| job.has_outputs && !matches!(job.kind, Kind::Init | Kind::Triggers));
    ensure!(
        !jobs.is_empty(),
        "no outputs of {} are stored; `skillrace eval` or `run` makes some",
        skill.name
    );
    jobs.truncate(if all { usize::MAX } else { 1 });
    jobs.reverse();
    Ok(jobs)
}

pub fn each_row<'a>(
    store: &Store,
    skill: &'a Skill,
    jobs: &[Job],
    mut take: impl FnMut(Row<'a>) -> Result<()>,
) -> Result<()> {
    jobs.iter().try_for_each(|job| {
        store.each_rollout(job.id, |_, rollout| {
            take(Row {
                skill: &skill.name,
                job: job.id,
                kind: job.kind,
                rollout,
            })
        })
    })
}

/// One row for each check of each rollout.
pub fn write_csv(store: &Store, skill: &Skill, jobs: &[Job], out: impl Write) -> Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record(COLUMNS)?;
    each_row(store, skill, jobs, |row| {
        let (output, mut fields) = (
            row.rollout.output.clone().unwrap_or_default(),
            serde_json::to_value(&row)?,
        );
        (fields["input_tokens"], fields["output_tokens"]) = (
            output.usage.map(|usage| usage.input).into(),
            output.usage.map(|usage| usage.output).into(),
        );
        (fields["output"], fields["cut_off"]) = (output.text.into(), output.is_cut_off.into());
        for grade in row.rollout.grades {
            fields["result"] = grade
                .passed
                .map_or("error", |passed| if passed { "pass" } else { "fail" })
                .into();
            (fields["check"], fields["reason"]) = (grade.check.into(), grade.reason.into());
            table.write_record(
                COLUMNS.map(|name| text::cell(&formats::json::plain(&fields[name]))),
            )?;
        }
        Ok(())
    })?;
    table.flush().context("cannot write the export")
}
