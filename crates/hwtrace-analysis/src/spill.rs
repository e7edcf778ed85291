//! An external merge sort, for the tables that may grow with the trace.
//!
//! Records are words: a key, and values that add up where keys are equal.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{array, iter};

use hwtrace::Query;
use rustc_hash::FxBuildHasher;

use crate::cache::Cache;
use crate::count::{concat, map_items};

/// The memory in which each thread sorts. Tests have little, so that a few records spill.
const TABLE_BYTES: usize = if cfg!(test) { 256 } else { 4 << 20 };
const BLOCK_BYTES: usize = if cfg!(test) { 32 } else { 16 << 10 };
/// How many runs are merged at once.
const FAN_IN: usize = if cfg!(test) { 3 } else { 512 };
/// Into how many partitions groups are hashed, to be merged on as many threads.
const PARTITIONS: usize = 64;

pub(crate) type Record<const K: usize, const V: usize> = ([u64; K], [u64; V]);

/// A temporary file, which is made when it is first needed. Without one, all stays in memory.
#[derive(Clone, Default)]
pub(crate) struct Spill(Arc<Shared>);

#[derive(Default)]
struct Shared {
    file: OnceLock<Option<Mutex<File>>>,
    failure: OnceLock<io::Error>,
}

/// Records of one partition, in order.
pub(crate) struct SortedRun<const K: usize, const V: usize> {
    partition: usize,
    blocks: Vec<Block>,
}

/// Whole records, in LEB128.
enum Block {
    Held(Vec<u8>),
    Written { offset: u64, length: usize },
}

impl Spill {
    /// Keys that begin with the same `group_words` stay in one partition.
    pub(crate) fn sorter<const K: usize, const V: usize>(
        &self,
        group_words: usize,
    ) -> Sorter<'_, K, V> {
        Sorter { spill: self, group_words, table: Cache::new(), runs: Vec::new() }
    }

    /// The records in order, each key once.
    pub(crate) fn merge<const K: usize, const V: usize>(
        &self,
        mut runs: Vec<SortedRun<K, V>>,
    ) -> impl Iterator<Item = Record<K, V>> + use<K, V> {
        while runs.len() > FAN_IN {
            let merged = self.merge_few(runs.drain(..FAN_IN).collect());
            runs.push(self.write(0, merged, false));
        }
        self.merge_few(runs)
    }

    /// Passes each group's records to `step`, on all threads, and sorts what that makes of them.
    pub(crate) fn regroup<const K: usize, const V: usize, const L: usize, const W: usize>(
        &self,
        query: &Query<'_>,
        (mut runs, group_words): (Vec<SortedRun<K, V>>, usize),
        step: impl Fn(&[Record<K, V>], &mut Sorter<'_, L, W>) + Sync,
    ) -> Vec<SortedRun<L, W>> {
        // A thread is not worth starting for less than a few blocks.
        let bytes: usize = runs.iter().flat_map(|run| &run.blocks).map(Block::len).sum();
        let count = PARTITIONS.min(1 + bytes / (4 * BLOCK_BYTES));
        let mut shares = Vec::from_iter(iter::repeat_with(Vec::new).take(count));
        for run in runs.drain(..) {
            shares[run.partition % count].push(run);
        }
        let sort = |sorters: &mut Vec<_>, runs| {
            for group in groups(self.merge(runs), group_words) {
                step(&group, &mut sorters[0]);
            }
        };
        let sorters = query.fold_items(shares.into_iter(), || vec![self.sorter(0)], sort, concat);
        map_items(query, sorters, Sorter::finish).into_iter().flatten().collect()
    }

    /// Whether all that was written could be read.
    pub(crate) fn check(&self) -> io::Result<()> {
        let Some(error) = self.0.failure.get() else { return Ok(()) };
        Err(io::Error::new(error.kind(), format!("cannot read a temporary file: {error}")))
    }

    fn merge_few<const K: usize, const V: usize>(
        &self,
        runs: Vec<SortedRun<K, V>>,
    ) -> impl Iterator<Item = Record<K, V>> + use<K, V> {
        let mut runs = Vec::from_iter(runs.into_iter().map(|run| self.records(run).peekable()));
        let heads = runs.iter_mut().zip(0..).map(|(run, index)| Some((run.peek()?.0, index)));
        let mut heads = BinaryHeap::from_iter(heads.flatten().map(Reverse::<([u64; K], usize)>));
        iter::from_fn(move || {
            let (key, mut total) = (heads.peek()?.0.0, Words::default());
            while let Some(&Reverse((_, index))) = heads.peek().filter(|head| head.0.0 == key) {
                heads.pop();
                total.add(runs[index].next()?.1);
                heads.extend(runs[index].peek().map(|next| Reverse((next.0, index))));
            }
            Some((key, total.0))
        })
    }

    fn write<const K: usize, const V: usize>(
        &self,
        partition: usize,
        records: impl Iterator<Item = Record<K, V>>,
        is_held: bool,
    ) -> SortedRun<K, V> {
        let (mut blocks, mut bytes, mut records) = (Vec::new(), Vec::new(), records.peekable());
        while let Some((key, values)) = records.next() {
            for mut word in key.into_iter().chain(values) {
                while word >= 0x80 {
                    bytes.push(word as u8 | 0x80);
                    word >>= 7;
                }
                bytes.push(word as u8);
            }
            if bytes.len() >= BLOCK_BYTES || records.peek().is_none() {
                let written = if is_held { None } else { self.append(&bytes) };
                blocks.push(written.unwrap_or_else(|| Block::Held(bytes.clone())));
                bytes.clear();
            }
        }
        SortedRun { partition, blocks }
    }

    fn records<const K: usize, const V: usize>(
        &self,
        run: SortedRun<K, V>,
    ) -> impl Iterator<Item = Record<K, V>> + use<K, V> {
        let spill = self.clone();
        run.blocks.into_iter().flat_map(move |block| {
            let read = spill.read(block).map_err(|error| _ = spill.0.failure.set(error));
            let mut bytes = read.unwrap_or_default().into_iter();
            iter::from_fn(move || {
                let is_more = bytes.len() > 0;
                let mut word = |_| {
                    let (mut word, mut shift) = (0, 0);
                    for byte in bytes.by_ref() {
                        word |= u64::from(byte & 0x7f).wrapping_shl(shift);
                        shift += 7;
                        if byte < 0x80 {
                            break;
                        }
                    }
                    word
                };
                is_more.then(|| (array::from_fn(&mut word), array::from_fn(&mut word)))
            })
        })
    }

    fn append(&self, bytes: &[u8]) -> Option<Block> {
        let file = self.0.file.get_or_init(|| tempfile::tempfile().ok().map(Mutex::new));
        let mut file = file.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0)).ok()?;
        file.write_all(bytes).ok().map(|()| Block::Written { offset, length: bytes.len() })
    }

    fn read(&self, block: Block) -> io::Result<Vec<u8>> {
        let (offset, mut bytes) = match block {
            Block::Held(bytes) => return Ok(bytes),
            Block::Written { offset, length } => (offset, vec![0; length]),
        };
        let file = self.0.file.get().and_then(Option::as_ref).ok_or(io::ErrorKind::NotFound)?;
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Block {
    fn len(&self) -> usize {
        match self {
            Self::Held(bytes) => bytes.len(),
            Self::Written { length, .. } => *length,
        }
    }
}

/// Each stretch of records whose keys begin with the same words.
pub(crate) fn groups<const K: usize, const V: usize>(
    records: impl Iterator<Item = Record<K, V>>,
    words: usize,
) -> impl Iterator<Item = Vec<Record<K, V>>> {
    let mut records = records.peekable();
    iter::from_fn(move || {
        let first = records.peek()?.0;
        Some(iter::from_fn(|| records.next_if(|it| it.0[..words] == first[..words])).collect())
    })
}

#[derive(Clone, Copy)]
struct Words<const V: usize>([u64; V]);

impl<const V: usize> Default for Words<V> {
    fn default() -> Self {
        Self([0; V])
    }
}

impl<const V: usize> Words<V> {
    // With plain `#[inline]` on this path, `report --by instruction` of SPE runs 21% more instructions.
    #[inline(always)]
    fn add(&mut self, more: [u64; V]) {
        self.0.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

/// One thread's records.
pub(crate) struct Sorter<'s, const K: usize, const V: usize> {
    spill: &'s Spill,
    group_words: usize,
    table: Cache<[u64; K], Words<V>>,
    runs: Vec<SortedRun<K, V>>,
}

impl<const K: usize, const V: usize> Sorter<'_, K, V> {
    #[inline(always)]
    pub(crate) fn add(&mut self, key: [u64; K], values: [u64; V]) {
        self.table.or_default(key).add(values);
        if self.table.len() >= TABLE_BYTES / size_of::<Record<K, V>>() {
            self.sort(false);
        }
    }

    pub(crate) fn finish(mut self) -> Vec<SortedRun<K, V>> {
        self.sort(true);
        self.runs
    }

    #[cold]
    fn sort(&mut self, is_held: bool) {
        let partition =
            |key: &[u64; K]| FxBuildHasher.hash_one(&key[..self.group_words]) as usize % PARTITIONS;
        let records = self.table.iter().map(|(key, values)| (partition(&key), (key, values.0)));
        let mut records = Vec::from_iter(records);
        records.sort_unstable_by(|a, b| (a.0, &a.1.0).cmp(&(b.0, &b.1.0)));
        for run in records.chunk_by(|one, other| one.0 == other.0) {
            self.runs.push(self.spill.write(run[0].0, run.iter().map(|it| it.1), is_held));
        }
        self.table.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::{Sorter, Spill};

    proptest! {
        #[test]
        fn groups_are_whole_and_sorted_with_a_file_or_without(
            threads: [Vec<(u8, u8, u64, u8)>; 3],
            has_file: bool,
        ) {
            let (spill, mut model, mut runs) = (Spill::default(), BTreeMap::new(), Vec::new());
            if !has_file {
                spill.0.file.get_or_init(|| None);
            }
            for records in threads {
                let mut sorter = spill.sorter(1);
                for (group, member, value, shift) in records {
                    let (key, value) = ([group % 16, member % 4].map(u64::from), value >> (shift % 64));
                    sorter.add(key, [value]);
                    let sum: &mut u64 = model.entry(key).or_default();
                    *sum = sum.saturating_add(value);
                }
                runs.extend(sorter.finish());
            }
            let bytes = hwtrace_testkit::Story::default().finish().bytes();
            let recording = hwtrace::Recording::from_bytes(&bytes).unwrap();
            let runs = spill.regroup(&recording.query(), (runs, 1), |group, out: &mut Sorter<'_, 2, 2>| {
                for &(key, [sum]) in group {
                    out.add(key, [sum, group.len() as u64]);
                }
            });
            let size = |group| model.range([group, 0]..[group + 1, 0]).count() as u64;
            let expected = model.iter().map(|(&key, &sum)| (key, [sum, size(key[0])]));
            prop_assert_eq!(Vec::from_iter(spill.merge(runs)), Vec::from_iter(expected));
            prop_assert!(spill.check().is_ok());
        }
    }
}
