//! Stored rollouts, as JSON Lines or CSV.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::eval::Rollout;
use crate::formats::json::plain;
use crate::skill::Skill;
use crate::store::{Job, JobId, Kind, Store};
use crate::text;

const COLUMNS: [&str; 26] = [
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
    "transcript",
];

#[derive(Serialize)]
struct Row<'a> {
    skill: &'a str,
    job: JobId,
    kind: Kind,
    #[serde(flatten)]
    rollout: &'a Rollout,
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

/// Hands over each rollout as the object that JSON Lines has for it.
pub fn each_object(
    store: &Store,
    skill: &Skill,
    jobs: &[Job],
    mut take: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    each_row(store, skill, jobs, |row| {
        let mut object = json!(row);
        if let Some(output) = &row.rollout.output {
            let calls = output.tool_calls();
            let tools = calls.map(|call| json!({"name": call.name, "input": call.input}));
            object["output"]["tools"] = tools.collect();
        }
        take(object)
    })
}

/// One row for each check of each rollout.
pub fn write_csv(store: &Store, skill: &Skill, jobs: &[Job], out: impl Write) -> Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record(COLUMNS)?;
    each_row(store, skill, jobs, |row| {
        let output = row.rollout.output.clone().unwrap_or_default();
        let mut cells = json!(row);
        cells["output"] = json!(output.text);
        cells["cut_off"] = json!(output.is_cut_off);
        cells["input_tokens"] = json!(output.usage.map(|usage| usage.input));
        cells["output_tokens"] = json!(output.usage.map(|usage| usage.output));
        cells["transcript"] = json!(output.transcript);
        for grade in &row.rollout.grades {
            cells["check"] = json!(grade.check);
            cells["reason"] = json!(grade.reason);
            cells["result"] = json!(match grade.passed {
                Some(true) => "pass",
                Some(false) => "fail",
                None => "error",
            });
            table.write_record(COLUMNS.map(|name| text::cell(&plain(&cells[name]))))?;
        }
        Ok(())
    })?;
    table.flush().context("cannot write the export")
}

fn each_row(
    store: &Store,
    skill: &Skill,
    jobs: &[Job],
    mut take: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    for job in jobs {
        store.each_rollout(job.id, |_, rollout| {
            take(Row {
                skill: &skill.name,
                job: job.id,
                kind: job.kind,
                rollout: &rollout,
            })
        })?;
    }
    Ok(())
}
