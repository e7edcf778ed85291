mod cell;
mod column;
mod text;
mod write;

pub use cell::Cell;
pub(crate) use column::{Fields, Figure, TextColumn, shortened};

use crate::Note;

/// Rows of named values, best first.
#[derive(Clone, Debug)]
pub struct Table {
    keys: Vec<&'static str>,
    pub(crate) rows: Vec<Vec<Cell>>,
    /// For each row, what only text shows.
    pub(crate) figures: Vec<Vec<Option<f64>>>,
    /// What people see, which leaves out some keys and adds shares and means.
    text: Vec<TextColumn>,
    pub(crate) left_out: usize,
    pub(crate) width: Option<usize>,
    pub(crate) notes: Vec<Note>,
    /// What the text form has for an unknown value.
    pub(crate) unknown: &'static str,
}

impl Table {
    /// A table of your own. Keys are written as they are, and short rows end in unknown cells.
    pub fn new(keys: &[&'static str], mut rows: Vec<Vec<Cell>>) -> Self {
        for row in &mut rows {
            row.resize(keys.len(), Cell::Unknown);
        }
        let text = keys.iter().copied().map(TextColumn::Key).collect();
        Self {
            keys: keys.to_vec(),
            rows,
            figures: Vec::new(),
            text,
            left_out: 0,
            width: None,
            notes: Vec::new(),
            unknown: "-",
        }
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
        Fields(&self.keys, self.rows.get(row)?).get(key)
    }

    /// What was left out and why, such as the kind of recording that a view needs.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Keeps the first rows. The text form then says how many more there were.
    pub fn truncate(&mut self, rows: usize) {
        self.left_out += self.rows.len().saturating_sub(rows);
        self.rows.truncate(rows);
    }

    pub(crate) fn fields(&self, row: usize) -> Fields<'_> {
        Fields(&self.keys, &self.rows[row])
    }
}
