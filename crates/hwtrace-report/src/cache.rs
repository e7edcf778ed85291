use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

const MAX_RECENT: usize = 1 << 13;

/// A hash map with a small table of recent keys in front.
///
/// A few addresses make up most of a profile. A large map scatters them over more pages than the
/// processor can keep track of, and the small table gathers them again.
pub(crate) struct Cache<K, V> {
    /// Its length is a power of two. A key has only one place in it.
    recent: Vec<Option<(K, V)>>,
    all: FxHashMap<K, V>,
}

impl<K: Copy + Hash + Eq, V: Copy> Cache<K, V> {
    pub(crate) fn new() -> Self {
        Self { recent: vec![None], all: FxHashMap::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn clear(&mut self) {
        self.recent.fill(None);
        self.all.clear();
    }

    /// The value, if the key is in the small table.
    #[inline(always)]
    pub(crate) fn recent(&self, key: K) -> Option<V> {
        let (recent, value) = self.recent[self.place(key)]?;
        std::hint::select_unpredictable(recent == key, Some(value), None)
    }

    #[inline(always)]
    pub(crate) fn get(&mut self, key: K) -> Option<V> {
        let place = self.place(key);
        match self.recent[place] {
            Some((recent, value)) if recent == key => Some(value),
            _ => self.fetch(key, place),
        }
    }

    #[inline(always)]
    fn place(&self, key: K) -> usize {
        FxBuildHasher.hash_one(key) as usize & (self.recent.len() - 1)
    }

    #[inline(never)]
    fn fetch(&mut self, key: K, place: usize) -> Option<V> {
        let value = *self.all.get(&key)?;
        self.recent[place] = Some((key, value));
        Some(value)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.all.insert(key, value);
        // Few keys collide in a table that is mostly empty.
        let size = (self.all.len() * 16).next_power_of_two().min(MAX_RECENT);
        if size > self.recent.len() {
            self.recent = vec![None; size];
        }
    }
}
