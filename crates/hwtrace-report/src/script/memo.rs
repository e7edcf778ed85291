use std::hash::Hash;
use std::hint::black_box;

use hwtrace::Row;

use super::GROUP_ROWS;
use crate::buffer::Buffer;
use crate::cache::Cache;

/// What an entry costs apart from its text, near enough.
const ENTRY_OVERHEAD: usize = 48;

/// The text that was made for each key, so that it is made once. When full, it starts afresh.
///
/// A text of up to `BLOCK` bytes is copied as one block of that size, which needs no call.
pub(super) struct Memo<K, const BLOCK: usize> {
    spans: Cache<K, (u32, u32)>,
    /// The texts, and then a block of padding.
    text: Buffer,
    limit: usize,
}

impl<K: Copy + Hash + Eq, const BLOCK: usize> Memo<K, BLOCK> {
    pub(super) fn new(limit: usize) -> Self {
        Self { spans: Cache::new(), text: Buffer::default(), limit }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, key: K, out: &mut Buffer, make: impl FnOnce(&mut Buffer)) {
        let (start, length) = match self.spans.get(key) {
            Some(span) => span,
            None => self.insert(key, make),
        };
        let text = &self.text[start as usize..];
        match text.first_chunk::<BLOCK>() {
            Some(block) if length as usize <= BLOCK => out.block(block, length as usize),
            _ => out.bytes(&text[..length as usize]),
        };
    }

    /// Draws some keys' texts into the processor's cache. In tight loops the misses overlap, where
    /// `write` would wait for each in turn.
    #[inline(always)]
    pub(super) fn warm(&mut self, rows: &[Row], key: impl Fn(&Row) -> Option<K>) {
        let (mut starts, mut count) = ([0; GROUP_ROWS], 0);
        for key in rows.iter().filter_map(key) {
            starts[count % GROUP_ROWS] = self.spans.get(key).map_or(0, |(start, _)| start as usize);
            count += 1;
        }
        let byte = |index: usize| self.text.get(index).copied().unwrap_or(0);
        let ends = starts.iter().take(count).map(|&start| byte(start) ^ byte(start + BLOCK - 1));
        black_box(ends.fold(0, |all, ends| all ^ ends));
    }

    #[cold]
    fn insert(&mut self, key: K, make: impl FnOnce(&mut Buffer)) -> (u32, u32) {
        if self.text.len() + self.spans.len() * ENTRY_OVERHEAD > self.limit {
            self.spans.clear();
            self.text.truncate(0);
        }
        let start = self.text.len().saturating_sub(BLOCK);
        self.text.truncate(start);
        make(&mut self.text);
        let span = (start as u32, (self.text.len() - start) as u32);
        self.text.bytes(&[0; BLOCK]);
        self.spans.insert(key, span);
        span
    }
}

/// The text that was made last, for rows that come in runs.
pub(super) struct Latest<K, const BLOCK: usize> {
    key: Option<K>,
    block: [u8; BLOCK],
    length: usize,
}

impl<K: Eq, const BLOCK: usize> Latest<K, BLOCK> {
    pub(super) fn new() -> Self {
        Self { key: None, block: [0; BLOCK], length: 0 }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, key: K, out: &mut Buffer, make: impl FnOnce(&mut Buffer)) {
        if self.key.as_ref() == Some(&key) {
            out.prefix(&self.block, self.length);
            return;
        }
        let start = out.len();
        make(out);
        self.length = out.len() - start;
        self.key = self.block.get_mut(..self.length).map(|room| {
            room.copy_from_slice(&out[start..]);
            key
        });
    }
}
