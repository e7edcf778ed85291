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
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    file: Option<FileId>,
    /// Where the binary was not found, the address at which it ran stands in for its link address.
    address: u64,
    /// One of the places where it ran.
    ip: Address,
}

impl Site {
    pub(super) fn new(recording: &Recording<'_>, ip: Address) -> Self {
        Self::at(ip, recording.locate(ip))
    }

    pub(super) fn at(ip: Address, location: Option<Location<'_>>) -> Self {
        let link_address = location.and_then(|location| location.link_address());
        let address = link_address.map_or(ip.value(), |address| address.0);
        Self { file: location.map(|location| location.file().id()), address, ip }
    }

    pub(super) fn cells(self, recording: &Recording<'_>) -> [Cell; 7] {
        let location = recording.locate(self.ip);
        let link_address = location.and_then(|location| location.link_address());
        let frame = location.and_then(|location| location.source());
        [
            location.map(|location| location.file().name()).into(),
            location.and_then(|location| Some(location.symbol()?.name())).into(),
            location.and_then(|location| location.offset()).into(),
            link_address.map(|address| Cell::Address(address.0)).into(),
            link_address.is_none().then_some(Cell::Address(self.address)).into(),
            frame.as_ref().and_then(|frame| frame.file()).into(),
            frame.as_ref().and_then(|frame| frame.line()).into(),
        ]
    }

    pub(super) fn text(title: &'static str) -> [TextColumn; 3] {
        let dso = TextColumn::Key("dso").spare();
        [TextColumn::Phrase(title, instruction), TextColumn::Phrase("line", source_line), dso]
    }

    fn identity(&self) -> (Option<FileId>, u64) {
        (self.file, self.address)
    }
}

/// Such as `parse+0x14`, or else an address.
pub(super) fn instruction(row: Fields<'_>) -> Option<String> {
    if let Some(symbol) = row.text("symbol") {
        return Some(format!("{symbol}+{:#x}", row.number("offset")?));
    }
    Some(format!("{:#x}", row.number("link_address").or(row.number("ip"))?))
}

/// Such as `app.c:12`.
pub(super) fn source_line(row: Fields<'_>) -> Option<String> {
    Some(format!("{}:{}", file_name(row.text("file")?), row.number("line")?))
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Site {}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Ord for Site {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Site {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
