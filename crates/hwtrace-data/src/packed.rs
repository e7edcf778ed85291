//! Records that lie inside other records: compressed ones, and those that simpleperf has split.

use std::io::{self, Read};

use hwtrace_abi::{Endian, RawRecord, RecordType};

use crate::entries::Part;
use crate::fault::Fault;
use crate::storage::Bytes;
use crate::unpack::Decompressor;
use crate::{Error, limits};

/// How many more bytes may be decompressed.
pub(crate) struct Room {
    pub(crate) bytes: u64,
    /// Compressed records add nothing where they came out of a wrapper, or ratios would multiply.
    pub(crate) is_fixed: bool,
}

/// Decompresses a part that has `count` compressed records, and takes the result's size from
/// `room`. Also says why, if the result ends early.
pub(crate) fn decompress(
    part: &Part<'_>,
    endian: Endian,
    count: usize,
    room: &mut Room,
) -> Result<(Bytes<'static>, Option<String>), Error> {
    let is_compressed = |raw: &RawRecord<'_>| {
        matches!(raw.kind(), RecordType::COMPRESSED | RecordType::COMPRESSED2)
    };
    // Damage may have swallowed a piece, and the later ones would then decode to wrong records.
    let extent = part.records(endian).find(|records| records.clone().any(|r| is_compressed(&r)));
    let pieces = extent.into_iter().flatten().filter(is_compressed).map_while(compressed_bytes);

    let (found, size) = pieces.clone().fold((0, 0), |(n, size), piece| (n + 1, size + piece.len()));
    if !room.is_fixed {
        room.bytes = room.bytes.saturating_add(limits::room_for(size));
    }
    let mut decompressor = Decompressor::new(io::BufReader::new(Joined::new(pieces)));
    let bytes = Bytes::spool(decompressor.by_ref().take(room.bytes))?;
    room.bytes -= bytes.len() as u64;
    let has_more = decompressor.read(&mut [0])? > 0;
    let cause = match decompressor.fault {
        _ if has_more => {
            format!("they pass the limit of {} times their packed size", limits::RATIO)
        }
        Some(Fault::Cut) => "their last block is cut off or damaged".to_owned(),
        Some(Fault::Damaged(cause)) => format!("zstd: {cause}"),
        None if found < count => "damage has broken their stream".to_owned(),
        None => return Ok((bytes, None)),
    };
    Ok((bytes, Some(cause)))
}

pub(crate) fn compressed_bytes(record: RawRecord<'_>) -> Option<&[u8]> {
    let mut r = record.reader();
    match record.kind() {
        RecordType::COMPRESSED2 => r.u64("size").and_then(|size| r.bytes(size, "data")).ok(),
        _ => Some(r.rest()),
    }
}

/// The bodies of a part's SPLIT records, which are whole records when joined.
pub(crate) fn join(part: &Part<'_>, endian: Endian) -> Result<Bytes<'static>, Error> {
    let records = part.records(endian).flatten();
    let pieces = records.filter(|raw| raw.kind() == RecordType::SIMPLEPERF_SPLIT);
    Bytes::spool(Joined::new(pieces.map(|raw| raw.body())))
}

/// Slices that read as one stream.
struct Joined<'a, I> {
    piece: &'a [u8],
    later: std::iter::Fuse<I>,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Joined<'a, I> {
    fn new(pieces: I) -> Self {
        Self { piece: &[], later: pieces.fuse() }
    }
}

impl<'a, I: Iterator<Item = &'a [u8]>> Read for Joined<'a, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            self.piece = self.later.find(|piece| !piece.is_empty()).unwrap_or_default();
        }
        self.piece.read(buffer)
    }
}
