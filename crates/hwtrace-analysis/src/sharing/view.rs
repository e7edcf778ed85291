//! The view of contended lines.

use std::{fmt, io};

use super::accesses::{self, Access};
use super::cache_line::CacheLine;
use super::lines::Lines;
use super::peer_loads::PeerLoads;
use crate::events::Event;
use crate::fields::FieldFinder;
use crate::gaps::GapTally;
use crate::profile::Profiler;
use crate::spill::Spill;

/// The cache lines that one core's cache served to another, as an iterator from the most contended down.
pub struct Sharing<'r> {
    lines: Box<dyn Iterator<Item = CacheLine<'r>> + Send + 'r>,
    remaining: usize,
    left_out: usize,
    loads: PeerLoads,
    spill: Spill,
}

impl<'r> Profiler<'r> {
    /// Cache lines, by the loads that another core's cache served. It takes two passes.
    ///
    /// Memory that processes share is one line for them all, if its mappings were recorded.
    pub fn sharing(&self) -> Sharing<'r> {
        let (query, spill) = (&self.query, Spill::default());
        let (recording, lines) = (query.recording(), Lines::of(query.recording()));
        let (loads, watch) = PeerLoads::count(query, &spill, &lines, self.top);
        let runs = (loads.lines > 0).then(|| {
            watch.pass(query, &spill, |row| {
                let event = Event::of(row, recording);
                let ranks = loads.loading.contains(&event);
                (ranks || loads.storing.contains(&event)).then_some(ranks)
            })
        });
        let (ranked, mask) =
            (accesses::contended(query, &spill, runs.unwrap_or_default()), lines.mask);
        let mut finder = FieldFinder::new(recording);
        let is_precise = finder.is_precise();
        let mut field = move |access: &Access| {
            finder.id_at(access.ip, access.address, is_precise).map(|id| finder.named(id))
        };
        let lines =
            Box::new(ranked.map(move |it| CacheLine::new(recording, mask, &it, &mut field)));
        let remaining = loads.lines.min(self.top);
        Sharing { lines, remaining, left_out: loads.lines - remaining, loads, spill }
    }
}

impl Sharing<'_> {
    /// The event whose loads rank the lines, on each of a hybrid CPU's PMUs.
    pub fn events(&self) -> &[Event] {
        &self.loads.loading
    }

    /// The other events that have such loads.
    pub fn other_events(&self) -> &[Event] {
        &self.loads.others
    }

    /// Whether any load tells where it found its data.
    pub fn has_sources(&self) -> bool {
        self.loads.has_sources
    }

    /// Whether any ordinary sample is of a store.
    pub fn has_sampled_stores(&self) -> bool {
        self.loads.has_sampled_stores
    }

    /// How many lines lie past the [top](Profiler::top).
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.loads.gaps
    }

    /// As [`Profile::check`](crate::Profile::check).
    pub fn check(&self) -> io::Result<()> {
        self.spill.check()
    }
}

impl<'r> Iterator for Sharing<'r> {
    type Item = CacheLine<'r>;

    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.lines.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Sharing<'_> {}

impl fmt::Debug for Sharing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sharing").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}
