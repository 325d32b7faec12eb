//! The Llama architecture, for a batch of sequences that differ in length and share prefixes. candle's own Llama
//! takes one length at a time, and on a CPU a step costs about as much for one sequence as for many.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{VarBuilder, ops::rms_norm};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::formats;

#[derive(Deserialize)]
pub struct Config {
    pub max_position_embeddings: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    pub fn read(file: &Path) -> Result<Self> {
        let config: Value = formats::json::read(file, 1)?;
        let extras = [
            "rope_scaling",
            "rope_parameters",
            "attention_bias",
            "mlp_bias",
            "quantization_config",
        ];
        let extra = extras
            .into_iter()
            .find(|name| !config[name].is_null() && config[name] != false);
        ensure!(
            config["architectures"][0] == "LlamaForCausalLM" && extra.is_none(),
            "`local:` runs only the plain LlamaForCausalLM architecture, such as SmolLM2's, and this is {}{}; serve it with Ollama or llama.cpp",
            config["architectures"][0],
            extra.map_or(String::new(), |extra| format!(" with `{extra}`"))
        );
        Ok(serde_json::from_value(config)?)
    }

    fn head_size(&self) -> usize {
        self.head_dim
            .unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }
}

struct Layer {
    attention_norm: Tensor,
    /// Queries, keys and values in one product.
    attention_in: Tensor,
    attention_out: Tensor,
    mlp_norm: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
}

pub struct Llama {
    config: Config,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
}

/// What a sequence has read so far.
#[derive(Default)]
pub struct Memory {
    prefix: Option<Arc<Memory>>,
    /// For each layer: each token's keys, then its values.
    layers: Vec<Vec<f32>>,
    length: usize,
}

impl Memory {
    pub fn after(prefix: Arc<Memory>) -> Self {
        Self {
            length: prefix.length,
            prefix: Some(prefix),
            layers: Vec::new(),
        }
    }
}

impl Llama {
    pub fn load(config: Config, files: &[PathBuf]) -> Result<Self> {
        // SAFETY: the files are only read, and each tensor is copied out before this returns.
        let weights =
            unsafe { VarBuilder::from_mmaped_safetensors(files, DType::F32, &Device::Cpu)? };
        let get = |name: &str| weights.get_unchecked(&format!("{name}.weight"));
        let layer = |number: usize| -> Result<Layer> {
            let get = |name: &str| get(&format!("model.layers.{number}.{name}"));
            Ok(Layer {
                attention_norm: get("input_layernorm")?,
                attention_in: Tensor::cat(
                    &[
                        get("self_attn.q_proj")?,
                        get("self_attn.k_proj")?,
                        get("self_attn.v_proj")?,
                    ],
                    0,
                )?,
                attention_out: get("self_attn.o_proj")?,
                mlp_norm: get("post_attention_layernorm")?,
                gate: get("mlp.gate_proj")?,
                up: get("mlp.up_proj")?,
                down: get("mlp.down_proj")?,
            })
        };
        let (embeddings, layers) = (
            get("model.embed_tokens")?,
            (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
        );
        let head = if config.tie_word_embeddings {
            embeddings.clone()
        } else {
            get("lm_head")?
        };
        Ok(Self {
            config,
            embeddings,
            layers,
            norm: get("model.norm")?,
            head,
        })
    }

    /// Reads each sequence's new tokens into its memory, and returns the logits of the token after them.
    pub fn step(&self, batch: &mut [(&mut Memory, &[u32])]) -> Result<Vec<Vec<f32>>> {
        let tokens: Vec<u32> = batch
            .iter()
            .flat_map(|sequence| sequence.1)
            .copied()
            .collect();
        let mut state = self
            .embeddings
            .embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        let normed =
            |state: &Tensor, weight: &Tensor| rms_norm(state, weight, self.config.rms_norm_eps);
        for (number, layer) in self.layers.iter().enumerate() {
            let mixed = self.attend(
                number,
                project(&normed(&state, &layer.attention_norm)?, &layer.attention_in)?.to_vec2()?,
                batch,
            );
            state = (project(
                &Tensor::from_vec(mixed, (state.dim(0)?, ()), &Device::Cpu)?,
                &layer.attention_out,
            )? + state)?;
            let input = normed(&state, &layer.mlp_norm)?;
            state = (project(
                &(project(&input, &layer.gate)?.silu()? * project(&input, &layer.up)?)?,
                &layer.down,
            )? + state)?;
        }
        let mut end = 0;
        let last_rows = batch.iter_mut().map(|(memory, tokens)| {
            memory.length += tokens.len();
            end += tokens.len() as u32;
            end - 1
        });
        let last = state.index_select(&Tensor::from_iter(last_rows, &Device::Cpu)?, 0)?;
        Ok(project(&normed(&last, &self.norm)?, &self.head)?.to_vec2()?)
    }

    fn attend(
        &self,
        layer: usize,
        mut rows: Vec<Vec<f32>>,
        batch: &mut [(&mut Memory, &[u32])],
    ) -> Vec<f32> {
        let (size, heads, key_heads) = (
            self.config.head_size(),
            self.config.num_attention_heads,
            self.config.key_heads(),
        );
        let (queries, keys) = (heads * size, key_heads * size);
        let places: Vec<_> = batch
            .iter()
            .enumerate()
            .flat_map(|(sequence, (memory, tokens))| {
                (memory.length..memory.length + tokens.len()).map(move |at| (sequence, at))
            })
            .collect();
        for (row, &(sequence, position)) in rows.iter_mut().zip(&places) {
            self.rotate(&mut row[..queries + keys], position);
            let memory = &mut batch[sequence].0;
            memory.layers.resize(self.layers.len(), Vec::new());
            memory.layers[layer].extend(&row[queries..]);
        }
        let mut mixed = vec![0.0; rows.len() * queries];
        mixed
            .par_chunks_mut(size)
            .enumerate()
            .for_each(|(index, mixed)| {
                let (row, head) = (index / heads, index % heads);
                let ((sequence, position), query) =
                    (places[row], &rows[row][head * size..][..size]);
                let memory = &*batch[sequence].0;
                let parts = memory
                    .prefix
                    .as_deref()
                    .into_iter()
                    .chain([memory])
                    .filter_map(|part| part.layers.get(layer));
                let (seen, at) = (
                    parts
                        .flat_map(|part| part.chunks_exact(2 * keys))
                        .take(position + 1),
                    head / (heads / key_heads) * size,
                );
                let scores: Vec<f32> = seen
                    .clone()
                    .map(|token| dot(query, &token[at..at + size]) / (size as f32).sqrt())
                    .collect();
                let (highest, mut total) = (scores.iter().copied().fold(f32::MIN, f32::max), 0.0);
                for (token, score) in seen.zip(scores) {
                    let weight = (score - highest).exp();
                    total += weight;
                    mixed
                        .iter_mut()
                        .zip(&token[keys + at..])
                        .for_each(|(sum, value)| *sum += weight * value);
                }
                mixed.iter_mut().for_each(|sum| *sum /= total);
            });
        mixed
    }

    /// Rotary position embedding, which pairs the two halves of each head.
    fn rotate(&self, heads: &mut [f32], position: usize) {
        let half = self.config.head_size() / 2;
        for pair in 0..half {
            let (sin, cos) = (position as f32
                / self
                    .config
                    .rope_theta
                    .unwrap_or(10_000.0)
                    .powf(pair as f32 / half as f32))
            .sin_cos();
            for head in heads.chunks_exact_mut(2 * half) {
                let (first, second) = (head[pair], head[half + pair]);
                (head[pair], head[half + pair]) =
                    (first * cos - second * sin, second * cos + first * sin);
            }
        }
    }
}

/// With the weights on the left, the product streams them instead of copying them at each step.
fn project(rows: &Tensor, weights: &Tensor) -> candle_core::Result<Tensor> {
    weights.matmul(&rows.t()?.contiguous()?)?.t()?.contiguous()
}

/// Eight running sums, because the compiler may not reorder one.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    });
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
