//! Instructions, by their summed latency. A second pass finds the percentiles of those shown.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::spe::OperationKind;
use hwtrace::{Query, Row};
use rustc_hash::{FxHashMap, FxHashSet};

use super::latency::{self, Cycles, Latencies, Sums};
use super::ranking::in_batches;
use super::site::{self, Site};
use super::{Ranking, needs};
use crate::Cell;
use crate::count::count;
use crate::events::{Event, Weights};
use crate::table::TextColumn;

/// How many instructions have histograms at once.
const BATCH: usize = 32 << 10;

/// An instruction, and the event that sampled it.
type Name = (Site, Event);

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    sums: Sums,
    /// A bit for each kind of operation. One instruction may be several, such as a load and a store.
    ops: u8,
}

impl AddAssign<(Cycles, u8)> for Totals {
    #[inline]
    fn add_assign(&mut self, (cycles, ops): (Cycles, u8)) {
        self.sums += cycles;
        self.ops |= ops;
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.sums += other.sums;
        self.ops |= other.ops;
    }
}

pub(super) fn rank<'r>(query: &Query<'r>, top: usize) -> Ranking<'r> {
    let recording = query.recording();
    let key = move |row: &Row| Some((row.ip()?, Event::of(row, recording)));
    let name = move |(ip, event)| (Site::new(recording, ip), event);
    let (mut ranked, gaps) = count::<_, _, Name, Totals>(
        query,
        #[inline(always)]
        |row| Some((key(row)?, (Cycles::of(row)?, row.op().map_or(0, |op| 1 << op as u8)))),
        name,
    );
    let slow = ranked.iter().filter(|(_, totals)| totals.sums.latency > 0);
    let with_latency = FxHashSet::from_iter(slow.map(|&((_, event), _)| event));
    let cost = |&((_, event), Totals { sums, .. }): &(Name, Totals)| {
        (event, if with_latency.contains(&event) { sums.latency } else { sums.weight.into() })
    };
    let events = Weights::new(recording, ranked.iter().map(cost));
    ranked.sort_unstable_by_key(|&((site, event), Totals { sums, .. })| {
        (events.order(event), Reverse((sums.latency, sums.weight)), site)
    });

    let values = ranked.iter().map(cost).map(|(event, cost)| events.share(event, cost)).collect();
    let mut text = vec![
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("period").spare(),
        TextColumn::Key("samples"),
    ];
    text.extend(Latencies::text(ranked.iter().map(|(_, it)| it.sums.mean()).collect()));
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    text.push(TextColumn::Key("op").spare());
    text.extend(Site::text("instruction"));
    let note = with_latency.is_empty().then(|| needs::latencies(recording)).flatten();

    let query = query.clone();
    let rows = in_batches(ranked, top, BATCH, move |batch| {
        let places: FxHashMap<Name, usize> = batch.iter().map(|it| it.0).zip(0..).collect();
        let (counted, _) = count::<_, _, _, Latencies>(
            &query,
            #[inline(always)]
            |row| Some((key(row)?, Cycles::of(row)?)),
            |key| places.get(&name(key)).copied(),
        );
        let mut latencies: FxHashMap<_, _> = counted.into_iter().collect();
        let row = |(index, &((site, event), totals)): (usize, &(Name, Totals))| {
            let ops = OperationKind::ALL.iter().filter(|&&op| totals.ops & 1 << op as u8 != 0);
            let op = ops.map(|op| op.name().to_owned()).reduce(|ops, op| ops + " " + &op);
            let mut cells = Vec::from(site.cells(recording));
            cells.extend([Cell::from(op), totals.sums.samples.into()]);
            cells.extend(latencies.remove(&Some(index)).unwrap_or_default().cells());
            cells.extend([
                event.name(recording).into(),
                totals.sums.period(),
                site.dso_offset(recording),
            ]);
            cells
        };
        batch.iter().enumerate().map(row).collect()
    });
    let keys =
        [&site::KEYS[..], &["op", "samples"], &latency::KEYS, &["event", "period", "dso_offset"]]
            .concat();
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(note).with_note(events.note_apart())
}
