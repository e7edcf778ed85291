//! Functions, by their SPE records and samples.

use hwtrace::Query;
use hwtrace_analysis::{Function, join_unnamed};
use rustc_hash::FxHashMap;

use super::profile::{self, Cost, Names, Totals};
use super::ranking::Ranking;
use super::site;
use crate::Cell;
use crate::cache::Cache;
use crate::count::{Tally, fold_with_spe};
use crate::events::Event;
use crate::places::{Place, PlaceCounter};
use crate::table::{Fields, TextColumn};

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

/// `link_address`, `file` and `line`.
fn start(function: Function<'_>) -> Option<[Cell; 3]> {
    let address = function.binary().and(function.link_address())?;
    let frame = function.source();
    let (file, line) = frame.as_ref().map_or((None, None), |it| (it.file(), it.line()));
    Some([Cell::Address(address.0), file.into(), line.into()])
}

/// Only functions that share a name get their place, which takes their binary's DWARF.
pub(super) fn names<'r>(functions: impl Iterator<Item = Function<'r>>) -> Names<'r, Function<'r>> {
    let mut by_name = FxHashMap::default();
    for function in functions {
        let (dso, symbol, address) = (function.dso(), function.symbol(), function.link_address());
        let (first, is_shared) = by_name.entry((dso, symbol)).or_insert((address, false));
        *is_shared |= symbol.is_some() && *first != address;
    }
    let cells = move |function: Function<'r>| {
        let (dso, symbol) = (function.dso(), function.symbol());
        let dso_offset = function.dso_offset().map(Cell::Address);
        let start = by_name[&(dso, symbol)].1.then(|| start(function)).flatten();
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
