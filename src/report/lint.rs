//! The report of `lint`.

use std::cmp::Reverse;

use super::page::Page;
use crate::library::lint::{Linted, Severity};
use crate::text::plural;

const MAX_LARGEST_SHOWN: usize = 5;

pub fn page(skills: &[Linted], excluded: usize) -> Page {
    let mut page = Page::default();
    for skill in skills {
        for finding in &skill.findings {
            page.text(format!(
                "{}:{}: {}[{}]: {}",
                skill.path.display(),
                finding.line,
                finding.severity,
                finding.rule,
                finding.message
            ));
        }
    }
    let mut largest: Vec<&Linted> = skills.iter().collect();
    largest.sort_by_key(|skill| Reverse(skill.description_tokens));
    let total: usize = skills.iter().map(|skill| skill.description_tokens).sum();
    let rows = largest.iter().take(MAX_LARGEST_SHOWN).map(|skill| {
        [
            skill.name.clone(),
            skill.description_tokens.to_string(),
            skill.body_tokens.to_string(),
        ]
    });
    page.table(
        &format!("Descriptions take about {total} tokens of every conversation"),
        ["the largest", "always", "when loaded"],
        rows,
    );
    let mut summary = format!(
        "{}: {}, {}, {}",
        plural(skills.len(), "skill"),
        plural(findings_of(skills, Severity::Error), "error"),
        plural(findings_of(skills, Severity::Warning), "warning"),
        plural(findings_of(skills, Severity::Note), "note")
    );
    if excluded > 0 {
        summary += &format!("; {excluded} excluded");
    }
    page.heading(summary);
    page
}

fn findings_of(skills: &[Linted], severity: Severity) -> usize {
    let findings = skills.iter().flat_map(|skill| &skill.findings);
    findings.filter(|it| it.severity == severity).count()
}
