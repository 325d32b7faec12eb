//! Where a prompt is marked for the provider's cache.
//!
//! Where caching must be asked for, a prefix is found again only if it ends at a mark, and a request
//! may have four. One goes at the end of the skill. The others go inside it, at places that an edit
//! further down does not move, so that an edited skill is written anew only from the mark before
//! the edit.

use serde_json::{Value, json};

use crate::model::price::Price;
use crate::settings::{Api, Preset, Provider};

/// About 1,024 tokens. A shorter prefix is not cached, or not worth a mark.
pub const SHORTEST_PREFIX: usize = 4096;
/// Marks go at the first paragraph break after a multiple of this many bytes.
const STEP: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caching {
    /// The provider finds a repeated prefix by itself, if it caches at all.
    Unasked,
    AtBreakpoint,
    AtCacheControl,
    Never,
}

#[derive(Debug, PartialEq)]
pub struct Block {
    pub text: String,
    pub is_marked: bool,
}

impl Caching {
    pub fn of(provider: &Provider, price: &Price) -> Self {
        if provider.api == Api::Anthropic {
            return Self::AtCacheControl;
        }
        match provider.preset {
            // It caches only through its own API.
            Some(Preset::Anthropic) => Self::Never,
            Some(Preset::OpenAi | Preset::Azure) if price.charges_cache_writes() => {
                Self::AtBreakpoint
            }
            Some(Preset::OpenRouter) if price.charges_cache_writes() => Self::AtCacheControl,
            _ => Self::Unasked,
        }
    }

    pub fn needs_marks(self) -> bool {
        matches!(self, Self::AtBreakpoint | Self::AtCacheControl)
    }
}

impl Block {
    pub fn plain(text: String) -> Self {
        Self {
            text,
            is_marked: false,
        }
    }

    /// As a part of a message, of the type that the format has for text.
    pub fn part(&self, kind: &str, caching: Caching) -> Value {
        let mut part = json!({"type": kind, "text": self.text});
        match caching {
            Caching::AtBreakpoint if self.is_marked => {
                part["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
            }
            Caching::AtCacheControl if self.is_marked => {
                part["cache_control"] = json!({"type": "ephemeral"});
            }
            _ => {}
        }
        part
    }
}

/// A system prompt in up to four marked blocks. Most edits leave its first `stable` bytes alone.
pub fn system_blocks(text: &str, stable: usize) -> Vec<Block> {
    let steps = text.len().saturating_sub(stable) / STEP;
    let mut offsets = [steps / 3, 2 * steps / 3, steps].map(|step| stable + step * STEP);
    if stable > 0 {
        offsets[0] = stable;
    }
    let mut blocks = Vec::new();
    let mut start = 0;
    for offset in offsets {
        if let Some(end) = paragraph_start(text, offset)
            && end >= SHORTEST_PREFIX
            && end > start
        {
            blocks.push(marked(&text[start..end]));
            start = end;
        }
    }
    blocks.push(marked(&text[start..]));
    blocks
}

/// A user's message, with a mark after the `stable` bytes that the next one will repeat.
pub fn prompt_blocks(text: &str, stable: usize) -> Vec<Block> {
    match paragraph_start(text, stable) {
        Some(end) if stable >= SHORTEST_PREFIX => {
            vec![marked(&text[..end]), Block::plain(text[end..].to_owned())]
        }
        _ => vec![Block::plain(text.to_owned())],
    }
}

fn marked(text: &str) -> Block {
    Block {
        text: text.to_owned(),
        is_marked: true,
    }
}

/// The first place from `offset` on where a paragraph starts, or else a line, if no paragraph does
/// soon. Text follows it, since a block of white space is refused.
fn paragraph_start(text: &str, offset: usize) -> Option<usize> {
    let near = text.as_bytes().get(offset.saturating_sub(2)..)?;
    let near = &near[..near.len().min(STEP)];
    let starts_text = |byte: u8| !byte.is_ascii_whitespace();
    let paragraph = near
        .windows(3)
        .position(|it| it[..2] == *b"\n\n" && starts_text(it[2]));
    let line = || {
        near.windows(3)
            .position(|it| it[1] == b'\n' && starts_text(it[2]))
    };
    Some(offset.saturating_sub(2) + paragraph.or_else(line)? + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paragraphs(numbers: std::ops::Range<usize>) -> String {
        numbers
            .map(|number| format!("Règle {number:04} holds for every answer.\n\n"))
            .collect()
    }

    /// The share of `after` that is read from a cache which `before` filled.
    fn share_cached(before: &str, after: &str, stable: usize) -> f64 {
        let old = system_blocks(before, stable);
        let new = system_blocks(after, stable);
        assert!(new.len() <= 4);
        assert_eq!(new.iter().map(|it| &*it.text).collect::<String>(), after);
        let same = new.iter().zip(&old).take_while(|(new, old)| new == old);
        same.map(|(block, _)| block.text.len()).sum::<usize>() as f64 / after.len() as f64
    }

    #[test]
    fn an_edit_spoils_only_what_follows_the_mark_before_it() {
        let skill = paragraphs(0..2000);
        assert!(share_cached(&skill, &format!("{skill}One more."), 0) > 0.97);
        assert!(share_cached(&skill, &skill.replace("1500", "so"), 0) > 0.6);
        assert!(share_cached(&skill, &skill.replace("0800", "so"), 0) > 0.3);
    }

    #[test]
    fn references_stay_cached_wherever_the_body_is_edited() {
        let references = paragraphs(0..1800);
        let before = format!("{references}{}", paragraphs(2000..2200));
        let after = before.replace("2000", "so");
        assert!(share_cached(&before, &after, references.len()) > 0.89);
    }

    #[test]
    fn a_short_skill_is_one_block() {
        assert_eq!(system_blocks(&paragraphs(0..100), 0).len(), 1);
    }
}
