//! A job is one command's work on one skill.

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{EnumString, IntoStaticStr};

use super::{Store, is_alive, json_in, pid};

pub type JobId = i64;

/// Outputs are the bulk of the store. Scores, edits and spend are kept for good.
const JOBS_WITH_OUTPUTS: i64 = 5;
const DAYS_WITH_OUTPUTS: i64 = 90;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Run,
    Eval,
    Compare,
    Audit,
    Verify,
    Triggers,
    Init,
    Curate,
}

/// What a listing shows of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// The score of the skill as it was on disk.
    pub score: Option<f64>,
    pub outputs: usize,
    /// How it ended, in a few words.
    pub outcome: String,
    /// The branch that holds a result which has not been merged.
    pub unmerged: Option<String>,
    pub alert: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub kind: Kind,
    pub skill: String,
    pub started: Timestamp,
    pub is_finished: bool,
    pub has_outputs: bool,
    pub summary: Summary,
    pid: i64,
}

impl Job {
    pub fn is_live(&self) -> bool {
        !self.is_finished && self.pid != pid() && is_alive(self.pid)
    }
}

impl Store {
    pub fn start_job(&self, kind: Kind, skill: &str) -> Result<JobId> {
        let kind: &str = kind.into();
        let now = Timestamp::now().as_second();
        self.atomically(|| {
            self.forget_old_outputs(kind, skill, now)?;
            self.write(
                "INSERT INTO jobs (kind, skill, pid, started) VALUES (?, ?, ?, ?)",
                params![kind, skill, pid(), now],
            )?;
            Ok(self.db.last_insert_rowid())
        })
    }

    pub fn take_over_job(&self, job: JobId) -> Result<()> {
        self.write("UPDATE jobs SET pid = ? WHERE id = ?", [pid(), job])?;
        Ok(())
    }

    pub fn finish_job(&self, job: JobId, summary: &Summary) -> Result<()> {
        self.atomically(|| {
            let values = params![Timestamp::now().as_second(), json!(summary), job];
            self.write(
                "UPDATE jobs SET ended = coalesce(ended, ?), summary = ? WHERE id = ?",
                values,
            )?;
            self.write("DELETE FROM replies WHERE job = ?", [job])?;
            Ok(())
        })
    }

    pub fn save_state(&self, job: JobId, state: &impl Serialize) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO states VALUES (?, ?)",
            params![job, serde_json::to_string(state)?],
        )?;
        Ok(())
    }

    pub fn state<T: DeserializeOwned>(&self, job: JobId) -> Result<Option<T>> {
        let states = self.rows("SELECT state FROM states WHERE job = ?", [job], |row| {
            json_in(row, 0)
        });
        Ok(states
            .with_context(|| format!("the store's record of job {job} is damaged"))?
            .pop())
    }

    /// A skill's jobs, the newest first.
    pub fn jobs_of(&self, skill: &str, kind: Option<Kind>) -> Result<Vec<Job>> {
        self.jobs_where(
            "skill = ?1 AND (?2 IS NULL OR kind = ?2)",
            params![skill, kind.map(<&str>::from)],
        )
    }

    /// Each skill's newest `count` jobs of each kind, the newest first.
    pub fn latest_jobs(&self, count: i64) -> Result<Vec<Job>> {
        let condition = "id IN (SELECT jobs.id FROM (SELECT DISTINCT skill, kind FROM jobs) every \
            JOIN jobs ON jobs.id IN (SELECT id FROM jobs \
            WHERE skill = every.skill AND kind = every.kind ORDER BY id DESC LIMIT ?))";
        self.jobs_where(condition, [count])
    }

    fn jobs_where(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Job>> {
        let sql = format!(
            "SELECT id, kind, skill, started, ended IS NOT NULL, has_outputs, summary, pid \
             FROM jobs WHERE {condition} ORDER BY id DESC"
        );
        self.rows(&sql, values, |row| {
            Ok(Job {
                id: row.get(0)?,
                kind: row.get_ref(1)?.as_str()?.parse()?,
                skill: row.get(2)?,
                started: Timestamp::from_second(row.get(3)?)?,
                is_finished: row.get(4)?,
                has_outputs: row.get(5)?,
                summary: json_in(row, 6)?,
                pid: row.get(7)?,
            })
        })
    }

    /// A run that can still be resumed keeps its outputs.
    fn forget_old_outputs(&self, kind: &str, skill: &str, now: i64) -> Result<()> {
        let done = "has_outputs AND (ended IS NOT NULL OR kind != 'run')";
        let sql = format!(
            "SELECT id FROM jobs WHERE {done} AND started < ? UNION \
             SELECT id FROM (SELECT id FROM jobs WHERE skill = ? AND kind = ? AND {done} \
             ORDER BY id DESC LIMIT -1 OFFSET ?)"
        );
        let values = params![
            now - DAYS_WITH_OUTPUTS * 86_400,
            skill,
            kind,
            JOBS_WITH_OUTPUTS - 1
        ];
        for job in self.rows(&sql, values, |row| Ok(row.get::<_, JobId>(0)?))? {
            self.write("DELETE FROM rollouts WHERE job = ?", [job])?;
            self.write("DELETE FROM replies WHERE job = ?", [job])?;
            self.write("UPDATE jobs SET has_outputs = 0 WHERE id = ?", [job])?;
            // Only a run has a log.
            std::fs::remove_file(crate::logging::file_of(&self.home, job)).ok();
        }
        Ok(())
    }
}
