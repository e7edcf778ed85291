//! Functions, by their SPE records and samples.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::AddAssign;

use hwtrace::symbols::LinkAddress;
use hwtrace::{Address, FileId, FileKind, Query, Recording, Row};
use rustc_hash::FxHashMap;

use super::profile::{self, Names, Totals};
use super::{Ranking, site};
use crate::Cell;
use crate::table::{Fields, TextColumn};

/// A function or, where there is no symbol, an instruction. They sort by binary and name.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Function<'r> {
    dso: Option<&'r str>,
    symbol: Option<&'r str>,
    /// The symbol's link address, or else the offset in the binary. Generated code moves, and has none.
    address: Option<u64>,
    /// One of the files that were mapped under that name.
    file: Option<FileId>,
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let (counts, gaps) = profile::count(query, Row::ip, |ip| Function::at(recording, ip));
    let counts = join_unnamed(counts, Totals::weight);
    let names = names(recording, counts.iter().map(|&((_, function), _)| function));
    profile::rank(recording, (counts, gaps), names)
}

impl<'r> Function<'r> {
    pub(super) fn at(recording: &'r Recording<'r>, ip: Option<Address>) -> Self {
        let Some(location) = recording.locate(ip) else { return Self::default() };
        let (file, symbol) = (location.file(), location.symbol());
        let address = match symbol {
            _ if matches!(file.kind(), FileKind::Anonymous(_)) => None,
            Some(symbol) => Some(symbol.address().0),
            None => recording.dso_offset(ip),
        };
        Self {
            dso: Some(file.name()),
            symbol: symbol.map(|it| it.name()),
            address,
            file: Some(file.id()),
        }
    }

    fn identity(&self) -> (Option<&'r str>, Option<&'r str>, Option<u64>) {
        (self.dso, self.symbol, self.address)
    }

    /// `link_address`, `file` and `line`.
    fn start(self, recording: &Recording<'_>) -> Option<[Cell; 3]> {
        let binary = recording.binary(recording.timeline().file(self.file?)?).ok()?;
        let frames = binary.frames(LinkAddress(self.address?));
        let (file, line) = frames.last().map_or((None, None), |it| (it.file(), it.line()));
        Some([Cell::Address(self.address?), file.into(), line.into()])
    }
}

/// Makes one row of each binary's unnamed code in each group, at the offset that weighs most.
///
/// A row for each instruction would hide how much of the profile a stripped binary has.
pub(super) fn join_unnamed<'r, G: Ord + Copy, T: Default + AddAssign>(
    counts: Vec<((G, Function<'r>), T)>,
    weight: impl Fn(&T) -> u64,
) -> Vec<((G, Function<'r>), T)> {
    let (mut rows, mut unnamed): (Vec<_>, Vec<_>) =
        counts.into_iter().partition(|((_, function), _)| function.symbol.is_some());
    unnamed.sort_unstable_by_key(|((_, it), totals)| (Reverse(weight(totals)), it.address));
    let mut binaries = BTreeMap::new();
    for (key @ (group, function), totals) in unnamed {
        binaries.entry((group, function.dso)).or_insert_with(|| (key, T::default())).1 += totals;
    }
    rows.extend(binaries.into_values());
    rows
}

/// Only functions that share a name get their place, which takes their binary's DWARF.
pub(super) fn names<'r>(
    recording: &'r Recording<'r>,
    functions: impl Iterator<Item = Function<'r>>,
) -> Names<'r, Function<'r>> {
    let mut by_name = FxHashMap::default();
    for Function { dso, symbol, address, .. } in functions {
        let (first, is_shared) = by_name.entry((dso, symbol)).or_insert((address, false));
        *is_shared |= symbol.is_some() && *first != address;
    }
    let cells = move |function: Function<'r>| {
        let Function { dso, symbol, address, .. } = function;
        let dso_offset = address.filter(|_| symbol.is_none()).map(Cell::Address);
        let start = by_name[&(dso, symbol)].1.then(|| function.start(recording)).flatten();
        let mut cells = vec![dso.into(), symbol.into(), dso_offset.into()];
        cells.extend(start.unwrap_or([const { Cell::Unknown }; 3]));
        cells
    };
    Names {
        keys: [&["dso", "symbol"], &["dso_offset", "link_address", "file", "line"]],
        text: vec![TextColumn::Key("dso"), TextColumn::Phrase("symbol", phrase)],
        cells: Box::new(cells),
    }
}

/// Such as `main`, `step (0x1129, parse.c:1)` or `[unknown] (busiest at +0x2f0)`.
fn phrase(row: Fields<'_>) -> Option<String> {
    let Some(symbol) = row.text("symbol") else {
        return Some(format!("[unknown] (busiest at +{:#x})", row.number("dso_offset")?));
    };
    Some(match (row.number("link_address"), site::source_line(row)) {
        (Some(address), Some(line)) => format!("{symbol} ({address:#x}, {line})"),
        (Some(address), None) => format!("{symbol} ({address:#x})"),
        (None, _) => symbol.to_owned(),
    })
}

impl PartialEq for Function<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function<'_> {}

impl Hash for Function<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Ord for Function<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Function<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
