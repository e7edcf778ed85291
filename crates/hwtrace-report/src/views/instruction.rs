//! Instructions, by their summed latency. A second pass finds the percentiles of those shown.

use std::cmp::Reverse;

use hwtrace::spe::OperationKind;
use hwtrace::{Address, Query, Row};
use rustc_hash::FxHashSet;

use super::latency::{self, Histograms, Sums};
use super::needs;
use super::ranking::Ranking;
use super::site;
use crate::cache::Cache;
use crate::count::fold;
use crate::events::{Event, Weights};
use crate::places::{Places, count};
use crate::spill::{SortedRun, Spill};
use crate::table::{Cell, TextColumn};
use hwtrace_analysis::Site;

/// An instruction, the event that sampled it, and their totals.
type Entry = ((Site, Event), Sums);

pub(super) fn rank<'r>(query: &Query<'r>, spill: &'r Spill, top: usize) -> Ranking<'r> {
    let recording = query.recording();
    let (mut ranked, gaps): (Vec<Entry>, _) = count(
        query,
        #[inline(always)]
        |counter, row| {
            if let Some((ip, sums)) = row.ip().zip(Sums::of(row)) {
                counter.add(Event::of(row, recording), ip, sums);
            }
        },
        |(event, ip)| (Site::at(recording, ip), event),
    );
    let slow = ranked.iter().filter(|(_, sums)| sums.latency > 0);
    let with_latency = FxHashSet::from_iter(slow.map(|&((_, event), _)| event));
    let cost = |&((_, event), sums): &Entry| {
        (event, if with_latency.contains(&event) { sums.latency } else { sums.weight.into() })
    };
    let events = Weights::new(recording, ranked.iter().map(cost));
    ranked.sort_unstable_by(|&((site, event), one), &((other_site, other_event), other)| {
        let by_event = || events.order(event).cmp(&events.order(other_event));
        let order = |sums: Sums, site| (Reverse((sums.latency, sums.weight)), site);
        let by_cost = || order(one, site).cmp(&order(other, other_site));
        if event == other_event { by_cost() } else { by_event() }
    });
    let shown = &ranked[..top.min(ranked.len())];
    let mut latencies = latency::cells(query, spill, histograms(query, spill, shown));

    let values = shown.iter().map(cost).map(|(event, cost)| events.share(event, cost)).collect();
    let mut text = vec![
        TextColumn::Derived { title: "share", values, decimals: 1, unit: "%" },
        TextColumn::Key("period").spare(),
        TextColumn::Key("samples"),
    ];
    text.extend(latency::text(shown.iter().map(|(_, sums)| sums.mean()).collect()));
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    text.push(TextColumn::Key("op").spare());
    text.extend(site::text("instruction"));
    let note = with_latency.is_empty().then(|| needs::latencies(recording)).flatten();

    let rows = ranked.into_iter().enumerate().map(move |(number, ((site, event), sums))| {
        let ops = OperationKind::ALL.iter().filter(|&&op| sums.ops & 1 << op as u8 != 0);
        let op = ops.map(|op| op.name().to_owned()).reduce(|ops, op| ops + " " + &op);
        let mut cells = Vec::from(site::cells(site, recording));
        cells.extend([Cell::from(op), sums.samples.into()]);
        cells.extend(latencies(number as u64));
        cells.extend([
            event.name(recording).into(),
            sums.period(),
            site::dso_offset(site, recording),
        ]);
        cells
    });
    let keys =
        [&site::KEYS[..], &["op", "samples"], &latency::KEYS, &["event", "period", "dso_offset"]]
            .concat();
    Ranking::new(&keys, rows, gaps)
        .with_text(text)
        .with_note(note)
        .with_note(crate::notes::ranked_apart(recording, &events.all()))
}

/// The latencies of these entries, each under its index.
fn histograms(query: &Query<'_>, spill: &Spill, shown: &[Entry]) -> Vec<SortedRun<2, 2>> {
    let recording = query.recording();
    let mut by_name = Vec::from_iter(0..shown.len() as u32);
    by_name.sort_unstable_by_key(|&index| shown[index as usize].0);
    let find = |(ip, event): (Address, Event)| {
        let name = (Site::at(recording, ip), event);
        let found = by_name.binary_search_by_key(&name, |&index| shown[index as usize].0);
        found.ok().map(|at| by_name[at])
    };
    let (runs, _) = fold(
        query,
        || (Histograms::new(spill), Places::new(recording), Cache::new()),
        #[inline(always)]
        |(histograms, places, indexes), row| {
            if let (Row::Spe(_) | Row::Sample(_), Some(ip)) = (row, row.ip())
                && let Some(index) = indexes.memo((places.of(ip), Event::of(row, recording)), find)
            {
                histograms.add(index.into(), row);
            }
        },
        |(histograms, ..)| histograms.finish(),
    );
    runs.into_iter().flatten().collect()
}
