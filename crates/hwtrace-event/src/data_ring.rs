#![allow(unsafe_code)]

use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use hwtrace_abi::{AuxFlags, Endian, RawRecord, RecordType, Words};

use crate::mapping::distance;
use crate::{Error, ErrorKind, Page, page_size};

/// The ring to which the kernel writes an event's records. When it is full, new ones are lost.
#[derive(Debug)]
pub struct DataRing {
    page: Page,
    /// Where the ring begins in the page's mapping.
    start: usize,
    tail: u64,
    lost: u64,
    /// A copy of the record that lies across the ring's end.
    joined: Vec<u8>,
}

/// The records that were in a [`DataRing`]. Dropping this gives their room back to the kernel.
#[derive(Debug)]
pub struct Batch<'a> {
    chunks: [&'a [u8]; 3],
    lost: u64,
    is_truncated: bool,
    tail: &'a mut u64,
    total_lost: &'a mut u64,
    shared_tail: &'a AtomicU64,
}

impl DataRing {
    pub(crate) fn new(page: Page) -> Self {
        let tail = page.mmap_page().data_tail.load(Acquire);
        Self { page, start: page_size(), tail, lost: 0, joined: Vec::new() }
    }

    /// The page before the ring.
    pub fn page(&self) -> &Page {
        &self.page
    }

    /// The ring's size in bytes.
    pub fn size(&self) -> usize {
        self.page.mapping().size() - self.start
    }

    /// The sum of [`Batch::lost`] so far.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The records that have not been read. It never waits.
    pub fn read(&mut self) -> Result<Batch<'_>, Error> {
        let mmap_page = self.page.mmap_page();
        let length = distance(self.tail, mmap_page.data_head.load(Acquire));
        if length > self.size() {
            return Err(corrupt());
        }
        // SAFETY: the kernel leaves the bytes from tail to head alone until the tail moves. Only
        // dropping the batch moves it, and what the batch lends cannot outlive the batch.
        let [first, second] = unsafe { self.page.mapping().span(self.start, self.tail, length) };
        let chunks = join(first, second, &mut self.joined).ok_or_else(corrupt)?;

        let (mut parsed, mut lost, mut is_truncated) = (0, 0u64, false);
        for record in chunks.into_iter().flat_map(records) {
            let word = |index| Words::new(record.body(), Endian::NATIVE).get(index);
            match record.kind() {
                RecordType::LOST => lost = lost.saturating_add(word(1).ok_or_else(corrupt)?),
                RecordType::AUX => {
                    let flags = AuxFlags::from_bits_retain(word(2).ok_or_else(corrupt)?);
                    is_truncated |= flags.contains(AuxFlags::TRUNCATED);
                }
                _ => {}
            }
            parsed += record.size();
        }
        if parsed != length {
            return Err(corrupt());
        }
        let (tail, total_lost, shared_tail) =
            (&mut self.tail, &mut self.lost, &mmap_page.data_tail);
        Ok(Batch { chunks, lost, is_truncated, tail, total_lost, shared_tail })
    }
}

impl Batch<'_> {
    /// The records as bytes, oldest first, in up to three slices that each hold whole records.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.into_iter().filter(|chunk| !chunk.is_empty())
    }

    /// The records, oldest first.
    pub fn records(&self) -> impl Iterator<Item = RawRecord<'_>> {
        self.chunks().flat_map(records)
    }

    /// Their size in bytes.
    pub fn len(&self) -> usize {
        self.chunks().map(<[u8]>::len).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many records its LOST records say were dropped.
    ///
    /// The kernel tells of a loss only with the next record that fits.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// Whether an AUX record in it says that trace was lost, which stops the event.
    ///
    /// Read the [`AuxRing`](crate::AuxRing), then call [`Event::resume`](crate::Event::resume).
    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        *self.tail = self.tail.wrapping_add(self.len() as u64);
        *self.total_lost = self.total_lost.saturating_add(self.lost);
        self.shared_tail.store(*self.tail, Release);
    }
}

/// The whole records at the start of `bytes`.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    iter::from_fn(move || {
        let record = RawRecord::parse(bytes, Endian::NATIVE).ok()?;
        bytes = &bytes[record.size()..];
        Some(record)
    })
}

/// The records before the ring's end, the one across it, and those after it.
fn join<'a>(first: &'a [u8], second: &'a [u8], joined: &'a mut Vec<u8>) -> Option<[&'a [u8]; 3]> {
    if second.is_empty() {
        return Some([first, &[], &[]]);
    }
    let (before, cut) = first.split_at(records(first).map(|record| record.size()).sum());
    if cut.is_empty() {
        return Some([before, &[], second]);
    }
    // The size is the last field of the record's mmap_page.
    let mut size = cut.iter().chain(second).copied().skip(RawRecord::HEADER_SIZE - 2);
    let size = usize::from(u16::from_ne_bytes([size.next()?, size.next()?]));
    let (rest, after) = second.split_at_checked(size.checked_sub(cut.len())?)?;
    joined.clear();
    joined.extend_from_slice(cut);
    joined.extend_from_slice(rest);
    Some([before, joined, after])
}

fn corrupt() -> Error {
    Error::new(ErrorKind::Corrupt, "the data ring does not hold whole records")
}
