//! Lint's findings as SARIF 2.1.0, which GitHub shows as annotations on a pull request.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::library::lint::{LintRule, Linted};
use crate::workspace::tracking;

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

/// `here` is the working folder, as a real path.
pub fn lint(skills: &[Linted], here: &Path) -> Value {
    let checkout = tracking::root_around(here);
    let mut results = Vec::new();
    for skill in skills.iter().filter(|skill| !skill.findings.is_empty()) {
        let uri = uri_of(&here.join(&skill.path), checkout.as_deref(), here);
        for finding in &skill.findings {
            results.push(json!({
                "ruleId": finding.rule,
                "level": finding.severity,
                "message": {"text": finding.message},
                "locations": [{"physicalLocation": {
                    "artifactLocation": {"uri": uri},
                    "region": {"startLine": finding.line},
                }}],
            }));
        }
    }
    let mut rules = Vec::new();
    for rule in LintRule::iter() {
        rules.push(json!({
            "id": rule,
            "shortDescription": {"text": rule.meaning()},
            "defaultConfiguration": {"level": rule.severity()},
        }));
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "skillrace",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules,
            }},
            "results": results,
        }],
    })
}

/// From the top of the repository, and without links, since only such a path can be annotated.
fn uri_of(file: &Path, checkout: Option<&Path>, here: &Path) -> String {
    let real = real_as_far_as_it_exists(file);
    if let Some(name) = checkout.and_then(|root| real.strip_prefix(root).ok()) {
        return encoded(name);
    }
    let own_checkout = real.ancestors().find(|dir| dir.is_dir());
    let own_checkout = own_checkout.and_then(tracking::root_around);
    match real.strip_prefix(own_checkout.as_deref().unwrap_or(here)) {
        Ok(name) => encoded(name),
        Err(_) => format!("file://{}", encoded(&real)),
    }
}

/// A dead link has no real path, but its folder has.
fn real_as_far_as_it_exists(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent(), path.file_name()) {
        (Some(dir), Some(name)) => real_as_far_as_it_exists(dir).join(name),
        _ => path.to_owned(),
    }
}

fn encoded(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_URI).to_string()
}
