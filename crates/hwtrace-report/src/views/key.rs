//! The columns that name a row, for each kind of key.

use hwtrace::{Cpu, MemorySource};
use hwtrace_analysis::{Function, NamedThread, Page, SourceLine, Variable};
use rustc_hash::FxHashMap;

use super::site;
use crate::Cell;
use crate::table::{Fields, TextColumn};

type Cells<'r, K> = dyn Fn(&K) -> Vec<Cell> + 'r;

/// The columns that name a row.
pub(super) struct Names<'r, K> {
    /// The keys that come before the counts, and those that come after.
    pub(super) keys: [&'static [&'static str]; 2],
    pub(super) text: Vec<TextColumn>,
    cells: Box<Cells<'r, K>>,
}

impl<'r, K> Names<'r, K> {
    /// Text shows each of the keys.
    pub(super) fn new(keys: &'static [&'static str], cells: impl Fn(&K) -> Vec<Cell> + 'r) -> Self {
        let text = keys.iter().copied().map(TextColumn::Key).collect();
        Self { keys: [keys, &[]], text, cells: Box::new(cells) }
    }

    pub(super) fn keys_around(&self, counts: &[&'static str]) -> Vec<&'static str> {
        [self.keys[0], counts, self.keys[1]].concat()
    }

    pub(super) fn row(&self, key: &K, counts: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let (mut cells, at) = ((self.cells)(key), self.keys[0].len());
        cells.splice(at..at, counts);
        cells
    }
}

/// Only functions that share a name with another of `all` get their place, which takes DWARF.
pub(super) fn functions<'r>(all: impl Iterator<Item = Function<'r>>) -> Names<'r, Function<'r>> {
    let mut by_name = FxHashMap::default();
    for function in all {
        let (name, address) = ((function.dso(), function.symbol()), function.link_address());
        let (first, is_shared) = by_name.entry(name).or_insert((address, false));
        *is_shared |= *first != address;
    }
    by_name.retain(|_, &mut (_, is_shared)| is_shared);
    let cells = move |function: &Function<'r>| {
        let (dso, symbol) = (function.dso(), function.symbol());
        let start = by_name.get(&(dso, symbol)).and_then(|_| start(function));
        let mut cells =
            vec![dso.into(), symbol.into(), function.dso_offset().map(Cell::Address).into()];
        cells.extend(start.unwrap_or([const { Cell::Unknown }; 3]));
        cells
    };
    Names {
        keys: [&["dso", "symbol"], &["dso_offset", "link_address", "file", "line"]],
        text: vec![TextColumn::Key("dso"), TextColumn::Computed("symbol", function)],
        cells: Box::new(cells),
    }
}

/// `link_address`, `file` and `line`.
fn start(function: &Function<'_>) -> Option<[Cell; 3]> {
    let (address, frame) = (function.binary().and(function.link_address())?, function.source());
    let (file, line) = frame.as_ref().map_or((None, None), |it| (it.file(), it.line()));
    Some([Cell::Address(address.0), file.into(), line.into()])
}

/// Such as `main`, `step (0x1129, parse.c:1)` or `[unknown] (busiest at +0x2f0)`.
fn function(row: Fields<'_>) -> Option<String> {
    let Some(symbol) = row.text("symbol") else {
        return Some(format!("[unknown] (busiest at +{:#x})", row.number("dso_offset")?));
    };
    Some(match (row.number("link_address"), site::source_line(row)) {
        (Some(address), Some(line)) => format!("{symbol} ({address:#x}, {line})"),
        (Some(address), None) => format!("{symbol} ({address:#x})"),
        (None, _) => symbol.to_owned(),
    })
}

pub(super) fn lines<'r>() -> Names<'r, SourceLine<'r>> {
    let names = Names::new(&["file", "line", "symbol", "dso"], |it: &SourceLine<'_>| {
        let function = it.function;
        vec![
            it.file.as_deref().into(),
            it.line.into(),
            function.symbol().into(),
            function.dso().into(),
        ]
    });
    let line = TextColumn::Computed("line", site::source_line);
    Names {
        text: vec![line, TextColumn::Key("symbol"), TextColumn::Key("dso").low_priority()],
        ..names
    }
}

pub(super) fn dsos<'r>() -> Names<'r, Option<&'r str>> {
    Names::new(&["dso"], |&dso: &Option<&str>| vec![dso.into()])
}

pub(super) fn threads<'r>() -> Names<'r, NamedThread<'r>> {
    Names::new(&["pid", "tid", "comm"], |it: &NamedThread<'_>| {
        vec![it.pid.map(|pid| pid.0).into(), it.tid.map(|tid| tid.0).into(), it.comm.into()]
    })
}

pub(super) fn cpus<'r>() -> Names<'r, Option<Cpu>> {
    Names::new(&["cpu"], |cpu: &Option<Cpu>| vec![cpu.map(|cpu| cpu.0).into()])
}

pub(super) fn sources<'r>() -> Names<'r, MemorySource> {
    Names::new(&["source"], |source: &MemorySource| vec![source.name().into()])
}

pub(super) fn variables<'r>() -> Names<'r, Variable<'r>> {
    let names = Names::new(&["variable", "dso", "link_address"], |it: &Variable<'_>| {
        vec![it.name.into(), it.dso.into(), it.link_address.map(|it| Cell::Address(it.0)).into()]
    });
    let name = |row: Fields<'_>| Some(row.text("variable").unwrap_or("[unknown]").to_owned());
    Names { text: vec![TextColumn::Computed("variable", name), TextColumn::Key("dso")], ..names }
}

pub(super) fn pages<'r>() -> Names<'r, Page> {
    Names::new(&["page", "pid"], |page: &Page| {
        vec![Cell::Address(page.address), page.pid.map(|pid| pid.0).into()]
    })
}

pub(super) fn nodes<'r>() -> Names<'r, Option<u32>> {
    Names::new(&["node"], |&node: &Option<u32>| vec![node.into()])
}
