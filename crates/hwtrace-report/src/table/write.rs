use std::io::{self, Write};

use super::Table;
use super::cell::{self, Cell};
use crate::Format;
use crate::buffer::Buffer;

impl Table {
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
