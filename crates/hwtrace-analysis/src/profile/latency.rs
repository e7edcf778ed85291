//! SPE's three latencies, or samples' weights, with exact percentiles.

use hwtrace::{Address, Query, Row};

use crate::cache::Cache;
use crate::count::fold;
use crate::events::Event;
use crate::places::Places;
use crate::spill::{Record, SortedRun, Sorter, Spill};

const PERCENTILES: [u128; 4] = [50, 90, 99, 100];

/// The distributions of a row's latencies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latencies {
    /// From dispatch to completion. For samples, it is their `weight` field.
    pub total: Option<Percentiles>,
    /// The part from dispatch to issue, which only SPE has.
    pub issue: Option<Percentiles>,
    /// The part that went on translating the address, which only SPE has.
    pub translation: Option<Percentiles>,
}

/// A distribution of cycles. Percentiles are exact, by nearest rank, and weigh samples by period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// The plain sum.
    pub sum: u64,
    /// The median.
    pub p50: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The greatest.
    pub max: u64,
}

/// By the number of a table's row, with which of the three latencies in its low bits, and by
/// cycles: the weight and the count of the rows.
pub(super) struct Histograms<'s>(Sorter<'s, 2, 2>);

impl<'s> Histograms<'s> {
    pub(super) fn new(spill: &'s Spill) -> Self {
        Self(spill.sorter(1))
    }

    // With plain `#[inline]` on this path, `report --by instruction` of SPE runs 21% more instructions.
    #[inline(always)]
    pub(super) fn add(&mut self, number: u64, row: &Row) {
        match row {
            Row::Spe(op) => {
                let it = op.record();
                let cycles = [it.total_latency(), it.issue_latency(), it.translation_latency()];
                for (which, cycles) in (0..).zip(cycles) {
                    if let Some(it) = cycles {
                        self.0.add([number << 2 | which, it.into()], [1, 1]);
                    }
                }
            }
            Row::Sample(sample) => {
                if let Some(latency) = sample.weight() {
                    self.0.add([number << 2, latency], [row.profile_weight(), 1]);
                }
            }
            _ => {}
        }
    }

    pub(super) fn finish(self) -> Vec<SortedRun<2, 2>> {
        self.0.finish()
    }
}

/// A function that gives the latencies of a row's number. The numbers must rise from call to call.
pub(super) fn by_number(
    query: &Query<'_>,
    spill: &Spill,
    histograms: Vec<Vec<SortedRun<2, 2>>>,
) -> impl FnMut(u64) -> Latencies + use<> {
    let runs =
        spill.regroup(query, (histograms.into_iter().flatten().collect(), 1), |bins, out| {
            out.add([bins[0].0[0]], figures(bins));
        });
    let mut records = spill.merge(runs).peekable();
    move |number| {
        let [total, issue, translation] = [0, 1, 2].map(|which| {
            let (_, [sum, p50, p90, p99, max]) =
                records.next_if(|it| it.0 == [number << 2 | which])?;
            Some(Percentiles { sum, p50, p90, p99, max })
        });
        Latencies { total, issue, translation }
    }
}

/// A pass for the histograms of these keys, each under its index. `key_at` gives an instruction's.
pub(super) fn of_code<K: Ord + Sync>(
    query: &Query<'_>,
    spill: &Spill,
    keys: impl Iterator<Item = (Event, K)>,
    key_at: impl Fn(Option<Address>) -> Option<K> + Sync,
) -> Vec<Vec<SortedRun<2, 2>>> {
    let recording = query.recording();
    let mut keys = Vec::from_iter(keys.zip(0u32..));
    keys.sort_unstable();
    let find = |ip: Option<Address>, event: Event| {
        let key = (event, key_at(ip)?);
        keys.binary_search_by(|it| it.0.cmp(&key)).ok().map(|at| keys[at].1)
    };
    let (runs, _) = fold(
        query,
        || (Histograms::new(spill), Places::new(recording), Cache::new()),
        #[inline(always)]
        |(histograms, places, indexes), row| {
            let (Row::Spe(_) | Row::Sample(_)) = row else { return };
            let event = Event::of(row, recording);
            let index = match row.ip() {
                Some(ip) => indexes.memo((places.of(ip), event), |it| find(Some(it.0), event)),
                None => find(None, event),
            };
            if let Some(index) = index {
                histograms.add(index.into(), row);
            }
        },
        |(histograms, ..)| histograms.finish(),
    );
    runs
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
