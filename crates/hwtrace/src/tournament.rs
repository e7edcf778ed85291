//! Finds the least of many changing keys. Unlike a heap, it has no branch to mispredict.

use std::hint::select_unpredictable;

/// A key above the index of its player, so that ties go to the lower index.
type Entry = u128;
const RETIRED: Entry = Entry::MAX;

#[derive(Debug)]
pub(crate) struct Tournament {
    /// The players are the upper half, and entry `n` is the lesser of `2n` and `2n + 1`.
    entries: Vec<Entry>,
}

impl Tournament {
    /// A tournament in which no player has a key yet.
    pub(crate) fn new(players: usize) -> Self {
        Self { entries: vec![RETIRED; 2 * players.next_power_of_two()] }
    }

    #[inline]
    pub(crate) fn set(&mut self, player: usize, key: Option<u64>) {
        let mut best = key.map_or(RETIRED, |key| Entry::from(key) << 64 | player as Entry);
        let mut index = self.entries.len() / 2 + player;
        while index > 1 {
            self.entries[index] = best;
            let rival = self.entries[index ^ 1];
            best = select_unpredictable(rival < best, rival, best);
            index /= 2;
        }
        self.entries[1] = best;
    }

    #[inline]
    pub(crate) fn winner(&self) -> Option<usize> {
        Some(self.entries[1]).filter(|&best| best != RETIRED).map(|best| best as u64 as usize)
    }
}
