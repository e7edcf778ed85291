//! The views of PT and ETM, which count every instruction where the others sample a few.

use std::cmp::{Ordering, Reverse};
use std::ops::AddAssign;

use hwtrace::pt::BranchKind;
use hwtrace::{
    Address, Branch, BranchId, BranchRow, EdgeCount, GapReason, Query, Recording, Row, Run,
};
use rustc_hash::FxHashMap;

use super::function;
use super::profile::Names;
use super::ranking::Ranking;
use super::{site, thread};
use crate::count::{Counter, Tally, fold_batches, merge_counts};
use crate::table::{Fields, TextColumn};
use crate::{Cell, GapTally};
use hwtrace_analysis::{Function, join_unnamed};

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

/// What to say of a profile of the trace: that it is empty for a reason, and what else there is.
pub(crate) fn flow_notes(
    recording: &Recording<'_>,
    is_empty: bool,
    gaps: &GapTally,
) -> Vec<String> {
    let mut notes = Vec::new();
    if is_empty && gaps.iter().any(|(reason, _)| reason == GapReason::MissingCode) {
        let cure = "name a copy of its binaries with `--symfs`";
        notes.push(format!("the trace cannot be followed without the code that ran: {cure}"));
    }
    if let samples @ 1.. = recording.sample_counts().iter().sum::<u64>() {
        notes.push(format!("left out: {samples} ordinary samples, which `--event NAME` chooses"));
    }
    notes
}

/// Functions by the instructions that ran in them, with the calls that were made to them.
pub(super) fn functions<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let name = |address| ((), Function::at(recording, address));
    let add = |totals: &mut FxHashMap<_, Work>, edge: &EdgeCount| {
        if edge.instructions() > 0 {
            totals.entry(name(edge.ip())).or_default().instructions += edge.instructions();
        }
        if edge.kind().is_some_and(BranchKind::is_call) && edge.target().is_some() {
            totals.entry(name(edge.target())).or_default().calls += edge.count();
        }
    };
    let (counts, gaps) = fold_edges(query, add, merge_counts);
    let counts = join_unnamed(Vec::from_iter(counts), |work| work.instructions);
    let counts = Vec::from_iter(counts.into_iter().map(|(((), name), work)| (name, work)));
    let names = function::names(counts.iter().map(|&(name, _)| name));
    rank(recording, (counts, gaps), names)
}

/// Whether each branch is a call, by the index of its id.
#[derive(Default)]
struct Calls(Vec<Option<(BranchId, bool)>>);

impl Calls {
    #[inline(always)]
    fn has(&mut self, branch: &Branch<'_>) -> bool {
        match self.0.get(branch.id().index()) {
            Some(&Some((id, is_call))) if id == branch.id() => is_call,
            _ => self.learn(branch),
        }
    }

    #[cold]
    fn learn(&mut self, branch: &Branch<'_>) -> bool {
        let (id, is_call) = (branch.id(), branch.row().kind().is_call());
        self.0.resize(self.0.len().max(id.index() + 1), None);
        self.0[id.index()] = Some((id, is_call));
        is_call
    }
}

/// Threads by the instructions that they ran, with the calls that they made.
pub(super) fn threads<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let tally = Tally::new();
    let collect = |totals: &[(_, Work)]| tally.add(totals, |who| thread::name(recording, who));
    let work = |branch: &BranchRow| Work {
        instructions: branch.instructions().into(),
        calls: branch.kind().is_call().into(),
    };
    let (_, gaps) = fold_batches(
        query,
        || (Counter::new(&collect), Calls::default()),
        |(counter, calls), gaps, batch| {
            batch.try_for_each_run(|run| {
                match run {
                    Run::Row(Row::Gap(gap)) => gaps.add(gap),
                    Run::Row(Row::Branch(it)) => counter.add((it.pid(), it.thread()), work(it)),
                    Run::Row(_) => {}
                    Run::Branches(branches) => {
                        let (first, mut total) = (branches.first(), Work::default());
                        for branch in branches.iter() {
                            total.instructions += u64::from(branch.instructions());
                            total.calls += u64::from(calls.has(&branch));
                        }
                        counter.add((first.pid(), first.thread()), total);
                    }
                }
                Ok(())
            })
        },
        |(counter, _)| counter.finish(),
    );
    rank(recording, (tally.finish(), gaps), thread::names())
}

fn rank<'r, N: Ord + Copy + 'r>(
    recording: &Recording<'_>,
    (mut ranked, gaps): Counts<N, Work>,
    names: Names<'r, N>,
) -> Ranking<'r> {
    let total: u64 = ranked.iter().map(|(_, work)| work.instructions).sum();
    ranked.sort_unstable_by_key(|&(name, work)| (Reverse(work.instructions), name));
    let shares = ranked.iter().map(|(_, work)| work.instructions as f64 / total.max(1) as f64);
    let values = shares.map(|share| Some(100.0 * share)).collect();
    let mut text = vec![TextColumn::Derived { title: "share", values, decimals: 2, unit: "%" }];
    text.extend(["instructions", "calls"].map(TextColumn::Key));
    text.extend(names.text.iter().cloned());
    let keys = names.keys_around(&["instructions", "calls"]);
    let rows = ranked.into_iter().map(move |(name, Work { instructions, calls })| {
        names.row(name, [instructions.into(), calls.into()])
    });
    let notes = flow_notes(recording, total == 0, &gaps);
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(notes)
}

struct Taken {
    ends: [Option<Address>; 2],
    kind: BranchKind,
    count: u64,
}

/// Taken branches by their count. The same code at the same address is one edge in all processes.
pub(super) fn edges<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let origin = |address: Option<Address>| {
        let mapping = recording.timeline().mapping(address?)?;
        Some((mapping.file().id(), mapping.start().wrapping_sub(mapping.offset())))
    };
    let by_end = |one: Option<Address>, other: Option<Address>| {
        let by_origin =
            || if one == other { Ordering::Equal } else { origin(one).cmp(&origin(other)) };
        one.map(Address::value).cmp(&other.map(Address::value)).then_with(by_origin)
    };
    let by_place = |one: &Taken, other: &Taken| {
        let by_ip = by_end(one.ends[0], other.ends[0]);
        by_ip.then_with(|| by_end(one.ends[1], other.ends[1])).then(one.kind.cmp(&other.kind))
    };
    let add = |all: &mut Vec<_>, edge: &EdgeCount| {
        let (count, ends) = (edge.count(), [edge.ip(), edge.target()]);
        all.extend(edge.kind().map(|kind| Taken { ends, kind, count }));
    };
    let (mut ranked, gaps) = fold_edges(query, add, |mut all, more| {
        all.extend(more);
        all
    });
    ranked.sort_unstable_by(by_place);
    ranked.dedup_by(|later, first| {
        let is_same = by_place(later, first).is_eq();
        first.count += if is_same { later.count } else { 0 };
        is_same
    });
    ranked.sort_by_key(|taken| Reverse(taken.count));
    let rows = ranked.into_iter().map(move |Taken { ends, kind, count }| {
        let unnamed =
            ends.map(|end| recording.dso_offset(end.filter(|&it| recording.symbol(it).is_none())));
        let ends = ends.into_iter().flat_map(|address| {
            let location = recording.locate(address);
            [
                Cell::Address(address.map_or(0, Address::value)),
                location.and_then(|location| Some(location.symbol()?.name())).into(),
                location.and_then(|location| location.offset()).into(),
                location.map(|location| location.file().name()).into(),
            ]
        });
        let dso_offsets = unnamed.map(|offset| offset.map(Cell::Address).into());
        ends.chain([kind.name().into(), count.into()]).chain(dso_offsets).collect()
    });
    let keys = [
        ["ip", "symbol", "offset", "dso"],
        ["target", "target_symbol", "target_offset", "target_dso"],
    ];
    let note =
        "this recording has no control flow: record it with `-e intel_pt//u` or `-e cs_etm//u`";
    Ranking::new(
        &[keys.as_flattened(), &["type", "count", "dso_offset", "target_dso_offset"]].concat(),
        rows,
        gaps,
    )
    .with_text(vec![
        TextColumn::Key("count"),
        TextColumn::Key("type"),
        TextColumn::Phrase("from", |row| end(row, "ip", "")),
        TextColumn::Phrase("to", |row| end(row, "target", "target_")),
        TextColumn::Key("dso").spare(),
    ])
    .with_note((!recording.has_flow()).then_some(note))
}

fn end(row: Fields<'_>, address: &str, prefix: &str) -> Option<String> {
    let address = || Some(format!("{:#x}", row.number(address).filter(|&it| it != 0)?));
    site::place(row, prefix).or_else(address)
}

fn fold_edges<A: Default + Send>(
    query: &Query<'_>,
    add: impl Fn(&mut A, &EdgeCount) + Sync,
    merge: impl Fn(A, A) -> A,
) -> (A, GapTally) {
    query.fold_edges(
        <(A, GapTally)>::default,
        |(totals, _), edge| add(totals, edge),
        |(_, gaps), gap| gaps.add(gap),
        |(totals, mut gaps), (more, more_gaps)| {
            gaps.merge(&more_gaps);
            (merge(totals, more), gaps)
        },
    )
}
