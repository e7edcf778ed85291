//! The first pass: which events tell of sharing, and how contended each line is.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use hwtrace::spe::OperationKind;
use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use super::accesses::{LINE_WORDS, WatchedLines};
use super::lines::{Line, Lines};
use crate::count::{fold, merge_counts};
use crate::data_source::DataSources;
use crate::events::{Event, Weights};
use crate::gaps::GapTally;
use crate::spill::Spill;

pub(super) struct PeerLoads {
    /// How many lines peers served loads from.
    pub(super) lines: usize,
    /// The main event with such loads and, if it samples no stores, the main one that does.
    pub(super) loading: Vec<Event>,
    pub(super) storing: Vec<Event>,
    pub(super) has_sources: bool,
    pub(super) has_sampled_stores: bool,
    /// The events with such loads that were left out.
    pub(super) others: Vec<Event>,
    pub(super) gaps: GapTally,
}

#[derive(Default)]
struct Events {
    /// The weight of each one's peer loads. SPE's count as 1 in all.
    loading: FxHashMap<Event, u128>,
    spe: Option<Event>,
    storing: BTreeSet<Event>,
    has_sources: bool,
}

impl Events {
    fn merge(mut self, other: Self) -> Self {
        self.storing.extend(other.storing);
        Self {
            loading: merge_counts(self.loading, other.loading),
            spe: self.spe.or(other.spe),
            has_sources: self.has_sources | other.has_sources,
            ..self
        }
    }
}

impl PeerLoads {
    /// Also gives the `top` lines.
    pub(super) fn count<'l>(
        query: &Query<'_>,
        spill: &Spill,
        lines: &'l Lines<'l>,
        top: usize,
    ) -> (Self, WatchedLines<'l>) {
        let recording = query.recording();
        let (threads, gaps) = fold(
            query,
            || (spill.sorter(LINE_WORDS), Events::default(), DataSources::default()),
            // With plain `#[inline]` on this path, `report --by sharing` of SPE runs 44% more
            // instructions.
            #[inline(always)]
            |(sorter, events, sources), row| {
                let event = Event::of(row, recording);
                let address = match row {
                    Row::Spe(op) => {
                        let (source, is_peer_load) = sources.of(op);
                        events.has_sources |= source.is_some();
                        if !is_peer_load {
                            return;
                        }
                        events.spe = Some(event);
                        op.data_address()
                    }
                    Row::Sample(sample) => {
                        let Some(access) = sample.memory_access() else { return };
                        events.has_sources |= access.source().is_some();
                        if access.op() == Some(OperationKind::Store) {
                            events.storing.insert(event);
                        }
                        if !access.is_from_peer() || sample.data_address().is_none() {
                            return;
                        }
                        *events.loading.entry(event).or_default() +=
                            u128::from(row.profile_weight());
                        sample.data_address()
                    }
                    _ => None,
                };
                if let Some(line) = address.map(|address| lines.at(address, row.pid())) {
                    sorter.add([line.start, line.owner, event.bits()], [row.profile_weight()]);
                }
            },
            |(sorter, events, _)| (sorter.finish(), events),
        );
        let (runs, events): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
        let Events { loading, spe, storing, has_sources } =
            events.into_iter().fold(Events::default(), Events::merge);
        let weights = Weights::new(recording, loading.into_iter().chain(spe.map(|it| (it, 1))));
        let loading = weights.main();
        let has_stores = spe.iter().chain(&storing).any(|event| loading.contains(event));
        let others = storing.iter().filter(|_| !has_stores).map(|&event| (event, 1u8));

        let (runs, count) = (runs.into_iter().flatten().collect(), AtomicUsize::new(0));
        let ranked = spill.regroup(query, (runs, LINE_WORDS), |line, ranked| {
            let main = line.iter().filter(|(key, _)| loading.iter().any(|it| it.bits() == key[2]));
            if let Some(weight) = main.map(|&(_, [weight])| weight).reduce(u64::saturating_add) {
                ranked.add([!weight, line[0].0[0], line[0].0[1]], []);
                count.fetch_add(1, Ordering::Relaxed);
            }
        });
        let (count, ranked) = (count.into_inner(), spill.merge(ranked).take(top));
        let ranked = ranked.map(|([_, start, owner], [])| Line { start, owner });
        let loads = Self {
            lines: count,
            others: weights.others(),
            storing: Weights::new(recording, others).main(),
            loading,
            has_sources,
            has_sampled_stores: !storing.is_empty(),
            gaps,
        };
        (loads, WatchedLines::new(lines, ranked, top.min(count)))
    }
}
