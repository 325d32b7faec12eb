//! `merge --bump`: the next minor version, and a line in the changelog.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::skill::{Document, Skill};
use crate::text;

pub struct Changelog {
    pub file: PathBuf,
    pub old: String,
    pub new: String,
}

/// The line goes in the skill's `CHANGELOG.md` if it has one, and otherwise in a section of its text.
pub fn bumped(skill: &Skill, text: &str, summary: &str) -> Result<(String, Option<Changelog>)> {
    let (text, version) = next_version(text).with_context(|| {
        format!(
            "cannot raise the version in {}; write it like 1.2.0",
            skill.file.display()
        )
    })?;
    let line = format!(
        "- {version} ({}): {}",
        crate::model::budget::today(),
        text::one_line(summary, 300)
    );
    let file = skill.dir.join("CHANGELOG.md");
    if !file.exists() {
        return Ok((with_entry(&text, &line), None));
    }
    let old = String::from_utf8(text::read_bytes(&file, 16)?)
        .with_context(|| format!("{} is not UTF-8 text", file.display()))?;
    Ok((
        text,
        Some(Changelog {
            file,
            new: with_entry(&old, &line),
            old,
        }),
    ))
}

/// The version may stand at the top of the frontmatter or under `metadata`.
fn next_version(text: &str) -> Option<(String, String)> {
    let document = Document::split(text);
    let Some(field) = text::pattern(r"(?m)^[ \t]*version:[ \t]*(.*)")
        .captures(document.head)
        .and_then(|found| found.get(1))
    else {
        return Some((with_first_version(text), "0.1.0".into()));
    };
    let numbers = text::pattern(r#"^["']?v?((\d+)(?:\.(\d+))?(?:\.\d+)?[\w.+-]*)"#)
        .captures(field.as_str())?;
    let minor = numbers
        .get(3)
        .map_or(Some(0), |minor| minor.as_str().parse::<u64>().ok())?;
    let (old, new) = (
        numbers.get(1)?,
        format!("{}.{}.0", &numbers[2], minor.checked_add(1)?),
    );
    Some((
        [
            &text[..field.start() + old.start()],
            &new,
            &text[field.start() + old.end()..],
        ]
        .concat(),
        new,
    ))
}

/// The specification has no `version`, but leaves `metadata` free.
fn with_first_version(text: &str) -> String {
    let document = Document::split(text);
    let (end, block) = (
        document.line_end(),
        text::pattern(r"(?m)^metadata:[ \t]*\r?\n( +)\w")
            .captures(document.head)
            .and_then(|found| found.get(1)),
    );
    match (block, document.head.rfind("---")) {
        (Some(indent), _) => {
            format!(
                "{}{}version: \"0.1.0\"{end}{}",
                &text[..indent.start()],
                indent.as_str(),
                &text[indent.start()..]
            )
        }
        (None, Some(closing)) if !document.fields().contains_key("metadata") => {
            format!(
                "{}metadata:{end}  version: \"0.1.0\"{end}{}",
                &text[..closing],
                &text[closing..]
            )
        }
        _ => document.with_field("version", "0.1.0"),
    }
}

fn with_entry(text: &str, line: &str) -> String {
    let document = Document::split(text);
    let (end, heading) = (
        document.line_end(),
        text::pattern(r"(?im)^#+ +change ?log[ \t]*\r?\n(?:\r?\n)*").find(document.body),
    );
    let Some(heading) = heading else {
        return format!(
            "{}{end}{end}## Changelog{end}{end}{line}{end}",
            text.trim_end()
        );
    };
    let (before, after) = text.split_at(document.head.len() + heading.end());
    format!(
        "{before}{line}{end}{}{after}",
        if after.starts_with('-') { "" } else { end }
    )
}
