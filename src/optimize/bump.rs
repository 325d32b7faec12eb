//! `merge --bump`: the next minor version, and a line in the changelog.

use anyhow::{Context, Result};

use super::landing::CHANGELOG;
use super::record::Rewrite;
use crate::file_io;
use crate::skill::{Document, Skill};
use crate::text;

/// The line goes in the skill's `CHANGELOG.md` if it has one, and otherwise in a section of its
/// text.
pub fn bump(skill: &Skill, text: &mut String, summary: &str) -> Result<Option<Rewrite>> {
    let (raised, version) = next_version(text).with_context(|| {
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
    let file = skill.dir.join(CHANGELOG);
    if !file.exists() {
        *text = with_entry(&raised, &line);
        return Ok(None);
    }
    let old = String::from_utf8(file_io::read_bytes(&file, 16)?)
        .with_context(|| format!("{} is not UTF-8 text", file.display()))?;
    *text = raised;
    Ok(Some(Rewrite {
        name: CHANGELOG.into(),
        new: Some(with_entry(&old, &line)),
        old: Some(old),
    }))
}

/// Where the version's value stands: at the top of the frontmatter or directly under `metadata`.
/// One that is nested deeper is some other thing's.
fn version_field(head: &str) -> Option<regex::Match<'_>> {
    let value_after = |start: &str| {
        let pattern = format!(r#"(?m){start}["']?version["']?:[ \t]*(.*)"#);
        text::pattern(&pattern).captures(head)?.get(1)
    };
    if let Some(value) = value_after("^") {
        return Some(value);
    }
    let block = r"^metadata:[ \t]*(?:#.*)?\r?\n";
    let first_key = text::pattern(&format!(r"(?m){block}(?:\s*#.*\n|\s*\n)*( +)\S"));
    match first_key.captures(head) {
        Some(found) => value_after(&format!(r"{block}(?:[ #].*\n|\r?\n)*?{}", &found[1])),
        None => value_after(r"^metadata:[ \t]*\{(?:[^{}]*,)? *"),
    }
}

fn next_version(text: &str) -> Option<(String, String)> {
    let Some(field) = version_field(Document::split(text).head) else {
        return Some((with_first_version(text), "0.1.0".into()));
    };
    let numbers = text::pattern(r#"^["']?v?((\d+)(?:\.(\d+))?(?:\.\d+)?[\w.+-]*)"#)
        .captures(field.as_str())?;
    let minor = numbers
        .get(3)
        .map_or(Some(0), |minor| minor.as_str().parse::<u64>().ok())?;
    let old = numbers.get(1)?;
    let new = format!("{}.{}.0", &numbers[2], minor.checked_add(1)?);
    let mut raised = text.to_owned();
    raised.replace_range(field.start() + old.start()..field.start() + old.end(), &new);
    Some((raised, new))
}

/// The specification has no `version`, but leaves `metadata` free.
fn with_first_version(text: &str) -> String {
    let document = Document::split(text);
    let end = document.line_end();
    let metadata = text::pattern(r"(?m)^metadata:[ \t]*\r?\n( +)\w").captures(document.head);
    let block = metadata.and_then(|found| found.get(1));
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
    let end = document.line_end();
    let heading = text::pattern(r"(?im)^#+ +change ?log[ \t]*\r?\n(?:\r?\n)*").find(document.body);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_skills_own_version_is_raised() {
        let raised = |fields: &str| {
            let (text, _) = next_version(&format!("---\n{fields}---\n")).unwrap();
            text.replace("---\n", "")
        };
        let python = "  python:\n    version: \"3.11\"\n";
        assert_eq!(
            raised(&format!("metadata:\n{python}  version: 1.2.3\n")),
            format!("metadata:\n{python}  version: 1.3.0\n")
        );
        assert_eq!(
            raised(&format!("metadata:\n{python}")),
            format!("metadata:\n  version: \"0.1.0\"\n{python}")
        );
        assert_eq!(
            raised("tool:\n  version: 9\nversion: v2\n"),
            "tool:\n  version: 9\nversion: v2.1.0\n"
        );
        assert_eq!(
            raised("metadata: {a: 1, version: 1.0}\n"),
            "metadata: {a: 1, version: 1.1.0}\n"
        );
    }
}
