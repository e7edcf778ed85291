use alloc::vec::Vec;

use crate::paths::{Paths, top_calls};
use crate::returns::FLOOR;
use crate::{BlockId, EdgeId, Graph, PathKey, Position, ReturnStack};

/// A path that is not cached costs about as much more as one of this many instructions saves.
const MISS_COST: i64 = 96;
/// What may be spent on learning paths before they pay: at first, and after each rest.
const FIRST_CREDIT: i64 = MISS_COST << 14;
const LATER_CREDIT: i64 = MISS_COST << 11;
/// For how many instructions the paths are left alone once they have failed to pay.
const REST: i64 = 1 << 24;
/// Each path that is followed takes a byte of trace, so until then none has a count beyond 32 bits.
const MAX_BYTES: usize = 1 << 30;

/// How often each edge of one [`Graph`] was taken.
///
/// Listing and clearing take time only for the edges that have a count.
#[derive(Clone, Debug)]
pub struct Counts {
    edges: EdgeTable,
    paths: Paths,
    /// What the paths have saved. Below 0, how long they have yet to rest.
    credit: i64,
    bytes: usize,
    missed: Option<(PathKey, Position, [BlockId; FLOOR])>,
}

#[derive(Clone, Debug, Default)]
struct EdgeTable {
    counts: Vec<u64>,
    /// The edges whose count is not 0, and then room for one more.
    used: Vec<EdgeId>,
    used_count: usize,
}

impl EdgeTable {
    #[inline]
    fn add(&mut self, mut edges: &[EdgeId], times: u64) {
        loop {
            let (counts, used) = (&mut self.counts[..], &mut self.used[..]);
            let mut used_count = self.used_count;
            while let [edge, rest @ ..] = edges
                && let Some(count) = counts.get_mut(edge.index())
            {
                used[used_count] = *edge;
                used_count += usize::from(*count == 0);
                *count += times;
                edges = rest;
            }
            self.used_count = used_count;
            let Some(edge) = edges.first() else { return };
            self.counts.resize((edge.index() + 1).next_multiple_of(1024), 0);
            self.used.resize(self.counts.len() + 1, EdgeId::default());
        }
    }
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
        let (edges, paths) = Default::default();
        Self { edges, paths, credit: FIRST_CREDIT, bytes: 0, missed: None }
    }

    /// Counts each of these edges once more.
    #[inline]
    pub fn add(&mut self, edges: &[EdgeId]) {
        self.edges.add(edges, 1);
    }

    /// Each edge that was taken, and how often, in no order.
    pub fn iter(&mut self) -> impl Iterator<Item = (EdgeId, u64)> {
        self.settle();
        self.settled()
    }

    /// Sets all counts to 0.
    pub fn clear(&mut self) {
        self.paths.drain(|_, _| {});
        let EdgeTable { counts, used, used_count } = &mut self.edges;
        used[..core::mem::take(used_count)].iter().for_each(|edge| counts[edge.index()] = 0);
    }

    pub(crate) fn settle(&mut self) {
        self.paths.drain(|edges, times| self.edges.add(edges, times));
        self.bytes = 0;
    }

    pub(crate) fn settled(&self) -> impl Iterator<Item = (EdgeId, u64)> {
        let EdgeTable { counts, used, used_count } = &self.edges;
        used[..*used_count].iter().map(|&edge| (edge, counts[edge.index()]))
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
    pub fn rest(&mut self, instructions: u64) {
        self.credit = self.credit.saturating_add_unsigned(instructions);
        if self.credit >= 0 {
            self.credit = LATER_CREDIT;
        }
    }

    /// Counts the paths for the keys that `next` gives, while they are cached.
    ///
    /// Says whether the last key has no path. Walk that one, and then call [`learn`](Self::learn).
    #[inline(always)]
    pub fn follow(
        &mut self,
        position: &mut Position,
        returns: &mut ReturnStack,
        next: impl FnMut() -> Option<PathKey>,
    ) -> bool {
        let before = position.instructions;
        let missed = if self.paths.depends_on_calls {
            self.paths.follow::<true>(position, returns, next)
        } else {
            self.paths.follow::<false>(position, returns, next)
        };
        let saved = position.instructions - before;
        self.credit = self.credit.saturating_add_unsigned(saved).min(FIRST_CREDIT);
        let Some(key) = missed else { return false };
        self.credit = if self.credit < MISS_COST { -REST } else { self.credit - MISS_COST };
        self.missed = ReturnStack::has_room(returns.depth)
            .then(|| (key, *position, top_calls(returns, returns.depth)));
        true
    }

    /// Tells how many bytes of trace were just followed.
    #[inline]
    pub fn note_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES {
            self.settle();
        }
    }

    /// Caches the edges that the last key led along, without counting them.
    ///
    /// `used_stack` says whether a return among them took its target from the return stack.
    pub fn learn(
        &mut self,
        graph: &Graph,
        (edges, position): (&[EdgeId], Position),
        returns: &ReturnStack,
        used_stack: bool,
    ) {
        if self.paths.is_full() || used_stack && !self.paths.depends_on_calls {
            self.settle();
            self.paths.clear();
            self.paths.depends_on_calls |= used_stack;
        }
        if let Some(missed) = self.missed.take() {
            self.paths.insert(graph, missed, (edges, position), returns);
        }
    }
}
