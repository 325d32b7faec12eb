//! A report's content, written once and shown in a terminal, as Markdown or as HTML.

use std::borrow::Cow;

use console::{Alignment, style};
use serde::Serialize;

use crate::text;

const MAX_CELL_WIDTH: usize = 60;

#[derive(Serialize)]
#[serde(rename_all = "lowercase", tag = "kind", content = "content")]
enum Block {
    Title(String),
    Heading(String),
    Text(String),
    List(Vec<String>),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    Diff(String),
    Command(String),
}

#[derive(Default, Serialize)]
pub struct Page(Vec<Block>);

fn line(text: impl AsRef<str>) -> String {
    text::one_line(text.as_ref(), usize::MAX)
}

impl Page {
    pub fn title(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.add(Block::Title(line(text)))
    }

    pub fn heading(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.add(Block::Heading(line(text)))
    }

    pub fn text(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.add(Block::Text(line(text)))
    }

    /// Nothing is added for an empty list, not even its heading.
    pub fn list(
        &mut self,
        heading: &str,
        items: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        let items: Vec<String> = items.into_iter().map(line).collect();
        if items.is_empty() {
            return self;
        }
        self.section(heading, Block::List(items))
    }

    /// Nothing is added for a table without rows.
    pub fn table<const N: usize>(
        &mut self,
        heading: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let mut table = vec![header.map(line).to_vec()];
        for row in rows {
            table.push(row.map(line).to_vec());
        }
        if table.len() == 1 {
            return self;
        }
        self.section(heading, Block::Table(table))
    }

    pub fn diff(&mut self, heading: &str, diff: &str) -> &mut Self {
        if diff.is_empty() {
            return self;
        }
        self.section(heading, Block::Diff(text::printable(diff.trim_end())))
    }

    pub fn command(&mut self, lead: &str, command: &str) -> &mut Self {
        self.text(lead);
        self.add(Block::Command(text::printable(command)))
    }

    pub fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    fn section(&mut self, heading: &str, block: Block) -> &mut Self {
        if !heading.is_empty() {
            self.heading(heading);
        }
        self.add(block)
    }

    fn add(&mut self, block: Block) -> &mut Self {
        self.0.push(block);
        self
    }

    pub fn terminal(&self) -> String {
        let blocks: String = self.0.iter().map(Block::terminal).collect();
        blocks.trim_start_matches('\n').to_owned()
    }

    pub fn markdown(&self) -> String {
        let blocks: Vec<String> = self.0.iter().map(Block::markdown).collect();
        blocks.join("\n")
    }
}

impl Block {
    fn terminal(&self) -> String {
        match self {
            Self::Title(text) | Self::Heading(text) => format!("\n{}\n", style(text).bold()),
            Self::Text(text) => format!("{text}\n"),
            Self::List(items) => items.iter().map(|item| format!("  - {item}\n")).collect(),
            Self::Table(rows) => aligned(rows),
            Self::Diff(diff) => diff.lines().map(coloured_diff_line).collect(),
            Self::Command(command) => format!("  {command}\n"),
        }
    }

    fn markdown(&self) -> String {
        match self {
            Self::Title(text) => format!("## {}\n", escaped(text)),
            Self::Heading(text) => format!("### {}\n", escaped(text)),
            Self::Text(text) => format!("{}\n", escaped(text)),
            Self::List(items) => items
                .iter()
                .map(|item| format!("- {}\n", escaped(item)))
                .collect(),
            Self::Table(rows) => markdown_table(rows),
            Self::Diff(diff) => text::fenced(diff, "diff") + "\n",
            Self::Command(command) => text::fenced(command, "sh") + "\n",
        }
    }
}

fn coloured_diff_line(line: &str) -> String {
    match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    }
}

/// The columns before the last are cut, so that one long cell does not push every row off the
/// screen.
fn aligned(rows: &[Vec<String>]) -> String {
    let last = rows[0].len() - 1;
    let widths: Vec<usize> = (0..last).map(|column| width_of(rows, column)).collect();
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, &width) in row.iter().zip(&widths) {
            line += "  ";
            line += &console::pad_str(&cut(cell), width, Alignment::Left, None);
        }
        line += "  ";
        line += &row[last];
        table += line.trim_end();
        table.push('\n');
    }
    table
}

fn width_of(rows: &[Vec<String>], column: usize) -> usize {
    let cells = rows.iter().map(|row| cut(&row[column]));
    let widths = cells.map(|cell| console::measure_text_width(&cell));
    widths.max().unwrap_or(0)
}

fn cut(cell: &str) -> Cow<'_, str> {
    console::truncate_str(cell, MAX_CELL_WIDTH, "…")
}

fn markdown_table(rows: &[Vec<String>]) -> String {
    let header = &rows[0];
    let mut table = markdown_row(header);
    table += &"|---".repeat(header.len());
    table += "|\n";
    for row in &rows[1..] {
        table += &markdown_row(row);
    }
    table
}

fn markdown_row(cells: &[String]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
    format!("| {} |\n", cells.join(" | "))
}

/// Markdown that shows `text` as it is.
fn escaped(text: &str) -> String {
    let mut markdown = String::new();
    // These would start a list or a rule.
    if ["- ", "+ ", "--", "+-"]
        .iter()
        .any(|start| text.starts_with(start))
    {
        markdown.push('\\');
    }
    for c in text.chars() {
        match c {
            '<' => markdown += "&lt;",
            '&' => markdown += "&amp;",
            // A word joiner keeps a pull request comment from calling anyone.
            '@' => markdown += "@\u{2060}",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '>' => {
                markdown.extend(['\\', c])
            }
            _ => markdown.push(c),
        }
    }
    markdown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_cell_is_cut_unless_it_is_the_last() {
        let long = "x".repeat(70);
        let mut page = Page::default();
        page.table("", ["a", "b"], [[long.clone(), long.clone()]]);
        let wanted = format!("  {:60}  b\n  {}…  {long}\n", "a", &long[..59]);
        assert_eq!(page.terminal(), wanted);
    }

    #[test]
    fn markdown_shows_text_as_text() {
        assert_eq!(escaped("- <b> *@me*"), "\\- &lt;b\\> \\*@\u{2060}me\\*");
        assert_eq!(escaped("-5.0 points"), "-5.0 points");
    }

    #[test]
    fn an_empty_section_has_no_heading() {
        let mut page = Page::default();
        page.list("List", [""; 0]);
        page.table("Table", ["a"], []);
        page.diff("Diff", "");
        assert_eq!(page.markdown(), "");
    }
}
