//! What several keys depend on alone, so that their values are made once for many rows.

use std::hash::{Hash, Hasher};

use hwtrace::pt::BranchKind;
use hwtrace::spe::{DataSource, Events, Midr, Operation};
use hwtrace::{Address, BranchRow, Cpu, Pid, Row, SpeRow, StackFrame, Thread};

use crate::memo::Key;

/// All that decides a row's `pid`, `tid` and `comm`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ThreadKey {
    Thread(Thread),
    Process(Option<Pid>),
}

impl ThreadKey {
    #[inline]
    pub(crate) fn of(row: &Row) -> Self {
        row.thread().map_or(Self::Process(row.pid()), Self::Thread)
    }

    pub(crate) fn pid(self) -> Option<Pid> {
        match self {
            Self::Thread(thread) => thread.pid(),
            Self::Process(pid) => pid,
        }
    }

    pub(crate) fn thread(self) -> Option<Thread> {
        if let Self::Thread(thread) = self { Some(thread) } else { None }
    }
}

/// An SPE row's exception level, operation, events, data source and core, packed so as to hash quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SpeKey {
    events: u64,
    source: u64,
    /// From the low byte up: the operation's class and payload, the level, which of all these are
    /// known, and the core.
    rest: u64,
}

impl SpeKey {
    #[inline]
    pub(crate) fn of(row: &SpeRow) -> Self {
        let (record, events, source) = (row.record(), row.events(), row.record().data_source());
        let (operation, pc) = (record.operation(), record.pc());
        let known = [operation.is_some(), events.is_some(), source.is_some(), pc.is_some()];
        let known = known.iter().rfold(0, |all, &is_known| all << 1 | u8::from(is_known));
        let [class, payload] = operation.map_or([0; 2], |op| [op.class(), op.payload()]);
        let low = u32::from_le_bytes([class, payload, pc.map_or(0, |pc| pc.el()), known]);
        Self {
            events: events.map_or(0, |events| events.bits()),
            source: source.map_or(0, |source| source.0),
            rest: row.midr().map_or(0, |midr| midr.0) << 32 | u64::from(low),
        }
    }

    fn has(self, part: u32) -> bool {
        self.rest >> (24 + part) & 1 == 1
    }

    pub(crate) fn operation(self) -> Option<Operation> {
        Operation::new(self.rest as u8, (self.rest >> 8) as u8).filter(|_| self.has(0))
    }

    pub(crate) fn events(self) -> Option<Events> {
        self.has(1).then(|| Events::from_bits_retain(self.events))
    }

    pub(crate) fn raw_source(self) -> Option<DataSource> {
        self.has(2).then_some(DataSource(self.source))
    }

    pub(crate) fn midr(self) -> Option<Midr> {
        Some(Midr(self.rest >> 32)).filter(|midr| midr.0 != 0)
    }
}

/// All that decides a branch's text, after its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BranchKey {
    ip: Option<Address>,
    target: Option<Address>,
    kind: BranchKind,
    stops: bool,
}

impl BranchKey {
    #[inline]
    pub(crate) fn of(row: &BranchRow) -> Self {
        Self { ip: row.ip(), target: row.target(), kind: row.kind(), stops: row.stops() }
    }
}

impl Hash for BranchKey {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Some(ip) = self.ip {
            ip.hash(state);
        }
        state.write_u64(self.target.map_or(0, Address::value));
    }
}

impl Key for Address {}
impl Key for Option<Address> {}
impl Key for (Address, bool) {}
impl Key for BranchKey {}
impl Key for SpeKey {}
impl Key for Option<usize> {}
impl Key for StackFrame {}
impl Key for ThreadKey {}
impl Key for (ThreadKey, Cpu, bool) {}
