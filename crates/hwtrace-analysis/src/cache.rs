use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

const VACANT: u32 = u32::MAX;
/// The index has at least this many slots for each entry, so that a search seldom passes one.
const SPARSENESS: usize = 3;
const MAX_ANSWERS: usize = 1 << 18;

/// A hash map whose entries lie in the order in which they came.
///
/// A few addresses make up most of a profile, and those come early. An ordinary map scatters them
/// over more pages than the processor can keep track of. Here only a small index is scattered.
/// Counting a skewed profile of 4,000 addresses takes 2.6 ns a row, and 3.9 ns with indexmap 2.15.
pub(crate) struct Cache<K, V> {
    /// Places among the entries. Its length is a power of two.
    index: Vec<u32>,
    entries: Vec<Entry<K, V>>,
}

/// A key shares its cache line with the start of its value.
#[repr(C)]
struct Entry<K, V>(K, V);

impl<K: Copy + Hash + Eq, V> Cache<K, V> {
    pub(crate) fn new() -> Self {
        Self { index: vec![VACANT], entries: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn clear(&mut self) {
        self.index.fill(VACANT);
        self.entries.clear();
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (K, V)>
    where
        V: Copy,
    {
        self.entries.iter().map(|&Entry(key, value)| (key, value))
    }

    pub(crate) fn into_iter(self) -> impl Iterator<Item = (K, V)> {
        self.entries.into_iter().map(|Entry(key, value)| (key, value))
    }

    /// A key's place among the entries.
    // With plain `#[inline]` on this path, `report --by instruction` of SPE runs 21% more instructions.
    #[inline(always)]
    pub(crate) fn find(&self, key: K) -> Option<u32> {
        let mut slot = hash(key);
        loop {
            let place = self.index[slot & (self.index.len() - 1)];
            if self.entries.get(place as usize)?.0 == key {
                return Some(place);
            }
            slot = slot.wrapping_add(1);
        }
    }

    #[inline(always)]
    pub(crate) fn or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.bounded_entry(key, usize::MAX, &|_| {})
    }

    /// The same, but where a key would be one too many, the others are first shown and dropped.
    #[inline(always)]
    pub(crate) fn bounded_entry(&mut self, key: K, most: usize, show: &dyn Fn(&Self)) -> &mut V
    where
        V: Default,
    {
        let place = match self.find(key) {
            Some(place) => place,
            None => self.insert_bounded(key, V::default(), most, show),
        };
        &mut self.entries[place as usize].1
    }

    /// What `answer` gives for a key, from memory if it can be.
    #[inline(always)]
    pub(crate) fn memo(&mut self, key: K, answer: impl FnOnce(K) -> V) -> V
    where
        V: Copy,
    {
        let place = match self.find(key) {
            Some(place) => place,
            None => self.insert_bounded(key, answer(key), MAX_ANSWERS, &|_| {}),
        };
        *self.at(place)
    }

    #[cold]
    #[inline(never)]
    fn insert_bounded(&mut self, key: K, value: V, most: usize, show: &dyn Fn(&Self)) -> u32 {
        if self.len() >= most {
            show(self);
            self.clear();
        }
        self.insert(key, value)
    }

    #[inline(always)]
    pub(crate) fn at(&self, place: u32) -> &V {
        &self.entries[place as usize].1
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: K) -> Option<V>
    where
        V: Copy,
    {
        self.find(key).map(|place| *self.at(place))
    }

    /// Adds a key that it does not have, and gives its place.
    #[cold]
    pub(crate) fn insert(&mut self, key: K, value: V) -> u32 {
        let place = self.entries.len() as u32;
        self.entries.push(Entry(key, value));
        let mut first_unlisted = place;
        if self.index.len() < SPARSENESS * self.len() {
            (self.index, first_unlisted) = (vec![VACANT; 4 * self.index.len()], 0);
        }
        (first_unlisted..=place).for_each(|place| self.list(place));
        place
    }

    fn list(&mut self, place: u32) {
        let mask = self.index.len() - 1;
        let mut slot = hash(self.entries[place as usize].0) & mask;
        while self.index[slot] != VACANT {
            slot = (slot + 1) & mask;
        }
        self.index[slot] = place;
    }
}

#[inline(always)]
fn hash(key: impl Hash) -> usize {
    let mut hasher = FxHasher::default();
    key.hash(&mut hasher);
    hasher.finish() as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::Cache;

    proptest! {
        #[test]
        fn it_counts_as_a_map_does(rounds: [Vec<u8>; 3], shift in 0..56u32) {
            let mut cache = Cache::<u64, u32>::new();
            for keys in rounds {
                let mut model = BTreeMap::new();
                for key in keys.into_iter().map(|key| u64::from(key) << shift) {
                    prop_assert_eq!(cache.get(key), model.get(&key).copied());
                    *cache.or_default(key) += 1;
                    *model.entry(key).or_default() += 1;
                }
                prop_assert_eq!(BTreeMap::from_iter(cache.iter()), model);
                cache.clear();
            }
        }
    }
}
