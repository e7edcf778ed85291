use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::buffer::Buffer;

/// What an entry costs apart from its text, near enough.
const ENTRY_OVERHEAD: usize = 64;
/// Texts up to this long are copied as one block of fixed size.
const BLOCK: usize = 64;

/// The text that was made for each key, so that it is made once. When full, it starts afresh.
pub(super) struct Memo<K> {
    spans: FxHashMap<K, (u32, u32)>,
    text: Buffer,
    limit: usize,
}

impl<K: Hash + Eq> Memo<K> {
    pub(super) fn new(limit: usize) -> Self {
        Self { spans: FxHashMap::default(), text: Buffer::default(), limit }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, key: K, out: &mut Buffer, make: impl FnOnce(&mut Buffer)) {
        let (start, length) = match self.spans.get(&key) {
            Some(&span) => span,
            None => self.insert(key, make),
        };
        let text = &self.text.0[start as usize..];
        match text.first_chunk::<BLOCK>() {
            Some(block) if length as usize <= BLOCK => out.prefix(*block, length as usize),
            _ => out.bytes(&text[..length as usize]),
        };
    }

    #[cold]
    fn insert(&mut self, key: K, make: impl FnOnce(&mut Buffer)) -> (u32, u32) {
        if self.text.0.len() + self.spans.len() * ENTRY_OVERHEAD > self.limit {
            self.spans.clear();
            self.text.0.clear();
        }
        let start = self.text.0.len();
        make(&mut self.text);
        let span = (start as u32, (self.text.0.len() - start) as u32);
        self.spans.insert(key, span);
        span
    }
}
