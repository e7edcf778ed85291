//! Cache lines, the loads that peers served from them, and every access to a chosen few.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::spe::{Detail, Operation, OperationKind};
use hwtrace::{Address, Pid, Recording, Row, SpeRow, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::count::merge_counts;

const PENDING_LOADS: usize = 256;
const USUAL_LINE_BYTES: u32 = 64;
/// The bits of the filter that spares most accesses a lookup among the watched lines.
const FILTER_BITS: usize = 1 << 14;

/// A line of a process's memory or, with no process, of the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Line {
    pub(super) address: u64,
    pub(super) pid: Pid,
}

/// The recorded machine's cache lines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    shift: u32,
}

impl Geometry {
    pub(crate) fn of(recording: &Recording<'_>) -> Self {
        let stated = recording.data().metadata().cache_line_size;
        let bytes = stated.filter(|size| size.is_power_of_two() && (16..=1024).contains(size));
        Self { shift: bytes.unwrap_or(USUAL_LINE_BYTES).ilog2() }
    }

    #[inline(always)]
    pub(crate) fn line(self, op: &SpeRow) -> Option<Line> {
        Some(self.line_at(op.data_address()?, op.pid()))
    }

    #[inline(always)]
    pub(super) fn line_at(self, address: Address, pid: Option<Pid>) -> Line {
        let pid = pid.filter(|_| !address.is_kernel()).unwrap_or(Pid::NONE);
        Line { address: address.value() >> self.shift << self.shift, pid }
    }

    #[inline(always)]
    fn filter_bit(self, address: u64) -> usize {
        (address >> self.shift) as usize % FILTER_BITS
    }
}

/// How many loads peers served from each line.
#[derive(Default)]
pub(crate) struct PeerLoads {
    /// They wait here, since lookups in a tight loop overlap their cache misses.
    pending: Vec<Line>,
    counts: FxHashMap<Line, u64>,
}

impl PeerLoads {
    #[inline(always)]
    pub(crate) fn add(&mut self, line: Option<Line>) {
        self.pending.extend(line);
        if self.pending.len() == PENDING_LOADS {
            self.settle();
        }
    }

    #[inline(never)]
    fn settle(&mut self) {
        self.pending.drain(..).for_each(|line| *self.counts.entry(line).or_default() += 1);
    }

    pub(crate) fn merge(mut self, mut other: Self) -> Self {
        self.pending.append(&mut other.pending);
        Self { counts: merge_counts(self.counts, other.counts), ..self }
    }

    pub(crate) fn finish(mut self) -> FxHashMap<Line, u64> {
        self.settle();
        self.counts
    }
}

/// The lines from the most contended down.
pub(crate) fn order(&(line, peer_loads): &(Line, u64)) -> impl Ord + use<> {
    (Reverse(peer_loads), line)
}

/// One instruction's use of one address, in one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Touch {
    pub(super) line: Line,
    pub(super) address: Address,
    pub(super) thread: Option<Thread>,
    pub(super) ip: Option<Address>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Accesses {
    pub(super) loads: u64,
    pub(super) stores: u64,
    pub(super) peer_loads: u64,
    /// The summed period of the peer loads. SPE's have none.
    pub(super) peer_period: u64,
    pub(super) latency: u64,
}

impl AddAssign for Accesses {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.peer_loads += other.peer_loads;
        self.peer_period = self.peer_period.saturating_add(other.peer_period);
        self.latency = self.latency.saturating_add(other.latency);
    }
}

pub(crate) type Touches = FxHashMap<Touch, Accesses>;

/// The lines whose every access is wanted.
#[derive(Debug)]
pub(crate) struct Watch {
    geometry: Geometry,
    filter: Box<[bool; FILTER_BITS]>,
    lines: FxHashSet<Line>,
}

impl Watch {
    pub(crate) fn new(geometry: Geometry, lines: impl Iterator<Item = Line>) -> Self {
        let (lines, mut filter) = (FxHashSet::from_iter(lines), Box::new([false; FILTER_BITS]));
        lines.iter().for_each(|line| filter[geometry.filter_bit(line.address)] = true);
        Self { geometry, filter, lines }
    }

    pub(crate) fn contains(&self, line: Line) -> bool {
        self.lines.contains(&line)
    }

    /// No call here takes the row, so that it need never be put in memory.
    #[inline(always)]
    pub(crate) fn see(&self, op: &SpeRow, is_peer_load: bool, touches: &mut Touches) {
        let address = op.record().data_address().map_or(0, |address| address.address());
        if self.filter[self.geometry.filter_bit(address)]
            && let Some(line) = self.geometry.line(op)
            && let Some((address, operation)) = op.data_address().zip(op.record().operation())
        {
            let touch = Touch { line, address, thread: op.thread(), ip: op.ip() };
            self.note(touch, (operation, is_peer_load, op.total_latency()), touches);
        }
    }

    pub(super) fn see_sample(&self, row: &Row, touches: &mut Touches) {
        let Some(sample) = row.as_sample() else { return };
        let Some((access, address)) = sample.memory_access().zip(sample.data_address()) else {
            return;
        };
        let line = self.geometry.line_at(address, row.pid());
        if self.contains(line) {
            let touch = Touch { line, address, thread: row.thread(), ip: row.ip() };
            *touches.entry(touch).or_default() += Accesses {
                loads: (access.op() == Some(OperationKind::Load)).into(),
                stores: access.stores().into(),
                peer_loads: access.is_from_peer().into(),
                peer_period: if access.is_from_peer() { row.profile_weight() } else { 0 },
                latency: sample.weight().unwrap_or(0),
            };
        }
    }

    #[inline(never)]
    fn note(
        &self,
        touch: Touch,
        (operation, is_peer_load, latency): (Operation, bool, Option<u16>),
        touches: &mut Touches,
    ) {
        if self.contains(touch.line) {
            // An atomic operation that returns a value is sampled as a load, and stores too.
            let stores = operation.kind() == OperationKind::Store || operation.has(Detail::Atomic);
            *touches.entry(touch).or_default() += Accesses {
                loads: (operation.kind() == OperationKind::Load).into(),
                stores: stores.into(),
                peer_loads: is_peer_load.into(),
                peer_period: 0,
                latency: latency.unwrap_or(0).into(),
            };
        }
    }
}
