//! The forward pass against the logits of `transformers`, on a tiny model with random weights.
//! `scripts/make_tiny_llama.py` makes both.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::*;
use crate::formats;
use crate::model::local::kv_cache::KvCache;

/// Room for 32-bit sums that are taken in another order.
const TOLERANCE: f32 = 1e-4;

#[derive(Deserialize)]
struct Reference {
    /// Every prompt starts with the same this many tokens.
    prefix_length: usize,
    prompts: Vec<ReferencePrompt>,
}

#[derive(Deserialize)]
struct ReferencePrompt {
    tokens: Vec<u32>,
    /// The logits after each token.
    logits: Vec<Vec<f32>>,
}

impl ReferencePrompt {
    #[track_caller]
    fn assert_logits_after(&self, tokens_read: usize, found: &[f32]) {
        let expected = &self.logits[tokens_read - 1];
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!(
                (found - expected).abs() < TOLERANCE,
                "after {tokens_read} tokens, a logit is {found} and should be {expected}"
            );
        }
    }
}

fn fixture(file: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/tiny-llama").join(file)
}

fn tiny_llama() -> Llama {
    let config = LlamaConfig::read(&fixture("config.json")).unwrap();
    Llama::load(&config, &[fixture("model.safetensors")]).unwrap()
}

fn reference() -> Reference {
    formats::json::read(&fixture("reference.json"), 1).unwrap()
}

fn step_alone(model: &Llama, cache: &mut KvCache, tokens: &[u32]) -> Vec<f32> {
    let mut batch = [StepInput { cache, tokens }];
    model.step(&mut batch).unwrap().remove(0)
}

/// Reads the rest of every prompt in one step, and checks the logits of each.
fn assert_batch_finishes(model: &Llama, caches: &mut [KvCache], prompts: &[ReferencePrompt]) {
    let mut batch = Vec::new();
    for (cache, prompt) in caches.iter_mut().zip(prompts) {
        let tokens = &prompt.tokens[cache.next_position()..];
        batch.push(StepInput { cache, tokens });
    }
    let logits = model.step(&mut batch).unwrap();
    assert_eq!(logits.len(), prompts.len());
    for (prompt, logits) in prompts.iter().zip(&logits) {
        prompt.assert_logits_after(prompt.tokens.len(), logits);
    }
}

#[test]
fn one_prompt_matches_the_reference() {
    let prompt = &reference().prompts[0];
    let logits = step_alone(&tiny_llama(), &mut KvCache::default(), &prompt.tokens);
    prompt.assert_logits_after(prompt.tokens.len(), &logits);
}

#[test]
fn a_batch_of_different_lengths_matches_the_reference() {
    let prompts = reference().prompts;
    let mut caches: Vec<KvCache> = prompts.iter().map(|_| KvCache::default()).collect();
    assert_batch_finishes(&tiny_llama(), &mut caches, &prompts);
}

#[test]
fn prompts_that_share_a_cached_prefix_match_the_reference() {
    let model = tiny_llama();
    let reference = reference();
    let mut prefix = KvCache::default();
    let prefix_tokens = &reference.prompts[0].tokens[..reference.prefix_length];
    step_alone(&model, &mut prefix, prefix_tokens);
    let prefix = Arc::new(prefix);

    let mut caches = Vec::new();
    for _ in &reference.prompts {
        caches.push(KvCache::after(Arc::clone(&prefix)));
    }
    assert_batch_finishes(&model, &mut caches, &reference.prompts);
}

#[test]
fn decoding_token_by_token_matches_the_reference() {
    let model = tiny_llama();
    let prompt = &reference().prompts[0];
    // A prompt with no shared start gets an empty prefix.
    let mut cache = KvCache::after(Arc::default());
    for (position, &token) in prompt.tokens.iter().enumerate() {
        let logits = step_alone(&model, &mut cache, &[token]);
        prompt.assert_logits_after(position + 1, &logits);
    }
}

#[test]
fn a_prompt_that_joins_a_decoding_batch_matches_the_reference() {
    let model = tiny_llama();
    let prompts = &reference().prompts[..2];
    let mut decoding = KvCache::default();
    let (_, all_but_last) = prompts[0].tokens.split_last().unwrap();
    step_alone(&model, &mut decoding, all_but_last);
    assert_batch_finishes(&model, &mut [decoding, KvCache::default()], prompts);
}
