//! Every access to the chosen cache lines.

use std::ops::AddAssign;

use hwtrace::spe::{Detail, OperationKind};
use hwtrace::{Address, Pid, Query, Row, SpeRow, Thread};

use super::lines::{Line, Lines};
use crate::count::fold;
use crate::data_source::DataSources;
use crate::spill::{self, SortedRun, Sorter, Spill};

/// A filter has this many bits for each line, within these bounds.
const BITS_PER_LINE: usize = 1024;
const FILTER_BITS: [usize; 2] = [1 << 14, 1 << 27];
/// How many words of a key give its line.
pub(super) const LINE_WORDS: usize = 2;

/// One instruction's use of one address, in one thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(super) address: Address,
    pub(super) thread: Option<Thread>,
    pub(super) ip: Option<Address>,
}

/// Sampled accesses to a cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessCounts {
    /// The loads.
    pub loads: u64,
    /// The stores, and the atomic operations, which are loads too.
    pub stores: u64,
    /// The loads that another core's cache served.
    pub peer_loads: u64,
    /// The summed period of those. SPE's have none.
    pub peer_period: u64,
    /// The summed latency of all, in cycles.
    pub latency: u64,
}

impl AddAssign for AccessCounts {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.peer_loads += other.peer_loads;
        self.peer_period = self.peer_period.saturating_add(other.peer_period);
        self.latency = self.latency.saturating_add(other.latency);
    }
}

/// The lines whose every access is wanted. It is a Bloom filter, so a few others pass too.
pub(crate) struct WatchedLines<'l> {
    pub(crate) lines: &'l Lines<'l>,
    mask: u64,
    bits: Vec<u64>,
}

impl<'l> WatchedLines<'l> {
    /// Takes `count` lines.
    pub(crate) fn new(
        lines: &'l Lines<'l>,
        chosen: impl Iterator<Item = Line>,
        count: usize,
    ) -> Self {
        let bits = count.saturating_mul(BITS_PER_LINE).clamp(FILTER_BITS[0], FILTER_BITS[1]);
        let mut watch =
            Self { lines, mask: lines.mask, bits: vec![0; bits.next_power_of_two() / 64] };
        for address in chosen.flat_map(|line| lines.addresses(line)) {
            let (word, bit) = watch.bit(address);
            watch.bits[word] |= 1 << bit;
        }
        watch
    }

    #[inline]
    pub(crate) fn contains(&self, address: u64) -> bool {
        let (word, bit) = self.bit(address);
        self.bits[word] >> bit & 1 != 0
    }

    #[inline]
    fn bit(&self, address: u64) -> (usize, u64) {
        let hash = (address & self.mask).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash >> 37) as usize & (self.bits.len() - 1), hash >> 58)
    }

    /// Reads the accesses of the rows for which `ranks` says whether they rank the lines.
    pub(crate) fn pass(
        &self,
        query: &Query<'_>,
        spill: &Spill,
        ranks: impl Fn(&Row) -> Option<bool> + Sync,
    ) -> AccessRuns {
        let (runs, _) = fold(
            query,
            || (Accesses::new(self, spill), DataSources::default()),
            // With plain `#[inline]` on this path, `report --by sharing` of SPE runs 44% more
            // instructions.
            #[inline(always)]
            |(accesses, sources), row| match (row, ranks(row)) {
                (_, None) => {}
                (Row::Spe(op), _) => accesses.add_spe(op, sources.of(op).1),
                (_, Some(ranks)) => _ = accesses.add_sample(row, ranks),
            },
            |(accesses, _)| accesses.finish(),
        );
        runs.into_iter().flatten().collect()
    }
}

/// By line and [`Access`], the [`AccessCounts`] and then the weight of the loads that rank the line.
pub(crate) type AccessRuns = Vec<SortedRun<9, 6>>;

/// One thread's share of the accesses to the watched lines.
pub(crate) struct Accesses<'w> {
    watch: &'w WatchedLines<'w>,
    sorter: Sorter<'w, 9, 6>,
}

impl<'w> Accesses<'w> {
    pub(crate) fn new(watch: &'w WatchedLines<'w>, spill: &'w Spill) -> Self {
        Self { watch, sorter: spill.sorter(LINE_WORDS) }
    }

    /// No call here takes the row, so that it need never be put in memory.
    #[inline(always)]
    pub(crate) fn add_spe(&mut self, op: &SpeRow, is_peer_load: bool) {
        if self.watch.contains(op.record().data_address().map_or(0, |it| it.address()))
            && let Some((address, operation)) = op.data_address().zip(op.record().operation())
        {
            // An atomic operation that returns a value is sampled as a load, and stores too.
            let stores = operation.kind() == OperationKind::Store || operation.has(Detail::Atomic);
            let counts = AccessCounts {
                loads: (operation.kind() == OperationKind::Load).into(),
                stores: stores.into(),
                peer_loads: is_peer_load.into(),
                peer_period: 0,
                latency: op.total_latency().unwrap_or(0).into(),
            };
            let access = Access { address, thread: op.thread(), ip: op.ip() };
            self.add(access, op.pid(), counts, counts.peer_loads);
        }
    }

    fn add_sample(&mut self, row: &Row, ranks: bool) -> Option<()> {
        let sample = row.as_sample()?;
        let address = sample.data_address().filter(|it| self.watch.contains(it.value()))?;
        let kind = sample.memory_access()?;
        let counts = AccessCounts {
            loads: (kind.op() == Some(OperationKind::Load)).into(),
            stores: kind.stores().into(),
            peer_loads: kind.is_from_peer().into(),
            peer_period: if kind.is_from_peer() { row.profile_weight() } else { 0 },
            latency: sample.weight().unwrap_or(0),
        };
        let access = Access { address, thread: row.thread(), ip: row.ip() };
        self.add(access, row.pid(), counts, if ranks { counts.peer_period } else { 0 });
        Some(())
    }

    #[inline(never)]
    fn add(&mut self, access: Access, pid: Option<Pid>, it: AccessCounts, weight: u64) {
        let line = self.watch.lines.at(access.address, pid);
        let ([a, b], [c, d]) =
            (access.address.to_bits(), access.ip.map_or([0; 2], Address::to_bits));
        let [e, f, g] = access.thread.map_or([u32::MAX; 3], Thread::to_bits).map(u64::from);
        let values = [it.loads, it.stores, it.peer_loads, it.peer_period, it.latency, weight];
        self.sorter.add([line.start, line.owner, a, b, c, d, e, f, g], values);
    }

    pub(crate) fn finish(self) -> AccessRuns {
        self.sorter.finish()
    }
}

/// A line, with the weight of the loads that peers served from it.
pub(crate) struct Contended {
    pub(super) line: Line,
    pub(crate) weight: u64,
    pub(super) accesses: Vec<(Access, AccessCounts)>,
}

/// The lines from the most contended down.
pub(crate) fn contended(
    query: &Query<'_>,
    spill: &Spill,
    accesses: AccessRuns,
) -> impl Iterator<Item = Contended> + use<> {
    let runs = spill.regroup(query, (accesses, LINE_WORDS), |line, ranked| {
        let weight = line.iter().map(|&(_, [.., weight])| weight).fold(0, u64::saturating_add);
        if weight == 0 {
            return;
        }
        for &(key, [counts @ .., _]) in line {
            let mut ranked_key = [!weight; 10];
            ranked_key[1..].copy_from_slice(&key);
            ranked.add(ranked_key, counts);
        }
    });
    spill::groups(spill.merge(runs), 1 + LINE_WORDS).map(|records| {
        let access = |&([.., a, b, c, d, e, f, g], values): &([u64; 10], [u64; 5])| {
            let [loads, stores, peer_loads, peer_period, latency] = values;
            let (address, ip) = (Address::from_bits([a, b])?, Address::from_bits([c, d]));
            let thread = Thread::from_bits([e, f, g].map(|word| word as u32));
            Some((
                Access { address, thread, ip },
                AccessCounts { loads, stores, peer_loads, peer_period, latency },
            ))
        };
        let [weight, start, owner, ..] = records[0].0;
        let line = Line { start, owner };
        Contended { line, weight: !weight, accesses: records.iter().filter_map(access).collect() }
    })
}
