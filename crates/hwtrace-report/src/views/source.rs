//! The places in the memory system that served loads.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::Query;

use super::latency::{self, Cycles, Latencies, Sums};
use super::{Ranking, needs};
use crate::count::count;
use crate::events::{Event, Weights};
use crate::table::TextColumn;

#[derive(Debug, Default)]
struct Totals {
    sums: Sums,
    latencies: Latencies,
}

impl AddAssign<Cycles> for Totals {
    #[inline]
    fn add_assign(&mut self, cycles: Cycles) {
        self.sums += cycles;
        self.latencies += cycles;
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.sums += other.sums;
        self.latencies += other.latencies;
    }
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let (mut ranked, gaps) = count::<_, _, _, Totals>(
        query,
        #[inline(always)]
        |row| Some(((Event::of(row, recording), row.source()?), Cycles::of(row)?)),
        |key| key,
    );
    let events = Weights::new(recording, ranked.iter().map(|(key, it)| (key.0, it.sums.weight)));
    ranked.sort_unstable_by_key(|&((event, source), Totals { sums, .. })| {
        (events.order(event), Reverse(sums.weight), source)
    });

    let values = ranked.iter().map(|(key, it)| events.share(key.0, it.sums.weight)).collect();
    let mut text = vec![
        TextColumn::Key("source"),
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("period").spare(),
        TextColumn::Key("samples"),
        TextColumn::Titled("cycles", "total_latency"),
    ];
    text.extend(Latencies::text(ranked.iter().map(|(_, it)| it.sums.mean()).collect()));
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    let note = ranked.is_empty().then(|| needs::sources(recording));

    let rows = ranked.into_iter().map(|((event, source), Totals { sums, mut latencies })| {
        let cells =
            [source.name().into(), sums.samples.into()].into_iter().chain(latencies.cells());
        cells.chain([sums.period(), event.name(recording).into()]).collect()
    });
    let keys = [&["source", "samples"][..], &latency::KEYS, &["period", "event"]].concat();
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(note.or(events.note_apart()))
}
