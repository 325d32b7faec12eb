//! CSV and TSV files, as people and spreadsheets save them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use regex::Regex;

use crate::file_io;
use crate::text;

/// How many lines of title may stand above the header.
const MAX_TITLE_LINES: usize = 20;
/// Splits nothing: in a file of one column, a comma is part of the text.
const NO_DELIMITER: u8 = 0x1f;

pub struct Table {
    /// Lower-case column names.
    pub header: Vec<String>,
    /// Each row's line number and cells, one for each column.
    pub rows: Vec<(usize, Vec<String>)>,
}

impl Table {
    /// The header is the first line that has one of the `known` columns, and it settles the delimiter.
    pub fn read(path: &Path, known: &[&str]) -> Result<Self> {
        let source = file_io::read(path, super::MAX_MB)?;
        let (header, delimiter, start) = find_header(&source, known).with_context(|| {
            format!(
                "{}:1: no column is named `{}`; the first row must name the columns",
                path.display(),
                known[0]
            )
        })?;
        if let Some(name) = header
            .iter()
            .enumerate()
            .find(|(at, name)| !name.is_empty() && header[..*at].contains(name))
        {
            bail!(
                "{}:{}: two columns are named `{}`; rename one",
                path.display(),
                text::line_at(&source, start) - 1,
                name.1
            );
        }
        let mut table = Self {
            header,
            rows: Vec::new(),
        };
        table
            .read_rows(&source[start..], text::line_at(&source, start), delimiter)
            .map_err(|error| anyhow::anyhow!("{}:{error}", path.display()))?;
        Ok(table)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|column| column == name)
    }

    fn read_rows(&mut self, mut rest: &str, mut line: usize, delimiter: u8) -> Result<()> {
        let cell =
            format!(r#"(?:"(?:[^"]|"")*" *|[^"\n\x{delimiter:02x}][^\n\x{delimiter:02x}]*|)"#);
        let well_quoted = Regex::new(&format!(r"\A{cell}(?:\x{delimiter:02x}{cell})*(?:\n|\z)"))?;
        let named = self
            .header
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(0, |last| last + 1);
        let is_cut_quotation = |cell: &String| {
            named > 1 && cell.starts_with('"') && cell.matches('"').count() % 2 == 1
        };
        while !rest.is_empty() {
            let first_line = rest.split_inclusive('\n').next().unwrap_or(rest);
            let quoted = first_line
                .contains('"')
                .then(|| well_quoted.find(rest))
                .flatten();
            // A cell that only begins with a quote, as in `"Hi" she said`, is text and not the start of a quotation.
            let record = quoted.map_or(first_line, |found| found.as_str());
            let mut cells = match quoted {
                Some(_) => split_quoted(record, delimiter)?,
                None => record
                    .trim_end_matches('\n')
                    .split(char::from(delimiter))
                    .map(str::to_owned)
                    .collect(),
            };
            let used = cells
                .iter()
                .rposition(|cell| !cell.trim().is_empty())
                .map_or(0, |last| last + 1);
            let is_stray = quoted.is_none() && first_line.contains('"');
            ensure!(
                !is_stray
                    || cells.len() == self.header.len() && !cells.iter().any(is_cut_quotation),
                "{line}: a quote here is never closed; put the whole cell in quotes and double the quotes inside it"
            );
            ensure!(
                used <= named,
                "{line}: this row has {used} cells but the header has {}; put quotes around any cell that holds `{}`",
                named,
                char::from(delimiter).escape_default()
            );
            cells.resize(self.header.len(), String::new());
            let repeats_header = cells
                .iter()
                .zip(&self.header)
                .all(|(cell, name)| cell.trim().to_lowercase() == *name);
            if used > 0 && !repeats_header {
                self.rows.push((line, cells));
            }
            line += record.matches('\n').count();
            rest = &rest[record.len()..];
        }
        Ok(())
    }
}

/// The header's names, its delimiter, and the byte after it.
fn find_header(source: &str, known: &[&str]) -> Option<(Vec<String>, u8, usize)> {
    let mut end = 0;
    for line in source.split_inclusive('\n').take(MAX_TITLE_LINES) {
        end += line.len();
        for delimiter in [NO_DELIMITER, b',', b';', b'\t', b'|'] {
            let names: Vec<String> = split_quoted(line, delimiter)
                .ok()?
                .iter()
                .map(|name| name.trim().to_lowercase())
                .collect();
            if names.iter().any(|name| known.contains(&name.as_str())) {
                return Some((names, delimiter, end));
            }
        }
    }
    None
}

fn split_quoted(record: &str, delimiter: u8) -> Result<Vec<String>> {
    let mut cells = StringRecord::new();
    ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .from_reader(record.as_bytes())
        .read_record(&mut cells)?;
    Ok(cells.iter().map(str::to_owned).collect())
}
