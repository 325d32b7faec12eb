//! One eval split across machines, and put together again.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::gate::{Gate, Results};
use crate::eval::Sheet;
use crate::{stats, text};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub number: usize,
    pub count: usize,
}

impl Shard {
    pub fn holds(self, case: usize) -> bool {
        case % self.count + 1 == self.number
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text.split_once('/').and_then(|(number, count)| {
            Some(Self {
                number: number.parse().ok()?,
                count: count.parse().ok()?,
            })
        });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it as K/N, with K from 1 to N")
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShardFile {
    format: u32,
    shard: Shard,
    pub gate: Gate,
    pub spent_usd: f64,
    pub results: Vec<Results>,
}

impl ShardFile {
    pub fn new(shard: Shard, gate: Gate, spent_usd: f64, results: Vec<Results>) -> Self {
        Self {
            format: FORMAT,
            shard,
            gate,
            spent_usd,
            results,
        }
    }

    /// All the shards as one. Each must be there once, and all must have measured the same thing.
    pub fn join(paths: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| {
            text::json::read(path, 2048)
                .context("a shard's result is what `skillrace eval --shard K/N --json` prints")
        };
        let mut files: Vec<Self> = paths.iter().map(read).collect::<Result<_>>()?;
        let identity = |file: &Self| {
            (
                file.format,
                file.shard.count,
                file.gate.clone(),
                file.results
                    .iter()
                    .map(|results| (results.name.clone(), results.conditions.clone()))
                    .collect::<Vec<_>>(),
            )
        };
        for (file, path) in files.iter().zip(paths) {
            ensure!(
                file.format == FORMAT,
                "{} has format {}; join it with the skillrace that made it",
                path.display(),
                file.format
            );
            ensure!(
                identity(file) == identity(&files[0]),
                "{} and {} come from different skills, suites, models or flags; run all shards from one commit with one command",
                paths[0].display(),
                path.display()
            );
        }
        for number in 1..=files[0].shard.count {
            let copies = files
                .iter()
                .filter(|file| file.shard.number == number)
                .count();
            ensure!(
                copies == 1,
                "shard {number}/{} is {}; give each shard's result once",
                files[0].shard.count,
                if copies == 0 {
                    "missing"
                } else {
                    "there twice"
                }
            );
        }
        files.sort_by_key(|file| file.shard.number);
        let mut whole = files.remove(0);
        for file in files {
            whole.spent_usd += file.spent_usd;
            whole
                .results
                .iter_mut()
                .zip(file.results)
                .for_each(|(whole, part)| add(whole, part));
        }
        Ok(whole)
    }
}

fn add(whole: &mut Results, part: Results) {
    let pairs = [
        (Some(&mut whole.now), Some(part.now)),
        (whole.earlier.as_mut(), part.earlier),
        (whole.without.as_mut(), part.without),
    ];
    let pairs = pairs
        .into_iter()
        .filter_map(|(whole, part)| whole.zip(part));
    pairs
        .chain(whole.retest.iter_mut().zip(part.retest))
        .for_each(|(whole, part)| add_sheet(whole, part));
    whole.reasons.extend(part.reasons);
    whole.halt = whole.halt.take().or(part.halt);
}

fn add_sheet(whole: &mut Sheet, part: Sheet) {
    whole.grid = stats::pooled(&whole.grid, &part.grid);
    whole.outputs += part.outputs;
    whole.first_error = whole.first_error.take().or(part.first_error);
}
