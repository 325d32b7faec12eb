//! The templates of skillrace's own prompts.

use anyhow::Result;

use crate::text::clip_with;
use crate::text::fenced;

/// Fills in a prompt's template.
pub fn render(template: &str, values: impl serde::Serialize) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(
        minijinja::syntax::SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    templates.add_filter("fenced", |text: &str| fenced(text, ""));
    templates.add_filter("clip", |text: &str, most: usize| {
        clip_with(
            text,
            most,
            "\n[skillrace left out the middle of this text]\n",
        )
    });
    super::template::render_within_limits(templates, template, values)
}
