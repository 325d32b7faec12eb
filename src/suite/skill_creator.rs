//! skill-creator's `evals/evals.json`, in the variants that are found in public.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Case, CheckSpec, MAX_MB, Suite};
use crate::formats::json::{self, plain};

pub fn read(path: &Path, suite: &mut Suite) -> Result<()> {
    let file: Value = json::read(path, MAX_MB)?;
    let evals = file.get("evals").unwrap_or(&file).as_array();
    let evals = evals.with_context(|| {
        format!(
            "{}:1: expected a list of cases, or one under `evals`",
            path.display()
        )
    })?;
    for (eval, number) in evals.iter().zip(1..) {
        let origin = format!("{} (case {number})", path.display());
        if let Some(fields) = eval.as_object().filter(|fields| {
            fields.contains_key("input")
                && !["prompt", "assertions", "expectations"]
                    .iter()
                    .any(|name| fields.contains_key(*name))
        }) {
            suite.cases.push(Case::from_fields(fields.clone(), origin)?);
            continue;
        }
        let first = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| eval.get(name))
                .cloned()
                .unwrap_or_default()
        };
        let prompt = first(&["prompt", "query", "input"]);
        ensure!(
            !plain(&prompt).trim().is_empty(),
            "{origin}: this case has no `prompt`; give it one or remove it"
        );
        let fields = [
            ("id", first(&["id", "name"])),
            ("input", prompt),
            ("files", first(&["files", "input_files"])),
            ("split", first(&["split"])),
        ];
        let mut case =
            Case::from_fields(fields.map(|(name, value)| (name.to_owned(), value)), origin)?;
        let lists = ["expectations", "assertions", "expected_behavior"]
            .iter()
            .filter_map(|name| eval.get(name));
        let mut claims = Vec::new();
        for item in lists.flat_map(|list| {
            list.as_array()
                .map_or(std::slice::from_ref(list), Vec::as_slice)
        }) {
            match item.as_str().or_else(|| {
                ["text", "description"]
                    .iter()
                    .find_map(|name| item[name].as_str())
            }) {
                Some(claim) => claims.push(claim.to_owned()),
                None => suite.lose_assertion(format!(
                    "{}: the assertion {item} has no `text` to judge",
                    case.origin
                )),
            }
        }
        // `expected_output` describes a good answer in prose. It is no text to match, nor a worked example.
        let described = plain(&eval["expected_output"]);
        if claims.is_empty() && !described.trim().is_empty() {
            claims.push(format!("It fits this description: {described}"));
        }
        case.variables.extend(
            Some(described)
                .filter(|text| !text.trim().is_empty())
                .map(|text| ("good_answer".to_owned(), text)),
        );
        for (claim, number) in claims.iter().zip(1..) {
            let judge = Some(format!("Is this true of the answer? {claim}"));
            case.add_check(CheckSpec {
                name: format!("{number}. {}", crate::text::one_line(claim, 70)),
                judge,
                literal: true,
                ..CheckSpec::default()
            })?;
        }
        suite.add_imported(case);
    }
    Ok(())
}

impl Suite {
    /// Adds a case from another tool's format, unless none of its checks could be carried over.
    pub(super) fn add_imported(&mut self, case: Case) {
        if case.checks.is_empty() && self.checks.is_empty() {
            self.left_out.push(format!(
                "{}: the case has no check that can be run",
                case.origin
            ));
        } else {
            self.cases.push(case);
        }
    }
}
