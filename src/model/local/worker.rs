//! The thread that generates. Requests join and leave the running batch at any step.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rand::{SeedableRng, rngs::SmallRng};
use tokio::sync::oneshot;

use super::llama::{Llama, Memory};

/// Enough for the current skill, a candidate, a judge and a proposer.
const KEPT_PREFIXES: usize = 4;
/// Bounds a step's memory however long a prompt is.
const MAX_TOKENS_A_STEP: usize = 256;

pub struct Job {
    pub prefix: Vec<u32>,
    pub rest: Vec<u32>,
    pub max_tokens: usize,
    pub temperature: f64,
    pub seed: u64,
    pub reply_to: oneshot::Sender<Vec<u32>>,
}

struct Sequence {
    job: Job,
    memory: Memory,
    written: Vec<u32>,
    rng: SmallRng,
}

struct Worker {
    model: Llama,
    end_tokens: Vec<u32>,
    prefixes: VecDeque<(Vec<u32>, Arc<Memory>)>,
    running: Vec<Sequence>,
}

/// If the thread fails, every job's sender is dropped, which its caller sees.
pub fn start(model: Llama, end_tokens: Vec<u32>) -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    std::thread::spawn(move || {
        Worker {
            model,
            end_tokens,
            prefixes: VecDeque::new(),
            running: Vec::new(),
        }
        .serve(&jobs)
    });
    sender
}

impl Worker {
    fn serve(mut self, jobs: &mpsc::Receiver<Job>) -> Result<()> {
        loop {
            if self.running.is_empty() {
                self.admit(jobs.recv()?)?;
                // The rest of the round is on its way.
                std::thread::sleep(Duration::from_millis(5));
            }
            jobs.try_iter().try_for_each(|job| self.admit(job))?;
            self.step()?;
        }
    }

    fn admit(&mut self, mut job: Job) -> Result<()> {
        let known = self
            .prefixes
            .iter()
            .position(|known| known.0 == job.prefix)
            .and_then(|at| self.prefixes.remove(at));
        let prefix = match known {
            Some((_, prefix)) => prefix,
            None => {
                let mut memory = Memory::default();
                job.prefix
                    .chunks(MAX_TOKENS_A_STEP)
                    .try_for_each(|tokens| {
                        self.model.step(&mut [(&mut memory, tokens)]).map(drop)
                    })?;
                Arc::new(memory)
            }
        };
        self.prefixes.truncate(KEPT_PREFIXES - 1);
        self.prefixes
            .push_front((std::mem::take(&mut job.prefix), prefix.clone()));
        self.running.push(Sequence {
            memory: Memory::after(prefix),
            written: Vec::new(),
            rng: SmallRng::seed_from_u64(job.seed),
            job,
        });
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let next = |rest: &[u32]| rest.len().min(MAX_TOKENS_A_STEP);
        let mut batch: Vec<_> = self
            .running
            .iter_mut()
            .map(|sequence| {
                (
                    &mut sequence.memory,
                    &sequence.job.rest[..next(&sequence.job.rest)],
                )
            })
            .collect();
        let logits = self.model.step(&mut batch)?;
        for (mut sequence, logits) in std::mem::take(&mut self.running).into_iter().zip(logits) {
            sequence.job.rest.drain(..next(&sequence.job.rest));
            if sequence.job.rest.is_empty() {
                let token = pick(&logits, sequence.job.temperature as f32, &mut sequence.rng)?;
                let has_ended = self.end_tokens.contains(&token);
                sequence.written.extend((!has_ended).then_some(token));
                if has_ended || sequence.written.len() >= sequence.job.max_tokens {
                    sequence.job.reply_to.send(sequence.written).ok();
                    continue;
                }
                sequence.job.rest.push(token);
            }
            self.running
                .extend((!sequence.job.reply_to.is_closed()).then_some(sequence));
        }
        Ok(())
    }
}

fn pick(logits: &[f32], temperature: f32, rng: &mut SmallRng) -> Result<u32> {
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    let weights = logits
        .iter()
        .map(|logit| ((logit - highest) / temperature.max(1e-9)).exp());
    Ok(WeightedIndex::new(weights)?.sample(rng) as u32)
}
