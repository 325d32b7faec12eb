//! A report's content, written once and shown in a terminal, as Markdown or as HTML.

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
        self.section(heading, (!items.is_empty()).then_some(Block::List(items)))
    }

    pub fn table<const N: usize>(
        &mut self,
        heading: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let rows: Vec<Vec<String>> = [header.map(line).into()]
            .into_iter()
            .chain(rows.into_iter().map(|row| row.map(line).into()))
            .collect();
        self.section(heading, (rows.len() > 1).then_some(Block::Table(rows)))
    }

    pub fn diff(&mut self, heading: &str, diff: &str) -> &mut Self {
        self.section(
            heading,
            (!diff.is_empty()).then(|| Block::Diff(text::printable(diff.trim_end()))),
        )
    }

    pub fn command(&mut self, lead: &str, command: &str) -> &mut Self {
        self.text(lead)
            .add(Block::Command(text::printable(command)))
    }

    pub fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    fn section(&mut self, heading: &str, block: Option<Block>) -> &mut Self {
        if block.is_some() && !heading.is_empty() {
            self.heading(heading);
        }
        self.0.extend(block);
        self
    }

    fn add(&mut self, block: Block) -> &mut Self {
        self.0.push(block);
        self
    }

    pub fn terminal(&self) -> String {
        let coloured = |line: &str| match line.as_bytes().first() {
            Some(b'+') => console::style(line).green().to_string(),
            Some(b'-') => console::style(line).red().to_string(),
            _ => line.to_owned(),
        };
        let block = |block: &Block| match block {
            Block::Title(text) | Block::Heading(text) => {
                format!("\n{}\n", console::style(text).bold())
            }
            Block::Text(text) => format!("{text}\n"),
            Block::List(items) => items.iter().map(|item| format!("  - {item}\n")).collect(),
            Block::Table(rows) => aligned(rows),
            Block::Diff(diff) => diff.lines().map(|line| coloured(line) + "\n").collect(),
            Block::Command(command) => format!("  {command}\n"),
        };
        self.0
            .iter()
            .map(block)
            .collect::<String>()
            .trim_start_matches('\n')
            .to_owned()
    }

    pub fn markdown(&self) -> String {
        let row = |cells: &Vec<String>| {
            format!(
                "| {} |\n",
                cells
                    .iter()
                    .map(|cell| escaped(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        let block = |block: &Block| match block {
            Block::Title(text) => format!("## {}\n", escaped(text)),
            Block::Heading(text) => format!("### {}\n", escaped(text)),
            Block::Text(text) => format!("{}\n", escaped(text)),
            Block::List(items) => items
                .iter()
                .map(|item| format!("- {}\n", escaped(item)))
                .collect(),
            Block::Table(rows) => format!(
                "{}{}|\n{}",
                row(&rows[0]),
                "|---".repeat(rows[0].len()),
                rows[1..].iter().map(row).collect::<String>()
            ),
            Block::Diff(diff) => text::fenced(diff, "diff") + "\n",
            Block::Command(command) => text::fenced(command, "sh") + "\n",
        };
        self.0.iter().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn aligned(rows: &[Vec<String>]) -> String {
    // The columns before the last are cut, so that one long cell does not push every row off the screen.
    let cut = |cell| console::truncate_str(cell, MAX_CELL_WIDTH, "…");
    let width = |column: usize| {
        rows.iter()
            .map(|row| console::measure_text_width(&cut(&row[column])))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows[0].len() - 1).map(width).chain([0]).collect();
    let padded = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| {
                format!(
                    "  {}",
                    console::pad_str(
                        cell,
                        width,
                        console::Alignment::Left,
                        (width > 0 && console::measure_text_width(cell) > width).then_some("…")
                    )
                )
            })
            .collect::<String>()
    };
    rows.iter()
        .map(|row| padded(row).trim_end().to_owned() + "\n")
        .collect()
}

/// The word joiner after `@` keeps a pull request comment from calling anyone.
fn escaped(text: &str) -> String {
    let character = |(at, c): (usize, char)| match c {
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        '@' => "@\u{2060}".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '>' => format!("\\{c}"),
        '-' | '+' if at == 0 && text[1..].starts_with([' ', '-']) => format!("\\{c}"),
        c => c.to_string(),
    };
    text.char_indices().map(character).collect()
}
