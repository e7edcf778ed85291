//! What one instruction or line cost.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use hwtrace::Row;
use hwtrace::spe::{Events, OperationKind};

use crate::Weight;

/// How often something happened, among the times that it could have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Misses {
    missed: u64,
    all: u64,
}

impl Misses {
    fn add(&mut self, could: bool, did: bool) {
        self.all += u64::from(could || did);
        self.missed += u64::from(did);
    }

    fn get(self) -> Option<(u64, u64)> {
        (self.all > 0).then_some((self.missed, self.all))
    }
}

/// What an instruction, a source line or a function of an [`Annotation`](crate::Annotation) cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    weight: u64,
    samples: u64,
    total_latency: u64,
    /// The weight of the rows of each latency.
    latencies: BTreeMap<u64, u64>,
    /// L1, the last level, the TLB and branch prediction.
    misses: [Misses; 4],
}

impl Cost {
    pub(crate) fn add_row(&mut self, row: &Row, weight: Weight) {
        let latency = match row {
            Row::Spe(op) => op.total_latency().map(u64::from),
            Row::Sample(sample) => sample.weight(),
            _ => return,
        };
        self.weight = self.weight.saturating_add(weight.of(row));
        self.samples += 1;
        if let Some(latency) = latency {
            self.total_latency = self.total_latency.saturating_add(latency);
            self.add_latency(latency, row.profile_weight());
        }
        if let Some(events) = row.as_spe().and_then(|op| op.events()) {
            let ([l1, last, tlb, branch], has) = (&mut self.misses, |it| events.contains(it));
            let is_access = matches!(row.op(), Some(OperationKind::Load | OperationKind::Store));
            l1.add(is_access, has(Events::L1D_REFILL));
            last.add(is_access, has(Events::LLC_MISS));
            tlb.add(is_access, has(Events::TLB_WALK));
            branch.add(row.op() == Some(OperationKind::Branch), has(Events::MISPREDICTED));
        }
    }

    pub(crate) fn add_executions(&mut self, count: u64) {
        self.weight = self.weight.saturating_add(count);
    }

    fn add_latency(&mut self, latency: u64, weight: u64) {
        let known = self.latencies.entry(latency).or_default();
        *known = known.saturating_add(weight);
    }

    /// Its rows' [`Weight`]. For flow, how many instructions ran.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// How many samples or SPE records it has.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The sum of their latencies in cycles, if any has one.
    pub fn total_latency(&self) -> Option<u64> {
        (!self.latencies.is_empty()).then_some(self.total_latency)
    }

    /// The least latency that this many percent of them do not exceed, each counted by its period.
    pub fn latency_percentile(&self, percent: u8) -> Option<u64> {
        let all: u128 = self.latencies.values().copied().map(u128::from).sum();
        let (rank, mut seen) = ((all * u128::from(percent.min(100))).div_ceil(100), 0);
        let reached = self.latencies.iter().find(|&(_, &weight)| {
            seen += u128::from(weight);
            seen >= rank
        });
        reached.map(|(&latency, _)| latency)
    }

    /// How many of SPE's loads and stores missed the L1 data cache, and of how many.
    pub fn l1_misses(&self) -> Option<(u64, u64)> {
        self.misses[0].get()
    }

    /// The same for the last level of cache.
    pub fn llc_misses(&self) -> Option<(u64, u64)> {
        self.misses[1].get()
    }

    /// The same for the TLB.
    pub fn tlb_misses(&self) -> Option<(u64, u64)> {
        self.misses[2].get()
    }

    /// How many of SPE's branches were mispredicted, and of how many.
    pub fn mispredictions(&self) -> Option<(u64, u64)> {
        self.misses[3].get()
    }
}

impl AddAssign<&Self> for Cost {
    fn add_assign(&mut self, other: &Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples += other.samples;
        self.total_latency = self.total_latency.saturating_add(other.total_latency);
        other.latencies.iter().for_each(|(&latency, &weight)| self.add_latency(latency, weight));
        for (own, more) in self.misses.iter_mut().zip(other.misses) {
            own.missed += more.missed;
            own.all += more.all;
        }
    }
}
