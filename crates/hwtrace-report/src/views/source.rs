//! The places in the memory system that served loads.

use std::cmp::Reverse;

use hwtrace::{MemorySource, Query};
use rustc_hash::FxHashMap;

use super::latency::{self, Histograms, Sums};
use super::needs;
use super::ranking::Ranking;
use crate::count::{fold, merge_counts};
use crate::events::{Event, Weights};
use crate::spill::Spill;
use crate::table::TextColumn;

pub(super) fn rank<'r>(query: &Query<'r>, spill: &Spill) -> Ranking<'r> {
    let recording = query.recording();
    let number = |(event, source): (Event, MemorySource)| event.bits() << 8 | source as u64;
    let (threads, gaps) = fold(
        query,
        || (FxHashMap::<_, Sums>::default(), Histograms::new(spill)),
        #[inline(always)]
        |(totals, histograms), row| {
            if let Some((source, sums)) = row.source().zip(Sums::of(row)) {
                let key = (Event::of(row, recording), source);
                *totals.entry(key).or_default() += sums;
                histograms.add(number(key), row);
            }
        },
        |(totals, histograms)| (totals, histograms.finish()),
    );
    let (totals, runs): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
    let mut totals = Vec::from_iter(totals.into_iter().reduce(merge_counts).unwrap_or_default());
    totals.sort_unstable_by_key(|&(key, _)| number(key));
    let mut latencies = latency::cells(query, spill, runs.into_iter().flatten().collect());
    let mut ranked =
        Vec::from_iter(totals.into_iter().map(|(key, sums)| (key, sums, latencies(number(key)))));
    let events = Weights::new(recording, ranked.iter().map(|(key, sums, _)| (key.0, sums.weight)));
    ranked.sort_unstable_by_key(|&((event, source), sums, _)| {
        (events.order(event), Reverse(sums.weight), source)
    });

    let values = ranked.iter().map(|(key, sums, _)| events.share(key.0, sums.weight)).collect();
    let mut text = vec![
        TextColumn::Key("source"),
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("period").spare(),
        TextColumn::Key("samples"),
        TextColumn::Titled("cycles", "total_latency"),
    ];
    text.extend(latency::text(ranked.iter().map(|(_, sums, _)| sums.mean()).collect()));
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    let note = ranked.is_empty().then(|| needs::sources(recording));

    let rows = ranked.into_iter().map(|((event, source), sums, latencies)| {
        let cells = [source.name().into(), sums.samples.into()].into_iter().chain(latencies);
        cells.chain([sums.period(), event.name(recording).into()]).collect()
    });
    let keys = [&["source", "samples"][..], &latency::KEYS, &["period", "event"]].concat();
    Ranking::new(&keys, rows, gaps)
        .with_text(text)
        .with_note(note.or(crate::notes::ranked_apart(recording, &events.all())))
}
