//! The Llama forward pass, for a batch of sequences that differ in length and share prefixes.
//!
//! On a CPU, a step spends most of its time reading the weights, so it pays to read them once for
//! the whole batch. The models of `candle-transformers` batch only sequences of one length.

use std::path::PathBuf;

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use candle_nn::{VarBuilder, ops::rms_norm};

use super::attention::Attention;
use super::config::LlamaConfig;
use super::kv_cache::StepInput;

pub struct Llama {
    embeddings: Tensor,
    layers: Vec<Layer>,
    final_norm: Tensor,
    /// From a token's last state to the logits of the next token.
    output: Tensor,
    attention: Attention,
    norm_epsilon: f32,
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

impl Layer {
    fn load(weights: &VarBuilder) -> Result<Self> {
        let queries = weights.get_unchecked("self_attn.q_proj.weight")?;
        let keys = weights.get_unchecked("self_attn.k_proj.weight")?;
        let values = weights.get_unchecked("self_attn.v_proj.weight")?;
        Ok(Self {
            attention_norm: weights.get_unchecked("input_layernorm.weight")?,
            attention_in: Tensor::cat(&[queries, keys, values], 0)?,
            attention_out: weights.get_unchecked("self_attn.o_proj.weight")?,
            mlp_norm: weights.get_unchecked("post_attention_layernorm.weight")?,
            gate: weights.get_unchecked("mlp.gate_proj.weight")?,
            up: weights.get_unchecked("mlp.up_proj.weight")?,
            down: weights.get_unchecked("mlp.down_proj.weight")?,
        })
    }
}

impl Llama {
    pub fn load(config: &LlamaConfig, files: &[PathBuf]) -> Result<Self> {
        // SAFETY: the files are only read, and each tensor is copied out before this returns.
        let weights =
            unsafe { VarBuilder::from_mmaped_safetensors(files, DType::F32, &Device::Cpu)? };
        let embeddings = weights.get_unchecked("model.embed_tokens.weight")?;
        let mut layers = Vec::new();
        for number in 0..config.num_hidden_layers {
            let of_layer = weights.push_prefix(format!("model.layers.{number}"));
            layers.push(Layer::load(&of_layer)?);
        }
        let output = if config.tie_word_embeddings {
            embeddings.clone()
        } else {
            weights.get_unchecked("lm_head.weight")?
        };
        Ok(Self {
            embeddings,
            layers,
            final_norm: weights.get_unchecked("model.norm.weight")?,
            output,
            attention: Attention::new(config),
            norm_epsilon: config.rms_norm_eps,
        })
    }

    /// Reads each sequence's new tokens into its cache, and returns its next token's logits.
    pub fn step(&self, batch: &mut [StepInput]) -> Result<Vec<Vec<f32>>> {
        // The state has a row for each new token, one sequence after another. Only attention needs
        // to know where a sequence ends.
        let mut tokens = Vec::new();
        let mut last_rows = Vec::new();
        for input in batch.iter() {
            tokens.extend_from_slice(input.tokens);
            last_rows.push(tokens.len() as u32 - 1);
        }
        let tokens = Tensor::new(tokens, &Device::Cpu)?;
        let mut state = self.embeddings.embedding(&tokens)?;

        for (number, layer) in self.layers.iter().enumerate() {
            state = (self.self_attention(number, &state, batch)? + state)?;
            state = (self.feed_forward(layer, &state)? + state)?;
        }
        for input in batch {
            input.cache.advance(input.tokens.len());
        }

        let last_rows = Tensor::new(last_rows, &Device::Cpu)?;
        let last_states = state.index_select(&last_rows, 0)?;
        let normed = rms_norm(&last_states, &self.final_norm, self.norm_epsilon)?;
        Ok(project(&normed, &self.output)?.to_vec2()?)
    }

    fn self_attention(
        &self,
        layer_number: usize,
        state: &Tensor,
        batch: &mut [StepInput],
    ) -> Result<Tensor> {
        let layer = &self.layers[layer_number];
        let normed = rms_norm(state, &layer.attention_norm, self.norm_epsilon)?;
        let rows = project(&normed, &layer.attention_in)?.to_vec2()?;
        let row_count = rows.len();
        let heads = self.attention.attend(layer_number, rows, batch);
        let heads = Tensor::from_vec(heads, (row_count, ()), &Device::Cpu)?;
        project(&heads, &layer.attention_out)
    }

    /// `down(silu(gate(x)) · up(x))`
    fn feed_forward(&self, layer: &Layer, state: &Tensor) -> Result<Tensor> {
        let normed = rms_norm(state, &layer.mlp_norm, self.norm_epsilon)?;
        let gate = project(&normed, &layer.gate)?.silu()?;
        let up = project(&normed, &layer.up)?;
        project(&(gate * up)?, &layer.down)
    }
}

/// `rows · weightsᵀ`. With the weights on the left, the product streams them instead of copying
/// them at each step.
fn project(rows: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let columns = rows.t()?.contiguous()?;
    let product = weights.matmul(&columns)?;
    Ok(product.t()?.contiguous()?)
}

#[cfg(test)]
mod tests;
