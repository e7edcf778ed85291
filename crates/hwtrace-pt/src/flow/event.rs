use hwtrace_flow::Edge;

use crate::{Error, Payload, Transaction};

/// What a [`Decoder`](super::Decoder) found next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Ordinary edges, all at one time and in one space. [`walk`](super::Decoder::walk) has them.
    Walk,
    /// One edge after which the code may be another: a far branch, an interrupt, a start or a stop,
    /// or a branch to another space, to missing code or to a watched address.
    ///
    /// Nothing at its target has been read yet.
    Edge(Edge),
    /// A PTWRITE instruction ran.
    #[non_exhaustive]
    PtWrite {
        /// Its address, if the trace or the walk tells it.
        ip: Option<u64>,
        /// Its operand.
        payload: Payload,
    },
    /// A transaction began or committed. An abort is an edge.
    #[non_exhaustive]
    Transaction {
        /// The instruction that the trace names.
        ip: u64,
        /// The state from here on.
        state: Transaction,
    },
    /// The walk has reached a PSB.
    ///
    /// If that has an `ip`, a new decoder that starts there gives the same events from here on,
    /// but for one trace start.
    #[non_exhaustive]
    Sync {
        /// The PSB's offset in the trace.
        offset: u64,
        /// The next instruction, if tracing is on.
        ip: Option<u64>,
    },
    /// Control flow was lost.
    Error(Error),
}
