//! Functions, by their SPE records and samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace::{Address, Location, Query, Recording};
use rustc_hash::FxHashMap;

use super::profile::{self, Cost, Names, Totals};
use super::ranking::Ranking;
use super::site::{self, Any};
use crate::Cell;
use crate::cache::Cache;
use crate::count::{Tally, fold_with_spe};
use crate::events::Event;
use crate::places::{Place, PlaceCounter};
use crate::table::{Fields, TextColumn};

/// A function or, where there is no symbol, an instruction. They sort by binary and name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Function<'r> {
    dso: Option<&'r str>,
    symbol: Option<&'r str>,
    /// The symbol's link address, or else the offset in the binary. Generated code moves, and has none.
    address: Option<u64>,
    /// One of the binaries that were mapped under that name.
    binary: Any<Option<&'r Binary>>,
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let tally = Tally::new();
    let collect = |totals: &[(Place, Totals)]| {
        tally.add(totals, |(event, ip)| (event, Function::at(recording, Some(ip))));
    };
    let (_, gaps) = fold_with_spe(
        query,
        || (PlaceCounter::new(recording, &collect), Cache::<Event, Totals>::new()),
        |(counter, _), run| _ = counter.add_spe(&run.first(), run.records(), Cost::of_spe),
        |(counter, nowhere), row| match (Cost::of(row), row.ip()) {
            (Some(cost), Some(ip)) => counter.add(Event::of(row, recording), ip, cost),
            (Some(cost), None) => *nowhere.or_default(Event::of(row, recording)) += cost,
            (None, _) => {}
        },
        |(counter, nowhere)| {
            counter.finish();
            tally.add(&Vec::from_iter(nowhere.iter()), |event| (event, Function::default()));
        },
    );
    let counts =
        join_unnamed(tally.into_shards().into_iter().flat_map(Cache::into_iter), Totals::weight);
    let names = names(counts.iter().map(|&((_, function), _)| function));
    profile::rank(recording, (counts, gaps), names)
}

impl<'r> Function<'r> {
    pub(super) fn at(recording: &'r Recording<'r>, ip: Option<Address>) -> Self {
        Self::located(recording, ip, recording.locate(ip))
    }

    pub(super) fn located(
        recording: &Recording<'_>,
        ip: Option<Address>,
        location: Option<Location<'r>>,
    ) -> Self {
        let Some(location) = location else { return Self::default() };
        let (file, symbol) = (location.file(), location.symbol());
        let address = match symbol {
            _ if file.kind().is_generated() => None,
            Some(symbol) => Some(symbol.address().0),
            None => recording.dso_offset(ip),
        };
        Self {
            dso: Some(file.name()),
            symbol: symbol.map(|it| it.name()),
            address,
            binary: Any(location.binary()),
        }
    }

    /// `link_address`, `file` and `line`.
    fn start(self) -> Option<[Cell; 3]> {
        let frames = self.binary.0?.frames(LinkAddress(self.address?));
        let (file, line) = frames.last().map_or((None, None), |it| (it.file(), it.line()));
        Some([Cell::Address(self.address?), file.into(), line.into()])
    }
}

/// Makes one row of each binary's unnamed code in each group, at the offset that weighs most.
///
/// A row for each instruction would hide how much of the profile a stripped binary has.
pub(super) fn join_unnamed<'r, G: Ord + Copy, T: Default + AddAssign>(
    counts: impl IntoIterator<Item = ((G, Function<'r>), T)>,
    weight: impl Fn(&T) -> u64,
) -> Vec<((G, Function<'r>), T)> {
    let (mut rows, mut binaries) = (Vec::new(), BTreeMap::new());
    for (key @ (group, function), totals) in counts {
        if function.symbol.is_some() {
            rows.push((key, totals));
            continue;
        }
        let order = (Reverse(weight(&totals)), function.address);
        let (least, row) =
            binaries.entry((group, function.dso)).or_insert((order, (key, T::default())));
        if order < *least {
            (*least, row.0) = (order, key);
        }
        row.1 += totals;
    }
    rows.extend(binaries.into_values().map(|(_, row)| row));
    rows
}

/// Only functions that share a name get their place, which takes their binary's DWARF.
pub(super) fn names<'r>(functions: impl Iterator<Item = Function<'r>>) -> Names<'r, Function<'r>> {
    let mut by_name = FxHashMap::default();
    for Function { dso, symbol, address, .. } in functions {
        let (first, is_shared) = by_name.entry((dso, symbol)).or_insert((address, false));
        *is_shared |= symbol.is_some() && *first != address;
    }
    let cells = move |function: Function<'r>| {
        let Function { dso, symbol, address, .. } = function;
        let dso_offset = address.filter(|_| symbol.is_none()).map(Cell::Address);
        let start = by_name[&(dso, symbol)].1.then(|| function.start()).flatten();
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
