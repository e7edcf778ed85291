//! The packets and their fields (Arm ARM, "Alphabetical list of ETE packets").

use super::{Address, Atoms};

/// A packet, with its addresses, timestamps and cycle counts made whole.
///
/// A *P0 element* is what speculation counts: an atom, an exception, a Q, a source address, and on
/// some tracers the start of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// A-sync: the next byte starts a packet.
    Async,
    /// What follows depends on nothing before.
    TraceInfo(TraceInfo),
    /// Some instructions before the next were not traced.
    TraceOn,
    /// The elements that were not committed never will be.
    Discard,
    /// The tracer lost trace, as it made packets faster than it could write them.
    Overflow,
    /// The outcomes of the next P0 instructions.
    Atoms(Atoms),
    /// Where execution goes on, and in which context if that is stated.
    Address(Address, Option<Context>),
    /// A context, or with `None` the same again.
    Context(Option<Context>),
    /// The branch at this address was taken, and none on the way to it was.
    SourceAddress(Address),
    /// Instructions ran by a path that is not stated.
    Q {
        /// How many.
        instructions: Option<u32>,
        /// Where they led. Without it, the next address tells.
        address: Option<Address>,
    },
    /// An exception. The next address is its preferred return address, if it has one.
    Exception(Exception),
    /// The last instruction returned from an exception.
    ExceptionReturn,
    /// The last instruction returned from a function, on an Armv8-M core.
    FunctionReturn,
    /// A transaction began.
    TransactionStart,
    /// A transaction succeeded. A failure is an exception.
    TransactionCommit,
    /// So many of the oldest speculative P0 elements did run.
    Commit(u32),
    /// Adds `atoms`, takes back the newest P0 elements, and then may flip the newest atom.
    Cancel {
        /// None, `E`, `EE` or `N`.
        atoms: Atoms,
        /// How many are taken back.
        count: u32,
        /// Whether an atom is flipped.
        mispredicts: bool,
    },
    /// The time of the latest P0 element or timestamp marker.
    Timestamp {
        /// The count.
        value: u64,
        /// The cycles since the last cycle count.
        cycles: Option<u32>,
    },
    /// The place that the next timestamp dates.
    TimestampMarker,
    /// A count of cycles, which may also commit elements.
    CycleCount {
        /// The cycles since the last count, unless the tracer lost track.
        cycles: Option<u32>,
        /// As in [`Commit`](Self::Commit).
        commits: u32,
    },
    /// One bit for each of the tracer's four events that occurred.
    Event(u8),
    /// A value that a TRCIT instruction wrote.
    Instrumentation {
        /// The exception level.
        level: u8,
        /// The operand.
        value: u64,
    },
    /// Padding.
    Ignore,
    /// A marker that ties this trace to data trace, by its header.
    DataSync(u8),
    /// The trace of a conditional instruction that is no branch: a header, and its raw fields.
    Conditional(u8, [u32; 2]),
}

/// The state of a tracer at a point where decoding can start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceInfo {
    /// The INFO section: bit 0 for cycle counts, and bit 6 within a transaction.
    pub flags: u32,
    /// The key of the next P0 element, for data trace.
    pub key: u32,
    /// How many earlier P0 elements have yet to be committed.
    pub speculation_depth: u32,
    /// What is added to each cycle count.
    pub cycle_threshold: u32,
}

/// The state of a core that decides what its addresses mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Context {
    /// The exception level, from 0 to 3.
    pub level: u8,
    /// Whether it is in AArch64, and not AArch32.
    pub is_64_bit: bool,
    /// The NS bit.
    pub is_non_secure: bool,
    /// The NSE bit. With NS it means the Realm state, and without it the Root state.
    pub is_realm_or_root: bool,
    /// The VMID, or CONTEXTIDR_EL2. A packet leaves it out if it has not changed.
    pub vmid: Option<u32>,
    /// CONTEXTIDR_EL1. A packet leaves it out if it has not changed.
    pub context_id: Option<u32>,
}

impl Context {
    /// A non-secure context, with no ids.
    pub fn new(level: u8, is_64_bit: bool) -> Self {
        Self { level, is_64_bit, is_non_secure: true, ..Self::default() }
    }
}

/// An exception that a core took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Exception {
    /// Its type. The constants here are those of A-profile cores.
    pub kind: u16,
    /// Whether its return address is also the target of the last branch.
    pub is_at_target: bool,
    /// Whether a serious fault is pending, on an M-profile core.
    pub is_fault_pending: bool,
}

impl Exception {
    /// A reset. In ETE it has no address.
    pub const RESET: u16 = 0;
    /// SVC, HVC or SMC.
    pub const CALL: u16 = 2;
    /// A fault on fetching an instruction.
    pub const INSTRUCTION_FAULT: u16 = 11;
    /// A fault on accessing data.
    pub const DATA_FAULT: u16 = 12;
    /// An interrupt.
    pub const IRQ: u16 = 14;
    /// In ETE, a transaction failed. It has no address.
    pub const TRANSACTION_FAILURE: u16 = 24;

    /// An exception of this type.
    pub fn new(kind: u16) -> Self {
        Self { kind, is_at_target: false, is_fault_pending: false }
    }

    pub(crate) fn has_address(self, is_ete: bool) -> bool {
        !is_ete || !matches!(self.kind, Self::RESET | Self::TRANSACTION_FAILURE)
    }
}
