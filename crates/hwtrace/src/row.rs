use std::num::{NonZeroU32, NonZeroU64};

use hwtrace_abi::{Cpu, CpuMode, Pid, Tid};
use hwtrace_data::Position;
use hwtrace_spe::{CodeAddress, Events, Midr, OperationKind};
use hwtrace_time::Time;

use crate::context::Context;
use crate::timeline::Domain;
use crate::{Address, BranchRow, Gap, MemoryAccess, MemorySource, PtWriteRow, Thread};

/// One thing that a recording shows.
///
/// Rows are small values made of numbers. Ask the [`Recording`](crate::Recording) for their names.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Row {
    /// An operation that Arm SPE sampled.
    Spe(SpeRow),
    /// A branch that Intel PT or ETM saw taken.
    Branch(BranchRow),
    /// A value that a program wrote into its Intel PT or ETE trace.
    PtWrite(PtWriteRow),
    /// An ordinary sample.
    Sample(SampleRow),
    /// A place where rows are missing.
    Gap(Gap),
}

// Up to this size a row is copied without a call.
const _: () = assert!(size_of::<Row>() <= 128);

macro_rules! context_accessors {
    ($($row:ty),*) => {$(
        impl $row {
            /// When it happened.
            #[inline]
            pub fn time(&self) -> Option<Time> {
                self.context().time()
            }

            /// The CPU.
            #[inline]
            pub fn cpu(&self) -> Option<Cpu> {
                self.context().cpu()
            }

            /// The process.
            #[inline]
            pub fn pid(&self) -> Option<Pid> {
                self.context().setting.pid()
            }

            /// The thread's id.
            #[inline]
            pub fn tid(&self) -> Option<Tid> {
                self.thread().map(Thread::tid)
            }

            /// The thread, under the name that it had then.
            #[inline]
            pub fn thread(&self) -> Option<Thread> {
                self.context().setting.thread()
            }
        }
    )*};
}

context_accessors!(Row, SpeRow, BranchRow, PtWriteRow, SampleRow);

impl Row {
    /// The instruction's address.
    #[inline]
    pub fn ip(&self) -> Option<Address> {
        match self {
            Self::Spe(row) => row.ip(),
            Self::Sample(row) => row.ip(),
            Self::Branch(row) => row.ip(),
            Self::PtWrite(row) => row.ip(),
            Self::Gap(gap) => gap.ip(),
        }
    }

    /// What it adds to a profile of its event: a sample's period, a branch's instructions, or 1.
    ///
    /// A gap adds nothing. For samples that read counters, see [`Query::per_event`](crate::Query::per_event).
    #[inline]
    pub fn profile_weight(&self) -> u64 {
        match self {
            Self::Sample(row) => row.period().unwrap_or(1),
            Self::Branch(row) => row.instructions().into(),
            Self::Spe(_) | Self::PtWrite(_) => 1,
            Self::Gap(_) => 0,
        }
    }

    /// The kind of an SPE operation, or of a sampled memory access.
    #[inline]
    pub fn op(&self) -> Option<OperationKind> {
        match self {
            Self::Spe(row) => row.op(),
            Self::Sample(row) => row.access?.op(),
            _ => None,
        }
    }

    /// Where a load found its data.
    #[inline]
    pub fn source(&self) -> Option<MemorySource> {
        match self {
            Self::Spe(row) => MemorySource::of_spe(row.source()?),
            Self::Sample(row) => row.access?.source(),
            _ => None,
        }
    }

    /// The SPE operation, if it is one.
    #[inline]
    pub fn as_spe(&self) -> Option<&SpeRow> {
        if let Self::Spe(row) = self { Some(row) } else { None }
    }

    /// The branch, if it is one.
    #[inline]
    pub fn as_branch(&self) -> Option<&BranchRow> {
        if let Self::Branch(row) = self { Some(row) } else { None }
    }

    /// The sample, if it is one.
    #[inline]
    pub fn as_sample(&self) -> Option<&SampleRow> {
        if let Self::Sample(row) = self { Some(row) } else { None }
    }

    /// The gap, if it is one.
    #[inline]
    pub fn as_gap(&self) -> Option<&Gap> {
        if let Self::Gap(gap) = self { Some(gap) } else { None }
    }

    #[inline]
    fn context(&self) -> Context {
        match self {
            Self::Spe(row) => row.context,
            Self::Sample(row) => row.context,
            Self::Branch(row) => row.context,
            Self::PtWrite(row) => row.context,
            Self::Gap(gap) => Context::new(gap.time, gap.cpu, gap.setting),
        }
    }
}

/// An operation that Arm SPE sampled. [`record`](Self::record) has all that the hardware wrote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpeRow {
    pub(crate) context: Context,
    pub(crate) record: hwtrace_spe::Record,
    /// The register's upper half is reserved, and no core has a lower half of 0.
    pub(crate) midr: Option<NonZeroU32>,
    /// Whose addresses those of EL1 are.
    pub(crate) el1: Domain,
}

impl SpeRow {
    /// The record as decoded.
    #[inline]
    pub fn record(&self) -> &hwtrace_spe::Record {
        &self.record
    }

    /// Another record on the same CPU and thread, with the same mappings. Its time is unknown.
    #[inline]
    #[must_use]
    pub fn with_record(&self, record: hwtrace_spe::Record) -> Self {
        Self { context: Context::new(None, self.cpu(), self.context.setting), record, ..*self }
    }

    /// The instruction's address.
    #[inline]
    pub fn ip(&self) -> Option<Address> {
        self.record.pc().map(|pc| self.code_address(pc))
    }

    /// Where a branch went.
    #[inline]
    pub fn target(&self) -> Option<Address> {
        self.record.target().map(|target| self.code_address(target))
    }

    /// Where the last taken branch before it went.
    #[inline]
    pub fn previous_target(&self) -> Option<Address> {
        self.record.previous_target().map(|target| self.code_address(target))
    }

    /// The address that a load or store used, without its tag.
    #[inline]
    pub fn data_address(&self) -> Option<Address> {
        let address = self.record.data_address()?.address();
        let is_foreign = self.record.pc().is_some_and(|pc| self.is_foreign(pc));
        let domain = if is_foreign { Domain::Foreign } else { Domain::by_half(address) };
        Some(self.context.setting.address(domain, address))
    }

    /// Whether it is a load, a store, a branch or something else.
    #[inline]
    pub fn op(&self) -> Option<OperationKind> {
        self.record.operation().map(|operation| operation.kind())
    }

    /// What befell it, such as cache misses.
    #[inline]
    pub fn events(&self) -> Option<Events> {
        self.record.events()
    }

    /// The cycles from its dispatch to its completion.
    #[inline]
    pub fn total_latency(&self) -> Option<u16> {
        self.record.total_latency()
    }

    /// Where a load found its data, if we know this core's codes.
    #[inline]
    pub fn source(&self) -> Option<hwtrace_spe::Source> {
        // A core may write the packet for a store too, but gives it no meaning.
        let raw = self.record.data_source().filter(|_| self.op() != Some(OperationKind::Store))?;
        raw.decode(self.midr()?)
    }

    /// The kind of core that it ran on.
    #[inline]
    pub fn midr(&self) -> Option<Midr> {
        self.midr.map(|midr| Midr(midr.get().into()))
    }

    #[inline]
    fn context(&self) -> Context {
        self.context
    }

    #[inline]
    fn code_address(&self, address: CodeAddress) -> Address {
        // Levels come in no order, and the compiler turns a choice between them into a branch.
        let place = |domain| self.context.setting.address(domain, 0).space_key();
        let places =
            [place(Domain::User), place(self.el1), place(Domain::Kernel), place(Domain::Foreign)];
        Address::with_space_key(places[usize::from(address.el() & 3)], address.address())
    }

    #[inline]
    fn is_foreign(&self, address: CodeAddress) -> bool {
        (address.el() == 3) | (address.el() == 1) & (self.el1 == Domain::Foreign)
    }
}

/// An ordinary sample. [`Recording::sample`](crate::Recording::sample) has all its fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleRow {
    pub(crate) context: Context,
    pub(crate) position: Position,
    pub(crate) mode: CpuMode,
    /// `NO_EVENT` if it is not known. That, and a flag for `ip`, keep the row small.
    pub(crate) event: u32,
    pub(crate) ip: u64,
    pub(crate) has_ip: bool,
    pub(crate) addr: Option<NonZeroU64>,
    pub(crate) period: Option<NonZeroU64>,
    pub(crate) weight: Option<NonZeroU64>,
    pub(crate) access: Option<MemoryAccess>,
    pub(crate) reads: Reads,
}

/// Whether a sample read counters, and which sample last read the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reads {
    None,
    First,
    After(Position),
}

impl SampleRow {
    pub(crate) const NO_EVENT: u32 = u32::MAX;

    /// The instruction's address.
    #[inline]
    pub fn ip(&self) -> Option<Address> {
        self.has_ip.then(|| self.address(self.mode, self.ip))
    }

    /// The data address, for an event that has one.
    #[inline]
    pub fn data_address(&self) -> Option<Address> {
        let address = self.addr?.get();
        let is_guest = matches!(self.mode, CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER);
        let domain = if is_guest { Domain::Foreign } else { Domain::by_half(address) };
        Some(self.context.setting.address(domain, address))
    }

    /// An address that the sample holds, such as a branch's, as it was then.
    ///
    /// With `CpuMode::UNKNOWN`, the upper half of all addresses is taken to be the kernel's.
    #[inline]
    pub fn address(&self, mode: CpuMode, value: u64) -> Address {
        let domain = match mode {
            CpuMode::USER => Domain::User,
            CpuMode::KERNEL => Domain::Kernel,
            CpuMode::UNKNOWN => Domain::by_half(value),
            _ => Domain::Foreign,
        };
        self.context.setting.address(domain, value)
    }

    /// The index of its event in [`Recording::event_names`](crate::Recording::event_names).
    #[inline]
    pub fn event(&self) -> Option<usize> {
        (self.event != Self::NO_EVENT).then_some(self.event as usize)
    }

    /// How many events it stands for.
    #[inline]
    pub fn period(&self) -> Option<u64> {
        self.period.map(Into::into)
    }

    /// Its cost, which for most events is a latency in cycles.
    #[inline]
    pub fn weight(&self) -> Option<u64> {
        self.weight.map(Into::into)
    }

    /// The load or store, for an event that tells of one.
    #[inline]
    pub fn memory_access(&self) -> Option<MemoryAccess> {
        self.access
    }

    /// Whether it read [counters](crate::Recording::counts).
    #[inline]
    pub fn has_counts(&self) -> bool {
        self.reads != Reads::None
    }

    /// The sample as one of an event whose counter it read. Its access is its own event's alone.
    pub(crate) fn counting(self, event: usize, period: u64) -> Self {
        let row = Self { period: NonZeroU64::new(period), reads: Reads::None, ..self };
        if self.event() == Some(event) {
            return row;
        }
        Self { event: event as u32, addr: None, weight: None, access: None, ..row }
    }

    #[inline]
    fn context(&self) -> Context {
        self.context
    }
}
