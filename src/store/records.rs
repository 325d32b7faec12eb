//! What jobs produce: iterations, rollouts, paid replies, and the sides of the split.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{JobId, Store, json_in};
use crate::suite::split::Earlier;
use crate::suite::{Case, Side};

impl Store {
    pub fn save_iteration(&self, job: JobId, number: usize, record: &impl Serialize) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO iterations VALUES (?, ?, ?)",
            params![job, number as i64, serde_json::to_string(record)?],
        )?;
        Ok(())
    }

    pub fn iterations<T: DeserializeOwned>(&self, job: JobId) -> Result<Vec<T>> {
        self.rows(
            "SELECT record FROM iterations WHERE job = ? ORDER BY number",
            [job],
            |row| json_in(row, 0),
        )
    }

    /// Returns the rollout's id.
    pub fn add_rollout(&self, job: JobId, record: &impl Serialize) -> Result<i64> {
        self.write(
            "INSERT INTO rollouts (job, record) VALUES (?, ?)",
            params![job, serde_json::to_string(record)?],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn rollout<T: DeserializeOwned>(&self, id: i64) -> Result<Option<T>> {
        Ok(self
            .rows("SELECT record FROM rollouts WHERE id = ?", [id], |row| {
                json_in(row, 0)
            })?
            .pop())
    }

    /// Up to `most` of a job's rollouts, the oldest first.
    pub fn first_rollouts<T: DeserializeOwned>(&self, job: JobId, most: usize) -> Result<Vec<T>> {
        let sql = "SELECT record FROM rollouts WHERE job = ? ORDER BY id LIMIT ?";
        self.rows(sql, [job, most as i64], |row| json_in(row, 0))
    }

    /// Hands over a job's rollouts one at a time, the oldest first.
    pub fn each_rollout<T: DeserializeOwned>(
        &self,
        job: JobId,
        mut take: impl FnMut(i64, T) -> Result<()>,
    ) -> Result<()> {
        let mut query = self
            .db
            .prepare("SELECT id, record FROM rollouts WHERE job = ? ORDER BY id")?;
        query
            .query_and_then([job], |row| take(row.get(0)?, json_in(row, 1)?))?
            .collect()
    }

    pub fn save_reply(&self, job: JobId, label: &str, reply: &impl Serialize) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO replies VALUES (?, ?, ?)",
            params![job, label, serde_json::to_string(reply)?],
        )?;
        Ok(())
    }

    pub fn reply<T: DeserializeOwned>(&self, job: JobId, label: &str) -> Result<Option<T>> {
        Ok(self
            .rows(
                "SELECT reply FROM replies WHERE job = ? AND label = ?",
                params![job, label],
                |row| json_in(row, 0),
            )?
            .pop())
    }

    pub fn forget_reply(&self, job: JobId, label: &str) -> Result<()> {
        self.write(
            "DELETE FROM replies WHERE job = ? AND label = ?",
            params![job, label],
        )?;
        Ok(())
    }

    pub fn sides(&self, skill: &str) -> Result<HashMap<String, Earlier>> {
        let sql = "SELECT case_key, sealed_input FROM sides WHERE skill = ?";
        let sides = self.rows(sql, [skill], |row| {
            let sealed_input: Option<String> = row.get(1)?;
            Ok((
                row.get(0)?,
                sealed_input.map_or(Earlier::Open, Earlier::Sealed),
            ))
        })?;
        Ok(sides.into_iter().collect())
    }

    pub fn save_sides<'a>(
        &self,
        skill: &str,
        sides: impl Iterator<Item = (&'a Case, Side)>,
    ) -> Result<()> {
        self.atomically(|| {
            for (case, side) in sides {
                let sealed_input = (side == Side::Test).then_some(&case.input);
                let values = params![skill, case.key(), sealed_input];
                self.write("INSERT OR REPLACE INTO sides VALUES (?, ?, ?)", values)?;
            }
            Ok(())
        })
    }
}
