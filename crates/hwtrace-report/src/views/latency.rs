//! SPE's three latencies, or samples' weights, with exact percentiles.

use std::ops::AddAssign;

use hwtrace::{Query, Row};

use crate::spill::{Record, SortedRun, Sorter, Spill};
use crate::table::{Cell, TextColumn};

/// The keys of [`cells`].
pub(super) const KEYS: [&str; 15] = [
    "total_latency",
    "total_latency_p50",
    "total_latency_p90",
    "total_latency_p99",
    "total_latency_max",
    "issue_latency",
    "issue_latency_p50",
    "issue_latency_p90",
    "issue_latency_p99",
    "issue_latency_max",
    "translation_latency",
    "translation_latency_p50",
    "translation_latency_p90",
    "translation_latency_p99",
    "translation_latency_max",
];
const PERCENTILES: [u128; 4] = [50, 90, 99, 100];

/// What ranks rows with latencies. Each counts as often as its period says.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Sums {
    pub(super) samples: u64,
    pub(super) weight: u64,
    pub(super) latency: u128,
    has_period: bool,
    /// A bit for each kind of operation. One instruction may be several, such as a load and a store.
    pub(super) ops: u8,
}

impl Sums {
    #[inline(always)]
    pub(super) fn of(row: &Row) -> Option<Self> {
        let (latency, has_period) = match row {
            Row::Spe(op) => (op.total_latency().unwrap_or(0).into(), false),
            Row::Sample(sample) => (sample.weight().unwrap_or(0), true),
            _ => return None,
        };
        let (weight, ops) = (row.profile_weight(), row.op().map_or(0, |op| 1 << op as u8));
        let latency = u128::from(latency) * u128::from(weight);
        Some(Self { samples: 1, weight, latency, has_period, ops })
    }

    pub(super) fn period(self) -> Cell {
        self.has_period.then_some(self.weight).into()
    }

    pub(super) fn mean(self) -> Option<f64> {
        (self.latency > 0).then(|| self.latency as f64 / self.weight as f64)
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
        self.latency = self.latency.saturating_add(other.latency);
        self.has_period |= other.has_period;
        self.ops |= other.ops;
    }
}

/// By the number of a table's row, with which of the three latencies in its low bits, and by
/// cycles: the weight and the count of the rows.
pub(super) struct Histograms<'s>(Sorter<'s, 2, 2>);

impl<'s> Histograms<'s> {
    pub(super) fn new(spill: &'s Spill) -> Self {
        Self(spill.sorter(1))
    }

    #[inline(always)]
    pub(super) fn add(&mut self, number: u64, row: &Row) {
        match row {
            Row::Spe(op) => {
                let it = op.record();
                let cycles = [it.total_latency(), it.issue_latency(), it.translation_latency()];
                for (which, cycles) in (0..).zip(cycles) {
                    cycles.inspect(|&it| self.0.add([number << 2 | which, it.into()], [1, 1]));
                }
            }
            Row::Sample(sample) => {
                sample
                    .weight()
                    .inspect(|&it| self.0.add([number << 2, it], [row.profile_weight(), 1]));
            }
            _ => {}
        }
    }

    pub(super) fn finish(self) -> Vec<SortedRun<2, 2>> {
        self.0.finish()
    }
}

/// A function that gives the cells of a row's number. The numbers must rise from call to call.
pub(super) fn cells<'s>(
    query: &Query<'_>,
    spill: &'s Spill,
    histograms: Vec<SortedRun<2, 2>>,
) -> impl FnMut(u64) -> Vec<Cell> + use<'s> {
    let runs = spill.regroup(query, (histograms, 1), |bins, out| {
        out.add([bins[0].0[0]], figures(bins));
    });
    let mut records = spill.merge(runs).peekable();
    move |number| {
        let cells = |which| match records.next_if(|it| it.0 == [number << 2 | which]) {
            Some((_, figures)) => figures.map(Cell::from),
            None => [const { Cell::Unknown }; 5],
        };
        (0..3).flat_map(cells).collect()
    }
}

/// The sum and, for each percentile, the least latency that so much of the weight does not exceed.
fn figures(bins: &[Record<2, 2>]) -> [u64; 5] {
    let all: u128 = bins.iter().map(|&(_, [weight, _])| u128::from(weight)).sum();
    let [p50, p90, p99, max] = PERCENTILES.map(|percent| {
        let (rank, mut seen) = ((all * percent).div_ceil(100), 0);
        let reached = bins.iter().find(|&&(_, [weight, _])| {
            seen += u128::from(weight);
            seen >= rank
        });
        reached.map_or(0, |&([_, cycles], _)| cycles)
    });
    let sums = bins.iter().map(|&([_, cycles], [_, count])| cycles.saturating_mul(count));
    [sums.fold(0, u64::saturating_add), p50, p90, p99, max]
}

/// What people see: the mean and percentiles of the total, and the means of its two parts.
pub(super) fn text(means: Vec<Option<f64>>) -> [TextColumn; 6] {
    [
        TextColumn::Derived { title: "mean", values: means, decimals: 1, unit: "" },
        TextColumn::Titled("p50", "total_latency_p50").lesser(),
        TextColumn::Titled("p90", "total_latency_p90").spare(),
        TextColumn::Titled("p99", "total_latency_p99").lesser(),
        TextColumn::Mean("issue", ["issue_latency", "samples"]).lesser(),
        TextColumn::Mean("xlat", ["translation_latency", "samples"]).lesser(),
    ]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{PERCENTILES, figures};

    proptest! {
        #[test]
        fn figures_agree_with_a_sorted_list(mut sorted in prop::collection::vec(0..99u64, 1..900)) {
            sorted.sort_unstable();
            let bins = sorted.chunk_by(PartialEq::eq).map(|it| ([0, it[0]], [it.len() as u64; 2]));
            let [sum, percentiles @ ..] = figures(&Vec::from_iter(bins));
            prop_assert_eq!(sum, sorted.iter().sum::<u64>());
            let at = |percent| sorted[(sorted.len() * percent as usize).div_ceil(100) - 1];
            prop_assert_eq!(percentiles, PERCENTILES.map(at));
        }
    }
}
