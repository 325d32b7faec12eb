//! Rewrites the records of a format 1 store as format 2. It works on plain JSON, so that it stays
//! right when the types move on.

use anyhow::{Context, Result, ensure};
use rusqlite::params;
use serde_json::{Value, json};

use super::{JobId, Store, is_alive, json_in, pid};
use crate::skill::{Document, MAIN_FILE};
use crate::words;

/// What a run ended with, by which a run that continued it is known.
struct Tip {
    job: JobId,
    skill: String,
    text: String,
}

pub fn to_format_2(store: &Store) -> Result<()> {
    ensure_no_live_run(store)?;
    upgrade_runs(store)?;
    upgrade_column(store, "replies", "reply", |reply| upgrade_reply(reply, ""))?;
    upgrade_column(store, "rollouts", "record", |rollout| {
        let input = rollout["input"].as_str().unwrap_or_default().to_owned();
        upgrade_reply(&mut rollout["output"], &input);
    })
}

/// A row at a time, since outputs are the bulk of a store.
fn upgrade_column(
    store: &Store,
    table: &str,
    column: &str,
    upgrade: impl Fn(&mut Value),
) -> Result<()> {
    let read = format!("SELECT {column} FROM {table} WHERE rowid = ?");
    let write = format!("UPDATE {table} SET {column} = ? WHERE rowid = ?");
    for id in store.rows(&format!("SELECT rowid FROM {table}"), [], |row| {
        Ok(row.get::<_, i64>(0)?)
    })? {
        for mut record in store.rows(&read, [id], |row| json_in::<Value>(row, 0))? {
            upgrade(&mut record);
            store.write(&write, params![record.to_string(), id])?;
        }
    }
    Ok(())
}

fn upgrade_runs(store: &Store) -> Result<()> {
    let sql = "SELECT id, skill FROM jobs WHERE kind = 'run' ORDER BY id";
    let runs: Vec<(JobId, String)> = store.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let mut tips = Vec::new();
    for (job, skill) in runs {
        let Some(mut run) = store.state::<Value>(job)? else {
            continue;
        };
        let mut text = run["first"].as_str().unwrap_or_default().to_owned();
        let parent = tips
            .iter()
            .rfind(|tip: &&Tip| tip.skill == skill && tip.text == text);
        upgrade_run(&mut run, parent.map_or(0, |tip| tip.job));
        store.save_state(job, &run)?;
        for (number, mut iteration) in store.iterations::<Value>(job)?.into_iter().enumerate() {
            if iteration["status"] == "keep" {
                text = applied(&iteration["change"], &text)
                    .with_context(|| format!("the store's record of job {job} is damaged"))?;
            }
            upgrade_iteration(&mut iteration);
            store.save_iteration(job, number, &iteration)?;
        }
        if run["branch"] != "" {
            tips.push(Tip { job, skill, text });
        }
    }
    Ok(())
}

/// An older skillrace would go on writing the old format. A process id alone may have been reused,
/// so the skill's lock must be held too.
fn ensure_no_live_run(store: &Store) -> Result<()> {
    let sql = "SELECT pid, skill FROM jobs WHERE kind = 'run' AND ended IS NULL";
    let runs: Vec<(i64, String)> = store.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    for (owner, skill) in runs {
        let is_locked = || std::fs::File::open(&skill).is_ok_and(|dir| dir.try_lock().is_err());
        ensure!(
            owner == pid() || !is_alive(owner) || !is_locked(),
            "an older skillrace is running {skill}; wait for it or stop it, and this one resumes it"
        );
    }
    Ok(())
}

fn upgrade_run(run: &mut Value, parent: JobId) {
    let snapshot = take(run, "snapshot");
    let first = take(run, "first");
    let hypotheses = take(run, "inherited");
    let body = Document::split(first.as_str().unwrap_or_default()).body;
    run["first_tokens"] = json!(words::tokens(body));
    run["originals"] = json!({MAIN_FILE: snapshot});
    let is_continued = first != snapshot || run["branch"] == "" && !run["first_commit"].is_null();
    if is_continued {
        run["inherited"] = json!({
            "job": parent,
            "texts": {MAIN_FILE: first},
            "hypotheses": hypotheses,
            "needs_test": false,
        });
    }
    run["files"] = json!({"hash": take(run, "disk_hash")});

    // As in "Some(0.7) 4096" or "None 4096".
    let sampling = take(&mut run["conditions"], "sampling");
    let (temperature, max_tokens) = sampling
        .as_str()
        .and_then(|it| it.split_once(' '))
        .unwrap_or_default();
    let temperature = temperature
        .trim_start_matches("Some(")
        .trim_end_matches(')');
    run["conditions"]["temperature"] = json!(temperature.parse::<f64>().ok());
    run["conditions"]["max_tokens"] = json!(max_tokens.parse::<u32>().unwrap_or_default());
}

fn upgrade_iteration(iteration: &mut Value) {
    let mut change = take(iteration, "change");
    if !change.is_null() {
        change["file"] = json!(MAIN_FILE);
        change["kind"] = json!("edit");
        iteration["patch"] = json!({"changes": [change]});
    }
    let mut posterior = take(iteration, "outlook");
    posterior["gain_probability"] = take(&mut posterior, "gain_odds");
    posterior["loss_probability"] = take(&mut posterior, "loss_odds");
    iteration["posterior"] = posterior;
    for moved in iteration["moved"].as_array_mut().into_iter().flatten() {
        *moved = json!({"check": moved[0], "points": moved[1]});
    }
    if iteration["source"] == "" {
        iteration["source"] = json!("baseline");
    }
}

/// A reply had a list of `tools`, and no transcript. `input` is empty where it is not known.
fn upgrade_reply(reply: &mut Value, input: &str) {
    // A call that failed has no reply.
    let Value::Array(tools) = take(reply, "tools") else {
        return;
    };
    let mut events = Vec::new();
    if !input.is_empty() {
        events.push(json!({"type": "user", "text": input}));
    }
    for mut tool in tools {
        tool["type"] = json!("tool_call");
        tool["result"] = Value::Null;
        tool["status"] = json!("ok");
        events.push(tool);
    }
    if reply["text"] != "" {
        events.push(json!({"type": "assistant", "text": reply["text"]}));
    }
    for file in reply["files"].as_array().into_iter().flatten() {
        events.push(json!({"type": "file_written", "name": file["name"]}));
    }
    reply["transcript"] = json!(events);
}

fn applied(change: &Value, text: &str) -> Option<String> {
    let start = change["at"].as_u64()? as usize;
    let end = start + change["removed"].as_str()?.len();
    Some(
        [
            text.get(..start)?,
            change["added"].as_str()?,
            text.get(end..)?,
        ]
        .concat(),
    )
}

fn take(object: &mut Value, field: &str) -> Value {
    let fields = object.as_object_mut();
    fields
        .and_then(|fields| fields.remove(field))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reply;

    #[test]
    fn an_agents_reply_keeps_its_tool_calls_and_its_files() {
        let mut reply = json!({
            "text": "Done",
            "files": [{"name": "a.txt", "base64": "YQ=="}],
            "tools": [{"name": "Bash", "input": {"command": "make"}}],
        });
        upgrade_reply(&mut reply, "Go");
        let reply: Reply = serde_json::from_value(reply).unwrap();
        assert_eq!(reply.transcript.events.len(), 4);
        assert_eq!(reply.tool_calls().next().unwrap().input["command"], "make");
        assert_eq!(reply.files[0].bytes, b"a");
    }

    #[test]
    fn a_temperature_and_a_cap_become_numbers() {
        let mut run = json!({"conditions": {"sampling": "Some(0.7) 200"}});
        upgrade_run(&mut run, 0);
        assert_eq!(
            run["conditions"],
            json!({"temperature": 0.7, "max_tokens": 200})
        );
    }
}
