use core::fmt;
use core::ops::Range;

use crate::BranchKind;

/// A straight run of instructions, and how control left it.
///
/// A run also ends, with no [`kind`](Self::kind), at a branch that was not taken, at some packets,
/// and after at most 128 bytes. Control then goes on at the next instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    pub(crate) start: u64,
    /// It is 0 where there is none. An `Option` would make every edge a third larger.
    pub(crate) target: u64,
    pub(crate) has_target: bool,
    pub(crate) extent: Extent,
    pub(crate) kind: Option<BranchKind>,
    pub(crate) stops: bool,
    pub(crate) is_not_taken: bool,
}

/// The instructions of a run, counted from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(crate) instructions: u8,
    pub(crate) last: u8,
    pub(crate) length: u8,
}

impl Edge {
    /// The start of tracing at an address.
    pub fn trace_start(target: u64) -> Self {
        Self::new(target, Extent::default(), Some(BranchKind::TraceStart), Some(target))
    }

    #[inline]
    pub(crate) fn new(
        start: u64,
        extent: Extent,
        kind: Option<BranchKind>,
        target: Option<u64>,
    ) -> Self {
        let (has_target, target) = (target.is_some(), target.unwrap_or(0));
        Self { start, target, has_target, extent, kind, stops: false, is_not_taken: false }
    }

    /// The same edge, with which tracing stops if `stops` is set.
    #[must_use]
    pub fn stopping(self, stops: bool) -> Self {
        Self { stops, ..self }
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

    /// Whether it ends in a branch instruction, taken or not.
    ///
    /// These edges depend on the program and its input alone, and so make a fuzzer's coverage.
    #[inline]
    pub fn is_branch(&self) -> bool {
        match self.kind {
            None => self.is_not_taken,
            Some(BranchKind::TraceStart | BranchKind::AddressSpace) => false,
            Some(kind) => !kind.is_asynchronous(),
        }
    }

    /// The run's last instruction, or the one that an interrupt came before. A trace start has none.
    #[inline]
    pub fn ip(&self) -> Option<u64> {
        let offset = match self.kind {
            Some(BranchKind::TraceStart) => return None,
            Some(kind) if kind.is_asynchronous() => self.extent.length,
            _ => self.extent.last,
        };
        Some(self.start.wrapping_add(offset.into()))
    }

    /// Where control went. The core does not tell that of code which it may not trace.
    #[inline]
    pub fn target(&self) -> Option<u64> {
        self.has_target.then_some(self.target)
    }

    /// Whether tracing stopped here.
    #[inline]
    pub fn stops(&self) -> bool {
        self.stops
    }

    /// How many calls it adds to the return stack.
    pub(crate) fn nesting(&self) -> i8 {
        match self.kind {
            Some(BranchKind::Return) => -1,
            // The return of a call that leaves the trace will not be seen.
            _ if self.stops => 0,
            // A call to the next instruction only reads the IP.
            Some(BranchKind::Call) => (self.target != self.block().end).into(),
            kind => (kind == Some(BranchKind::IndirectCall)).into(),
        }
    }

    /// Whether the code alone decides that control goes this way.
    #[inline]
    pub fn is_unconditional(&self) -> bool {
        let is_direct = matches!(self.kind, None | Some(BranchKind::Jump | BranchKind::Call));
        is_direct && !self.is_not_taken && !self.stops
    }
}

impl fmt::Debug for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edge")
            .field("block", &format_args!("{:#x}..{:#x}", self.start, self.block().end))
            .field("instructions", &self.instructions())
            .field("kind", &self.kind)
            .field("target", &format_args!("{:x?}", self.target()))
            .field("stops", &self.stops)
            .finish()
    }
}
