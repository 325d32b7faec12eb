//! The templates of skillrace's own prompts.

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;

use super::template::render_within_limits;
use crate::text::{clip_with, fenced};

const CLIP_MARK: &str = "\n[skillrace left out the middle of this text]\n";

/// Fills in a prompt's template.
pub fn render(template: &str, values: impl serde::Serialize) -> Result<String> {
    // A line that holds only a `{% statement %}` leaves nothing in the prompt.
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build()?;
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(syntax);
    templates.add_filter("fenced", |text: &str| fenced(text, ""));
    templates.add_filter("clip", |text: &str, max_bytes: usize| {
        clip_with(text, max_bytes, CLIP_MARK)
    });
    render_within_limits(templates, template, values)
}
