//! Finds the least of many changing keys. Unlike a heap, it has no branch to mispredict.

use std::hint::select_unpredictable;

use crate::merge_key::LAST_KEY;

/// It leaves room to add one.
const RETIRED: u64 = LAST_KEY + 1;

#[derive(Debug)]
pub(crate) struct Tournament {
    /// Keys and their players. The players' own are the upper half, and entry `n` is the lesser of
    /// `2n` and `2n + 1`.
    entries: Vec<(u64, usize)>,
}

impl Tournament {
    /// A tournament in which no player has a key yet.
    pub(crate) fn new(players: usize) -> Self {
        Self { entries: vec![(RETIRED, 0); 2 * players.next_power_of_two()] }
    }

    #[inline]
    pub(crate) fn set(&mut self, mut player: usize, key: Option<u64>) {
        let mut key = key.unwrap_or(RETIRED);
        let entries = &mut self.entries[..];
        let mut index = entries.len() / 2 + player;
        while index > 1 {
            entries[index] = (key, player);
            let (rival_key, rival) = entries[index ^ 1];
            // Ties go to the left, where the lower players are.
            let is_beaten = rival_key < key + (index % 2) as u64;
            key = select_unpredictable(is_beaten, rival_key, key);
            player = select_unpredictable(is_beaten, rival, player);
            index /= 2;
        }
        entries[1] = (key, player);
    }

    #[inline]
    pub(crate) fn winner(&self) -> Option<usize> {
        let (key, player) = self.entries[1];
        (key != RETIRED).then_some(player)
    }
}
