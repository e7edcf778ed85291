//! What several keys depend on alone, so that their values are made once for many rows.

use std::hash::{Hash, Hasher};

use hwtrace::pt::BranchKind;
use hwtrace::{Address, BranchRow, Cpu, Pid, Row, SpeRow, StackFrame, Thread};

use crate::memo::Key;

/// All that decides a row's `pid`, `tid` and `comm`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Who {
    Thread(Thread),
    Process(Option<Pid>),
}

impl Who {
    #[inline(always)]
    pub(crate) fn of(row: &Row) -> Self {
        row.thread().map_or(Self::Process(row.pid()), Self::Thread)
    }
}

/// An SPE row's exception level, operation, events, data source and core, packed so as to hash quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Nature(u64, u64, u64);

impl Nature {
    #[inline(always)]
    pub(crate) fn of(row: &SpeRow) -> Self {
        let (record, events, source) = (row.record(), row.events(), row.record().data_source());
        let (class, payload) =
            record.operation().map_or((u8::MAX, 0), |op| (op.class(), op.payload()));
        let el = record.pc().map_or(u8::MAX, |pc| pc.el());
        let known = u8::from(events.is_some()) | u8::from(source.is_some()) << 1;
        let small = u32::from_le_bytes([class, payload, el, known]);
        Self(
            events.map_or(0, |events| events.bits()),
            source.map_or(0, |source| source.0),
            row.midr().map_or(0, |midr| midr.0) << 32 | u64::from(small),
        )
    }
}

/// All that decides a branch's text, after its opening.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BranchKey {
    ip: Option<Address>,
    target: Option<Address>,
    kind: BranchKind,
    stops: bool,
}

impl BranchKey {
    #[inline(always)]
    pub(crate) fn of(row: &BranchRow) -> Self {
        Self { ip: row.ip(), target: row.target(), kind: row.kind(), stops: row.stops() }
    }
}

impl Hash for BranchKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ip.inspect(|ip| ip.hash(state));
        state.write_u64(self.target.map_or(0, Address::value));
    }
}

impl Key for Address {}
impl Key for Option<Address> {}
impl Key for (Address, bool) {}
impl Key for BranchKey {}
impl Key for Nature {}
impl Key for Option<usize> {}
impl Key for StackFrame {}
impl Key for Who {}
impl Key for (Who, Cpu, bool) {}
