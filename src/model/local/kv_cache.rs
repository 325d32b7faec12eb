//! The keys and values of the tokens that a sequence has read, so that none is read twice.

use std::sync::Arc;

#[derive(Default)]
pub struct KvCache {
    /// The tokens before its own, which other sequences share.
    prefix: Option<Arc<KvCache>>,
    /// For each layer, token after token: the keys of every head, then the values of every head.
    layers: Vec<Vec<f32>>,
    length: usize,
}

impl KvCache {
    /// Carries on from `prefix` without copying it.
    pub fn after(prefix: Arc<KvCache>) -> Self {
        Self {
            length: prefix.length,
            prefix: Some(prefix),
            layers: Vec::new(),
        }
    }

    /// The position of the next token, which is how many have been through every layer.
    pub fn next_position(&self) -> usize {
        self.length
    }

    /// Stores one token's keys and values in one layer.
    pub fn push(&mut self, layer: usize, entry: &[f32]) {
        if self.layers.len() <= layer {
            self.layers.resize(layer + 1, Vec::new());
        }
        self.layers[layer].extend_from_slice(entry);
    }

    /// Counts tokens as read, once every layer has stored them.
    pub fn advance(&mut self, tokens: usize) {
        self.length += tokens;
    }

    /// One entry of `entry_size` numbers for each token in this layer, the prefix's first.
    pub fn entries(&self, layer: usize, entry_size: usize) -> Vec<&[f32]> {
        let mut entries = match &self.prefix {
            Some(prefix) => prefix.entries(layer, entry_size),
            None => Vec::new(),
        };
        if let Some(own) = self.layers.get(layer) {
            entries.extend(own.chunks_exact(entry_size));
        }
        entries
    }
}

/// One sequence's part in a step of the model.
pub struct StepInput<'a> {
    pub cache: &'a mut KvCache,
    /// The tokens to read next: at least one.
    pub tokens: &'a [u32],
}
