use alloc::vec::Vec;

use crate::paths::{Miss, Paths};
use crate::{EdgeId, Graph, PathKey, Position, ReturnStack};

/// A path that is not cached costs about as much more as one of this many instructions saves.
const MISS_COST: i64 = 96;
/// What may be spent on learning paths before they pay: at first, and after each backoff.
const FIRST_CREDIT: i64 = MISS_COST << 14;
const LATER_CREDIT: i64 = MISS_COST << 11;
/// For how many instructions the paths are left alone once they have failed to pay.
const BACKOFF: i64 = 1 << 24;
/// Each path that is followed takes a byte of trace, so until then none has a count beyond 32 bits.
const MAX_BYTES: usize = 1 << 30;

/// How often each edge of one [`Graph`] was taken.
#[derive(Clone, Debug)]
pub struct Counts {
    edges: EdgeTable,
    paths: Paths,
    /// What the paths have saved. Below 0, how much of a backoff is left.
    credit: i64,
    bytes: usize,
    missed: Option<Miss>,
    staleness: Staleness,
}

/// Tells when a full cache has gone stale.
///
/// Until then it is kept as it is. Code with more paths than it holds would otherwise have it
/// learn the same ones again and again.
#[derive(Clone, Copy, Debug, Default)]
struct Staleness {
    /// The instructions that paths stood for, and the misses, in this period.
    saved: u64,
    misses: u64,
    /// The same for the period in which it filled.
    filling: Option<(u64, u64)>,
}

impl Staleness {
    /// Whether as many misses as it took to fill the cache have now gone with less saved.
    fn is_stale(&mut self) -> bool {
        let (saved, misses) = *self.filling.get_or_insert((self.saved, self.misses));
        if self.misses < misses {
            return false;
        }
        self.misses = 0;
        core::mem::take(&mut self.saved) < saved
    }
}

#[derive(Clone, Debug, Default)]
struct EdgeTable {
    counts: Vec<u64>,
    /// If this is kept: the edges whose count is not 0, and then room for one more.
    used: Option<Vec<EdgeId>>,
    used_count: usize,
}

impl EdgeTable {
    #[inline]
    fn add(&mut self, mut edges: &[EdgeId], times: u64) {
        loop {
            let (counts, mut used_count) = (&mut self.counts[..], self.used_count);
            edges = match self.used.as_deref_mut() {
                None => add_known(counts, edges, times, |_, _| {}),
                Some(used) => add_known(counts, edges, times, |edge, is_new| {
                    used[used_count] = edge;
                    used_count += usize::from(is_new);
                }),
            };
            self.used_count = used_count;
            let Some(edge) = edges.first() else { return };
            self.counts.resize((edge.index() + 1).next_multiple_of(1024), 0);
            if let Some(used) = &mut self.used {
                used.resize(self.counts.len() + 1, EdgeId::default());
            }
        }
    }

    fn used(&self) -> &[EdgeId] {
        self.used.as_ref().map_or(&[], |used| &used[..self.used_count])
    }
}

/// Counts edges up to the first that has no place, and gives the rest. `note` hears which are new.
#[inline]
fn add_known<'e>(
    counts: &mut [u64],
    edges: &'e [EdgeId],
    times: u64,
    mut note: impl FnMut(EdgeId, bool),
) -> &'e [EdgeId] {
    for (done, &edge) in edges.iter().enumerate() {
        let Some(count) = counts.get_mut(edge.index()) else { return &edges[done..] };
        note(edge, *count == 0);
        *count += times;
    }
    &[]
}

impl Default for Counts {
    fn default() -> Self {
        Self::new()
    }
}

impl Counts {
    /// The most bytes of trace that one call of [`follow`](Self::follow) may take.
    pub const MAX_BYTES: usize = MAX_BYTES;

    /// No counts.
    pub fn new() -> Self {
        let (edges, paths, staleness) = Default::default();
        Self { edges, paths, credit: FIRST_CREDIT, bytes: 0, missed: None, staleness }
    }

    /// Counts each of these edges once more.
    #[inline]
    pub fn add(&mut self, edges: &[EdgeId]) {
        self.edges.add(edges, 1);
    }

    /// Each edge that was taken, and how often.
    pub fn iter(&mut self) -> impl Iterator<Item = (EdgeId, u64)> {
        self.flush_paths();
        let counts = (0..).map(EdgeId).zip(self.edges.counts.iter().copied());
        counts.filter(|&(_, count)| count > 0)
    }

    /// Adds the counts of another, which must be of the same graph.
    pub fn merge(&mut self, other: &mut Self) {
        other.flush_paths();
        let (own, more) = (&mut self.edges.counts, &other.edges.counts);
        own.resize(own.len().max(more.len()), 0);
        own.iter_mut().zip(more).for_each(|(count, more)| *count += more);
    }

    /// Counts that keep a list of their edges, so that they can be read and cleared in no more time.
    pub(crate) fn listed() -> Self {
        Self { edges: EdgeTable { used: Some(Vec::new()), ..EdgeTable::default() }, ..Self::new() }
    }

    /// Sets the listed counts to 0. They must have been flushed.
    pub(crate) fn clear(&mut self) {
        let EdgeTable { counts, used, used_count } = &mut self.edges;
        let length = core::mem::take(used_count);
        let Some(used) = used else { return };
        for edge in used.iter().take(length) {
            counts[edge.index()] = 0;
        }
    }

    /// Spreads the counts of whole paths over their edges. All that reads the counts does this first.
    pub fn flush_paths(&mut self) {
        self.paths.drain(|edges, times| self.edges.add(edges, times));
        self.bytes = 0;
    }

    pub(crate) fn list(&self) -> impl Iterator<Item = (EdgeId, u64)> {
        self.edges.used().iter().map(|&edge| (edge, self.edges.counts[edge.index()]))
    }
}

/// For decoders: counting whole paths, each by one look-up.
impl Counts {
    /// Whether paths have been repeating often enough for [`follow`](Self::follow) to pay.
    #[inline]
    pub fn follows_paths(&self) -> bool {
        self.credit >= 0
    }

    /// Tells of instructions that were walked while paths did not pay.
    #[inline]
    pub fn note_backoff(&mut self, instructions: u64) {
        self.credit = self.credit.saturating_add_unsigned(instructions);
        if self.credit >= 0 {
            self.credit = LATER_CREDIT;
        }
    }

    /// Counts the paths for the keys that `next` reads at a cursor, while they are cached.
    ///
    /// Says whether the cursor has stopped before a key with no path. Walk that one, and then call
    /// [`learn`](Self::learn).
    // With plain `#[inline]` on this path, `report --by edge` of bare PT runs 4% more instructions.
    #[inline(always)]
    pub fn follow<C: Copy>(
        &mut self,
        position: &mut Position,
        returns: &mut ReturnStack,
        cursor: &mut C,
        next: impl Fn(&mut C) -> Option<PathKey> + Copy,
    ) -> bool {
        self.prepare(returns);
        let (before, paths) = (position.instructions, &mut self.paths);
        self.missed = match (paths.keeps_calls, paths.depends_on_calls) {
            (false, _) => paths.follow::<false, false, C>((position, returns), cursor, next),
            (true, false) => paths.follow::<true, false, C>((position, returns), cursor, next),
            (true, true) => paths.follow::<true, true, C>((position, returns), cursor, next),
        };
        let saved = position.instructions - before;
        self.credit = self.credit.saturating_add_unsigned(saved).min(FIRST_CREDIT);
        self.staleness.saved += saved;
        if self.missed.is_some() {
            self.staleness.misses += 1;
            self.credit = if self.credit < MISS_COST { -BACKOFF } else { self.credit - MISS_COST };
        }
        self.missed.is_some()
    }

    /// Forgets the paths if they do too little with this return stack.
    #[inline]
    fn prepare(&mut self, returns: &ReturnStack) {
        let needs = (
            returns.is_needed,
            returns.is_needed && (returns.has_been_used || self.paths.depends_on_calls),
        );
        if needs != (self.paths.keeps_calls, self.paths.depends_on_calls) {
            self.forget_paths();
            (self.paths.keeps_calls, self.paths.depends_on_calls) = needs;
        }
    }

    #[cold]
    fn forget_paths(&mut self) {
        self.flush_paths();
        self.paths.clear();
        (self.missed, self.staleness) = (None, Staleness::default());
    }

    /// Tells how many bytes of trace were just followed.
    #[inline]
    pub fn note_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES {
            self.flush_paths();
        }
    }

    /// Counts the edges that the last key led along, and caches them as its path.
    pub fn learn(&mut self, graph: &Graph, edges: &[EdgeId], end: Position, returns: &ReturnStack) {
        self.prepare(returns);
        let returns = Some(returns).filter(|it| it.is_needed);
        if self.paths.is_full() && (!self.follows_paths() || self.staleness.is_stale()) {
            self.forget_paths();
        }
        if let Some(miss) = self.missed.take()
            && !self.paths.is_full()
            && self.paths.insert(graph, miss, (edges, end), returns).is_some()
        {
            return;
        }
        self.add(edges);
    }
}

#[cfg(test)]
mod tests {
    use super::Staleness;

    #[test]
    fn a_full_cache_is_stale_once_it_saves_less_than_while_it_filled() {
        let mut staleness = Staleness { saved: 100, misses: 10, filling: None };
        assert!(!staleness.is_stale());
        let periods = [(0, 9), (150, 1), (99, 10)].map(|(saved, misses)| {
            (staleness.saved, staleness.misses) =
                (staleness.saved + saved, staleness.misses + misses);
            staleness.is_stale()
        });
        assert_eq!(periods, [false, false, true]);
    }
}
