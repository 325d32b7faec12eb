//! skill-creator's `evals/evals.json`, in the variants that are found in public.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::case::Case;
use super::check_spec::CheckSpec;
use super::contents::{MAX_FILE_MB, Suite};
use super::loose::{as_list, first_field};
use crate::formats::json::{self, plain};
use crate::text;

/// An object with `input` and none of these is a case in skillrace's own form.
const TELLING_KEYS: [&str; 3] = ["prompt", "assertions", "expectations"];
const CLAIM_LISTS: [&str; 3] = ["expectations", "assertions", "expected_behavior"];
const MAX_CHECK_NAME_BYTES: usize = 70;

pub fn read(path: &Path, suite: &mut Suite) -> Result<()> {
    let file: Value = json::read(path, MAX_FILE_MB)?;
    let evals = file.get("evals").unwrap_or(&file).as_array();
    let evals = evals.with_context(|| {
        let path = path.display();
        format!("{path}:1: expected a list of cases, or one under `evals`")
    })?;
    for (eval, number) in evals.iter().zip(1..) {
        let origin = format!("{} (case {number})", path.display());
        if let Some(fields) = eval.as_object()
            && fields.contains_key("input")
            && !TELLING_KEYS.iter().any(|key| fields.contains_key(*key))
        {
            suite.cases.push(Case::from_fields(fields.clone(), origin)?);
        } else {
            add_eval(eval, origin, suite)?;
        }
    }
    Ok(())
}

fn add_eval(eval: &Value, origin: String, suite: &mut Suite) -> Result<()> {
    let mut case = case_of(eval, origin)?;
    let mut claims = claims_of(eval, &case.origin, suite);
    // This describes a good answer in prose. It is no text to match, nor a worked example.
    let described = plain(&eval["expected_output"]);
    if !described.trim().is_empty() {
        if claims.is_empty() {
            claims.push(format!("It fits this description: {described}"));
        }
        case.variables.insert("good_answer".into(), described);
    }
    for (claim, number) in claims.iter().zip(1..) {
        case.add_check(CheckSpec {
            name: format!("{number}. {}", text::one_line(claim, MAX_CHECK_NAME_BYTES)),
            judge: Some(format!("Is this true of the answer? {claim}")),
            literal: true,
            ..CheckSpec::default()
        })?;
    }
    suite.add_imported(case);
    Ok(())
}

fn case_of(eval: &Value, origin: String) -> Result<Case> {
    let prompt = first_field(eval, &["prompt", "query", "input"]);
    ensure!(
        !plain(prompt).trim().is_empty(),
        "{origin}: this case has no `prompt`; give it one or remove it"
    );
    let fields = [
        ("id", first_field(eval, &["id", "name"])),
        ("input", prompt),
        ("files", first_field(eval, &["files", "input_files"])),
        ("split", &eval["split"]),
    ];
    let fields = fields.map(|(name, value)| (name.to_owned(), value.clone()));
    Case::from_fields(fields, origin)
}

/// What a judge must find true. The suite is told of any assertion that has no text.
fn claims_of(eval: &Value, origin: &str, suite: &mut Suite) -> Vec<String> {
    let mut claims = Vec::new();
    for item in CLAIM_LISTS.iter().flat_map(|name| as_list(&eval[name])) {
        let spellings = [item, &item["text"], &item["description"]];
        match spellings.into_iter().find_map(Value::as_str) {
            Some(claim) => claims.push(claim.to_owned()),
            None => suite.lose_assertion(format!(
                "{origin}: the assertion {item} has no `text` to judge"
            )),
        }
    }
    claims
}
