//! One eval split across machines, and put together again.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Gate, Results};
use crate::formats;

/// Format 1 lacks some fields, and deals the cases out differently.
const FORMAT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub number: usize,
    pub count: usize,
}

/// One shard's cases of one skill.
#[derive(Clone, Copy)]
pub struct Part {
    pub shard: Shard,
    /// How many cases the skills before this one have. Dealing on from there keeps the shards even
    /// where every suite is small.
    pub cases_before: usize,
}

impl Part {
    pub fn holds(self, case: usize) -> bool {
        (self.cases_before + case) % self.shard.count + 1 == self.shard.number
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "write it as K/N, with K from 1 to N";
        let (number, count) = text.split_once('/').ok_or(USAGE)?;
        let shard = Self {
            number: number.parse().or(Err(USAGE))?,
            count: count.parse().or(Err(USAGE))?,
        };
        if (1..=shard.count).contains(&shard.number) {
            Ok(shard)
        } else {
            Err(USAGE)
        }
    }
}

/// What an eval measured, before any gate is applied.
pub struct Evaluation {
    pub gate: Gate,
    pub spent_usd: f64,
    pub results: Vec<Results>,
    pub without_suite: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ShardFile {
    format: u32,
    shard: Shard,
    gate: Gate,
    spent_usd: f64,
    results: Vec<Results>,
    #[serde(default)]
    without_suite: Vec<String>,
}

impl ShardFile {
    pub fn new(shard: Shard, evaluation: Evaluation) -> Self {
        Self {
            format: FORMAT,
            shard,
            gate: evaluation.gate,
            spent_usd: evaluation.spent_usd,
            results: evaluation.results,
            without_suite: evaluation.without_suite,
        }
    }

    /// All the shards as one. Each must be there once, and all must have measured the same thing.
    pub fn join(paths: &[PathBuf]) -> Result<Evaluation> {
        let mut files: Vec<Self> = Vec::new();
        for path in paths {
            let file: Self = formats::json::read(path, 2048)
                .context("a shard's result is what `skillrace eval --shard K/N --json` prints")?;
            ensure!(
                file.format <= FORMAT,
                "{} has format {}; join it with the skillrace that made it",
                path.display(),
                file.format
            );
            ensure!(
                files.first().is_none_or(|first| first.is_like(&file)),
                "{} and {} come from different skills, suites, models or flags; run all shards \
                 from one commit with one command",
                paths[0].display(),
                path.display()
            );
            files.push(file);
        }
        let count = files[0].shard.count;
        for number in 1..=count {
            let copies = files.iter().filter(|file| file.shard.number == number);
            let fault = match copies.count() {
                0 => "missing",
                1 => continue,
                _ => "there twice",
            };
            anyhow::bail!("shard {number}/{count} is {fault}; give each shard's result once");
        }
        files.sort_by_key(|file| file.shard.number);
        let mut whole = files.remove(0);
        for file in files {
            whole.spent_usd += file.spent_usd;
            for (results, part) in whole.results.iter_mut().zip(file.results) {
                add(results, part);
            }
        }
        Ok(Evaluation {
            gate: whole.gate,
            spent_usd: whole.spent_usd,
            results: whole.results,
            without_suite: whole.without_suite,
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        let skills = |file: &Self| -> Vec<String> {
            let results = file.results.iter();
            results
                .map(|one| one.name.clone() + &one.conditions)
                .collect()
        };
        self.format == other.format
            && self.shard.count == other.shard.count
            && self.gate == other.gate
            && skills(self) == skills(other)
    }
}

fn add(whole: &mut Results, part: Results) {
    whole.now.absorb(&part.now);
    let earlier = whole.earlier.iter_mut().zip(&part.earlier);
    let without = whole.without.iter_mut().zip(&part.without);
    let retest = whole.retest.iter_mut().zip(&part.retest);
    for (sheet, more) in earlier.chain(without).chain(retest) {
        sheet.absorb(more);
    }
    whole.reasons.extend(part.reasons);
    if whole.halt.is_none() {
        whole.halt = part.halt;
    }
}
