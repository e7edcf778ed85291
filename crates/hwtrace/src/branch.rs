//! The rows of control-flow trace.

use hwtrace_flow::{BranchKind, Edge};
use hwtrace_pt::Payload;
use hwtrace_time::Counter;

use crate::Address;
use crate::context::Context;

/// The instructions since the last branch. Their count and their bytes share a word, so that one
/// addition serves both.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
pub(crate) struct LinearRun(u64);

impl LinearRun {
    #[inline]
    pub(crate) fn plus(self, instructions: u32, bytes: u32) -> Self {
        Self(self.0.wrapping_add(u64::from(bytes) << 32 | u64::from(instructions)))
    }

    /// Itself or nothing, with no branch to mispredict.
    #[inline]
    pub(crate) fn kept_if(self, is_kept: bool) -> Self {
        Self(self.0 * u64::from(is_kept))
    }

    #[inline]
    pub(crate) fn instructions(self) -> u32 {
        self.0 as u32
    }

    /// The address of the first, if the last is this edge's.
    #[inline]
    pub(crate) fn start(self, last: &Edge) -> u64 {
        last.block().end.wrapping_sub(self.0 >> 32)
    }
}

/// A branch that Intel PT or ETM saw taken, or a start or a stop of tracing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BranchRow {
    pub(crate) context: Context,
    pub(crate) counter: Option<Counter>,
    pub(crate) ip: Option<Address>,
    pub(crate) target: Option<Address>,
    pub(crate) start: u64,
    pub(crate) instructions: u32,
    pub(crate) kind: BranchKind,
    pub(crate) stops: bool,
}

impl BranchRow {
    /// The branch's address, or that of the instruction before which an interrupt came.
    ///
    /// There is none where tracing starts.
    #[inline]
    pub fn ip(&self) -> Option<Address> {
        self.ip
    }

    /// Where it went. There is none if that is code which was not to be traced, such as the kernel.
    #[inline]
    pub fn target(&self) -> Option<Address> {
        self.target
    }

    /// What kind of branch it is.
    #[inline]
    pub fn kind(&self) -> BranchKind {
        self.kind
    }

    /// Whether tracing stopped with it.
    #[inline]
    pub fn stops(&self) -> bool {
        self.stops
    }

    /// How many instructions ran since the CPU's last branch or gap, this branch included.
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.instructions
    }

    /// The first of those [instructions](Self::instructions), which lie one after another.
    #[inline]
    pub fn start(&self) -> Option<Address> {
        Some(self.ip.filter(|_| self.instructions > 0)?.with_value(self.start))
    }

    /// The TSC or the timestamp that the trace gives it.
    #[inline]
    pub fn counter(&self) -> Option<Counter> {
        self.counter
    }

    #[inline]
    pub(crate) fn context(&self) -> Context {
        self.context
    }
}

/// A value that a program put into its trace with the PTWRITE instruction, or with Arm's TRCIT.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PtWriteRow {
    pub(crate) context: Context,
    pub(crate) counter: Option<Counter>,
    pub(crate) ip: Option<Address>,
    pub(crate) payload: Payload,
}

impl PtWriteRow {
    /// The instruction's address.
    #[inline]
    pub fn ip(&self) -> Option<Address> {
        self.ip
    }

    /// The value.
    pub fn payload(&self) -> Payload {
        self.payload
    }

    /// The TSC or the timestamp that the trace gives it.
    pub fn counter(&self) -> Option<Counter> {
        self.counter
    }

    #[inline]
    pub(crate) fn context(&self) -> Context {
        self.context
    }
}
