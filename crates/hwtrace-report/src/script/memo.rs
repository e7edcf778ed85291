use std::hash::Hash;
use std::hint::black_box;

use hwtrace::Row;

use super::GROUP_ROWS;
use crate::buffer::Buffer;
use crate::cache::Cache;

/// The text that was made for each key, so that it is made once. When full, it starts afresh.
///
/// A text of up to `BLOCK` bytes lies beside its key, and is copied as one block, which needs no call.
pub(super) struct Memo<K, const BLOCK: usize> {
    texts: Cache<K, Text<BLOCK>>,
    longer: Buffer,
    limit: usize,
    /// The likely places of the next keys, and how many of those have been used.
    expected: ([u32; GROUP_ROWS], usize),
}

#[repr(C)]
struct Text<const BLOCK: usize> {
    length: u32,
    /// Where it starts among the longer texts, if it is one.
    start: u32,
    block: [u8; BLOCK],
}

impl<K: Copy + Hash + Eq, const BLOCK: usize> Memo<K, BLOCK> {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            texts: Cache::new(),
            longer: Buffer::default(),
            limit,
            expected: ([0; GROUP_ROWS], 0),
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, key: K, out: &mut Buffer, make: impl FnOnce(K, &mut Buffer)) {
        let place = self.texts.find(key).unwrap_or_else(|| self.insert(key, make));
        self.copy(place, out);
    }

    /// Finds the keys of the next rows. In this tight loop their cache misses overlap.
    #[inline(always)]
    pub(super) fn expect(&mut self, rows: &[Row], key: impl Fn(&Row) -> Option<K>) {
        if self.texts.len() == 0 {
            return;
        }
        let mut count = 0;
        for key in rows.iter().filter_map(key) {
            self.expected.0[count % GROUP_ROWS] = self.texts.find(key).unwrap_or(0);
            count += 1;
        }
        self.expected.1 = 0;
        let ends =
            self.expected.0[..count].iter().map(|&place| self.texts.at(place).block[BLOCK - 1]);
        black_box(ends.fold(0, |all, end| all ^ end));
    }

    /// As `write`, and faster if the keys come as expected.
    #[inline(always)]
    pub(super) fn write_next(
        &mut self,
        key: K,
        out: &mut Buffer,
        make: impl FnOnce(K, &mut Buffer),
    ) {
        let (places, used) = &mut self.expected;
        let mut place = places[*used % GROUP_ROWS];
        *used += 1;
        if !self.texts.holds(place, key) {
            place = self.find_or_insert(key, make);
        }
        self.copy(place, out);
    }

    #[inline(always)]
    fn copy(&self, place: u32, out: &mut Buffer) {
        let text = self.texts.at(place);
        match text.length as usize {
            length if length <= BLOCK => out.block(&text.block, length),
            length => out.bytes(&self.longer[text.start as usize..][..length]),
        };
    }

    #[cold]
    fn find_or_insert(&mut self, key: K, make: impl FnOnce(K, &mut Buffer)) -> u32 {
        self.texts.find(key).unwrap_or_else(|| self.insert(key, make))
    }

    #[cold]
    fn insert(&mut self, key: K, make: impl FnOnce(K, &mut Buffer)) -> u32 {
        if self.longer.len() + self.texts.len() * size_of::<(K, Text<BLOCK>)>() > self.limit {
            self.texts.clear();
            self.longer.truncate(0);
        }
        let (start, mut block) = (self.longer.len(), [0; BLOCK]);
        make(key, &mut self.longer);
        let length = self.longer.len() - start;
        if let Some(room) = block.get_mut(..length) {
            room.copy_from_slice(&self.longer[start..]);
            self.longer.truncate(start);
        }
        self.texts.insert(key, Text { length: length as u32, start: start as u32, block })
    }
}

/// A text that many rows in a run repeat.
#[derive(Default)]
pub(super) struct Refrain<const BLOCK: usize> {
    /// The text, and then a block of padding.
    padded: Buffer,
    length: usize,
}

impl<const BLOCK: usize> Refrain<BLOCK> {
    #[inline(always)]
    pub(super) fn set(&mut self, make: impl FnOnce(&mut Buffer)) {
        self.padded.truncate(0);
        make(&mut self.padded);
        self.length = self.padded.len();
        self.padded.bytes(&[0; BLOCK]);
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Buffer) {
        match self.padded.first_chunk::<BLOCK>() {
            Some(block) if self.length <= BLOCK => out.block(block, self.length),
            _ => out.bytes(&self.padded[..self.length]),
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Buffer, Memo};

    proptest! {
        #[test]
        fn texts_of_any_length_outlive_a_full_memo(keys: Vec<u8>, limit in 0..2000usize) {
            let text = |key: u8| key.to_string().repeat(usize::from(key % 16));
            let (mut memo, mut out) = (Memo::<u8, 16>::new(limit), Buffer::default());
            for &key in keys.iter().chain(&keys) {
                memo.write_next(key, &mut out, |key, out| _ = out.str(&text(key)));
            }
            let expected = String::from_iter(keys.iter().map(|&key| text(key))).repeat(2);
            prop_assert_eq!(&*out, expected.as_bytes());
        }
    }
}
