//! Text that is made once for each key, and shared by all threads.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use hwtrace::BranchId;
use rustc_hash::FxBuildHasher;

use crate::buffer::Buffer;

/// How many bytes the largest tables may each take.
pub(crate) const MEMO_BYTES: usize = 32 << 20;
/// A table has this many places for each text that it may hold, so that a search seldom passes one.
const SPARSENESS: usize = 2;

pub(crate) trait Key: Copy + Hash + Eq {
    #[inline]
    fn place(self) -> usize {
        FxBuildHasher.hash_one(self) as usize
    }
}

/// Branches that were found together run together, and so share cache lines.
impl Key for BranchId {
    #[inline]
    fn place(self) -> usize {
        self.index()
    }
}

/// One thread's handle on a table of texts. When that is full, all threads start a new one.
///
/// A text of up to `BLOCK` bytes lies beside its key, and is copied as one block, which needs no call.
pub(crate) struct Memo<K, const BLOCK: usize> {
    newest: Arc<Mutex<Arc<Table<K, BLOCK>>>>,
    table: Arc<Table<K, BLOCK>>,
    /// The most bytes that a table may take.
    limit: usize,
    /// The likely numbers of the next keys, and how many of those have been used.
    expected: (Vec<u32>, usize),
}

/// It is only ever added to, so that reading takes no lock.
struct Table<K, const BLOCK: usize> {
    /// One more than a text's number, by open addressing.
    index: Box<[AtomicU32]>,
    /// In the order first seen, which keeps the hot ones close.
    texts: boxcar::Vec<Text<K, BLOCK>>,
    bytes: AtomicUsize,
}

#[repr(C)]
struct Text<K, const BLOCK: usize> {
    key: K,
    length: u32,
    block: [u8; BLOCK],
    longer: Option<Box<[u8]>>,
}

impl<K, const BLOCK: usize> Text<K, BLOCK> {
    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    fn write(&self, out: &mut Buffer) {
        match self.length as usize {
            length if length <= BLOCK => out.block(&self.block, length),
            _ => out.bytes(self.longer.as_deref().unwrap_or_default()),
        };
    }
}

impl<K: Key, const BLOCK: usize> Table<K, BLOCK> {
    fn new(places: usize) -> Arc<Self> {
        // Made so, the zeros are the system's, and cost nothing until they are used.
        let index = vec![0; places].into_iter().map(AtomicU32::new).collect();
        Arc::new(Self { index, texts: boxcar::Vec::new(), bytes: AtomicUsize::new(0) })
    }

    #[inline]
    fn text(&self, number: u32) -> Option<&Text<K, BLOCK>> {
        self.texts.get(number.checked_sub(1)? as usize)
    }

    #[inline(always)]
    fn find(&self, key: K) -> Option<&Text<K, BLOCK>> {
        let mut place = key.place();
        loop {
            let number = self.index[place & (self.index.len() - 1)].load(Acquire);
            match self.text(number)? {
                text if text.key == key => return Some(text),
                _ => place = place.wrapping_add(1),
            }
        }
    }

    fn insert(&self, text: Text<K, BLOCK>) {
        let (mut place, number) = (text.key.place(), self.texts.push(text) as u32 + 1);
        let mask = self.index.len() - 1;
        while self.index[place & mask].compare_exchange(0, number, Release, Relaxed).is_err() {
            place = place.wrapping_add(1);
        }
    }
}

impl<K, const BLOCK: usize> Clone for Memo<K, BLOCK> {
    fn clone(&self) -> Self {
        let (newest, table) = (self.newest.clone(), self.table.clone());
        Self { newest, table, limit: self.limit, expected: (Vec::new(), 0) }
    }
}

impl<K: Key, const BLOCK: usize> Memo<K, BLOCK> {
    pub(crate) fn new(limit: usize) -> Self {
        let table = Table::new(1);
        let newest = Arc::new(Mutex::new(table.clone()));
        Self { newest, table, limit, expected: (Vec::new(), 0) }
    }

    #[inline(always)]
    pub(crate) fn write<O: AsMut<Buffer>>(
        &mut self,
        key: K,
        out: &mut O,
        make: impl FnOnce(K, &mut O),
    ) {
        match self.table.find(key) {
            Some(text) => text.write(out.as_mut()),
            None => self.write_new(key, out, make),
        }
    }

    /// Forgets the keys that were expected.
    pub(crate) fn begin(&mut self) {
        self.expected.0.clear();
        self.expected.1 = 0;
    }

    /// Notes a key that is to come.
    #[inline]
    pub(crate) fn expect(&mut self, key: K) {
        self.expected.0.push(key.place() as u32);
    }

    /// The same if `is_coming`, with no branch to mispredict.
    #[inline]
    pub(crate) fn expect_if(&mut self, is_coming: bool, key: K) {
        self.expect(key);
        self.expected.0.truncate(self.expected.0.len() - usize::from(!is_coming));
    }

    /// Fetches the expected texts. In these tight loops, their cache misses overlap.
    #[inline(never)]
    pub(crate) fn fetch(&mut self) {
        let (index, numbers) = (&self.table.index[..], &mut self.expected.0);
        for place in numbers.iter_mut() {
            *place = index[*place as usize & (index.len() - 1)].load(Acquire);
        }
        let texts = numbers.iter().filter_map(|&number| self.table.text(number));
        black_box(texts.fold(0, |all, text| all ^ text.length ^ u32::from(text.block[BLOCK / 2])));
    }

    /// As `write`, and faster if the keys come as expected.
    #[inline(always)]
    pub(crate) fn write_next<O: AsMut<Buffer>>(
        &mut self,
        key: K,
        out: &mut O,
        make: impl FnOnce(K, &mut O),
    ) {
        let (numbers, used) = &mut self.expected;
        let text = numbers.get(*used).and_then(|&number| self.table.text(number));
        *used += 1;
        match text.filter(|text| text.key == key) {
            Some(text) => text.write(out.as_mut()),
            None => self.write_unexpected(key, out, make),
        }
    }

    #[inline(never)]
    fn write_unexpected<O: AsMut<Buffer>>(
        &mut self,
        key: K,
        out: &mut O,
        make: impl FnOnce(K, &mut O),
    ) {
        self.write(key, out, make);
    }

    #[cold]
    fn write_new<O: AsMut<Buffer>>(&mut self, key: K, out: &mut O, make: impl FnOnce(K, &mut O)) {
        let start = out.as_mut().len();
        make(key, out);
        let made = &out.as_mut()[start..];

        let (mut block, length) = ([0; BLOCK], made.len());
        let fits = length <= BLOCK;
        if fits {
            block[..length].copy_from_slice(made);
        }
        let longer = (!fits).then(|| Box::from(made));
        let size = size_of::<Text<K, BLOCK>>() + if fits { 0 } else { length };
        if self.table.index.len() > 1
            && self.table.bytes.fetch_add(size, Relaxed) + size <= self.limit
        {
            self.table.insert(Text { key, length: length as u32, block, longer });
        } else if size <= self.limit {
            self.renew();
        }
    }

    fn renew(&mut self) {
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&newest, &self.table) {
            let most = self.limit / size_of::<Text<K, BLOCK>>();
            *newest = Table::new((SPARSENESS * most).next_power_of_two());
        }
        self.table = newest.clone();
    }
}

/// The start of a line, which many lines in a run repeat.
#[derive(Clone, Default)]
pub(crate) struct Prefix<const BLOCK: usize> {
    /// The text, and then a block of padding.
    padded: Buffer,
    length: usize,
}

impl<const BLOCK: usize> Prefix<BLOCK> {
    #[inline]
    pub(crate) fn set(&mut self, make: impl FnOnce(&mut Buffer)) {
        self.padded.truncate(0);
        make(&mut self.padded);
        self.length = self.padded.len();
        self.padded.bytes(&[0; BLOCK]);
    }

    #[inline(always)]
    pub(crate) fn write(&self, out: &mut Buffer) {
        match self.padded.first_chunk::<BLOCK>() {
            Some(block) if self.length <= BLOCK => out.block(block, self.length),
            _ => out.bytes(&self.padded[..self.length]),
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Buffer, Key, Memo};

    impl Key for u8 {}

    proptest! {
        #[test]
        fn texts_of_any_length_outlive_a_full_memo_on_any_thread(keys: Vec<u8>, limit in 0..2000usize) {
            let text = |key: u8| key.to_string().repeat(usize::from(key % 16));
            let expected = String::from_iter(keys.iter().map(|&key| text(key))).repeat(2);
            let write = |mut memo: Memo<u8, 16>| {
                let mut out = Buffer::default();
                for _ in 0..2 {
                    memo.begin();
                    for &key in &keys {
                        memo.expect(key);
                    }
                    memo.fetch();
                    for &key in &keys {
                        memo.write_next(key, &mut out, |key, out| _ = out.str(&text(key)));
                    }
                }
                assert_eq!(&*out, expected.as_bytes());
            };
            let memo = Memo::new(limit);
            std::thread::scope(|scope| {
                for memo in [memo.clone(), memo] {
                    scope.spawn(|| write(memo));
                }
            });
        }
    }
}
