//! Writes the text and the suite of a merged skill.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::doubt::{Doubt, doubt};
use super::opinion::MergeOpinion;
use crate::skill::{Document, Skill};
use crate::suite::{Case, Suite};
use crate::text;
use crate::words;

const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MIN_CASES: usize = 5;
/// The frontmatter keys in which parents may differ.
const IDENTITY_KEYS: [&str; 3] = ["name", "description", "version"];

pub fn ensure_valid(opinion: &MergeOpinion) -> Result<()> {
    let name = &opinion.name;
    let has_name =
        (1..=MAX_NAME_BYTES).contains(&name.len()) && words::split(name).join("-") == *name;
    let description_chars = opinion.description.chars().count();
    let has_description = (1..=MAX_DESCRIPTION_CHARS).contains(&description_chars);
    if !has_name || !has_description || opinion.body.trim().is_empty() {
        return doubt("its name, description or body is not valid");
    }
    Ok(())
}

/// The first parent's frontmatter, with the new name and description, above the new body.
pub fn text(parents: &[&Skill], opinion: &MergeOpinion) -> Result<String> {
    let first = parents[0].document();
    for parent in parents {
        let document = parent.document();
        if document.strict_fields().is_err() || settings_in(document) != settings_in(first) {
            return doubt("their frontmatter differs in more than name and description");
        }
    }
    let named = first.with_field("name", &opinion.name);
    let described = Document::split(&named).with_field("description", &opinion.description);
    let head = Document::split(&described).head;
    // Frontmatter that the model wrote is dropped, since it could grant tools.
    let body = text::printable(Document::split(&opinion.body).body.trim());
    Ok(format!("{head}\n{body}\n"))
}

fn settings_in(document: Document) -> Map<String, Value> {
    let mut fields = document.fields();
    fields.retain(|key, _| !IDENTITY_KEYS.contains(&key.as_str()));
    fields
}

/// All the parents' cases in one suite, each with the checks that it had.
pub fn suite(parents: &[&Skill]) -> Result<String> {
    let mut cases = Vec::new();
    for parent in parents {
        let name = &parent.name;
        if Suite::locate(parent).is_none() {
            return doubt(format!("{name} has no suite to test a merge on"));
        }
        let suite = Suite::of(parent).map_err(Doubt::from_error)?;
        if suite.cases.len() < MIN_CASES {
            return doubt(format!(
                "the suite of {name} has fewer than {MIN_CASES} cases"
            ));
        }
        for case in &suite.cases {
            cases.push(standalone_case(name, &suite, case)?);
        }
    }
    match toml::to_string(&json!({"case": cases})) {
        Ok(text) => Ok(text),
        Err(error) => doubt(format!("their suites cannot be written as one: {error}")),
    }
}

fn standalone_case(parent: &str, suite: &Suite, case: &Case) -> Result<Value> {
    let checks: Value = suite.checks_of(case).map(|it| it.spec.stated()).collect();
    if !case.files.is_empty() || checks.to_string().contains("SKILL_DIR") {
        return doubt(format!(
            "the suite of {parent} uses files of its own, whose paths would change"
        ));
    }
    let id = format!("{parent} {}", case.id);
    let mut fields = json!({"id": id, "input": case.input, "check": checks});
    for (name, value) in &case.variables {
        fields[name] = value.as_str().into();
    }
    if let Some(side) = case.side {
        fields["split"] = json!(side);
    }
    Ok(fields)
}
