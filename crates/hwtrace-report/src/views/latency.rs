//! SPE's three latencies, or samples' weights, with exact percentiles.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use hwtrace::Row;

use crate::Cell;
use crate::table::TextColumn;

/// The keys of [`Latencies::cells`].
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
const PERCENTILES: [u64; 4] = [50, 90, 99, 100];
const FIRST_COUNTS: usize = 32;

/// One row's latencies.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cycles {
    /// The total, issue and translation latency.
    Spe([Option<u16>; 3]),
    /// A sample's weight, or 0, and how many events it stands for.
    Sampled(u64, u64),
}

impl Cycles {
    #[inline(always)]
    pub(super) fn of(row: &Row) -> Option<Self> {
        match row {
            Row::Spe(op) => {
                let it = op.record();
                Some(Self::Spe([it.total_latency(), it.issue_latency(), it.translation_latency()]))
            }
            Row::Sample(it) => Some(Self::Sampled(it.weight().unwrap_or(0), row.profile_weight())),
            _ => None,
        }
    }
}

/// What ranks rows with latencies. Each counts as often as its period says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub(super) samples: u64,
    pub(super) weight: u64,
    pub(super) latency: u128,
    has_period: bool,
}

impl Sums {
    pub(super) fn period(&self) -> Cell {
        self.has_period.then_some(self.weight).into()
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.latency > 0).then(|| self.latency as f64 / self.weight as f64)
    }
}

impl AddAssign<Cycles> for Sums {
    #[inline]
    fn add_assign(&mut self, cycles: Cycles) {
        let (latency, weight, has_period) = match cycles {
            Cycles::Spe([total, ..]) => (total.unwrap_or(0).into(), 1, false),
            Cycles::Sampled(latency, period) => {
                (u128::from(latency) * u128::from(period), period, true)
            }
        };
        *self += Self { samples: 1, weight, latency, has_period };
    }
}

impl AddAssign for Sums {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
        self.latency = self.latency.saturating_add(other.latency);
        self.has_period |= other.has_period;
    }
}

/// The latencies of one event, so either `spe` or `sampled` is empty.
#[derive(Debug, Default)]
pub(super) struct Latencies {
    spe: [Histogram; 3],
    /// The summed period of each weight.
    sampled: BTreeMap<u64, u128>,
    sampled_sum: u64,
}

impl Latencies {
    pub(super) fn cells(&mut self) -> impl Iterator<Item = Cell> + use<> {
        let mut figures = self.spe.each_mut().map(Histogram::figures);
        if !self.sampled.is_empty() {
            let [p50, p90, p99, max] = percentiles(self.sampled.iter().map(|(&it, &n)| (it, n)));
            figures[0] = [Some(self.sampled_sum), p50, p90, p99, max];
        }
        figures.into_iter().flatten().map(Cell::from)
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
}

impl AddAssign<Cycles> for Latencies {
    #[inline]
    fn add_assign(&mut self, cycles: Cycles) {
        match cycles {
            Cycles::Spe(cycles) => {
                for (histogram, value) in self.spe.iter_mut().zip(cycles) {
                    value.into_iter().for_each(|value| histogram.add(value));
                }
            }
            Cycles::Sampled(0, _) => {}
            Cycles::Sampled(latency, period) => {
                *self.sampled.entry(latency).or_default() += u128::from(period);
                self.sampled_sum = self.sampled_sum.saturating_add(latency);
            }
        }
    }
}

impl AddAssign for Latencies {
    fn add_assign(&mut self, other: Self) {
        self.spe.iter_mut().zip(other.spe).for_each(|(histogram, more)| histogram.merge(more));
        for (latency, period) in other.sampled {
            *self.sampled.entry(latency).or_default() += period;
        }
        self.sampled_sum = self.sampled_sum.saturating_add(other.sampled_sum);
    }
}

/// For each percentile, the least of these rising values that so much of the weight does not exceed.
fn percentiles(values: impl Iterator<Item = (u64, u128)> + Clone) -> [Option<u64>; 4] {
    let all: u128 = values.clone().map(|(_, weight)| weight).sum();
    PERCENTILES.map(|percent| {
        let (rank, mut seen) = ((all * u128::from(percent)).div_ceil(100).max(1), 0);
        values.clone().find_map(|(value, weight)| {
            seen += weight;
            (seen >= rank).then_some(value)
        })
    })
}

/// Counts the small values and lists the others, so that it stays small for few values and for many.
#[derive(Debug, Default)]
struct Histogram {
    counts: Vec<u64>,
    larger: Vec<u16>,
}

impl Histogram {
    #[inline]
    fn add(&mut self, value: u16) {
        match self.counts.get_mut(usize::from(value)) {
            Some(count) => *count += 1,
            None => {
                self.larger.push(value);
                // Counting more values pays once the list has as many bytes as the new counts.
                if self.larger.len() >= 4 * self.counts.len().max(FIRST_COUNTS) {
                    self.widen((2 * self.counts.len()).max(FIRST_COUNTS));
                }
            }
        }
    }

    #[cold]
    fn widen(&mut self, length: usize) {
        self.counts.resize(length.max(self.counts.len()), 0);
        self.larger.retain(|&it| self.counts.get_mut(usize::from(it)).map(|n| *n += 1).is_none());
    }

    fn merge(&mut self, other: Self) {
        self.widen(other.counts.len());
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        other.larger.into_iter().for_each(|value| self.add(value));
    }

    /// The sum, and then the percentiles.
    fn figures(&mut self) -> [Option<u64>; 5] {
        self.larger.sort_unstable();
        let listed = self.larger.iter().map(|&value| (u64::from(value), 1));
        let values = (0..).zip(self.counts.iter().copied()).chain(listed);
        let [p50, p90, p99, max] =
            percentiles(values.clone().map(|(it, count)| (it, count.into())));
        [max.map(|_| values.map(|(value, count)| value * count).sum()), p50, p90, p99, max]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Histogram, PERCENTILES};

    proptest! {
        #[test]
        fn merged_histograms_agree_with_a_sorted_list(
            parts in prop::collection::vec(prop::collection::vec((any::<u16>(), 0..16), 0..900), 1..4),
        ) {
            let (mut whole, mut sorted) = (Histogram::default(), Vec::new());
            for part in parts {
                let mut histogram = Histogram::default();
                for value in part.into_iter().map(|(bits, shift)| bits >> shift) {
                    histogram.add(value);
                    sorted.push(u64::from(value));
                }
                whole.merge(histogram);
            }
            sorted.sort_unstable();
            let [sum, percentiles @ ..] = whole.figures();
            prop_assert_eq!(sum, sorted.iter().copied().reduce(|a, b| a + b));
            let at = |percent| (sorted.len() * percent as usize).div_ceil(100).checked_sub(1);
            prop_assert_eq!(percentiles, PERCENTILES.map(|it| at(it).map(|index| sorted[index])));
        }
    }
}
