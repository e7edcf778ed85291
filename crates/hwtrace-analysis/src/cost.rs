//! What one instruction or line cost.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use hwtrace::Row;
use hwtrace::spe::{Events, OperationKind};

use crate::profile::{Rate, Totals};
use crate::weight::Weight;

/// What an instruction, a source line or a function of an [`Annotation`](crate::Annotation) cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    weight: u64,
    totals: Totals,
    /// The weight of the rows of each latency.
    latencies: BTreeMap<u64, u64>,
    mispredictions: Rate,
}

impl Cost {
    pub(crate) fn add_row(&mut self, row: &Row, weight: Weight) {
        let latency = match row {
            Row::Spe(op) => op.total_latency().map(u64::from),
            Row::Sample(sample) => sample.weight(),
            _ => return,
        };
        self.weight = self.weight.saturating_add(weight.of(row));
        self.totals.add_row(row);
        if let Some(latency) = latency {
            self.add_latency(latency, row.profile_weight());
        }
        let branch = row.as_spe().filter(|op| op.op() == Some(OperationKind::Branch));
        let events = branch.and_then(|branch| branch.events());
        self.mispredictions += Rate::of(events.map(|it| it.contains(Events::MISPREDICTED)), 1);
    }

    pub(crate) fn add_executions(&mut self, count: u64) {
        self.weight = self.weight.saturating_add(count);
        self.totals += Totals::of_flow(count, 0);
    }

    fn add_latency(&mut self, latency: u64, weight: u64) {
        let known = self.latencies.entry(latency).or_default();
        *known = known.saturating_add(weight);
    }

    /// Its rows' [`Weight`]. For flow, how many instructions ran.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Its samples, latencies and misses. Calls are not counted.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// The least latency that this many percent of its rows do not exceed, each counted by its period.
    pub fn latency_percentile(&self, percent: u8) -> Option<u64> {
        let all: u128 = self.latencies.values().copied().map(u128::from).sum();
        let (rank, mut seen) = ((all * u128::from(percent.min(100))).div_ceil(100), 0);
        let reached = self.latencies.iter().find(|&(_, &weight)| {
            seen += u128::from(weight);
            seen >= rank
        });
        reached.map(|(&latency, _)| latency)
    }

    /// The mispredictions, out of SPE's branches.
    pub fn mispredictions(&self) -> Option<Rate> {
        self.mispredictions.known()
    }
}

impl AddAssign<&Self> for Cost {
    fn add_assign(&mut self, other: &Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.totals += other.totals;
        self.mispredictions += other.mispredictions;
        for (&latency, &weight) in &other.latencies {
            self.add_latency(latency, weight);
        }
    }
}
