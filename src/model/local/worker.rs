//! The thread that generates. Requests join and leave the running batch at any step.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rand::{SeedableRng, rngs::SmallRng};
use tokio::sync::oneshot;

use super::kv_cache::{KvCache, StepInput};
use super::llama::Llama;

/// Enough for the current skill, a candidate, a judge and a proposer.
const KEPT_PREFIXES: usize = 4;
/// Bounds a step's memory however long a prompt is.
const MAX_TOKENS_A_STEP: usize = 256;
/// When one request wakes the thread, the rest of its round is on its way.
const WAIT_FOR_ROUND: Duration = Duration::from_millis(5);
/// Stands in for 0, which cannot be divided by. It leaves only the likeliest token.
const MIN_TEMPERATURE: f32 = 1e-9;

pub struct GenerationRequest {
    /// The start of the prompt, which other requests are likely to share.
    pub prefix: Vec<u32>,
    /// The rest of the prompt: at least one token.
    pub rest: Vec<u32>,
    pub max_tokens: usize,
    pub temperature: f32,
    pub seed: u64,
    pub reply_to: oneshot::Sender<Vec<u32>>,
}

/// A request that is being answered.
struct Sequence {
    cache: KvCache,
    /// What is left of the prompt, and after that the last token written.
    unread: Vec<u32>,
    written: Vec<u32>,
    max_tokens: usize,
    temperature: f32,
    rng: SmallRng,
    reply_to: oneshot::Sender<Vec<u32>>,
}

enum SequenceState {
    Running,
    Finished,
}

struct CachedPrefix {
    tokens: Vec<u32>,
    cache: Arc<KvCache>,
}

struct Worker {
    model: Llama,
    end_tokens: Vec<u32>,
    /// The most recently used first.
    prefixes: VecDeque<CachedPrefix>,
    running: Vec<Sequence>,
}

/// If the thread fails, every request's `reply_to` is dropped, which its caller sees.
pub fn start(model: Llama, end_tokens: Vec<u32>) -> mpsc::Sender<GenerationRequest> {
    let (sender, requests) = mpsc::channel();
    let mut worker = Worker {
        model,
        end_tokens,
        prefixes: VecDeque::new(),
        running: Vec::new(),
    };
    std::thread::spawn(move || {
        if let Err(error) = worker.serve(&requests) {
            tracing::warn!("the local model failed: {error:#}");
        }
    });
    sender
}

impl Worker {
    /// Runs until nobody is left to send a request.
    fn serve(&mut self, requests: &mpsc::Receiver<GenerationRequest>) -> Result<()> {
        while let Ok(first) = requests.recv() {
            self.admit(first)?;
            std::thread::sleep(WAIT_FOR_ROUND);
            while !self.running.is_empty() {
                for request in requests.try_iter() {
                    self.admit(request)?;
                }
                self.step()?;
            }
        }
        Ok(())
    }

    fn admit(&mut self, request: GenerationRequest) -> Result<()> {
        let prefix = self.cache_of_prefix(request.prefix)?;
        self.running.push(Sequence {
            cache: KvCache::after(prefix),
            unread: request.rest,
            written: Vec::new(),
            max_tokens: request.max_tokens,
            temperature: request.temperature,
            rng: SmallRng::seed_from_u64(request.seed),
            reply_to: request.reply_to,
        });
        Ok(())
    }

    /// Reads the prefix, unless it is one of the last few that were used.
    fn cache_of_prefix(&mut self, tokens: Vec<u32>) -> Result<Arc<KvCache>> {
        let known = self.prefixes.iter().find(|known| known.tokens == tokens);
        let cache = match known {
            Some(known) => Arc::clone(&known.cache),
            None => Arc::new(self.read_prefix(&tokens)?),
        };
        self.prefixes.retain(|other| other.tokens != tokens);
        self.prefixes.push_front(CachedPrefix {
            tokens,
            cache: Arc::clone(&cache),
        });
        self.prefixes.truncate(KEPT_PREFIXES);
        Ok(cache)
    }

    fn read_prefix(&self, prefix: &[u32]) -> Result<KvCache> {
        let mut cache = KvCache::default();
        for tokens in prefix.chunks(MAX_TOKENS_A_STEP) {
            let input = StepInput {
                cache: &mut cache,
                tokens,
            };
            self.model.step(&mut [input])?;
        }
        Ok(cache)
    }

    fn step(&mut self) -> Result<()> {
        let mut batch: Vec<StepInput> = self.running.iter_mut().map(Sequence::input).collect();
        let all_logits = self.model.step(&mut batch)?;
        let stepped = std::mem::take(&mut self.running);
        for (mut sequence, logits) in stepped.into_iter().zip(all_logits) {
            match sequence.advance(&logits, &self.end_tokens)? {
                SequenceState::Finished => {
                    // It fails only if the caller has stopped waiting.
                    sequence.reply_to.send(sequence.written).ok();
                }
                SequenceState::Running if sequence.reply_to.is_closed() => {}
                SequenceState::Running => self.running.push(sequence),
            }
        }
        Ok(())
    }
}

impl Sequence {
    fn tokens_in_step(&self) -> usize {
        self.unread.len().min(MAX_TOKENS_A_STEP)
    }

    fn input(&mut self) -> StepInput<'_> {
        let count = self.tokens_in_step();
        StepInput {
            cache: &mut self.cache,
            tokens: &self.unread[..count],
        }
    }

    /// Takes the result of a step, and writes a token if the whole prompt has been read.
    fn advance(&mut self, logits: &[f32], end_tokens: &[u32]) -> Result<SequenceState> {
        self.unread.drain(..self.tokens_in_step());
        if !self.unread.is_empty() {
            return Ok(SequenceState::Running);
        }
        let token = sample_token(logits, self.temperature, &mut self.rng)?;
        if end_tokens.contains(&token) {
            return Ok(SequenceState::Finished);
        }
        self.written.push(token);
        if self.written.len() >= self.max_tokens {
            return Ok(SequenceState::Finished);
        }
        self.unread.push(token);
        Ok(SequenceState::Running)
    }
}

/// Draws from `softmax(logits / temperature)`.
fn sample_token(logits: &[f32], temperature: f32, rng: &mut SmallRng) -> Result<u32> {
    let temperature = temperature.max(MIN_TEMPERATURE);
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    let weights = logits
        .iter()
        .map(|logit| ((logit - highest) / temperature).exp());
    let token = WeightedIndex::new(weights)?.sample(rng);
    Ok(token as u32)
}
