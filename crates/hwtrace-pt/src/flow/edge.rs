use core::fmt;
use core::hint::select_unpredictable;
use core::ops::Range;

use crate::BranchKind;

/// A straight run of instructions, and how control left it.
///
/// A run also ends, with no [`kind`](Self::kind), at a branch that was not taken, at some packets,
/// and after at most 128 bytes. Control then goes on at the next instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    pub(super) start: u64,
    pub(super) target: Option<u64>,
    pub(super) extent: Extent,
    pub(super) kind: Option<BranchKind>,
    pub(super) stops: bool,
    /// Whether the code alone decides that it is taken.
    pub(super) is_free: bool,
}

/// The instructions of a run, counted from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    pub(super) instructions: u8,
    pub(super) last: u8,
    pub(super) length: u8,
}

impl Edge {
    pub(super) fn trace_start(target: u64) -> Self {
        Self::new(target, Extent::default(), Some(BranchKind::TraceStart), Some(target))
    }

    pub(super) fn new(
        start: u64,
        extent: Extent,
        kind: Option<BranchKind>,
        target: Option<u64>,
    ) -> Self {
        Self { start, target, extent, kind, stops: false, is_free: false }
    }

    /// The addresses of the instructions that ran. Before an interrupt there may be none.
    #[inline]
    pub fn block(&self) -> Range<u64> {
        self.start..self.start.wrapping_add(self.extent.length.into())
    }

    /// How many instructions ran. One that repeats through a REP prefix counts once.
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.extent.instructions.into()
    }

    /// The kind of branch that was taken, if one was.
    #[inline]
    pub fn kind(&self) -> Option<BranchKind> {
        self.kind
    }

    /// The run's last instruction, or the one that an interrupt came before. A trace start has none.
    #[inline]
    pub fn ip(&self) -> Option<u64> {
        // A match would branch on whether there is a kind, which is as good as random.
        let is_asynchronous = self.kind.unwrap_or(BranchKind::Jump).is_asynchronous();
        let offset = select_unpredictable(is_asynchronous, self.extent.length, self.extent.last);
        (self.kind != Some(BranchKind::TraceStart))
            .then_some(self.start.wrapping_add(offset.into()))
    }

    /// Where control went. The core does not tell that of code which it may not trace.
    #[inline]
    pub fn target(&self) -> Option<u64> {
        self.target
    }

    /// Whether tracing stopped here.
    #[inline]
    pub fn stops(&self) -> bool {
        self.stops
    }
}

impl fmt::Debug for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edge")
            .field("block", &format_args!("{:#x}..{:#x}", self.start, self.block().end))
            .field("instructions", &self.instructions())
            .field("kind", &self.kind)
            .field("target", &format_args!("{:x?}", self.target))
            .field("stops", &self.stops)
            .finish()
    }
}
