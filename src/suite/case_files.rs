//! Files of cases, in any format but our own TOML.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::case::Case;
use super::contents::{MAX_FILE_MB, Suite};
use super::table::Table;
use super::{plugin_eval, promptfoo, skill_creator};
use crate::file_io;
use crate::formats;

/// Adds the cases in `path` to the suite.
pub fn read(path: &Path, suite: &mut Suite) -> Result<()> {
    suite.note_source(path);
    if path.is_dir() {
        return plugin_eval::read(path, suite);
    }
    match extension_of(path).as_str() {
        "json" if is_promptfoo_config(path) => promptfoo::read_config(path, suite),
        "json" => skill_creator::read(path, suite),
        "yaml" | "yml" => promptfoo::read_config(path, suite),
        "jsonl" | "ndjson" => read_json_lines(path, suite),
        "csv" | "tsv" | "txt" => read_table(path, suite),
        _ => bail!(
            "{}: cases come from a .csv, .tsv, .jsonl, .json or .yaml file",
            path.display()
        ),
    }
}

fn is_promptfoo_config(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with("promptfoo")
}

/// In lower case.
pub fn extension_of(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

fn read_json_lines(path: &Path, suite: &mut Suite) -> Result<()> {
    let source = file_io::read(path, MAX_FILE_MB)?;
    for (line, fields) in formats::json::lines::<Map<String, Value>>(&source, path)? {
        let origin = format!("{}:{line}", path.display());
        suite.cases.push(Case::from_fields(fields, origin)?);
    }
    Ok(())
}

fn read_table(path: &Path, suite: &mut Suite) -> Result<()> {
    let table = Table::read(path, &["input", "__expected", "__expected1"])?;
    if promptfoo::is_its_table(&table) {
        return promptfoo::add_table(&table, path, suite);
    }
    for row in &table.rows {
        let fields = table
            .named_cells(row)
            .map(|(name, cell)| (name.to_owned(), Value::from(cell)));
        let origin = format!("{}:{}", path.display(), row.line);
        suite.cases.push(Case::from_fields(fields, origin)?);
    }
    Ok(())
}
