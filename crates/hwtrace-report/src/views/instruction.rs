//! Instructions, by their summed latency. A second pass finds the percentiles of those shown.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::spe::OperationKind;
use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use super::latency::{self, Cycles, Latencies};
use super::ranking::in_batches;
use super::site::{self, Site};
use super::{Ranking, needs};
use crate::Cell;
use crate::count::count;
use crate::table::TextColumn;

/// How many instructions have histograms at once.
const BATCH: usize = 32 << 10;

/// An instruction, and the event that sampled it. The index is past the end if that is unknown.
type Name = (Site, u32);

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    samples: u64,
    latency: u64,
    /// A bit for each kind of operation. One instruction may be several, such as a load and a store.
    ops: u8,
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.latency += other.latency;
        self.ops |= other.ops;
    }
}

/// A sample's weight is its total latency, held to the range of SPE's.
#[inline(always)]
fn cycles(row: &Row) -> Option<Cycles> {
    match row {
        Row::Spe(op) => Some(Cycles::of(op)),
        Row::Sample(sample) => {
            let weight = sample.weight().map(|weight| weight.try_into().unwrap_or(u16::MAX));
            Some(Cycles([weight, None, None]))
        }
        _ => None,
    }
}

pub(super) fn rank<'r>(query: &Query<'r>, top: usize) -> Ranking<'r> {
    let recording = query.recording();
    let key = move |row: &Row| {
        Some((row.ip()?, recording.event_of(row).map_or(u32::MAX, |event| event as u32)))
    };
    let name = move |(ip, event)| (Site::new(recording, ip), event);
    let (mut ranked, gaps) = count::<_, _, Name, Totals>(
        query,
        #[inline(always)]
        |row| {
            let Cycles([total, ..]) = cycles(row)?;
            let ops = row.as_spe().and_then(hwtrace::SpeRow::op).map_or(0, |op| 1 << op as u8);
            Some((key(row)?, Totals { samples: 1, latency: total.unwrap_or(0).into(), ops }))
        },
        name,
    );
    ranked.sort_unstable_by_key(|&(name, it)| (Reverse((it.latency, it.samples)), name));

    let has_latency = ranked.first().is_some_and(|(_, totals)| totals.latency > 0);
    let cost = |totals: &Totals| if has_latency { totals.latency } else { totals.samples } as f64;
    let whole: f64 = ranked.iter().map(|(_, totals)| cost(totals)).sum();
    let values = ranked.iter().map(|(_, totals)| Some(100.0 * cost(totals) / whole)).collect();
    let mut text = vec![
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("samples"),
    ];
    text.extend(Latencies::text());
    let has_events = ranked.windows(2).any(|pair| pair[0].0.1 != pair[1].0.1);
    text.extend(has_events.then_some(TextColumn::Key("event")));
    text.push(TextColumn::Key("op").spare());
    text.extend(Site::text("instruction"));
    let note = (!has_latency).then(|| needs::latencies(recording)).flatten();

    let query = query.clone();
    let rows = in_batches(ranked, top, BATCH, move |batch| {
        let places: FxHashMap<Name, usize> = batch.iter().map(|it| it.0).zip(0..).collect();
        let (counted, _) = count::<_, _, _, Latencies>(
            &query,
            #[inline(always)]
            |row| Some((key(row)?, cycles(row)?)),
            |key| places.get(&name(key)).copied(),
        );
        let mut latencies: FxHashMap<_, _> = counted.into_iter().collect();
        let row = |(index, &((site, event), totals)): (usize, &(Name, Totals))| {
            let ops = OperationKind::ALL.iter().filter(|&&op| totals.ops & 1 << op as u8 != 0);
            let op = ops.map(|op| op.name().to_owned()).reduce(|ops, op| ops + " " + &op);
            let event = recording.event_names().get(event as usize).map(String::as_str);
            let mut cells = Vec::from(site.cells(recording));
            cells.extend([Cell::from(op), totals.samples.into()]);
            cells.extend(latencies.remove(&Some(index)).unwrap_or_default().cells());
            cells.push(event.into());
            cells
        };
        batch.iter().enumerate().map(row).collect()
    });
    let keys = [&site::KEYS[..], &["op", "samples"], &latency::KEYS, &["event"]].concat();
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(note)
}
