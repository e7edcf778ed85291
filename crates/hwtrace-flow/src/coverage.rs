use crate::{Cache, Code, Counts, Edge};

/// A kind of instruction trace, and how it was recorded: the configuration of a decoder.
pub trait Protocol {
    /// A place where control flow was lost.
    type Error;

    /// Counts the edges of a whole trace, by their numbers in the cache's graph.
    fn count(
        self,
        trace: &[u8],
        code: &(impl Code + ?Sized),
        cache: &mut Cache,
        counts: &mut Counts,
        on_error: impl FnMut(Self::Error),
    );
}

/// How often each edge was taken: a fuzzer's coverage.
///
/// It keeps the decoded code from one trace to the next, so make a new one when the code changes.
/// Adding, listing and resetting each cost what the traces since the last reset cost, however many
/// edges came before. The documentation of `hwtrace_pt::flow` has an example.
#[derive(Clone, Debug)]
pub struct EdgeCounts {
    cache: Cache,
    counts: Counts,
}

impl Default for EdgeCounts {
    fn default() -> Self {
        Self::new()
    }
}

impl EdgeCounts {
    /// No counts, and no code decoded.
    pub fn new() -> Self {
        Self { cache: Cache::new(), counts: Counts::listed() }
    }

    /// Counts the edges of a whole trace.
    ///
    /// `on_error` hears of each place where flow was lost, and of a trace with nowhere to start.
    pub fn add<P: Protocol>(
        &mut self,
        config: P,
        trace: &[u8],
        code: &(impl Code + ?Sized),
        on_error: impl FnMut(P::Error),
    ) {
        config.count(trace, code, &mut self.cache, &mut self.counts, on_error);
        self.counts.flush_paths();
    }

    /// Each edge that was taken, and how often, in no order.
    ///
    /// One branch may end several edges, whose blocks start at different instructions.
    pub fn iter(&self) -> impl Iterator<Item = (Edge, u64)> {
        self.counts.list().map(|(id, count)| (self.cache.graph().edge(id), count))
    }

    /// Adds the [branches](Edge::is_branch), taken or not, to a map of hit counts as AFL has.
    ///
    /// A branch's place depends only on its address, its target and the map's size, which may be
    /// any. Counts stop at 255. Interrupts leave no mark, so that equal runs give equal maps.
    pub fn add_to_map(&self, map: &mut [u8]) {
        for (edge, count) in self.iter().filter(|(edge, _)| edge.is_branch()) {
            let from = edge.start.wrapping_add(edge.extent.last.into());
            let mixed = from.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32) ^ edge.target;
            let hash = mixed.wrapping_mul(0xd6e8_feb8_6659_fd93);
            let place = (u128::from(hash) * map.len() as u128) >> u64::BITS;
            if let Some(hits) = map.get_mut(place as usize) {
                *hits = hits.saturating_add(count.try_into().unwrap_or(u8::MAX));
            }
        }
    }

    /// Sets all counts to 0.
    pub fn reset(&mut self) {
        self.counts.clear();
    }
}
