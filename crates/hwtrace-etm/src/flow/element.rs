//! What packets come to, once their forms and their speculation are out of the way.
//!
//! See the Arm ARM, "Trace elements".

use super::error::ErrorKind;
use crate::{Address, Atoms, Context};

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) kind: Kind,
    /// That of its first packet.
    pub(super) offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    /// The atoms of some packets in a row. There is at least one.
    Atoms(Atoms),
    /// An exception's type, and its preferred return address.
    Exception(u16, Option<Address>),
    SourceAddress(Address),
    /// How many instructions. The address that they lead to is the next.
    Q(Option<u32>),
    Address(Address),
    Context(Context),
    Async,
    /// It is `true` if it directly follows an A-sync, and no earlier element is still in doubt.
    TraceInfo(bool),
    TraceOn,
    Timestamp(u64),
    Cycles(u32),
    Event(u8),
    Instrumentation(u64),
    TransactionStart,
    TransactionCommit,
    /// It parts a long sequence of atoms, so that the edges which wait for its end are few.
    SequenceEnd,
    /// A speculative P0 element from before decoding began.
    Unseen,
    Error(ErrorKind),
    /// The end of a buffer.
    End,
}

impl Kind {
    /// Whether it stands for instructions.
    #[inline]
    pub(super) fn is_p0(self) -> bool {
        matches!(self, Self::Atoms(_) | Self::Exception(..) | Self::SourceAddress(_) | Self::Q(_))
    }

    /// Whether what follows does not carry on from what came before.
    #[inline]
    pub(super) fn is_discontinuity(self) -> bool {
        matches!(self, Self::TraceOn | Self::Error(_) | Self::End)
    }
}

/// A context after a packet, which leaves out the ids that have not changed.
pub(super) fn updated(old: Option<Context>, new: Context) -> Context {
    let old = old.unwrap_or_default();
    Context { vmid: new.vmid.or(old.vmid), context_id: new.context_id.or(old.context_id), ..new }
}
