//! The packets and their fields (SDM, "Packet Definitions").

use super::{CoreRatio, Ip, Outcomes, PowerEntry, PowerExit, WaitRequest};

/// One packet, under the name that Intel's manual gives it. It prints as `perf report -D` does.
///
/// Where a packet has `has_ip` set, the next FUP says at which instruction it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Packet {
    /// Padding.
    Pad,
    /// Whether the next conditional branches were taken. A compressed return counts as taken.
    Tnt(Outcomes),
    /// The target of an indirect branch, or of the interrupt that a FUP placed.
    Tip(Ip),
    /// Tracing starts at this address.
    TipPge(Ip),
    /// Tracing stops, on the way to this address.
    TipPgd(Ip),
    /// The instruction before which something happened.
    Fup(Ip),
    /// Core cycles since the last such packet.
    Cyc(u64),
    /// The low 56 bits of the TSC.
    Tsc(u64),
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// The crystal clock at the last TSC packet.
    Tma {
        /// Its low 16 bits.
        crystal: u16,
        /// The TSC ticks since it last ticked, in 9 bits.
        fast: u16,
    },
    /// The core's speed.
    Cbr(CoreRatio),
    /// The kind of code at the next address that the trace gives.
    ModeExec {
        /// Its width.
        mode: ExecMode,
        /// Whether interrupts are enabled. Only event trace sets this.
        interrupts: bool,
    },
    /// The state of transactions.
    ModeTsx(Transaction),
    /// A point where decoding can start. The core's state follows, up to a [`PsbEnd`](Self::PsbEnd).
    Psb,
    /// The end of that state.
    PsbEnd,
    /// Packets were dropped.
    Ovf,
    /// Code in a stop region ran, and tracing is over.
    TraceStop,
    /// A new address space.
    Pip {
        /// CR3, whose low five bits are not sent.
        cr3: u64,
        /// Whether a guest runs in it.
        is_guest: bool,
    },
    /// The page number of a virtual CPU's control structure, in 40 bits.
    Vmcs(u64),
    /// A model's own maintenance data.
    Mnt(u64),
    /// The operand of a PTWRITE instruction.
    PtWrite {
        /// The value.
        payload: Payload,
        /// Whether a FUP follows.
        has_ip: bool,
    },
    /// Execution stopped, as for a sleep state.
    ExStop {
        /// Whether a FUP follows.
        has_ip: bool,
    },
    /// An MWAIT instruction asked for a sleep state.
    Mwait(WaitRequest),
    /// The core went to sleep.
    Pwre(PowerEntry),
    /// It woke.
    Pwrx(PowerExit),
    /// The start of a block of items, such as a PEBS record.
    Bbp {
        /// What the items are, in 5 bits.
        kind: u8,
        /// Whether they have 4 bytes each, and not 8.
        is_narrow: bool,
    },
    /// An item of a block.
    Bip {
        /// Which one, in 5 bits.
        id: u8,
        /// Its value.
        payload: Payload,
    },
    /// The end of a block.
    Bep {
        /// Whether a FUP follows.
        has_ip: bool,
    },
    /// An event of event trace, such as an interrupt.
    Cfe {
        /// Which one, in 5 bits.
        kind: u8,
        /// Its vector, if it has one.
        vector: u8,
        /// Whether a FUP follows.
        has_ip: bool,
    },
    /// Data for the next such event.
    Evd {
        /// What it is, in 6 bits.
        kind: u8,
        /// The data.
        payload: u64,
    },
}

/// The width of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExecMode {
    /// 16 bits.
    Bits16 = 0,
    /// 64 bits.
    Bits64 = 1,
    /// 32 bits.
    Bits32 = 2,
}

impl ExecMode {
    /// 16, 32 or 64.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bits16 => 16,
            Self::Bits32 => 32,
            Self::Bits64 => 64,
        }
    }
}

/// Where the core stands with respect to a hardware transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transaction {
    /// In none, perhaps as one has just committed.
    Outside = 0,
    /// In one.
    Inside = 1,
    /// One has just been rolled back.
    Aborted = 2,
}

/// A value that was sent in four bytes or in eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Payload {
    /// Four.
    U32(u32),
    /// Eight.
    U64(u64),
}

impl Payload {
    /// The value.
    pub fn value(self) -> u64 {
        match self {
            Self::U32(value) => value.into(),
            Self::U64(value) => value,
        }
    }

    /// 4 or 8.
    pub fn size(self) -> usize {
        match self {
            Self::U32(_) => 4,
            Self::U64(_) => 8,
        }
    }
}
