//! Finds repeats, greedily and with one candidate for each hash.

use super::sequences::Sequence;

const HASH_BITS: u32 = 13;
const HASHED_BYTES: u32 = 6;
const MIN_MATCH: usize = 4;
/// Between one and two times this much is kept. With a block, that stays within the window.
const HISTORY: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Matcher {
    /// The history, and then the pending bytes.
    bytes: Vec<u8>,
    start: usize,
    /// Where each hash was last seen. An entry may be stale, and so is only a guess.
    table: Box<[u32; 1 << HASH_BITS]>,
}

impl Default for Matcher {
    fn default() -> Self {
        Self { bytes: Vec::new(), start: 0, table: Box::new([0; 1 << HASH_BITS]) }
    }
}

impl Matcher {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Makes history of the pending bytes.
    pub(super) fn advance(&mut self) {
        if self.bytes.len() > 2 * HISTORY {
            let dropped = self.bytes.drain(..self.bytes.len() - HISTORY).len() as u32;
            self.table.iter_mut().for_each(|place| *place = place.saturating_sub(dropped));
        }
        self.start = self.bytes.len();
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.start = 0;
    }

    /// Lists the matches in the pending bytes.
    pub(super) fn find(&mut self, last_offset: Option<u32>, sequences: &mut Vec<Sequence>) {
        sequences.clear();
        let bytes = &self.bytes[..];
        let mut offset = last_offset.map_or(usize::MAX, |offset| offset as usize);
        let (mut anchor, mut at) = (self.start, self.start);
        while let Some(here) = word(bytes, at) {
            let hash = (here << (64 - 8 * HASHED_BYTES)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let slot = &mut self.table[(hash >> (64 - HASH_BITS)) as usize];
            let guess = std::mem::replace(slot, at as u32) as usize;
            let starts_alike = |place, wanted: u64| {
                word(bytes, place).is_some_and(|it| it as u32 == wanted as u32)
            };
            // Records tend to differ from the last in a few bytes, so the same offset comes first.
            if (at + 1).checked_sub(offset).is_some_and(|place| starts_alike(place, here >> 8)) {
                at += 1;
            } else if guess < at && starts_alike(guess, here) {
                offset = at - guess;
            } else {
                // The longer nothing has matched, the longer the stride.
                at += 1 + (at - anchor) / 64;
                continue;
            }
            let rest = at + MIN_MATCH;
            let end = rest + common_length(&bytes[rest - offset..], &bytes[rest..]);
            while at > anchor.max(offset) && bytes[at - 1] == bytes[at - 1 - offset] {
                at -= 1;
            }
            let [literals, length, offset] = [at - anchor, end - at, offset].map(|it| it as u32);
            sequences.push(Sequence { literals, length, offset });
            (anchor, at) = (end, end);
        }
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
}

fn common_length(earlier: &[u8], later: &[u8]) -> usize {
    let mut length = 0;
    for (&a, &b) in earlier.as_chunks().0.iter().zip(later.as_chunks().0) {
        let difference = u64::from_le_bytes(a) ^ u64::from_le_bytes(b);
        if difference != 0 {
            return length + difference.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + earlier[length..].iter().zip(&later[length..]).take_while(|(a, b)| a == b).count()
}
