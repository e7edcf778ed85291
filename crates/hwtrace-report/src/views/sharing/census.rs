//! The first pass: which events tell of sharing, and how contended each line is.

use std::collections::BTreeMap;

use hwtrace::spe::OperationKind;
use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use super::lines::{Geometry, Line, PeerLoads};
use crate::GapTally;
use crate::count::fold;
use crate::events::{Event, Weights};
use crate::views::origin::Origins;

pub(super) struct Census {
    /// The weight of the loads that peers served from each line.
    pub(super) lines: FxHashMap<Line, u64>,
    /// The main event with such loads and, if it samples no stores, the main one that does.
    pub(super) events: Vec<Event>,
    pub(super) has_sources: bool,
    pub(super) has_sampled_stores: bool,
    pub(super) note: Option<String>,
    pub(super) gaps: GapTally,
}

#[derive(Default)]
struct Counts {
    origins: Origins,
    spe: PeerLoads,
    spe_event: Option<Event>,
    sampled: FxHashMap<(Event, Line), u64>,
    /// Whether each event with memory accesses has plain stores.
    has_stores: BTreeMap<Event, bool>,
    has_sources: bool,
}

impl Counts {
    fn add_sample(&mut self, row: &Row, event: Event, geometry: Geometry) {
        let Some(sample) = row.as_sample() else { return };
        let Some(access) = sample.memory_access() else { return };
        self.has_sources |= access.source().is_some();
        *self.has_stores.entry(event).or_default() |= access.op() == Some(OperationKind::Store);
        if let Some(address) = sample.data_address().filter(|_| access.is_from_peer()) {
            self.add_weight((event, geometry.line_at(address, row.pid())), row.profile_weight());
        }
    }

    fn add_weight(&mut self, key: (Event, Line), weight: u64) {
        let total = self.sampled.entry(key).or_default();
        *total = total.saturating_add(weight);
    }

    fn merge(mut self, other: Self) -> Self {
        other.sampled.into_iter().for_each(|(key, weight)| self.add_weight(key, weight));
        for (event, has_stores) in other.has_stores {
            *self.has_stores.entry(event).or_default() |= has_stores;
        }
        Self {
            spe: self.spe.merge(other.spe),
            spe_event: self.spe_event.or(other.spe_event),
            has_sources: self.has_sources | other.has_sources,
            ..self
        }
    }
}

impl Census {
    pub(super) fn take(query: &Query<'_>) -> Self {
        let (recording, geometry) = (query.recording(), Geometry::of(query.recording()));
        let (counts, gaps) = fold(
            query,
            Counts::default,
            #[inline(always)]
            |counts, row| {
                let event = Event::of(row, recording);
                let Some(op) = row.as_spe() else { return counts.add_sample(row, event, geometry) };
                let origin = counts.origins.of(op);
                counts.has_sources |= origin.source.is_some();
                if origin.is_peer_load {
                    counts.spe_event = Some(event);
                    counts.spe.add(geometry.line(op));
                }
            },
            Counts::merge,
        );
        let Counts { spe, spe_event, sampled, has_stores, has_sources, .. } = counts;
        let loading = sampled.iter().map(|(&(event, _), &weight)| (event, weight));
        let loading = Weights::new(recording, loading.chain(spe_event.map(|event| (event, 1))));
        let mut events = loading.main();
        let note = loading.note_only(&events);

        let is_spe = spe_event.is_some_and(|event| events.contains(&event));
        let mut lines = if is_spe { spe.finish() } else { FxHashMap::default() };
        for ((_, line), weight) in sampled.into_iter().filter(|(key, _)| events.contains(&key.0)) {
            let total = lines.entry(line).or_default();
            *total = total.saturating_add(weight);
        }
        let storing =
            Vec::from_iter(has_stores.into_iter().filter_map(|(it, has)| has.then_some(it)));
        if !is_spe && !storing.iter().any(|event| events.contains(event)) {
            events.extend(Weights::new(recording, storing.iter().map(|&it| (it, 1u8))).main());
        }
        Self { lines, events, has_sources, has_sampled_stores: !storing.is_empty(), note, gaps }
    }
}
