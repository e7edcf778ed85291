//! The views of Intel PT, which counts every instruction where the others sample a few.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::AddAssign;

use hwtrace::data::AuxKind;
use hwtrace::pt::BranchKind;
use hwtrace::{Address, EdgeCount, Query, Recording};
use rustc_hash::FxHashMap;

use super::{Ranking, function, thread};
use crate::count::{count, merge_counts, visit};
use crate::table::{Fields, TextColumn};
use crate::{Cell, GapTally};

type Counts<N, T> = (Vec<(N, T)>, GapTally);

#[derive(Clone, Copy, Debug, Default)]
struct Work {
    instructions: u64,
    calls: u64,
}

impl AddAssign for Work {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.calls += other.calls;
    }
}

pub(crate) fn is_flow(recording: &Recording<'_>) -> bool {
    recording.trace_kind() == Some(AuxKind::INTEL_PT)
}

/// Functions by the instructions that ran in them, with the calls that were made to them.
pub(super) fn functions<'r>(query: &Query<'r>) -> Option<Ranking<'r>> {
    let recording = Some(query.recording()).filter(|recording| is_flow(recording))?;
    let name = |address| function::name(recording, address);
    let counts = count_edges(query, |totals: &mut FxHashMap<_, Work>, edge| {
        if edge.instructions() > 0 {
            totals.entry(name(edge.ip())).or_default().instructions += edge.instructions();
        }
        if edge.kind().is_some_and(BranchKind::is_call) && edge.target().is_some() {
            totals.entry(name(edge.target())).or_default().calls += edge.count();
        }
    });
    rank(recording, counts, function::KEYS, function::cells)
}

/// Threads by the instructions that they ran, with the calls that they made.
pub(super) fn threads<'r>(query: &Query<'r>) -> Option<Ranking<'r>> {
    let recording = Some(query.recording()).filter(|recording| is_flow(recording))?;
    let counts = count(
        query,
        #[inline(always)]
        |row| {
            let branch = row.as_branch()?;
            let (instructions, calls) =
                (branch.instructions().into(), branch.kind().is_call().into());
            Some(((branch.pid(), branch.thread()), Work { instructions, calls }))
        },
        |who| thread::name(recording, who),
    );
    rank(recording, counts, thread::KEYS, thread::cells)
}

/// Gives `None` if the trace shows nothing and there are samples to rank in its place.
fn rank<'r, N: Ord + Copy + 'r, const WIDTH: usize>(
    recording: &Recording<'_>,
    (mut ranked, gaps): Counts<N, Work>,
    name_keys: [&'static str; WIDTH],
    name_cells: impl Fn(N) -> [Cell; WIDTH] + 'r,
) -> Option<Ranking<'r>> {
    let total: u64 = ranked.iter().map(|(_, work)| work.instructions).sum();
    let samples: u64 = recording.sample_counts().iter().sum();
    if total == 0 && samples > 0 {
        return None;
    }
    ranked.sort_unstable_by_key(|&(name, work)| (Reverse(work.instructions), name));
    let shares = ranked.iter().map(|(_, work)| work.instructions as f64 / total.max(1) as f64);
    let values = shares.map(|share| Some(100.0 * share)).collect();
    let mut text = vec![TextColumn::Derived { title: "share", values, decimals: 2, unit: "%" }];
    text.extend(["instructions", "calls"].into_iter().chain(name_keys).map(TextColumn::Key));
    let rows = ranked.into_iter().map(move |(name, Work { instructions, calls })| {
        name_cells(name).into_iter().chain([instructions.into(), calls.into()]).collect()
    });
    let note = format!("left out: {samples} ordinary samples, which `--event NAME` ranks");
    let ranking = Ranking::new(&[&name_keys[..], &["instructions", "calls"]].concat(), rows, gaps);
    Some(ranking.with_text(text).with_note((samples > 0).then_some(note)))
}

/// Taken branches by their count. The same code at the same address is one edge in all processes.
pub(super) fn edges<'r>(query: &Query<'r>) -> Ranking<'r> {
    #[derive(Clone, Copy, Default)]
    struct Taken {
        count: u64,
        ends: [Option<Address>; 2],
    }
    impl AddAssign for Taken {
        fn add_assign(&mut self, other: Self) {
            *self = Self { count: self.count + other.count, ..other };
        }
    }

    let recording = query.recording();
    let place = |address: Option<Address>| {
        let mapping = address.and_then(|address| recording.timeline().mapping(address));
        let origin = mapping.map(|it| (it.file().id(), it.start().wrapping_sub(it.offset())));
        (address.map(Address::value), origin)
    };
    let (mut ranked, gaps) = count_edges(query, |totals: &mut FxHashMap<_, Taken>, edge| {
        if let Some(kind) = edge.kind() {
            let (count, ends) = (edge.count(), [edge.ip(), edge.target()]);
            *totals.entry((ends.map(place), kind)).or_default() += Taken { count, ends };
        }
    });
    ranked.sort_unstable_by_key(|&(key, taken)| (Reverse(taken.count), key));
    let rows = ranked.into_iter().map(move |((_, kind), Taken { count, ends })| {
        let ends = ends.into_iter().flat_map(|address| {
            let location = recording.locate(address);
            [
                Cell::Address(address.map_or(0, Address::value)),
                location.and_then(|location| Some(location.symbol()?.name())).into(),
                location.and_then(|location| location.offset()).into(),
                location.map(|location| location.file().name()).into(),
            ]
        });
        ends.chain([kind.name().into(), count.into()]).collect()
    });
    let keys = [
        ["ip", "symbol", "offset", "dso"],
        ["target", "target_symbol", "target_offset", "target_dso"],
    ];
    let note = "this recording has no control flow: record Intel PT, with `-e intel_pt//u`";
    Ranking::new(&[keys.as_flattened(), &["type", "count"]].concat(), rows, gaps)
        .with_text(vec![
            TextColumn::Key("count"),
            TextColumn::Key("type"),
            TextColumn::Phrase("from", |row| end(row, ["ip", "symbol", "offset"])),
            TextColumn::Phrase("to", |row| end(row, ["target", "target_symbol", "target_offset"])),
            TextColumn::Key("dso").spare(),
        ])
        .with_note((!is_flow(recording)).then_some(note))
}

fn end(row: Fields<'_>, [address, symbol, offset]: [&str; 3]) -> Option<String> {
    Some(match row.text(symbol) {
        Some(symbol) => format!("{symbol}+{:#x}", row.number(offset)?),
        None => format!("{:#x}", row.number(address).filter(|&address| address != 0)?),
    })
}

fn count_edges<N: Hash + Eq + Send, T: Default + AddAssign + Send>(
    query: &Query<'_>,
    add: impl Fn(&mut FxHashMap<N, T>, &EdgeCount) + Sync,
) -> Counts<N, T> {
    // No edges, but `fold_edges` would miss the gaps that lie in other kinds of trace.
    if !is_flow(query.recording()) {
        return (Vec::new(), visit(query, || (), |(), _| {}));
    }
    let (totals, gaps) = query.fold_edges(
        <(FxHashMap<N, T>, GapTally)>::default,
        |(totals, _), edge| add(totals, edge),
        |(_, gaps), gap| gaps.add(gap),
        |(totals, mut gaps), (more, more_gaps)| {
            gaps.merge(&more_gaps);
            (merge_counts(totals, more), gaps)
        },
    );
    (totals.into_iter().collect(), gaps)
}
