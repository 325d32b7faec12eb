//! What agents call a skill.

use crate::formats::json::plain;
use crate::skill::Skill;

/// In lower case. Some agents call a skill by its folder, and others by its frontmatter.
pub fn names_of(skill: &Skill) -> Vec<String> {
    let mut names = vec![skill.name.to_lowercase()];
    if let Some(name) = skill.document().fields().get("name") {
        names.push(plain(name).trim().to_lowercase());
    }
    names.retain(|name| !name.is_empty());
    names
}
