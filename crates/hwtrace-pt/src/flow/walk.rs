//! The edges of one walk, and the loops that no packet would end.

use hwtrace_flow::{EdgeId, Graph};

pub(super) const CAPACITY: usize = 1024;
/// A loop too long to repeat within one walk counts as endless after some 100,000 edges.
const MAX_PACKETLESS_WALKS: u32 = 100;

#[derive(Clone, Debug)]
pub(super) struct Walk {
    pub(super) buffer: [EdgeId; CAPACITY],
    pub(super) length: usize,
    /// How many full walks in a row have used no packet.
    packetless_walks: u32,
}

impl Walk {
    pub(super) fn new() -> Self {
        Self { buffer: [EdgeId::default(); CAPACITY], length: 0, packetless_walks: 0 }
    }

    #[inline]
    pub(super) fn edges(&self) -> &[EdgeId] {
        &self.buffer[..self.length]
    }

    pub(super) fn is_full(&self) -> bool {
        self.length == CAPACITY
    }

    pub(super) fn push(&mut self, edge: EdgeId) {
        self.buffer[self.length] = edge;
        self.length += 1;
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.packetless_walks = if self.is_full() { self.packetless_walks } else { 0 };
        self.length = 0;
    }

    /// Whether a full walk ends by circling with no packet to stop it. If so, one lap is kept.
    pub(super) fn cut_endless_loop(&mut self, graph: &Graph) -> bool {
        let is_packetless = |&&edge: &&EdgeId| graph.edge(edge).is_unconditional();
        let packetless = self.buffer.iter().rev().take_while(is_packetless).count();
        self.packetless_walks = if packetless == CAPACITY { self.packetless_walks + 1 } else { 0 };
        let first = CAPACITY - packetless;
        let repeats = |&index: &usize| self.buffer[first..index].contains(&self.buffer[index]);
        // Only a walk that repeats at its end need be searched.
        if packetless > 0 && repeats(&(CAPACITY - 1)) {
            self.length = (first..CAPACITY).find(repeats).unwrap_or(CAPACITY);
            return true;
        }
        self.packetless_walks > MAX_PACKETLESS_WALKS
    }
}

/// Finds the endless loops that no walk holds, as one of their edges is an event of its own.
///
/// This is Brent's algorithm.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LoopFinder {
    /// How far the trace had been used when the count began.
    progress: (u64, u32),
    edges: u64,
    /// The target at the last power of two of those edges, which any loop will come back to.
    mark: Option<u64>,
}

impl LoopFinder {
    /// Whether this edge comes back to an earlier one's target with no more of the trace used.
    pub(super) fn closes_loop(&mut self, progress: (u64, u32), target: Option<u64>) -> bool {
        if progress != self.progress {
            *self = Self { progress, edges: 0, mark: None };
        }
        let is_back = self.mark == target;
        self.edges += 1;
        if self.edges.is_power_of_two() {
            self.mark = target;
        }
        is_back
    }
}
