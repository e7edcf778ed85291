use std::io::{self, Write};

use crate::buffer::Buffer;
use crate::{Format, Printable};

/// The most that text pads a column to, so that one long name does not push all rows apart.
const MAX_PADDING: usize = 48;

/// One value of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cell {
    /// Nothing is known.
    Unknown,
    /// A count or an id.
    Number(u64),
    /// A name.
    Text(String),
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

impl Cell {
    pub(crate) fn to_text(&self) -> String {
        match self {
            Self::Unknown => "-".to_owned(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => Printable(text).to_string(),
        }
    }

    pub(crate) fn write_csv(&self, out: &mut Buffer) {
        match self {
            Self::Unknown => {}
            Self::Number(number) => _ = out.decimal(*number),
            Self::Text(text) => out.csv_field(text),
        }
    }
}

/// A column of a table's text form.
#[derive(Clone, Debug)]
pub(crate) enum TextColumn {
    Key(&'static str),
    /// A value that programs can work out for themselves, such as a share.
    Derived {
        title: &'static str,
        values: Vec<Option<f64>>,
        decimals: usize,
        unit: &'static str,
    },
}

/// Rows of named values, best first.
#[derive(Clone, Debug)]
pub struct Table {
    keys: Vec<&'static str>,
    pub(crate) rows: Vec<Vec<Cell>>,
    /// What people see, which leaves out some keys and adds shares and means.
    text: Vec<TextColumn>,
    pub(crate) left_out: usize,
    pub(crate) width: Option<usize>,
    pub(crate) notes: Vec<String>,
}

impl Table {
    /// A table of your own. Keys are written as they are, and short rows end in unknown cells.
    pub fn new(keys: &[&'static str], mut rows: Vec<Vec<Cell>>) -> Self {
        rows.iter_mut().for_each(|row| row.resize(keys.len(), Cell::Unknown));
        let text = keys.iter().copied().map(TextColumn::Key).collect();
        Self { keys: keys.to_vec(), rows, text, left_out: 0, width: None, notes: Vec::new() }
    }

    pub(crate) fn with_text(self, text: Vec<TextColumn>) -> Self {
        Self { text, ..self }
    }

    /// The names of the columns.
    pub fn keys(&self) -> &[&'static str] {
        &self.keys
    }

    /// The rows, each with one cell for each key.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Cell]> {
        self.rows.iter().map(Vec::as_slice)
    }

    /// One cell.
    pub fn get(&self, row: usize, key: &str) -> Option<&Cell> {
        self.rows.get(row)?.get(self.keys.iter().position(|&known| known == key)?)
    }

    /// What was left out and why, such as the recording option that a view needs.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Keeps the first rows. The text form then says how many more there were.
    pub fn truncate(&mut self, rows: usize) {
        self.left_out += self.rows.len().saturating_sub(rows);
        self.rows.truncate(rows);
    }

    /// Writes the table.
    pub fn write(&self, format: Format, mut out: impl Write) -> io::Result<()> {
        let mut buffer = Buffer::default();
        match format {
            Format::Text => self.write_text("", &mut buffer),
            Format::Jsonl => self.write_jsonl(None, &mut buffer),
            Format::Csv => self.write_csv_rows(buffer.str(&self.keys.join(",")).str("\n")),
        }
        out.write_all(&buffer)?;
        out.flush()
    }

    pub(crate) fn write_text(&self, indent: &str, out: &mut Buffer) {
        if self.rows.is_empty() && self.left_out == 0 {
            out.str(indent).str("(no rows)\n");
            return;
        }
        let columns: Vec<_> = self.text.iter().filter_map(|column| self.padded(column)).collect();
        for line in 0..columns.first().map_or(0, Vec::len) {
            let cells: Vec<_> = columns.iter().map(|column| column[line].as_str()).collect();
            out.str(indent).str(cells.join("  ").trim_end()).str("\n");
        }
        if self.left_out > 0 {
            out.format(format_args!("{indent}... and {} more\n", self.left_out));
        }
    }

    /// A column's title and cells, all of one width. `None` if none of its values is known.
    fn padded(&self, column: &TextColumn) -> Option<Vec<String>> {
        let (title, cells, is_numeric): (_, Vec<Cell>, _) = match *column {
            TextColumn::Key(key) => {
                let cells = || (0..self.rows.len()).filter_map(|row| self.get(row, key));
                (
                    key,
                    cells().cloned().collect(),
                    cells().any(|cell| matches!(cell, Cell::Number(_))),
                )
            }
            TextColumn::Derived { title, ref values, decimals, unit } => {
                let cell = |value: &Option<f64>| {
                    value.map(|value| format!("{value:.decimals$}{unit}")).into()
                };
                (title, values.iter().take(self.rows.len()).map(cell).collect(), true)
            }
        };
        cells.iter().find(|&cell| *cell != Cell::Unknown)?;
        let lines: Vec<_> =
            std::iter::once(title.to_owned()).chain(cells.iter().map(Cell::to_text)).collect();
        let width = lines.iter().map(|line| line.chars().count()).max()?.min(MAX_PADDING);
        let pad =
            |line| if is_numeric { format!("{line:>width$}") } else { format!("{line:width$}") };
        Some(lines.iter().map(pad).collect())
    }

    pub(crate) fn write_jsonl(&self, kind: Option<&str>, out: &mut Buffer) {
        let kind = Cell::from(kind);
        for row in &self.rows {
            let fields = std::iter::once((&"kind", &kind)).chain(self.keys.iter().zip(row));
            out.str("{");
            for (index, (key, cell)) in
                fields.filter(|(_, cell)| **cell != Cell::Unknown).enumerate()
            {
                out.str(if index == 0 { "\"" } else { ",\"" }).str(key).str("\":");
                match cell {
                    Cell::Text(text) => out.json_string(text),
                    number => number.write_csv(out),
                }
            }
            out.str("}\n");
        }
    }

    pub(crate) fn write_csv_rows(&self, out: &mut Buffer) {
        for row in &self.rows {
            for (index, cell) in row.iter().enumerate() {
                cell.write_csv(out.str(if index == 0 { "" } else { "," }));
            }
            out.str("\n");
        }
    }
}
