//! promptfoo's tests, as YAML or as CSV with `__expected` columns.

mod assertions;
mod cases;
mod rows;
mod templates;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

pub use rows::is_its_table;

use super::contents::{MAX_FILE_MB, Suite};
use super::loose::as_list;
use super::table::Table;
use crate::file_io;
use crate::formats;
use cases::PromptfooConfig;

/// A table of tests has at least one of these.
const KNOWN_COLUMNS: [&str; 6] = [
    "__expected",
    "__expected1",
    "input",
    "prompt",
    "query",
    "question",
];

pub fn read_yaml(path: &Path, suite: &mut Suite) -> Result<()> {
    let yaml: Value = formats::yaml::read(path)?;
    let shown = path.display();
    let prompts = as_list(&yaml["prompts"]);
    let config = PromptfooConfig {
        path,
        prompt: prompts.first().and_then(inline_prompt),
        default_test: &yaml["defaultTest"],
    };
    if prompts.len() > usize::from(config.prompt.is_some()) {
        suite.left_out.push(format!(
            "{shown}: `prompts`, but for a first inline one; the skill is the prompt here"
        ));
    }
    if !yaml["scenarios"].is_null() {
        suite.lose_assertion(format!("{shown}: `scenarios`"));
    }
    ensure!(
        !config.default_test.is_string(),
        "{shown}: write `defaultTest` out in this file"
    );
    let tests = yaml.get("tests").unwrap_or(&yaml);
    for (test, number) in as_list(tests).iter().zip(1..) {
        match test.as_str() {
            Some(name) => add_file_of_tests(name, &config, suite)?,
            None => cases::add(test, format!("{shown} (test {number})"), &config, suite)?,
        }
    }
    Ok(())
}

/// Adds a table of tests that has no `promptfooconfig.yaml` around it.
pub fn add_table(table: &Table, path: &Path, suite: &mut Suite) -> Result<()> {
    let config = PromptfooConfig {
        path,
        prompt: None,
        default_test: &Value::Null,
    };
    add_tests(rows::tests_in(table), path, &config, suite)
}

fn inline_prompt(prompt: &Value) -> Option<&str> {
    let text = prompt.as_str()?;
    (!text.starts_with("file://") && text.contains("{{")).then_some(text)
}

fn add_file_of_tests(name: &str, config: &PromptfooConfig, suite: &mut Suite) -> Result<()> {
    let file = config.file_beside(name.trim_start_matches("file://"))?;
    suite.note_source(&file);
    let numbered_tests = match file.extension().unwrap_or_default().to_str() {
        Some("csv") => rows::tests_in(&Table::read(&file, &KNOWN_COLUMNS)?),
        Some("jsonl") => formats::json::lines(&file_io::read(&file, MAX_FILE_MB)?, &file)?,
        Some("yaml" | "yml" | "json") => {
            let tests: Value = formats::yaml::read(&file)?;
            (1..).zip(as_list(&tests).to_vec()).collect()
        }
        _ => bail!(
            "{}: tests can come from CSV, JSON or YAML, not from `{name}`",
            config.path.display()
        ),
    };
    add_tests(numbered_tests, &file, config, suite)
}

fn add_tests(
    numbered_tests: Vec<(usize, Value)>,
    file: &Path,
    config: &PromptfooConfig,
    suite: &mut Suite,
) -> Result<()> {
    for (number, test) in numbered_tests {
        let origin = format!("{}:{number}", file.display());
        cases::add(&test, origin, config, suite)?;
    }
    Ok(())
}
