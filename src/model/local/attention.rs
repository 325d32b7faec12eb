//! Causal self-attention over sequences of different lengths.
//!
//! Each token attends to its own sequence's cache, so the batch needs no padding.

use rayon::prelude::*;

use super::config::LlamaConfig;
use super::kv_cache::StepInput;

/// How many running sums `dot` keeps.
const LANES: usize = 8;

pub struct Attention {
    head_size: usize,
    query_heads: usize,
    key_heads: usize,
    rope_theta: f32,
}

struct TokenPlace {
    /// Which of the batch's sequences the token is in.
    sequence: usize,
    position: usize,
}

impl Attention {
    pub fn new(config: &LlamaConfig) -> Self {
        Self {
            head_size: config.head_size(),
            query_heads: config.num_attention_heads,
            key_heads: config.key_heads(),
            rope_theta: config.rope_theta(),
        }
    }

    /// `rows` has a row for each new token of the batch: its queries, keys and values. Stores the
    /// keys and values in the caches, and returns the output of every head, row after row.
    pub fn attend(
        &self,
        layer: usize,
        mut rows: Vec<Vec<f32>>,
        batch: &mut [StepInput],
    ) -> Vec<f32> {
        let queries_size = self.query_heads * self.head_size;
        let keys_size = self.key_heads * self.head_size;
        let places = places_of(batch);
        for (row, place) in rows.iter_mut().zip(&places) {
            self.rotate(&mut row[..queries_size + keys_size], place.position);
            batch[place.sequence]
                .cache
                .push(layer, &row[queries_size..]);
        }

        let entries: Vec<Vec<&[f32]>> = batch
            .iter()
            .map(|input| input.cache.entries(layer, 2 * keys_size))
            .collect();
        // A task for each head, so that a step of one token still uses every core.
        let outputs: Vec<Vec<f32>> = (0..rows.len() * self.query_heads)
            .into_par_iter()
            .map(|task| {
                let row = task / self.query_heads;
                let head = task % self.query_heads;
                let place = &places[row];
                // The causal mask: a token sees itself and the tokens before it.
                let visible = &entries[place.sequence][..=place.position];
                self.attend_with_head(head, &rows[row], visible)
            })
            .collect();
        outputs.concat()
    }

    /// `Σ softmax(query · key / √head_size) · value` over the visible tokens.
    fn attend_with_head(&self, head: usize, row: &[f32], visible: &[&[f32]]) -> Vec<f32> {
        let size = self.head_size;
        let query = &row[head * size..][..size];
        // Grouped-query attention: neighboring query heads share one head of keys and values.
        let key_head = head / (self.query_heads / self.key_heads);
        let key_start = key_head * size;
        let value_start = (self.key_heads + key_head) * size;

        let scores: Vec<f32> = visible
            .iter()
            .map(|entry| dot(query, &entry[key_start..][..size]) / (size as f32).sqrt())
            .collect();
        // Taking off the highest score keeps `exp` from overflowing, and changes no share.
        let highest = scores.iter().copied().fold(f32::MIN, f32::max);
        let mut output = vec![0.0; size];
        let mut total_weight = 0.0;
        for (entry, score) in visible.iter().zip(scores) {
            let weight = (score - highest).exp();
            total_weight += weight;
            for (sum, value) in output.iter_mut().zip(&entry[value_start..]) {
                *sum += weight * value;
            }
        }
        for sum in &mut output {
            *sum /= total_weight;
        }
        output
    }

    /// Rotary position embedding (RoPE). Element `i` of each half of a head makes a pair, which is
    /// turned by the angle `position / theta^(i / half)`.
    fn rotate(&self, heads: &mut [f32], position: usize) {
        let half = self.head_size / 2;
        for pair in 0..half {
            let angle = position as f32 / self.rope_theta.powf(pair as f32 / half as f32);
            let (sin, cos) = angle.sin_cos();
            for head in heads.chunks_exact_mut(self.head_size) {
                let first = head[pair];
                let second = head[half + pair];
                head[pair] = first * cos - second * sin;
                head[half + pair] = second * cos + first * sin;
            }
        }
    }
}

/// Where each new token stands, in the order of the rows.
fn places_of(batch: &[StepInput]) -> Vec<TokenPlace> {
    let mut places = Vec::new();
    for (sequence, input) in batch.iter().enumerate() {
        let start = input.cache.next_position();
        for position in start..start + input.tokens.len() {
            places.push(TokenPlace { sequence, position });
        }
    }
    places
}

/// The compiler may not reorder one running sum of floats, but it can vectorize several.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    sums.iter().sum::<f32>() + rest
}
