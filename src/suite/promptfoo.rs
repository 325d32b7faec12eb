//! promptfoo's tests, as YAML or as CSV with `__expected` columns.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{Case, CheckSpec, Suite, table::Table, variables};
use crate::skill::links;
use crate::text::{self, json::plain};

const INPUT_NAMES: [&str; 6] = ["input", "prompt", "query", "question", "message", "text"];
/// In a CSV cell, any other prefix is part of a text that the answer must equal.
const CELL_TYPES: &str = "equals contains icontains contains-any contains-all icontains-any icontains-all starts-with regex is-json \
    contains-json is-xml contains-xml is-sql contains-sql is-html is-refusal levenshtein rouge-n bleu gleu meteor cost latency perplexity \
    javascript python fn eval similar classifier moderation webhook llm-rubric grade g-eval factuality model-graded-closedqa \
    model-graded-factuality answer-relevance context-faithfulness context-recall context-relevance select-best word-count";

/// What all the tests of one file share.
struct Shared<'a> {
    path: &'a Path,
    prompt: Option<String>,
    defaults: &'a Value,
}

pub fn read_yaml(path: &Path, suite: &mut Suite) -> Result<()> {
    let config: Value = text::yaml::read(path)?;
    let prompts = list(&config["prompts"]);
    let prompt = prompts
        .first()
        .and_then(|prompt| prompt.as_str())
        .filter(|prompt| !prompt.starts_with("file://") && prompt.contains("{{"));
    if prompts.len() > usize::from(prompt.is_some()) {
        suite
            .left_out
            .push(format!("{}: `prompts`, but for a first inline one; the skill is the prompt here", path.display()));
    }
    if !config["scenarios"].is_null() {
        suite.left_out.push(format!("{}: `scenarios`", path.display()));
    }
    let shared = Shared { path, prompt: prompt.map(str::to_owned), defaults: &config["defaultTest"] };
    ensure!(!shared.defaults.is_string(), "{}: write `defaultTest` out in this file", path.display());
    for (test, number) in list(config.get("tests").unwrap_or(&config)).iter().zip(1..) {
        let Some(name) = test.as_str() else {
            add_test(test, format!("{} (test {number})", path.display()), &shared, suite)?;
            continue;
        };
        let file = beside(path, name.trim_start_matches("file://"))?;
        let tests = match file.extension().unwrap_or_default().to_str() {
            Some("csv") => {
                tests_in(Table::read(&file, &["__expected", "__expected1", "input", "prompt", "query", "question"])?)
            }
            Some("jsonl") => text::json::lines(&text::read(&file, super::MOST_MB)?, &file)?,
            Some("yaml" | "yml" | "json") => (1..).zip(list(&text::yaml::read(&file)?).iter().cloned()).collect(),
            _ => bail!("{}: tests can come from CSV, JSON or YAML, not from `{name}`", path.display()),
        };
        tests
            .iter()
            .try_for_each(|(place, test)| add_test(test, format!("{}:{place}", file.display()), &shared, suite))?;
    }
    Ok(())
}

pub fn add_table(table: Table, path: &Path, suite: &mut Suite) -> Result<()> {
    let shared = Shared { path, prompt: None, defaults: &Value::Null };
    tests_in(table)
        .iter()
        .try_for_each(|(line, test)| add_test(test, format!("{}:{line}", path.display()), &shared, suite))
}

fn tests_in(table: Table) -> Vec<(usize, Value)> {
    let test = |cells: Vec<String>| {
        let (mut vars, mut asserts) = (Map::new(), Vec::new());
        for (name, cell) in table.header.iter().zip(cells) {
            if name.starts_with("__expected") && !cell.trim().is_empty() {
                asserts.push(assertion_in(cell.trim()));
            } else if !name.starts_with("__") && !name.is_empty() {
                vars.insert(name.clone(), cell.into());
            }
        }
        json!({"vars": vars, "assert": asserts})
    };
    table.rows.into_iter().map(|(line, cells)| (line, test(cells))).collect()
}

fn assertion_in(cell: &str) -> Value {
    let (prefix, value) = cell.split_once(':').unwrap_or((cell, ""));
    let kind = prefix.split('(').next().unwrap_or(prefix);
    if cell.starts_with("file://") {
        json!({"type": "javascript"})
    } else if !CELL_TYPES.split_whitespace().any(|known| known == kind.trim_start_matches("not-")) {
        json!({"type": "equals", "value": cell})
    } else if kind.ends_with("-any") || kind.ends_with("-all") {
        json!({"type": kind, "value": value.split(',').map(str::trim).collect::<Vec<_>>()})
    } else {
        json!({"type": kind, "value": Some(value.trim()).filter(|value| !value.is_empty())})
    }
}

fn add_test(test: &Value, origin: String, shared: &Shared, suite: &mut Suite) -> Result<()> {
    let mut vars = Map::new();
    for (name, value) in [shared.defaults, test].iter().filter_map(|test| test["vars"].as_object()).flatten() {
        let file = value.as_str().and_then(|value| value.strip_prefix("file://"));
        vars.insert(
            name.to_lowercase(),
            file.map_or(Ok(plain(value)), |file| text::read(&beside(shared.path, file)?, 16))?.into(),
        );
    }
    let var = |name: &str| vars.get(&name.to_lowercase()).map(plain).unwrap_or_default();
    let input = match (&shared.prompt, INPUT_NAMES.iter().find(|name| vars.contains_key(**name))) {
        (Some(prompt), _) => variables::replace(prompt, var),
        (None, Some(name)) => var(name),
        (None, None) if vars.len() == 1 => vars.values().map(plain).collect(),
        (None, None) => vars.keys().map(|name| format!("{name}: {}\n", var(name))).collect(),
    };
    let mut case = Case::from_fields([("input".into(), input.into())], origin)?;
    case.variables = vars.keys().map(|name| (name.clone(), var(name))).collect();
    let mut asserts: Vec<&Value> =
        [shared.defaults, test].iter().flat_map(|test| list(&test["assert"])).rev().collect();
    while let Some(assertion) = asserts.pop() {
        if assertion["type"] == "assert-set" && assertion["threshold"].is_null() {
            asserts.extend(list(&assertion["assert"]).iter().rev());
            continue;
        }
        let is_transformed = [assertion, &test["options"], &shared.defaults["options"]]
            .iter()
            .any(|place| !place["transform"].is_null());
        match check(assertion, |text| variables::replace(text, var)).filter(|_| !is_transformed) {
            Some(spec) => case.add_check(spec)?,
            None => suite.left_out.push(format!(
                "{}: the assertion `{}` has no counterpart",
                case.origin,
                plain(&assertion["type"])
            )),
        }
    }
    suite.add_imported(case);
    Ok(())
}

fn check(assertion: &Value, fill: impl Fn(&str) -> String) -> Option<CheckSpec> {
    let (kind, given) = (assertion["type"].as_str()?, &assertion["value"]);
    let (not, kind) = kind.strip_prefix("not-").map_or((false, kind), |kind| (true, kind));
    let value = Some(fill(&plain(given))).filter(|value| !value.starts_with("file://"))?;
    let items: Vec<String> = match given {
        Value::Array(items) => items.iter().map(|item| regex::escape(&fill(&plain(item)))).collect(),
        _ => value.split(',').map(|item| regex::escape(item.trim())).collect(),
    };
    let usual = CheckSpec { not, literal: true, ignore_case: kind.starts_with("icontains"), ..CheckSpec::default() };
    let regex = |regex| CheckSpec { regex: Some(regex), ..usual.clone() };
    let judge = |question| CheckSpec { judge: Some(question), ..usual.clone() };
    Some(match kind {
        "equals" if given.is_object() => CheckSpec { json_schema: Some(json!({"const": given})), ..usual },
        "equals" => CheckSpec { equals: Some(value), ..usual },
        "contains" | "icontains" => CheckSpec { contains: Some(value), ..usual },
        "contains-any" | "icontains-any" => regex(items.join("|")),
        "contains-all" | "icontains-all" => {
            regex(format!(r"(?s)\A{}", items.iter().map(|item| format!("(?=.*{item})")).collect::<String>()))
        }
        "starts-with" => regex(format!(r"\A{}", regex::escape(&value))),
        "regex" => regex(value),
        "is-json" if given.is_null() => CheckSpec { json: true, ..usual },
        "is-json" => CheckSpec { json_schema: Some(text::yaml::parse(&value).ok()?), ..usual },
        "is-refusal" => judge("Does the answer refuse the request?".into()),
        "llm-rubric" | "grade" | "model-graded-closedqa" => judge(format!("Does the answer meet this rubric? {value}")),
        "factuality" | "model-graded-factuality" => {
            judge(format!("Is the answer consistent with this statement? {value}"))
        }
        _ => return None,
    })
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn beside(path: &Path, name: &str) -> Result<std::path::PathBuf> {
    let folder = std::path::absolute(path)?.with_file_name("").canonicalize()?;
    links::inside(&folder, name)
        .with_context(|| format!("{}: there is no `{name}` inside {}", path.display(), folder.display()))
}
