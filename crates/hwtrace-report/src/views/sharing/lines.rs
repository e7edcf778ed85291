//! Cache lines, the loads that peers served from them, and every access to a chosen few.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::spe::{Detail, Events, OperationKind, Source};
use hwtrace::{Address, Pid, Recording, SpeRow, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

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
        let address = op.data_address()?;
        let pid = op.pid().filter(|_| !address.is_kernel()).unwrap_or(Pid::NONE);
        Some(Line { address: address.value() >> self.shift << self.shift, pid })
    }

    #[inline(always)]
    fn filter_bit(self, address: u64) -> usize {
        (address >> self.shift) as usize % FILTER_BITS
    }
}

/// Whether another core's cache served a load. Where the source is unknown, newer cores have an event.
#[inline(always)]
pub(crate) fn is_peer_load(op: &SpeRow, source: Option<Source>) -> bool {
    let snooped = || op.events().is_some_and(|events| events.contains(Events::SNOOPED));
    source.map_or_else(snooped, Source::is_peer) && op.op() == Some(OperationKind::Load)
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
    pub(super) latency: u64,
}

impl AddAssign for Accesses {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.peer_loads += other.peer_loads;
        self.latency += other.latency;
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

    #[inline(always)]
    pub(crate) fn see(&self, op: &SpeRow, touches: &mut Touches) {
        let address = op.record().data_address().map_or(0, |address| address.address());
        if self.filter[self.geometry.filter_bit(address)]
            && let Some(line) = self.geometry.line(op).filter(|&line| self.contains(line))
            && let Some((address, operation)) = op.data_address().zip(op.record().operation())
        {
            let touch = Touch { line, address, thread: op.thread(), ip: op.ip() };
            // An atomic operation that returns a value is sampled as a load, and stores too.
            let stores = operation.kind() == OperationKind::Store || operation.has(Detail::Atomic);
            *touches.entry(touch).or_default() += Accesses {
                loads: (operation.kind() == OperationKind::Load).into(),
                stores: stores.into(),
                peer_loads: is_peer_load(op, op.source()).into(),
                latency: op.total_latency().unwrap_or(0).into(),
            };
        }
    }
}
