//! SPE's three latencies, with exact percentiles.

use std::ops::AddAssign;

use hwtrace::SpeRow;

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

/// The total, issue and translation latency of one row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cycles(pub(super) [Option<u16>; 3]);

impl Cycles {
    #[inline(always)]
    pub(super) fn of(op: &SpeRow) -> Self {
        let record = op.record();
        Self([record.total_latency(), record.issue_latency(), record.translation_latency()])
    }
}

#[derive(Debug, Default)]
pub(super) struct Latencies([Histogram; 3]);

impl Latencies {
    pub(super) fn cells(&mut self) -> impl Iterator<Item = Cell> {
        self.0.iter_mut().flat_map(Histogram::figures).map(Cell::from)
    }

    /// What people see: the mean and percentiles of the total, and the means of its two parts.
    pub(super) fn text() -> [TextColumn; 6] {
        [
            TextColumn::Mean("mean", ["total_latency", "samples"]),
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
    fn add_assign(&mut self, Cycles(cycles): Cycles) {
        for (histogram, value) in self.0.iter_mut().zip(cycles) {
            value.into_iter().for_each(|value| histogram.add(value));
        }
    }
}

impl AddAssign for Latencies {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(histogram, more)| histogram.merge(more));
    }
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

    /// The sum, and then for each percentile the least value that so many do not exceed.
    fn figures(&mut self) -> [Option<u64>; 5] {
        self.larger.sort_unstable();
        let listed = self.larger.iter().map(|&value| (u64::from(value), 1));
        let values = (0..).zip(self.counts.iter().copied()).chain(listed);
        let all: u64 = values.clone().map(|(_, count)| count).sum();
        let [p50, p90, p99, max] = PERCENTILES.map(|percent| {
            let (rank, mut seen) = ((all * percent).div_ceil(100).max(1), 0);
            values.clone().find_map(|(value, count)| {
                seen += count;
                (seen >= rank).then_some(value)
            })
        });
        [(all > 0).then(|| values.map(|(value, count)| value * count).sum()), p50, p90, p99, max]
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
