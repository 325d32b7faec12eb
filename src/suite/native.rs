//! `suite.toml` and the case files that it names.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::{Case, Check, CheckSpec, MAX_MB, Suite, promptfoo, table::Table};
use crate::file_io;
use crate::formats;
use crate::skill::links;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuiteFile {
    cases: Option<Spanned<Value>>,
    #[serde(default)]
    case: Vec<Spanned<Map<String, Value>>>,
    #[serde(default)]
    check: Vec<Spanned<CheckSpec>>,
}

pub fn read(path: &Path, suite: &mut Suite) -> Result<()> {
    let source = file_io::read(path, MAX_MB)?;
    let file: SuiteFile = formats::toml::parse(&source, path)?;
    let line_starts: Vec<usize> = source.match_indices('\n').map(|(at, _)| at).collect();
    let origin = |at: usize| {
        format!(
            "{}:{}",
            path.display(),
            line_starts.partition_point(|&end| end < at) + 1
        )
    };
    let folder = std::path::absolute(path)?
        .with_file_name("")
        .canonicalize()?;
    for (check, number) in file.check.into_iter().zip(1..) {
        let (origin, mut spec) = (origin(check.span().start), check.into_inner());
        if spec.name.is_empty() {
            spec.name = format!("check-{number}");
        }
        if let Some(Value::String(schema)) = &spec.json_schema {
            suite.note_source(&folder.join(schema));
            spec.json_schema = Some(schema_from(schema, &folder).with_context(|| origin.clone())?);
        }
        suite.checks.push(Check::new(spec, origin)?);
    }
    if let Some(cases) = file.cases {
        let origin = origin(cases.span().start);
        let names = match cases.into_inner() {
            Value::Array(names) => names,
            name => vec![name],
        };
        for name in names {
            let Value::String(name) = name else {
                bail!("{origin}: `cases` names a file; write inline cases as [[case]] tables")
            };
            ensure!(
                folder.join(&name).exists(),
                "{origin}: there is no `{name}` in {}; create it or correct the name",
                folder.display()
            );
            suite.import(&folder.join(name))?;
        }
    }
    for case in file.case {
        let origin = origin(case.span().start);
        suite
            .cases
            .push(Case::from_fields(case.into_inner(), origin)?);
    }
    Ok(())
}

/// A schema written out as JSON, or the name of a file that holds one.
fn schema_from(text: &str, folder: &Path) -> Result<Value> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text)
            .map_err(|error| anyhow!("`json_schema` is not valid JSON: {error}"));
    }
    formats::json::read(
        &links::inside(folder, text)
            .with_context(|| format!("there is no schema file `{text}` beside the suite"))?,
        16,
    )
}

pub fn read_json_lines(path: &Path, suite: &mut Suite) -> Result<()> {
    for (line, fields) in
        formats::json::lines::<Map<String, Value>>(&file_io::read(path, MAX_MB)?, path)?
    {
        suite.cases.push(Case::from_fields(
            fields,
            format!("{}:{line}", path.display()),
        )?);
    }
    Ok(())
}

pub fn read_table(path: &Path, suite: &mut Suite) -> Result<()> {
    let table = Table::read(path, &["input", "__expected", "__expected1"])?;
    if table
        .header
        .iter()
        .any(|name| name.starts_with("__expected"))
    {
        return promptfoo::add_table(table, path, suite);
    }
    for (line, cells) in table.rows {
        let fields = table
            .header
            .iter()
            .cloned()
            .zip(cells.into_iter().map(Value::String));
        suite.cases.push(Case::from_fields(
            fields.filter(|(name, _)| !name.is_empty()),
            format!("{}:{line}", path.display()),
        )?);
    }
    Ok(())
}
