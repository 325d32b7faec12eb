//! promptfoo's tests, as YAML, as JSON or as CSV with `__expected` columns.

mod assertions;
mod cases;
mod files;
mod lists;
mod prompt;
mod rows;
mod templates;
mod test;
mod vars;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

pub use rows::is_its_table;

use super::case_files::extension_of;
use super::contents::{MAX_FILE_MB, Suite};
use super::loose::as_list;
use super::table::Table;
use crate::file_io;
use crate::formats;
use cases::{Config, Importer};
use files::Files;

/// A table of tests has at least one of these, or a variable of the prompt.
const KNOWN_COLUMNS: [&str; 6] = [
    "__expected",
    "__expected1",
    "input",
    "prompt",
    "query",
    "question",
];
/// Parts of a config that make tests of their own.
const OTHER_TESTS: [&str; 2] = ["scenarios", "redteam"];

pub fn read_config(path: &Path, suite: &mut Suite) -> Result<()> {
    let yaml: Value = formats::yaml::read(path)?;
    let shown = path.display();
    let files = Files::around(path, suite.subject.clone())?;
    let config = Config {
        prompt: prompt::choose(&yaml["prompts"], &files, suite)?,
        default_test: default_test(&yaml["defaultTest"], &files, suite)?,
        files,
    };
    name_unsupported_parts(&yaml, path, suite);
    let mut importer = Importer::new(&config, suite);
    // A file may also be just a list of tests, or one test.
    let tests = yaml.get("tests").unwrap_or(&yaml);
    for (test, number) in as_list(tests).iter().zip(1..) {
        let Some(name) = test.as_str().or(test["path"].as_str()) else {
            let origin = format!("{shown} (test {number})");
            importer.add(test, &config.files.folder, &origin)?;
            continue;
        };
        for file in config.files.matching(&config.files.folder, name)? {
            add_file_of_tests(&file, &mut importer)?;
        }
    }
    Ok(())
}

/// Adds a table of tests that has no `promptfooconfig.yaml` around it.
pub fn add_table(table: &Table, path: &Path, suite: &mut Suite) -> Result<()> {
    let config = Config {
        files: Files::around(path, suite.subject.clone())?,
        prompt: None,
        default_test: Value::Null,
    };
    let mut importer = Importer::new(&config, suite);
    add_tests(rows::tests_in(table), path, &mut importer)
}

fn default_test(stated: &Value, files: &Files, suite: &mut Suite) -> Result<Value> {
    let Some(name) = stated.as_str() else {
        return Ok(stated.clone());
    };
    let file = files.one(files::without_prefix(name))?;
    suite.note_source(&file);
    let test: Value = formats::yaml::read(&file)?;
    ensure!(test.is_object(), "{}: this is not a test", file.display());
    Ok(test)
}

fn name_unsupported_parts(yaml: &Value, path: &Path, suite: &mut Suite) {
    let shown = path.display();
    for part in OTHER_TESTS {
        if !yaml[part].is_null() {
            suite.lose_assertion(format!("{shown}: `{part}`"));
        }
    }
    if !yaml["extensions"].is_null() {
        suite
            .left_out
            .push(format!("{shown}: `extensions` are not run"));
    }
    let providers = as_list(&yaml["providers"]);
    if providers.iter().any(|it| !it["transform"].is_null()) {
        let what = format!("{shown}: a provider's `transform`; checks see the answer as it is");
        suite.left_out.push(what);
    }
}

fn add_file_of_tests(file: &Path, importer: &mut Importer) -> Result<()> {
    importer.suite.note_source(file);
    let numbered_tests = match extension_of(file).as_str() {
        "csv" => rows::tests_in(&read_table(file, importer.config)?),
        "jsonl" => formats::json::lines(&file_io::read(file, MAX_FILE_MB)?, file)?,
        "yaml" | "yml" | "json" => {
            let tests: Value = formats::yaml::read(file)?;
            (1..).zip(as_list(&tests).to_vec()).collect()
        }
        _ => bail!(
            "{}: tests can come from CSV, JSON or YAML, not from `{}`",
            importer.config.files.config.display(),
            file.display()
        ),
    };
    add_tests(numbered_tests, file, importer)
}

fn read_table(file: &Path, config: &Config) -> Result<Table> {
    let in_prompt = templates::variables_in(config.prompt.as_deref().unwrap_or_default());
    let mut known = KNOWN_COLUMNS.to_vec();
    known.extend(in_prompt.iter().map(String::as_str));
    Table::read(file, &known)
}

fn add_tests(
    numbered_tests: Vec<(usize, Value)>,
    file: &Path,
    importer: &mut Importer,
) -> Result<()> {
    let folder = file_io::real_folder_of(file)?;
    for (number, test) in numbered_tests {
        importer.add(&test, &folder, &format!("{}:{number}", file.display()))?;
    }
    Ok(())
}
