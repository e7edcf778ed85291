//! The columns that name an instruction.

use hwtrace::Recording;
use hwtrace_analysis::Site;

use crate::Cell;
use crate::table::{Fields, TextColumn};

/// The keys of [`cells`].
pub(super) const KEYS: [&str; 7] =
    ["dso", "symbol", "offset", "link_address", "ip", "file", "line"];

pub(super) fn cells(site: Site, recording: &Recording<'_>) -> [Cell; 7] {
    let location = recording.locate(site.ip());
    let link_address = location.and_then(|location| location.link_address());
    let is_bare = link_address.is_none() && recording.dso_offset(site.ip()).is_none();
    let frame = location.and_then(|location| location.source());
    [
        location.map(|location| location.file().name()).into(),
        location.and_then(|location| Some(location.symbol()?.name())).into(),
        location.and_then(|location| location.offset()).into(),
        link_address.map(|address| Cell::Address(address.0)).into(),
        is_bare.then_some(Cell::Address(site.ip().value())).into(),
        frame.as_ref().and_then(|frame| frame.file()).into(),
        frame.as_ref().and_then(|frame| frame.line()).into(),
    ]
}

/// The cell of the key `dso_offset`.
pub(super) fn dso_offset(site: Site, recording: &Recording<'_>) -> Cell {
    let is_unnamed = recording.symbol(site.ip()).is_none();
    recording.dso_offset(site.ip()).filter(|_| is_unnamed).map(Cell::Address).into()
}

pub(super) fn text(title: &'static str) -> [TextColumn; 3] {
    let dso = TextColumn::Key("dso").low_priority();
    [TextColumn::Computed(title, instruction), TextColumn::Computed("line", source_line), dso]
}

/// Such as `parse+0x14` or `[libz.so]+0x2f0`, or else an address.
pub(super) fn instruction(row: Fields<'_>) -> Option<String> {
    let address = || Some(format!("{:#x}", row.number("link_address").or(row.number("ip"))?));
    place(row, "").or_else(address)
}

/// A symbol or a binary with an offset, from the keys that have this prefix.
pub(super) fn place(row: Fields<'_>, prefix: &str) -> Option<String> {
    let key = |key| format!("{prefix}{key}");
    if let Some(symbol) = row.text(&key("symbol")) {
        return Some(format!("{symbol}+{:#x}", row.number(&key("offset"))?));
    }
    let binary = file_name(row.text(&key("dso"))?).trim_matches(['[', ']']);
    Some(format!("[{binary}]+{:#x}", row.number(&key("dso_offset"))?))
}

/// Such as `app.c:12`.
pub(super) fn source_line(row: Fields<'_>) -> Option<String> {
    Some(format!("{}:{}", file_name(row.text("file")?), row.number("line")?))
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}
