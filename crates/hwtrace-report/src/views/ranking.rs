use std::io::{self, Write};

use crate::buffer::Buffer;
use crate::table::TextColumn;
use crate::{Cell, Format, GapTally, Remarks, Table};

/// How many rows are named and written at a time.
const BATCH_ROWS: usize = 1024;

/// A view's rows in order. Each is named only when it is reached, so those past the top cost little.
pub(super) struct Ranking<'r> {
    /// The table without its rows.
    table: Table,
    rows: Box<dyn ExactSizeIterator<Item = Vec<Cell>> + 'r>,
    gaps: GapTally,
}

impl<'r> Ranking<'r> {
    /// Each row has one cell for each key.
    pub(super) fn new(
        keys: &[&'static str],
        rows: impl ExactSizeIterator<Item = Vec<Cell>> + 'r,
        gaps: GapTally,
    ) -> Self {
        Self { table: Table::new(keys, Vec::new()), rows: Box::new(rows), gaps }
    }

    /// Sets what people see, which is otherwise every key.
    pub(super) fn with_text(self, text: Vec<TextColumn>) -> Self {
        Self { table: self.table.with_text(text), ..self }
    }

    /// Adds something to tell the user, such as the recording option that the view needs.
    pub(super) fn with_note(mut self, notes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.table.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    pub(super) fn into_table(self, top: usize, width: Option<usize>) -> (Table, GapTally) {
        let Self { mut table, rows, gaps } = self;
        (table.left_out, table.width) = (rows.len().saturating_sub(top), width);
        table.rows = rows.take(top).collect();
        (table, gaps)
    }

    pub(super) fn write(
        self,
        top: usize,
        width: Option<usize>,
        format: Format,
        mut out: impl Write,
    ) -> io::Result<Remarks> {
        if format == Format::Text {
            let (table, gaps) = self.into_table(top, width);
            return table.write(format, out).map(|()| Remarks { gaps, notes: table.notes });
        }
        let Self { mut table, rows, gaps } = self;
        let (mut rows, mut buffer) = (rows.take(top), Buffer::default());
        table.write(format, &mut out)?;
        while rows.len() > 0 {
            table.rows = rows.by_ref().take(BATCH_ROWS).collect();
            match format {
                Format::Csv => table.write_csv_rows(&mut buffer),
                _ => table.write_jsonl(None, &mut buffer),
            }
            out.write_all(&buffer)?;
            buffer.truncate(0);
        }
        out.flush().map(|()| Remarks { gaps, notes: table.notes })
    }
}
