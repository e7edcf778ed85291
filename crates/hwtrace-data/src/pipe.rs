//! Reads the pipe form as it arrives.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use hwtrace_abi::{Endian, RawRecord, Reader, RecordType};

use crate::entries::Source;
use crate::layout::{PIPE_HEADER_SIZE, byte_order};
use crate::unpack::Unpacker;
use crate::warning::Warnings;
use crate::{Error, ErrorKind, Position, SharedRecord, Warning, framing, packed};

/// Compressed records are unpacked once there are this many bytes of them, if not before.
const PACKED_STEP: usize = 128 << 10;
/// After damage, records are sought in steps of this many bytes.
const SEARCH_STEP: usize = 4096;
/// Three records, which show that we are in step again, are no longer than this.
const SEARCHED: usize = 3 << 16;

/// Cuts the bytes of the pipe form into records, however they are split, and unpacks compressed ones.
///
/// ```
/// use hwtrace_abi::Attr;
/// use hwtrace_data::{Event, Header, PerfData, Pipe, Writer};
///
/// let bytes = Writer::pipe(Vec::new(), Header::new(vec![Event::new(Attr::default())]))?.finish()?;
/// let (mut pipe, mut records) = (Pipe::new(), Vec::new());
/// for bytes in bytes.chunks(7) {
///     pipe.push(bytes, |record| records.push(record))?;
/// }
/// pipe.end(|record| records.push(record))?;
/// assert_eq!(PerfData::from_records(&records, pipe.take_warnings()).events().len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipe {
    /// There is none until the header has been read.
    endian: Option<Endian>,
    plain: Framer,
    unpacked: Framer,
    /// There is none once damage has broken the compressed stream.
    unpacker: Option<Unpacker>,
    has_packed: bool,
    /// Whether damage has followed a compressed record. It may have swallowed another.
    is_broken: bool,
    warnings: Warnings,
}

impl Default for Pipe {
    fn default() -> Self {
        Self {
            endian: None,
            plain: Framer::new(Source::MainFile),
            unpacked: Framer::new(Source::Unpacked),
            unpacker: Some(Unpacker::default()),
            has_packed: false,
            is_broken: false,
            warnings: Warnings::default(),
        }
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipe").field("position", &self.plain.position).finish_non_exhaustive()
    }
}

impl Pipe {
    /// How many bytes [`starts`](Self::starts) needs.
    pub const HEADER_SIZE: usize = PIPE_HEADER_SIZE;

    /// A pipe that has had no bytes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether these are the first bytes of the pipe form.
    pub fn starts(head: &[u8]) -> bool {
        header(head).is_ok()
    }

    /// Takes the next bytes, and hands over the records that they complete.
    ///
    /// Where records are compressed, several rounds that come at once may be joined into one.
    ///
    /// # Errors
    ///
    /// If the bytes start as something else, or are compressed and the feature `unpack` is off.
    /// Damage gives [warnings](Self::take_warnings).
    pub fn push(&mut self, bytes: &[u8], mut take: impl FnMut(SharedRecord)) -> Result<(), Error> {
        self.plain.bytes.extend_from_slice(bytes);
        if self.endian.is_some() || self.plain.bytes.len() >= PIPE_HEADER_SIZE {
            self.read(false, &mut take)?;
        }
        Ok(())
    }

    /// Says that no more bytes will come, and hands over what can be had of the last.
    ///
    /// # Errors
    ///
    /// If they were not even a header.
    pub fn end(&mut self, mut take: impl FnMut(SharedRecord)) -> Result<(), Error> {
        self.read(true, &mut take)?;
        if self.unpacker.as_ref().is_some_and(|unpacker| !unpacker.input.is_empty()) {
            self.stop_unpacking("their last block is cut off or damaged".to_owned());
        }
        Ok(())
    }

    /// What could not be read, since this was last asked.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings).as_slice().to_vec()
    }

    /// Whether there are any.
    pub fn has_warnings(&self) -> bool {
        !self.warnings.as_slice().is_empty()
    }

    fn read(&mut self, is_end: bool, take: &mut dyn FnMut(SharedRecord)) -> Result<(), Error> {
        let endian = match self.endian {
            Some(endian) => endian,
            None => {
                let endian = *self.endian.insert(header(&self.plain.bytes)?);
                self.plain.skip(PIPE_HEADER_SIZE);
                endian
            }
        };
        let Framed { records, mut damage } = self.plain.records(endian, is_end, &mut self.warnings);
        let is_round = |it: &SharedRecord| it.entry().raw.kind() == RecordType::FINISHED_ROUND;
        let mut rounds = records.iter().filter(|record| is_round(record)).count();
        for record in records {
            let raw = record.entry().raw;
            match raw.kind() {
                RecordType::COMPRESSED | RecordType::COMPRESSED2 => {
                    if !cfg!(feature = "unpack") {
                        return Err(ErrorKind::UnpackIsOff.into());
                    }
                    let follows_damage = damage.take_if(|at| *at <= record.start).is_some();
                    self.is_broken |= follows_damage && self.has_packed;
                    self.has_packed = true;
                    match packed::compressed_bytes(raw).filter(|_| !self.is_broken) {
                        Some(bytes) => {
                            self.unpacker.iter_mut().for_each(|it| it.input.extend(bytes));
                        }
                        None => self.break_stream(endian, take),
                    }
                    if self.unpacker.as_ref().is_some_and(|it| it.input.len() >= PACKED_STEP) {
                        self.unpack(endian, false, take);
                    }
                }
                RecordType::FINISHED_ROUND => {
                    rounds -= 1;
                    // Each unpacking copies a window. The last two rounds settle as much as all do.
                    if !self.has_packed || rounds < 2 {
                        self.unpack(endian, false, take);
                        take(record);
                    }
                }
                _ => take(record),
            }
        }
        self.is_broken |= damage.is_some() && self.has_packed;
        if is_end {
            self.unpack(endian, true, take);
        }
        Ok(())
    }

    fn unpack(&mut self, endian: Endian, is_end: bool, take: &mut dyn FnMut(SharedRecord)) {
        let outcome = self.unpacker.as_mut().map(|it| it.unpack(&mut self.unpacked.bytes));
        for record in self.unpacked.records(endian, is_end, &mut self.warnings).records {
            let entry = record.entry();
            // Trace is known by its place in the stream, and no recorder compresses it.
            if entry.raw.kind() == RecordType::AUXTRACE {
                let length = record.size() as u64;
                self.warnings.push(Warning::Damaged { position: entry.position, length });
            } else {
                take(record);
            }
        }
        if let Some(Err(cause)) = outcome {
            self.stop_unpacking(cause);
        }
    }

    fn break_stream(&mut self, endian: Endian, take: &mut dyn FnMut(SharedRecord)) {
        self.unpack(endian, false, take);
        self.stop_unpacking("damage has broken their stream".to_owned());
    }

    fn stop_unpacking(&mut self, cause: String) {
        if self.unpacker.take().is_some() {
            let position = self.unpacked.at(self.unpacked.bytes.len());
            self.warnings.push(Warning::Decompression { position, cause });
        }
    }
}

fn header(head: &[u8]) -> Result<Endian, ErrorKind> {
    let endian = byte_order(head)?;
    let mut r = Reader::new(head, endian);
    match r.u64("magic").and_then(|_| r.u64("size")) {
        Ok(size) if size == PIPE_HEADER_SIZE as u64 => Ok(endian),
        Ok(_) => Err(ErrorKind::NotPipe),
        Err(cause) => Err(ErrorKind::Header { offset: 0, cause }),
    }
}

/// The bytes that are not yet whole records.
struct Framer {
    bytes: Vec<u8>,
    position: Position,
    /// Where the damage began that has not ended yet, and how many of the bytes have been searched.
    damage: Option<(Position, usize)>,
}

struct Framed {
    records: Vec<SharedRecord>,
    /// Where in the records' block the first damage lay.
    damage: Option<usize>,
}

impl Framer {
    fn new(source: Source) -> Self {
        Self { bytes: Vec::new(), position: Position { part: 0, offset: 0, source }, damage: None }
    }

    fn at(&self, offset: usize) -> Position {
        Position { offset: self.position.offset + offset, ..self.position }
    }

    fn skip(&mut self, length: usize) {
        self.bytes.drain(..length);
        self.position = self.at(length);
    }

    fn records(&mut self, endian: Endian, is_end: bool, warnings: &mut Warnings) -> Framed {
        // On a 32-bit host, offsets begin again long before they would overflow.
        if self.position.offset > usize::MAX / 2 {
            self.position.offset = 0;
        }
        let (mut ranges, mut offset, mut damage) = (Vec::<Range<usize>>::new(), 0, None);
        while offset < self.bytes.len() {
            if self.damage.is_some() && !self.resume(&mut offset, endian, is_end, warnings) {
                break;
            }
            let rest = &self.bytes[offset..];
            match size_of_first(rest, endian) {
                Some(size) if size <= rest.len() => {
                    ranges.push(offset..offset + size);
                    offset += size;
                }
                Some(_) if !is_end => break,
                // Trace is worth having even if its end is missing.
                Some(_) if framing::record_at(rest, endian).is_some() => {
                    ranges.push(offset..self.bytes.len());
                    offset = self.bytes.len();
                    warnings.push(Warning::Cut(self.at(offset)));
                }
                _ => {
                    damage = damage.or(Some(offset));
                    self.damage = Some((self.at(offset), 0));
                }
            }
        }
        if ranges.is_empty() {
            self.skip(offset);
            return Framed { records: Vec::new(), damage };
        }
        let (base, rest) = (self.position, self.bytes.split_off(offset));
        let block = Arc::new(std::mem::replace(&mut self.bytes, rest));
        self.position = self.at(offset);
        let record =
            |Range { start, end }| SharedRecord { block: block.clone(), base, endian, start, end };
        Framed { records: ranges.into_iter().map(record).collect(), damage }
    }

    /// Moves `offset` over damage. Says whether sound records start there.
    fn resume(
        &mut self,
        offset: &mut usize,
        endian: Endian,
        is_end: bool,
        warnings: &mut Warnings,
    ) -> bool {
        let (Some((position, searched)), rest) = (self.damage, &self.bytes[*offset..]) else {
            return true;
        };
        if !is_end && searched > 0 && rest.len() < searched + SEARCH_STEP {
            return false;
        }
        let found = framing::next_run(rest, 1, endian, false);
        let is_cut = self.at(*offset) == position && framing::is_cut_record(rest, endian);
        let kept = if is_end { 0 } else { rest.len().min(SEARCHED) };
        *offset += found.unwrap_or(rest.len() - kept);
        let length = self.at(*offset).offset.saturating_sub(position.offset) as u64;
        self.damage = None;
        match found {
            None if !is_end => self.damage = Some((position, kept)),
            None if is_cut => warnings.push(Warning::Cut(position)),
            None if position.source == Source::MainFile => {
                warnings.push(Warning::TrailingBytes(position));
            }
            _ => warnings.push(Warning::Damaged { position, length }),
        }
        found.is_some()
    }
}

/// The size of the record that starts `bytes`, with its payload, or `None` if it cannot be one.
///
/// For one that is cut off, it is more than there is.
fn size_of_first(bytes: &[u8], endian: Endian) -> Option<usize> {
    let raw = match RawRecord::parse(bytes, endian) {
        Ok(raw) => raw,
        Err(hwtrace_abi::Error::Cut(_)) => {
            let kind = Reader::new(bytes, endian).u32("type").map(RecordType);
            let is_likely = kind.map_or(true, |it| it.name().is_some() || matches!(it.0, 1..=255));
            return is_likely.then_some(usize::MAX);
        }
        Err(_) => return None,
    };
    // What follows may not have come yet, so it cannot vouch for an unknown record.
    if raw.kind().name().is_none() && raw.kind().0 > 255 {
        return None;
    }
    framing::record_at(&bytes[..raw.size()], endian)?;
    let payload = i32::try_from(framing::payload_length(&raw)).ok()?;
    Some(raw.size() + payload as usize)
}
