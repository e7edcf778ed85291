mod cell;
mod text;

use std::io::{self, Write};

use crate::Format;
use crate::buffer::Buffer;
pub use cell::Cell;
pub(crate) use text::{Fields, TextColumn, shortened};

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
    #[doc(hidden)]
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

    pub(crate) fn write_jsonl(&self, kind: Option<&str>, out: &mut Buffer) {
        let kind = Cell::from(kind);
        for row in &self.rows {
            let fields = self.keys.iter().copied().zip(row);
            cell::write_json_object(std::iter::once(("kind", &kind)).chain(fields), out);
            out.str("\n");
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
