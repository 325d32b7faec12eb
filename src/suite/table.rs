//! CSV and TSV files, as people and spreadsheets save them.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::contents::MAX_FILE_MB;
use crate::file_io;

/// How many lines of title may stand above the header.
const MAX_TITLE_LINES: usize = 20;
/// Splits nothing: in a file of one column, a comma is part of the text.
const NO_DELIMITER: u8 = 0x1f;
const DELIMITERS: [u8; 5] = [NO_DELIMITER, b',', b';', b'\t', b'|'];

pub struct Table {
    /// Lower-case column names.
    pub header: Vec<String>,
    /// Each has one cell for each column.
    pub rows: Vec<TableRow>,
}

pub struct TableRow {
    /// The line of the file on which it starts.
    pub line: usize,
    pub cells: Vec<String>,
}

/// Where a table starts in its file, and what parts its cells.
struct Layout {
    header_byte: usize,
    header_line: usize,
    delimiter: u8,
}

impl Table {
    /// The header is the first line that has one of the `known` columns. It settles the delimiter.
    pub fn read(path: &Path, known: &[&str]) -> Result<Self> {
        let source = file_io::read(path, MAX_FILE_MB)?;
        Self::parse(&source, known).map_err(|error| anyhow!("{}:{error}", path.display()))
    }

    /// An error starts with the number of its line.
    fn parse(source: &str, known: &[&str]) -> Result<Self> {
        let layout = find_layout(source, known).with_context(|| {
            let wanted = known[0];
            format!("1: no column is named `{wanted}`; the first row must name the columns")
        })?;
        let mut rows = read_rows(source, &layout)?.into_iter();
        let header = rows.next().context("1: there is no header")?;
        let mut table = Self {
            header: column_names(&header)?,
            rows: Vec::new(),
        };
        for row in rows {
            table.add_row(row, layout.delimiter)?;
        }
        Ok(table)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|column| column == name)
    }

    /// Each of the row's cells after the name of its column, but for columns that have no name.
    pub fn named_cells<'a>(
        &'a self,
        row: &'a TableRow,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let names = self.header.iter().map(String::as_str);
        let cells = row.cells.iter().map(String::as_str);
        names.zip(cells).filter(|(name, _)| !name.is_empty())
    }

    fn add_row(&mut self, mut row: TableRow, delimiter: u8) -> Result<()> {
        let used = used_width(&row.cells);
        let named = used_width(&self.header);
        ensure!(
            used <= named,
            "{}: this row has {used} cells but the header has {named}; \
             put quotes around any cell that holds `{}`",
            row.line,
            char::from(delimiter).escape_default()
        );
        row.cells.resize(self.header.len(), String::new());
        // Files that were joined end to end repeat their header.
        let as_names = row.cells.iter().map(|cell| column_name(cell));
        let repeats_header = as_names.eq(self.header.iter().map(String::as_str));
        if used > 0 && !repeats_header {
            self.rows.push(row);
        }
        Ok(())
    }
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
}

fn find_layout(source: &str, known: &[&str]) -> Option<Layout> {
    let mut header_byte = 0;
    for (line, header_line) in source.split_inclusive('\n').zip(1..=MAX_TITLE_LINES) {
        for delimiter in DELIMITERS {
            if names_a_column(line, delimiter, known) {
                return Some(Layout {
                    header_byte,
                    header_line,
                    delimiter,
                });
            }
        }
        header_byte += line.len();
    }
    None
}

fn names_a_column(line: &str, delimiter: u8, known: &[&str]) -> bool {
    let Some(Ok(cells)) = reader(line, delimiter).into_records().next() else {
        return false;
    };
    let mut names = cells.iter().map(column_name);
    names.any(|name| known.contains(&name.as_str()))
}

/// The header and every row below it.
fn read_rows(source: &str, layout: &Layout) -> Result<Vec<TableRow>> {
    let text = &source[layout.header_byte..];
    let delimiter = char::from(layout.delimiter);
    let mut reader = reader(text, layout.delimiter);
    let mut record = StringRecord::new();
    let mut rows = Vec::new();
    let mut start = reader.position().clone();
    while reader.read_record(&mut record)? {
        let end = reader.position().clone();
        let consumed = &text[start.byte() as usize..end.byte() as usize];
        let blank_lines = consumed.bytes().take_while(|&byte| byte == b'\n').count();
        let line = layout.header_line + (start.line() as usize - 1) + blank_lines;
        let written = consumed.trim_matches('\n');
        let cells =
            cells_of(&record, written, delimiter).map_err(|error| anyhow!("{line}: {error}"))?;
        rows.push(TableRow { line, cells });
        start = end;
    }
    Ok(rows)
}

/// `csv` never refuses a record: it drops stray quotes, and lets an open one swallow the rows
/// below. So its reading counts only if it accounts for the record as it was `written`.
fn cells_of(record: &StringRecord, written: &str, delimiter: char) -> Result<Vec<String>> {
    if after_cells(written, record, delimiter) == Some("") {
        return Ok(record.iter().map(str::to_owned).collect());
    }
    let cells: Vec<String> = written.split(delimiter).map(str::to_owned).collect();
    ensure!(
        !cells.iter().any(|cell| has_space_before_quote(cell)),
        "a space stands before a quote, so the quote may or may not be part of the text; \
         remove the space"
    );
    ensure!(
        !written.contains('\n') && !cells.iter().any(|cell| has_open_quote(cell)),
        "a quote here is never closed; put the whole cell in quotes and double the quotes inside it"
    );
    // Where every quote is closed, as in `"Hi" she said`, the quotes are part of the text.
    Ok(cells)
}

/// What is left of `written` after these cells, each of them bare or properly quoted.
fn after_cells<'a>(written: &'a str, cells: &StringRecord, delimiter: char) -> Option<&'a str> {
    let mut rest = written;
    for (column, cell) in cells.iter().enumerate() {
        if column > 0 {
            rest = rest.strip_prefix(delimiter)?;
        }
        if has_space_before_quote(rest) {
            return None;
        }
        let Some(quoted) = rest.strip_prefix('"') else {
            rest = rest.strip_prefix(cell)?;
            continue;
        };
        // Spaces may stand on either side of the closing quote.
        let escaped = cell.trim_end_matches(' ').replace('"', "\"\"");
        let closing = quoted.strip_prefix(&escaped)?.trim_start_matches(' ');
        rest = closing.strip_prefix('"')?.trim_start_matches(' ');
    }
    Some(rest)
}

fn has_space_before_quote(cell: &str) -> bool {
    cell.starts_with(' ') && cell.trim_start_matches(' ').starts_with('"')
}

fn has_open_quote(cell: &str) -> bool {
    cell.starts_with('"') && cell.matches('"').count() % 2 == 1
}

fn column_names(header: &TableRow) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for cell in &header.cells {
        let name = column_name(cell);
        if !name.is_empty() && names.contains(&name) {
            bail!(
                "{}: two columns are named `{name}`; rename one",
                header.line
            );
        }
        names.push(name);
    }
    Ok(names)
}

fn column_name(cell: &str) -> String {
    cell.trim().to_lowercase()
}

/// The number of cells, without the empty ones that a spreadsheet adds at the end.
fn used_width(cells: &[String]) -> usize {
    let last = cells.iter().rposition(|cell| !cell.trim().is_empty());
    last.map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rows(source: &str) -> Vec<Vec<String>> {
        let table = Table::parse(source, &["input"]).unwrap();
        table.rows.into_iter().map(|row| row.cells).collect()
    }

    fn error(source: &str) -> String {
        Table::parse(source, &["input"]).err().unwrap().to_string()
    }

    #[test]
    fn a_row_knows_its_line_past_titles_blank_rows_and_line_breaks() {
        let source = "Title\n\ninput,n\n\n\"a\n\nb\",1\n,\ninput,N\n\n\nc,2";
        let table = Table::parse(source, &["input"]).unwrap();
        let lines: Vec<usize> = table.rows.iter().map(|row| row.line).collect();
        assert_eq!(lines, [5, 12]);
    }

    #[test]
    fn an_open_quote_is_an_error_and_swallows_no_row() {
        for source in [
            "input,n\na,1\n\"b,2\nc,3\n",
            "input,n\na,1\nb,\"2\nc,3\n",
            "input,n\na,1\n\"b,2\nc,3\n\"d, e\",4\n",
            "input,n\na,1\nb,\"2",
            "input,n\na,1\nb,\"2\"\"\n",
            "input\na\n\"b\nc\n",
        ] {
            let error = error(source);
            assert!(error.starts_with("3: a quote here"), "{source:?}: {error}");
        }
    }

    #[test]
    fn a_quote_after_a_space_is_ambiguous() {
        for source in ["input,n\na, \"b\"\n", "input,m,n\na, \"b, c\"\n"] {
            let error = error(source);
            assert!(error.starts_with("2: a space"), "{source:?}: {error}");
        }
    }

    #[test]
    fn quotes_that_do_not_enclose_a_cell_are_text() {
        let source = "input\tn\n\"Hi\" she said\t5\" wide\n\"b\" \t2\n";
        assert_eq!(rows(source), [["\"Hi\" she said", "5\" wide"], ["b ", "2"]]);
    }

    #[test]
    fn with_one_column_a_comma_is_text() {
        assert_eq!(rows("input\nHello, you\n"), [["Hello, you"]]);
    }

    #[test]
    fn a_columns_name_may_wrap() {
        assert_eq!(rows("input,\"good\nanswer\"\na,b\n"), [["a", "b"]]);
    }

    #[test]
    fn a_name_may_head_only_one_column() {
        let error = error("Title\ninput,n,N\n");
        assert_eq!(error, "2: two columns are named `n`; rename one");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_a_csv_writer_saves_is_read_back(
            cells in prop::collection::vec(["[\"\n ]?a[\",;\t\n é]{0,5}", "[\",;\n b]{0,5}"], 0..4),
            delimiter in prop::sample::select(&DELIMITERS[1..]),
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
            writer.write_record(["input", "n"]).unwrap();
            for row in &cells {
                writer.write_record(row).unwrap();
            }
            let source = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            prop_assert_eq!(rows(&source), cells);
        }
    }
}
