use std::fmt;
use std::ops::Range;

use hwtrace_abi::{Endian, RawRecord};

use crate::framing::payload_length;
use crate::storage::Bytes;

/// A place in a recording. Positions sort in the order in which [`Entries`] visits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub(crate) part: u32,
    pub(crate) offset: usize,
    pub(crate) source: Source,
}

/// What a part's bytes were taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    MainFile,
    /// The file `data.N` of a directory.
    ThreadFile(u16),
    /// A snapshot's buffer.
    Member,
    /// Records that were decompressed, or joined from pieces.
    Unpacked,
}

impl Position {
    /// The offset in the file, unless the place lies in compressed records.
    ///
    /// For a directory, the file is the one that `Display` names.
    pub fn file_offset(self) -> Option<u64> {
        (self.source != Source::Unpacked).then_some(self.offset as u64)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {}", self.offset)?;
        match self.source {
            Source::MainFile | Source::Member => Ok(()),
            Source::ThreadFile(number) => write!(f, " of data.{number}"),
            Source::Unpacked => f.write_str(" of the unpacked records"),
        }
    }
}

/// One file of a recording, or the records unpacked from one.
#[derive(Debug)]
pub(crate) struct Part<'data> {
    pub(crate) bytes: Bytes<'data>,
    /// The offset of its first byte, which is 0 unless it is from the middle of a pipe.
    pub(crate) base: usize,
    pub(crate) source: Source,
    /// The stretches that hold sound records, in rising order.
    pub(crate) extents: Vec<Range<usize>>,
}

impl Part<'_> {
    /// The bytes from an offset on.
    pub(crate) fn bytes_from(&self, offset: usize) -> Option<&[u8]> {
        self.bytes.get(offset.checked_sub(self.base)?..)
    }

    /// The records of each extent.
    pub(crate) fn records(
        &self,
        endian: Endian,
    ) -> impl Iterator<Item = impl Iterator<Item = RawRecord<'_>> + Clone> {
        self.extents.iter().map(move |extent| {
            let mut rest = &self.bytes[extent.start - self.base..extent.end - self.base];
            std::iter::from_fn(move || {
                let raw = RawRecord::parse(rest, endian).ok()?;
                rest = &rest[raw.size() + payload(&raw, rest).len()..];
                Some(raw)
            })
        })
    }
}

/// As much of a record's payload as there is in `bytes`, which start with the record.
#[inline]
fn payload<'a>(raw: &RawRecord<'_>, bytes: &'a [u8]) -> &'a [u8] {
    let rest = &bytes[raw.size()..];
    &rest[..payload_length(raw).min(rest.len() as u64) as usize]
}

/// A record, and where it was found.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub(crate) position: Position,
    pub(crate) raw: RawRecord<'a>,
    pub(crate) payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Where the record starts.
    #[inline]
    pub fn position(&self) -> Position {
        self.position
    }

    /// The record.
    #[inline]
    pub fn raw(&self) -> &RawRecord<'a> {
        &self.raw
    }

    /// The bytes that follow an AUXTRACE or TRACING_DATA record, as far as the file has them.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// The entry at the start of `bytes`, whose record is `raw`.
    #[inline]
    pub(crate) fn new(position: Position, raw: RawRecord<'a>, bytes: &'a [u8]) -> Self {
        Self { position, raw, payload: payload(&raw, bytes) }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.raw.size() + self.payload.len()
    }
}

/// The sound records of a recording.
///
/// Each file's plain records come in file order, followed by its compressed ones, and then those
/// that simpleperf split. That is not time order: the kernel has a ring for each CPU, and the tool
/// empties them in turn.
#[derive(Clone, Debug)]
pub struct Entries<'a> {
    parts: &'a [Part<'a>],
    endian: Endian,
    position: Position,
    /// What is left of the current extent.
    rest: &'a [u8],
}

impl<'a> Entries<'a> {
    pub(crate) fn new(parts: &'a [Part<'a>], endian: Endian, position: Position) -> Self {
        Self { parts, endian, position, rest: &[] }
    }

    fn enter_next_extent(&mut self) -> Option<()> {
        loop {
            let Position { part: index, offset, .. } = self.position;
            let part = self.parts.get(index as usize)?;
            match part.extents.get(part.extents.partition_point(|extent| extent.end <= offset)) {
                Some(extent) => {
                    let offset = offset.max(extent.start);
                    self.position = Position { part: index, offset, source: part.source };
                    self.rest = &part.bytes[offset - part.base..extent.end - part.base];
                    return Some(());
                }
                None => self.position = Position { part: index + 1, offset: 0, ..self.position },
            }
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.rest.is_empty() {
            self.enter_next_extent()?;
        }
        let entry =
            Entry::new(self.position, RawRecord::parse(self.rest, self.endian).ok()?, self.rest);
        self.rest = &self.rest[entry.size()..];
        self.position.offset += entry.size();
        Some(entry)
    }
}
