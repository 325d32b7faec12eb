//! The output caps that a server has shown it will take.
//!
//! Some refuse a cap above the model's longest answer. vLLM refuses one that does not fit in the
//! context beside the prompt, which says nothing of shorter prompts.

use std::collections::BTreeMap;

/// Below this there is no room for an answer, and the prompt is what is too long.
const LOWEST: u32 = 512;
/// Prompts that differ by less are taken to be as long, so that each need not be refused itself.
const SIZE_CLASS_BYTES: usize = 1024;

/// For each class of size, the cap for prompts of that size or more.
#[derive(Default)]
pub struct Caps(BTreeMap<usize, u32>);

impl Caps {
    pub fn at_most(&self, wanted: u32, prompt_bytes: usize) -> u32 {
        let learned = self.0.range(..=prompt_bytes / SIZE_CLASS_BYTES);
        learned.map(|(_, &cap)| cap).fold(wanted, u32::min)
    }

    /// Steps down to the power of two below `refused`, where such limits lie. False at the lowest.
    pub fn lower(&mut self, refused: u32, prompt_bytes: usize) -> bool {
        if refused <= LOWEST {
            return false;
        }
        let lower = self.at_most(1 << (refused - 1).ilog2(), prompt_bytes);
        self.0.insert(prompt_bytes / SIZE_CLASS_BYTES, lower);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_prompt_lowers_no_shorter_ones_cap() {
        let mut caps = Caps::default();
        assert!(caps.lower(25_000, 0));
        assert!(caps.lower(16_384, 50_000));
        assert_eq!(
            [100, 50_000, 90_000].map(|bytes| caps.at_most(25_000, bytes)),
            [16_384, 8192, 8192]
        );
        assert!(!caps.lower(512, 0));
    }
}
