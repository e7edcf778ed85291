//! The most frequent keys of a stream, in fixed memory, by the method of Misra and Gries.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::count::merge_counts;

const CAPACITY: usize = 1024;
/// Keys with less than this part of the stream are forgotten at its end, to make merging cheap.
const KEPT_PART: u64 = 512;

/// A key has come at least as often as its count says, and at most `error` times more.
pub(super) struct HeavyHitters<K> {
    counts: FxHashMap<K, u64>,
    /// At most 0.3% of the total.
    pub(super) error: u64,
    pub(super) total: u64,
}

impl<K> Default for HeavyHitters<K> {
    fn default() -> Self {
        Self { counts: FxHashMap::default(), error: 0, total: 0 }
    }
}

impl<K: Copy + Hash + Ord> HeavyHitters<K> {
    #[inline(never)]
    pub(super) fn add(&mut self, key: K) {
        self.total += 1;
        *self.counts.entry(key).or_default() += 1;
        if self.counts.len() == CAPACITY {
            self.error += 1;
            self.counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }

    pub(super) fn finish(mut self) -> Self {
        self.error += self.total / KEPT_PART;
        self.counts.retain(|_, count| *count > self.total / KEPT_PART);
        self
    }

    pub(super) fn merge(self, other: Self) -> Self {
        let counts = merge_counts(self.counts, other.counts);
        Self { counts, error: self.error + other.error, total: self.total + other.total }
    }

    /// From the greatest count down.
    pub(super) fn ranked(&self) -> Vec<(K, u64)> {
        let mut ranked = Vec::from_iter(self.counts.iter().map(|(&key, &count)| (key, count)));
        ranked.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        ranked
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::HeavyHitters;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]
        #[test]
        fn counts_are_within_the_error(
            streams in prop::collection::vec(prop::collection::vec((any::<u16>(), 0..9), 0..4000), 1..4),
        ) {
            let (mut all, mut model) = (HeavyHitters::default(), BTreeMap::<u16, u64>::new());
            for stream in streams {
                let mut hitters = HeavyHitters::default();
                for key in stream.into_iter().map(|(bits, shift)| bits >> (shift * shift / 5)) {
                    hitters.add(key);
                    *model.entry(key).or_default() += 1;
                }
                all = all.merge(hitters.finish());
            }
            prop_assert!(all.error * 333 <= all.total && all.total == model.values().sum());
            for (key, count) in model {
                let least = all.counts.get(&key).copied().unwrap_or(0);
                prop_assert!((least..=least + all.error).contains(&count));
            }
        }
    }
}
