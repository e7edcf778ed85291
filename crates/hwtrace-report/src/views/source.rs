//! The places in the memory system that served loads.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::Query;
use hwtrace::spe::Source;

use super::latency::{self, Cycles, Latencies};
use super::{Ranking, needs};
use crate::count::count;
use crate::table::TextColumn;

#[derive(Debug, Default)]
struct Totals {
    samples: u64,
    latencies: Latencies,
}

impl AddAssign<Cycles> for Totals {
    #[inline]
    fn add_assign(&mut self, cycles: Cycles) {
        self.samples += 1;
        self.latencies += cycles;
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.latencies += other.latencies;
    }
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let (mut ranked, gaps) = count::<_, _, Source, Totals>(
        query,
        #[inline(always)]
        |row| row.as_spe().and_then(|op| Some((op.source()?, Cycles::of(op)))),
        |source| source,
    );
    ranked.sort_unstable_by_key(|(source, totals)| (Reverse(totals.samples), *source));

    let whole: u64 = ranked.iter().map(|(_, totals)| totals.samples).sum();
    let values = ranked.iter().map(|it| Some(100.0 * it.1.samples as f64 / whole as f64)).collect();
    let mut text = vec![
        TextColumn::Key("source"),
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("samples"),
        TextColumn::Titled("cycles", "total_latency"),
    ];
    text.extend(Latencies::text());
    let note = ranked.is_empty().then(|| needs::sources(query.recording()));

    let rows = ranked.into_iter().map(|(source, Totals { samples, mut latencies })| {
        [source.name().into(), samples.into()].into_iter().chain(latencies.cells()).collect()
    });
    let keys = [&["source", "samples"][..], &latency::KEYS].concat();
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(note)
}
