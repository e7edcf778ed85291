use hwtrace_flow::Edge;
use hwtrace_time::Counter;

use super::error::Error;
use crate::Context;

/// What a [`Decoder`](super::Decoder) found next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Ordinary edges, all at one time and in one context. [`walk`](super::Decoder::walk) has them.
    Walk,
    /// One edge after which the code may be another, and the context at its target.
    ///
    /// It is an exception or a return from one, a start or a stop, or a branch to another context or
    /// space, to missing code or to a watched address. A start comes after the first read of its code.
    Edge(Edge, Context),
    /// The context of what follows, with every id that is known.
    Context(Context),
    /// The time of what follows: the next timestamp, or the last if tracing stops before another.
    Time(Counter),
    /// Execution goes on at this address, after a break. Its code is about to be read.
    Resume(u64),
    /// The cycles that have passed since the last such count.
    Cycles(u32),
    /// One bit for each of the tracer's four events that occurred.
    Events(u8),
    /// The operand of a TRCIT instruction.
    Instrumentation(u64),
    /// A transaction began. A failure is an edge.
    TransactionStart,
    /// A transaction succeeded.
    TransactionCommit,
    /// The walk has passed an A-sync, and the trace since then has settled everything.
    ///
    /// A new decoder that starts there gives the same edges from here on, but for one trace start.
    /// The time is unknown until it is given again.
    #[non_exhaustive]
    Sync {
        /// The A-sync's offset in the trace.
        offset: u64,
        /// The next instruction.
        ip: u64,
        /// Its context, with the ids that have been stated since the A-sync.
        context: Context,
    },
    /// Control flow was lost.
    Error(Error),
}
