use std::io::{self, Write};

use hwtrace_analysis::{Entry, Profile};

use crate::buffer::Buffer;
use crate::table::TextColumn;
use crate::{Cell, Format, GapTally, Note, Remarks, Table};

/// How many rows are named and written at a time.
const BATCH_ROWS: usize = 1024;

/// A cell for each key, and the figures that only text shows.
pub(super) type Row = (Vec<Cell>, Vec<Option<f64>>);

/// A view's rows in order. Each is named only when it is reached, so those past the top cost little.
pub(super) struct Ranking<'r> {
    /// The table without its rows.
    table: Table,
    rows: Box<dyn ExactSizeIterator<Item = io::Result<Row>> + 'r>,
    gaps: GapTally,
}

impl<'r> Ranking<'r> {
    /// Each row has one cell for each key.
    pub(super) fn new(
        keys: &[&'static str],
        rows: impl ExactSizeIterator<Item = Vec<Cell>> + 'r,
        gaps: GapTally,
    ) -> Self {
        Self::of_rows(keys, rows.map(|cells| Ok((cells, Vec::new()))), gaps)
    }

    pub(super) fn of_rows(
        keys: &[&'static str],
        rows: impl ExactSizeIterator<Item = io::Result<Row>> + 'r,
        gaps: GapTally,
    ) -> Self {
        Self { table: Table::new(keys, Vec::new()), rows: Box::new(rows), gaps }
    }

    pub(super) fn of_profile<K: 'r, M: 'r>(
        keys: &[&'static str],
        mut profile: Profile<'r, K, M>,
        row: impl Fn(Entry<K, M>) -> Row + 'r,
    ) -> Self {
        let (gaps, left_out) = (profile.gaps().clone(), profile.left_out());
        let rows =
            (0..profile.len()).map(move |_| checked(profile.next(), profile.check()).map(&row));
        Self::of_rows(keys, rows, gaps).with_left_out(left_out)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.len() + self.table.left_out == 0
    }

    /// Says how many rows there were after these.
    pub(super) fn with_left_out(mut self, rows: usize) -> Self {
        self.table.left_out = rows;
        self
    }

    /// Sets what people see, which is otherwise every key.
    pub(super) fn with_text(self, text: Vec<TextColumn>) -> Self {
        Self { table: self.table.with_text(text), ..self }
    }

    /// Adds something to tell the user, such as the kind of recording that the view needs.
    pub(super) fn with_note(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.table.notes.extend(notes);
        self
    }

    /// If rows could not be read, it has those before them, and says so.
    pub(super) fn into_table(mut self, top: usize, width: Option<usize>) -> (Table, GapTally) {
        let error = self.fill(top, width).err();
        self.table.notes.extend(error.map(Note::new));
        (self.table, self.gaps)
    }

    fn fill(&mut self, top: usize, width: Option<usize>) -> io::Result<()> {
        self.table.left_out += self.rows.len().saturating_sub(top);
        self.table.width = width;
        for row in self.rows.by_ref().take(top) {
            let (cells, figures) = row?;
            self.table.rows.push(cells);
            self.table.figures.push(figures);
        }
        Ok(())
    }

    pub(super) fn write(
        mut self,
        top: usize,
        width: Option<usize>,
        format: Format,
        mut out: impl Write,
    ) -> io::Result<Remarks> {
        if format == Format::Text {
            self.fill(top, width)?;
            let Self { table, gaps, .. } = self;
            return table.write(format, out).map(|()| Remarks { gaps, notes: table.notes });
        }
        let Self { mut table, rows, gaps } = self;
        let (mut rows, mut buffer) = (rows.take(top), Buffer::default());
        table.write(format, &mut out)?;
        while rows.len() > 0 {
            let batch = rows.by_ref().take(BATCH_ROWS).map(|row| Ok(row?.0));
            table.rows = batch.collect::<io::Result<_>>()?;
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

/// A row that a view has promised, unless it has failed to read its temporary file.
pub(super) fn checked<T>(row: Option<T>, check: io::Result<()>) -> io::Result<T> {
    check?;
    row.ok_or_else(|| io::Error::other("a row is missing"))
}
