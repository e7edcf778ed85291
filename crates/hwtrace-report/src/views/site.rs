//! An instruction in its binary, wherever processes have loaded that.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use hwtrace::{Address, FileId, Location, Recording};

use crate::Cell;
use crate::table::{Fields, TextColumn};

/// The keys of [`Site::cells`].
pub(super) const KEYS: [&str; 7] =
    ["dso", "symbol", "offset", "link_address", "ip", "file", "line"];

/// Sites are equal if they are the same instruction, and sort by file and address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    file: Option<FileId>,
    /// The link address, or else the offset in the file, or else the address at which it ran.
    address: u64,
    /// One of the places where it ran.
    ip: Any<Address>,
}

impl Site {
    pub(super) fn new(recording: &Recording<'_>, ip: Address) -> Self {
        Self::located(recording, ip, recording.locate(ip))
    }

    pub(super) fn located(
        recording: &Recording<'_>,
        ip: Address,
        location: Option<Location<'_>>,
    ) -> Self {
        let link_address = location.and_then(|location| location.link_address());
        let address =
            link_address.map(|it| it.0).or_else(|| recording.dso_offset(ip)).unwrap_or(ip.value());
        Self { file: location.map(|location| location.file().id()), address, ip: Any(ip) }
    }

    pub(super) fn cells(self, recording: &Recording<'_>) -> [Cell; 7] {
        let location = recording.locate(self.ip.0);
        let link_address = location.and_then(|location| location.link_address());
        let is_bare = link_address.is_none() && recording.dso_offset(self.ip.0).is_none();
        let frame = location.and_then(|location| location.source());
        [
            location.map(|location| location.file().name()).into(),
            location.and_then(|location| Some(location.symbol()?.name())).into(),
            location.and_then(|location| location.offset()).into(),
            link_address.map(|address| Cell::Address(address.0)).into(),
            is_bare.then_some(Cell::Address(self.address)).into(),
            frame.as_ref().and_then(|frame| frame.file()).into(),
            frame.as_ref().and_then(|frame| frame.line()).into(),
        ]
    }

    /// The cell of the key `dso_offset`.
    pub(super) fn dso_offset(self, recording: &Recording<'_>) -> Cell {
        let is_unnamed = recording.symbol(self.ip.0).is_none();
        recording.dso_offset(self.ip.0).filter(|_| is_unnamed).map(Cell::Address).into()
    }

    pub(super) fn text(title: &'static str) -> [TextColumn; 3] {
        let dso = TextColumn::Key("dso").spare();
        [TextColumn::Phrase(title, instruction), TextColumn::Phrase("line", source_line), dso]
    }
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

/// One of several values that would do as well, which takes no part in comparisons.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Any<T>(pub(super) T);

impl<T> PartialEq for Any<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Any<T> {}

impl<T> Hash for Any<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> Ord for Any<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> PartialOrd for Any<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
