//! What was spent, by job, role and day.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use rusqlite::params;
use serde::Serialize;

use super::{JobId, Store, is_alive, pid};

/// Billionths of a dollar: sums of them are exact.
pub type Nanos = i64;

pub fn nanos(usd: f64) -> Nanos {
    (usd * 1e9).round().min(1e18) as Nanos
}

pub fn to_usd(nanos: Nanos) -> f64 {
    nanos as f64 / 1e9
}

/// A change to the ledger: a reservation, or its correction when the call ends.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    pub nanos: Nanos,
    pub held: Nanos,
    pub calls: i64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spend {
    pub usd: f64,
    pub calls: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
}

impl Store {
    pub fn charge(&self, job: JobId, role: &str, day: Date, charge: Charge) -> Result<()> {
        self.atomically(|| {
            let tokens = |count: u64| count.min(u32::MAX.into()) as i64;
            self.write(
                "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE \
                 SET nanos = nanos + ?3, calls = calls + ?4, input_tokens = input_tokens + ?5, output_tokens = output_tokens + ?6",
                params![job, role, charge.nanos, charge.calls, tokens(charge.input_tokens), tokens(charge.output_tokens)],
            )?;
            if charge.nanos != 0 {
                self.write("INSERT INTO days VALUES (?1, ?2) ON CONFLICT DO UPDATE SET nanos = nanos + ?2", params![day.to_string(), charge.nanos])?;
            }
            if charge.held != 0 {
                self.write("INSERT INTO holds VALUES (?1, ?2) ON CONFLICT DO UPDATE SET nanos = nanos + ?2", [pid(), charge.held])?;
            }
            Ok(())
        })
    }

    pub fn spent_since(&self, day: Date) -> Result<Nanos> {
        let sums = self.rows(
            "SELECT coalesce(sum(nanos), 0) FROM days WHERE day >= ?",
            [day.to_string()],
            |row| Ok(row.get(0)?),
        )?;
        Ok(sums[0])
    }

    /// The part of the spend that running calls have reserved, most of which will come back.
    pub fn held_by_live_processes(&self) -> Result<Nanos> {
        let holds: Vec<(i64, Nanos)> = self.rows("SELECT pid, nanos FROM holds", [], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok(holds
            .iter()
            .filter(|hold| hold.1 > 0 && is_alive(hold.0))
            .map(|hold| hold.1)
            .sum())
    }

    /// What a dead process had reserved stays charged, and nobody should wait for it.
    pub fn forget_dead_holds(&self) -> Result<()> {
        let holders: Vec<i64> = self.rows("SELECT pid FROM holds", [], |row| Ok(row.get(0)?))?;
        let mut gone = holders
            .into_iter()
            .filter(|&holder| holder == pid() || !is_alive(holder));
        gone.try_for_each(|holder| {
            self.write("DELETE FROM holds WHERE pid = ?", [holder])
                .map(drop)
        })
    }

    pub fn spend_by_role(&self, job: JobId) -> Result<BTreeMap<String, Spend>> {
        let spend = |row: &rusqlite::Row| {
            Ok((
                row.get(0)?,
                Spend {
                    usd: to_usd(row.get(1)?),
                    calls: row.get(2)?,
                    input_tokens: row.get(3)?,
                    output_tokens: row.get(4)?,
                },
            ))
        };
        Ok(self
            .rows(
                "SELECT role, nanos, calls, input_tokens, output_tokens FROM spend WHERE job = ?",
                [job],
                spend,
            )?
            .into_iter()
            .collect())
    }

    /// True only the first time that any process raises an alert of this name.
    pub fn raise_alert(&self, name: &str) -> Result<bool> {
        Ok(self.write("INSERT OR IGNORE INTO alerts VALUES (?)", [name])? > 0)
    }
}
