//! The maps that JIT compilers write: lines of `START SIZE NAME`.

use crate::{
    bytes::Bytes,
    table::{Entry, Name, Overlap, Table},
    text::{self, Line, hex_number},
};

/// A compiler reuses memory, so later lines win. It may die in mid-line, so bad ones are skipped.
pub(crate) fn table(text: &Bytes) -> Table {
    Table::new(vec![text.clone()], text::lines(text).filter_map(entry).collect(), Overlap::Latest)
}

fn entry(mut line: Line<'_>) -> Option<Entry> {
    let (address, size) = (hex_number(line.word())?, hex_number(line.word())?);
    let name = line.rest_range();
    (!name.is_empty()).then(|| Entry::sized(address, size, Name::plain(name)))
}
