//! `suite.toml`, skillrace's own format.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::case::Case;
use super::case_files;
use super::check::Check;
use super::check_spec::CheckSpec;
use super::contents::{MAX_FILE_MB, Suite};
use super::loose::as_list;
use crate::file_io;
use crate::formats;

use crate::skill::links;

const MAX_SCHEMA_MB: u64 = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuiteFile {
    /// The name of a file of cases, or a list of them.
    cases: Option<Spanned<Value>>,
    #[serde(default)]
    case: Vec<Spanned<Map<String, Value>>>,
    #[serde(default)]
    check: Vec<Spanned<CheckSpec>>,
}

pub fn read(path: &Path, suite: &mut Suite) -> Result<()> {
    let source = file_io::read(path, MAX_FILE_MB)?;
    let file: SuiteFile = formats::toml::parse(&source, path)?;
    let origins = Origins::new(path, &source);
    let folder = file_io::real_folder_of(path)?;

    for (check, number) in file.check.into_iter().zip(1..) {
        let origin = origins.of(&check);
        let mut spec = check.into_inner();
        if spec.name.is_empty() {
            spec.name = format!("check-{number}");
        }
        if let Some(Value::String(schema)) = &spec.json_schema {
            suite.note_source(&folder.join(schema));
            spec.json_schema = Some(schema_from(schema, &folder).context(origin.clone())?);
        }
        suite.checks.push(Check::new(spec, origin)?);
    }
    if let Some(names) = &file.cases {
        read_case_files(names.get_ref(), &origins.of(names), &folder, suite)?;
    }
    for case in file.case {
        let origin = origins.of(&case);
        let case = Case::from_fields(case.into_inner(), origin)?;
        suite.cases.push(case);
    }
    Ok(())
}

fn read_case_files(names: &Value, origin: &str, folder: &Path, suite: &mut Suite) -> Result<()> {
    for name in as_list(names) {
        let Value::String(name) = name else {
            bail!("{origin}: `cases` names a file; write inline cases as [[case]] tables")
        };
        let file = folder.join(name);
        ensure!(
            file.exists(),
            "{origin}: there is no `{name}` in {}; create it or correct the name",
            folder.display()
        );
        case_files::read(&file, suite)?;
    }
    Ok(())
}

/// A schema written out as JSON, or the name of a file that holds one.
fn schema_from(text: &str, folder: &Path) -> Result<Value> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text)
            .map_err(|error| anyhow!("`json_schema` is not valid JSON: {error}"));
    }
    let file = links::inside(folder, text)
        .with_context(|| format!("there is no schema file `{text}` beside the suite"))?;
    formats::json::read(&file, MAX_SCHEMA_MB)
}

/// Gives values their `file:line`. Counting lines afresh for each case would take quadratic time.
struct Origins<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

impl<'a> Origins<'a> {
    fn new(path: &'a Path, source: &str) -> Self {
        let line_ends = source.match_indices('\n').map(|(at, _)| at).collect();
        Self { path, line_ends }
    }

    fn of<T>(&self, value: &Spanned<T>) -> String {
        let start = value.span().start;
        let line = self.line_ends.partition_point(|&end| end < start) + 1;
        format!("{}:{line}", self.path.display())
    }
}
