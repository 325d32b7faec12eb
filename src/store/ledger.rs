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
        const ADD_TO_JOB: &str = "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
            ON CONFLICT DO UPDATE SET nanos = nanos + ?3, calls = calls + ?4, \
            input_tokens = input_tokens + ?5, output_tokens = output_tokens + ?6";
        const ADD_TO_DAY: &str =
            "INSERT INTO days VALUES (?1, ?2) ON CONFLICT DO UPDATE SET nanos = nanos + ?2";
        const ADD_TO_HOLD: &str =
            "INSERT INTO holds VALUES (?1, ?2) ON CONFLICT DO UPDATE SET nanos = nanos + ?2";
        // A server may claim any count, and the sum must not overflow.
        let input = charge.input_tokens.min(u32::MAX.into()) as i64;
        let output = charge.output_tokens.min(u32::MAX.into()) as i64;
        self.atomically(|| {
            self.write(
                ADD_TO_JOB,
                params![job, role, charge.nanos, charge.calls, input, output],
            )?;
            if charge.nanos != 0 {
                self.write(ADD_TO_DAY, params![day.to_string(), charge.nanos])?;
            }
            if charge.held != 0 {
                self.write(ADD_TO_HOLD, [pid(), charge.held])?;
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
        let live = holds
            .iter()
            .filter(|&&(holder, nanos)| nanos > 0 && is_alive(holder));
        Ok(live.map(|(_, nanos)| nanos).sum())
    }

    /// What a dead process had reserved stays charged, and nobody should wait for it.
    pub fn forget_dead_holds(&self) -> Result<()> {
        let holders: Vec<i64> = self.rows("SELECT pid FROM holds", [], |row| Ok(row.get(0)?))?;
        for holder in holders {
            // A hold under this process's id is an earlier process's.
            if holder == pid() || !is_alive(holder) {
                self.write("DELETE FROM holds WHERE pid = ?", [holder])?;
            }
        }
        Ok(())
    }

    pub fn spend_by_role(&self, job: JobId) -> Result<BTreeMap<String, Spend>> {
        let sql = "SELECT role, nanos, calls, input_tokens, output_tokens FROM spend WHERE job = ?";
        let roles = self.rows(sql, [job], |row| {
            let spend = Spend {
                usd: to_usd(row.get(1)?),
                calls: row.get(2)?,
                input_tokens: row.get(3)?,
                output_tokens: row.get(4)?,
            };
            Ok((row.get(0)?, spend))
        })?;
        Ok(roles.into_iter().collect())
    }

    /// True only the first time that any process raises an alert of this name.
    pub fn raise_alert(&self, name: &str) -> Result<bool> {
        Ok(self.write("INSERT OR IGNORE INTO alerts VALUES (?)", [name])? > 0)
    }
}
