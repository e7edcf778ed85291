//! In `perf_event.h`: `struct perf_event_header`.

use alloc::vec::Vec;

use crate::{Encoder, Endian, Error, Misc, Reader, RecordType};

/// A record whose bounds are known, and whose fields are not yet read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawRecord<'a> {
    kind: RecordType,
    misc: Misc,
    endian: Endian,
    body: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// The size of the header that every record starts with.
    pub const HEADER_SIZE: usize = 8;

    /// A record with these bytes after its header.
    pub fn new(kind: RecordType, misc: Misc, body: &'a [u8], endian: Endian) -> Self {
        Self { kind, misc, endian, body }
    }

    /// Finds the record at the start of `bytes`. The next one follows after [`size`](Self::size).
    ///
    /// # Errors
    ///
    /// [`Error::Cut`] if the bytes end before the record does, and [`Error::Invalid`] if its size
    /// is less than its header's.
    #[inline]
    pub fn parse(bytes: &'a [u8], endian: Endian) -> Result<Self, Error> {
        let mut reader = Reader::new(bytes, endian);
        let kind = RecordType(reader.u32("type")?);
        let (mut misc, mut size) = (reader.u16("misc")?, u64::from(reader.u16("size")?));
        if has_long_size(kind) {
            size |= u64::from(core::mem::take(&mut misc)) << 16;
        }
        let length = size.checked_sub(Self::HEADER_SIZE as u64);
        let body =
            reader.bytes(length.ok_or(Error::Invalid { field: "size", value: size })?, "body")?;
        Ok(Self { kind, misc: Misc::from_bits_retain(misc), endian, body })
    }

    /// Appends the record to `out`.
    ///
    /// # Errors
    ///
    /// If the header cannot hold its size. Nothing is appended then.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        let (misc, size) = match u32::try_from(self.size()) {
            Ok(size) if has_long_size(self.kind) => ((size >> 16) as u16, size as u16),
            Ok(size @ ..=0xffff) => (self.misc.bits(), size as u16),
            _ => return Err(Error::TooLong(self.size())),
        };
        let mut out = Encoder::new(out, self.endian);
        out.u32(self.kind.0).u16(misc).u16(size).bytes(self.body);
        Ok(())
    }

    /// The record's type.
    #[inline]
    pub fn kind(&self) -> RecordType {
        self.kind
    }

    /// The flags in its header.
    #[inline]
    pub fn misc(&self) -> Misc {
        self.misc
    }

    /// Its size with the header.
    #[inline]
    pub fn size(&self) -> usize {
        Self::HEADER_SIZE + self.body.len()
    }

    /// The bytes after the header.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// A cursor over the bytes after the header.
    #[inline]
    pub fn reader(&self) -> Reader<'a> {
        Reader::new(self.body, self.endian)
    }
}

/// simpleperf's own records keep the upper half of their size in `misc`.
#[inline]
fn has_long_size(kind: RecordType) -> bool {
    (RecordType::SIMPLEPERF_KERNEL_SYMBOL.0..=0xffff).contains(&kind.0)
}
