//! promptfoo's tests, as YAML or as CSV with `__expected` columns.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{Case, CheckSpec, Suite, table::Table};
use crate::file_io;
use crate::formats;
use crate::formats::json::plain;
use crate::skill::links;

const INPUT_NAMES: [&str; 6] = ["input", "prompt", "query", "question", "message", "text"];
/// Variables that describe the case, and are no part of its message.
const CASE_FIELDS: [&str; 3] = ["id", "split", "expected"];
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
    let config: Value = formats::yaml::read(path)?;
    let prompts = list(&config["prompts"]);
    let prompt = prompts
        .first()
        .and_then(|prompt| prompt.as_str())
        .filter(|prompt| !prompt.starts_with("file://") && prompt.contains("{{"));
    if prompts.len() > usize::from(prompt.is_some()) {
        suite.left_out.push(format!(
            "{}: `prompts`, but for a first inline one; the skill is the prompt here",
            path.display()
        ));
    }
    if !config["scenarios"].is_null() {
        suite.lose_assertion(format!("{}: `scenarios`", path.display()));
    }
    let shared = Shared {
        path,
        prompt: prompt.map(str::to_owned),
        defaults: &config["defaultTest"],
    };
    ensure!(
        !shared.defaults.is_string(),
        "{}: write `defaultTest` out in this file",
        path.display()
    );
    for (test, number) in list(config.get("tests").unwrap_or(&config)).iter().zip(1..) {
        let Some(name) = test.as_str() else {
            add_test(
                test,
                format!("{} (test {number})", path.display()),
                &shared,
                suite,
            )?;
            continue;
        };
        let file = beside(path, name.trim_start_matches("file://"))?;
        suite.note_source(&file);
        let tests = match file.extension().unwrap_or_default().to_str() {
            Some("csv") => tests_in(Table::read(
                &file,
                &[
                    "__expected",
                    "__expected1",
                    "input",
                    "prompt",
                    "query",
                    "question",
                ],
            )?),
            Some("jsonl") => formats::json::lines(&file_io::read(&file, super::MAX_MB)?, &file)?,
            Some("yaml" | "yml" | "json") => (1..)
                .zip(list(&formats::yaml::read(&file)?).iter().cloned())
                .collect(),
            _ => bail!(
                "{}: tests can come from CSV, JSON or YAML, not from `{name}`",
                path.display()
            ),
        };
        tests.iter().try_for_each(|(place, test)| {
            add_test(test, format!("{}:{place}", file.display()), &shared, suite)
        })?;
    }
    Ok(())
}

pub fn add_table(table: Table, path: &Path, suite: &mut Suite) -> Result<()> {
    let shared = Shared {
        path,
        prompt: None,
        defaults: &Value::Null,
    };
    tests_in(table).iter().try_for_each(|(line, test)| {
        add_test(test, format!("{}:{line}", path.display()), &shared, suite)
    })
}

fn tests_in(table: Table) -> Vec<(usize, Value)> {
    let test = |cells: Vec<String>| {
        let (mut vars, mut asserts, mut options) = (Map::new(), Vec::new(), Map::new());
        for (name, cell) in table.header.iter().zip(cells) {
            if name.starts_with("__expected") && !cell.trim().is_empty() {
                asserts.push(assertion_in(cell.trim()));
            } else if let Some(option) = name.strip_prefix("__") {
                options.insert(option.into(), cell.into());
            } else if !name.is_empty() {
                vars.insert(name.clone(), cell.into());
            }
        }
        json!({"vars": vars, "assert": asserts, "options": options})
    };
    table
        .rows
        .into_iter()
        .map(|(line, cells)| (line, test(cells)))
        .collect()
}

fn assertion_in(cell: &str) -> Value {
    let (prefix, value) = cell.split_once(':').unwrap_or((cell, ""));
    let kind = prefix.split('(').next().unwrap_or(prefix);
    if cell.starts_with("file://") {
        json!({"type": "javascript"})
    } else if !CELL_TYPES
        .split_whitespace()
        .any(|known| known == kind.trim_start_matches("not-"))
    {
        json!({"type": "equals", "value": cell})
    } else if kind.ends_with("-any") || kind.ends_with("-all") {
        json!({"type": kind, "value": value.split(',').map(str::trim).collect::<Vec<_>>()})
    } else {
        json!({"type": kind, "value": Some(value.trim()).filter(|value| !value.is_empty())})
    }
}

fn add_test(test: &Value, origin: String, shared: &Shared, suite: &mut Suite) -> Result<()> {
    let mut vars = Map::new();
    let mut files = Vec::new();
    for (name, value) in [shared.defaults, test]
        .iter()
        .filter_map(|test| test["vars"].as_object())
        .flatten()
    {
        let file = value
            .as_str()
            .and_then(|value| value.strip_prefix("file://"));
        let mut value = value.clone();
        if let Some(file) = file {
            let file = beside(shared.path, file)?;
            value = file_io::read(&file, 16)?.into();
            files.push((file, plain(&value)));
        }
        vars.insert(name.clone(), value);
    }
    let mut asserts: Vec<&Value> = [shared.defaults, test]
        .iter()
        .flat_map(|test| list(&test["assert"]))
        .rev()
        .collect();
    let option = |name: &str| {
        test["options"]
            .get(name)
            .unwrap_or(&shared.defaults["options"][name])
    };
    let prompt = match &shared.prompt {
        Some(prompt) => {
            filled(prompt, &vars).with_context(|| format!("{origin}: cannot fill in the prompt"))?
        }
        None => message_from(&vars, &json!(asserts).to_string()),
    };
    let input = [plain(option("prefix")), prompt, plain(option("suffix"))].concat();
    for (file, text) in files {
        if input.contains(text.trim()) {
            suite.quoted_files.insert(file);
        } else {
            // It is there for an assertion, and may be the answer.
            suite.note_source(&file);
        }
    }
    let fields = vars
        .clone()
        .into_iter()
        .filter(|(name, _)| CASE_FIELDS.contains(&name.as_str()));
    let mut case = Case::from_fields(fields.chain([("input".into(), input.into())]), origin)?;
    while let Some(assertion) = asserts.pop() {
        if assertion["type"] == "assert-set" && assertion["threshold"].is_null() {
            asserts.extend(list(&assertion["assert"]).iter().rev());
            continue;
        }
        let (kind, is_transformed) = (
            plain(&assertion["type"]),
            !assertion["transform"].is_null() || !option("transform").is_null(),
        );
        match check(assertion, |text| filled(text, &vars).ok()).filter(|_| !is_transformed) {
            Some(spec) => case.add_check(spec)?,
            None => suite.lose_assertion(format!(
                "{}: the assertion `{kind}` has no counterpart, or uses a variable that is not set",
                case.origin
            )),
        }
        let scales = ["weight", "threshold"]
            .into_iter()
            .filter(|name| !assertion[name].is_null() || !test[name].is_null());
        suite.left_out.extend(scales.map(|name| {
            format!(
                "{}: the `{name}` of `{kind}`; a check is yes or no, and counts once",
                case.origin
            )
        }));
    }
    suite.add_imported(case);
    Ok(())
}

/// With no prompt, the model gets every variable but those that are there for the assertions.
fn message_from(vars: &Map<String, Value>, assertions: &str) -> String {
    let templates: Vec<String> = assertions
        .split("{{")
        .skip(1)
        .flat_map(|rest| {
            rest.split(|c: char| !c.is_alphanumeric() && c != '_')
                .find(|word| !word.is_empty())
        })
        .map(str::to_lowercase)
        .collect();
    let is_sent = |name: &str| {
        INPUT_NAMES.contains(&name)
            || vars.len() == 1
            || !CASE_FIELDS.contains(&name) && !templates.iter().any(|used| used == name)
    };
    match vars
        .iter()
        .filter(|(name, _)| is_sent(&name.to_lowercase()))
        .collect::<Vec<_>>()[..]
    {
        [(_, only)] => plain(only),
        ref several => several
            .iter()
            .map(|(name, value)| format!("{name}: {}\n", plain(value)))
            .collect(),
    }
}

/// promptfoo's templates are Nunjucks, which minijinja follows closely. A table's column names are lower case here.
fn filled(template: &str, vars: &Map<String, Value>) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let names = templates
        .template_from_str(template)?
        .undeclared_variables(false);
    let mut vars = vars.clone();
    for name in names {
        if let Some(value) = vars.get(&name.to_lowercase()).cloned() {
            vars.entry(name).or_insert(value);
        }
    }
    crate::formats::template::render_within_limits(templates, template, vars)
}

fn check(assertion: &Value, fill: impl Fn(&str) -> Option<String>) -> Option<CheckSpec> {
    let (kind, given) = (
        &*assertion["type"].as_str()?.to_lowercase(),
        &assertion["value"],
    );
    let (not, kind) = kind
        .strip_prefix("not-")
        .map_or((false, kind), |kind| (true, kind));
    let value = (if given.is_string() {
        fill(&plain(given))
    } else {
        Some(plain(given))
    })
    .filter(|value| !value.starts_with("file://"))?;
    let items: Vec<String> = match given {
        Value::Array(items) => items
            .iter()
            .map(|item| Some(regex::escape(&fill(&plain(item))?)))
            .collect::<Option<_>>()?,
        _ => value
            .split(',')
            .map(|item| regex::escape(item.trim()))
            .collect(),
    };
    let usual = CheckSpec {
        not,
        literal: true,
        ignore_case: kind.starts_with("icontains"),
        ..CheckSpec::default()
    };
    let regex = |regex| CheckSpec {
        regex: Some(regex),
        ..usual.clone()
    };
    let judge = |question| CheckSpec {
        judge: Some(question),
        ..usual.clone()
    };
    Some(match kind {
        "equals" if given.is_object() => CheckSpec {
            json_schema: Some(json!({"const": given})),
            ..usual
        },
        "equals" => CheckSpec {
            equals: Some(value),
            ..usual
        },
        "contains" | "icontains" => CheckSpec {
            contains: Some(value),
            ..usual
        },
        "contains-any" | "icontains-any" => regex(items.join("|")),
        "contains-all" | "icontains-all" => regex(format!(
            r"(?s)\A{}",
            items
                .iter()
                .map(|item| format!("(?=.*{item})"))
                .collect::<String>()
        )),
        "starts-with" => regex(format!(r"\A{}", regex::escape(&value))),
        "regex" => regex(value),
        "is-json" if given.is_null() => CheckSpec {
            json: true,
            ..usual
        },
        "is-json" => CheckSpec {
            json_schema: Some(formats::yaml::parse(&value).ok()?),
            ..usual
        },
        "is-refusal" => judge("Does the answer refuse the request?".into()),
        "llm-rubric" | "grade" | "model-graded-closedqa" => {
            judge(format!("Does the answer meet this rubric? {value}"))
        }
        "factuality" | "model-graded-factuality" => judge(format!(
            "Is the answer consistent with this statement? {value}"
        )),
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
    let folder = std::path::absolute(path)?
        .with_file_name("")
        .canonicalize()?;
    links::inside(&folder, name).with_context(|| {
        format!(
            "{}: there is no `{name}` inside {}",
            path.display(),
            folder.display()
        )
    })
}
