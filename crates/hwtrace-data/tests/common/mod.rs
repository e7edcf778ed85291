//! Recordings laid out by hand.

#![allow(dead_code, reason = "each test file uses its own share")]

#[macro_use]
#[path = "../../../hwtrace-abi/tests/common/lay.rs"]
mod lay;
pub(crate) mod written;

use hwtrace_abi::{Body, Endian, RecordType};
use hwtrace_data::PerfData;

pub(crate) use lay::*;

/// The sample type of IDENTIFIER, IP and TID.
pub(crate) const FIELDS: u64 = 0x1_0003;
pub(crate) const SAMPLE_SIZE: usize = 32;
/// Where the records of [`file`] start.
pub(crate) const DATA: usize = 104 + 80 + 8;
/// Where those of [`pipe`] do.
pub(crate) const PIPE_DATA: usize = 16 + 80;

pub(crate) fn record(e: Endian, kind: u32, body: &[u8]) -> Vec<u8> {
    bytes![e; kind, 0u16, u16::try_from(8 + body.len()).unwrap(), body]
}

/// The first version of the attr, for cpu-clock.
pub(crate) fn attr(e: Endian, sample_type: u64) -> Vec<u8> {
    bytes![e; [1u32, 64], [0, 1000, sample_type, 0, 0, 0, 0]]
}

/// A sample of the event with id 77 for each instruction pointer.
pub(crate) fn samples(e: Endian, ips: impl IntoIterator<Item = u64>) -> Vec<u8> {
    ips.into_iter().flat_map(|ip| record(e, 9, &bytes![e; [77, ip], [500u32, 501]])).collect()
}

pub(crate) fn auxtrace(e: Endian, trace: &[u8]) -> Vec<u8> {
    let body = bytes![e; [trace.len() as u64, 4096, 99], [1, u32::MAX, 3, 0]];
    bytes![e; record(e, 71, &body), trace]
}

pub(crate) fn string(e: Endian, text: &str) -> Vec<u8> {
    bytes![e; 64u32, text.as_bytes(), vec![0u8; 64 - text.len()]]
}

pub(crate) fn sized(e: Endian, bytes: &[u8]) -> Vec<u8> {
    bytes![e; bytes.len() as u32, bytes]
}

pub(crate) fn magic(e: Endian) -> &'static [u8; 8] {
    if e == Endian::Little { b"PERFILE2" } else { b"2ELIFREP" }
}

/// A file of one event. The features must be in rising order.
pub(crate) fn file(e: Endian, records: &[u8], features: &[(usize, Vec<u8>)]) -> Vec<u8> {
    let (mut map, mut table, mut sections) = ([0u64; 4], Vec::new(), Vec::<u8>::new());
    for (bit, section) in features {
        map[bit / 64] |= 1 << (bit % 64);
        let offset = DATA + records.len() + 16 * features.len() + sections.len();
        table.extend([offset as u64, section.len() as u64]);
        sections.extend(section);
    }
    bytes![e;
        magic(e), [104, 80, 104, 80, DATA as u64, records.len() as u64, 0, 0], map,
        attr(e, FIELDS), [184u64, 8], 77u64, records, table, sections,
    ]
}

/// A file as a killed perf leaves it: feature bits, no data size, and no table.
pub(crate) fn killed(e: Endian, records: &[u8]) -> Vec<u8> {
    bytes![e; &file(e, &[], &[(3, vec![]), (6, vec![])])[..DATA], records]
}

pub(crate) fn pipe(e: Endian, records: &[u8]) -> Vec<u8> {
    bytes![e; magic(e), 16u64, record(e, 64, &bytes![e; attr(e, FIELDS), 77u64]), records]
}

/// The start of a zstd frame with a window of 128 KiB, no content size and no checksum.
pub(crate) const FRAME: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 7 << 3];

/// A zstd block that stores these bytes, and is not the last.
pub(crate) fn raw_block(bytes: &[u8]) -> Vec<u8> {
    [&((bytes.len() as u32) << 3).to_le_bytes()[..3], bytes].concat()
}

pub(crate) fn compressed2(e: Endian, piece: &[u8]) -> Vec<u8> {
    let padding = vec![0u8; piece.len().next_multiple_of(8) - piece.len()];
    record(e, 83, &bytes![e; piece.len() as u64, piece, padding])
}

/// A COMPRESSED record that starts a stream with these records.
pub(crate) fn compressed(e: Endian, records: &[u8]) -> Vec<u8> {
    record(e, 81, &bytes![e; FRAME, raw_block(records)])
}

#[track_caller]
pub(crate) fn open(bytes: Vec<u8>) -> PerfData<'static> {
    PerfData::from_vec(bytes).unwrap()
}

/// Opens a recording that must give no warning.
#[track_caller]
pub(crate) fn sound(bytes: Vec<u8>) -> PerfData<'static> {
    let data = open(bytes);
    assert_eq!(data.warnings(), []);
    data
}

/// The instruction pointer of each sample.
pub(crate) fn ips(data: &PerfData<'_>) -> Vec<u64> {
    let samples = data.entries().filter(|entry| entry.raw().kind() == RecordType::SAMPLE);
    let ips = samples.map(|entry| match data.parse(entry.raw()).unwrap().body {
        Body::Sample(sample) => sample.ip.unwrap(),
        body => panic!("{body:?}"),
    });
    ips.collect()
}

pub(crate) fn range(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}

pub(crate) fn warnings(data: &PerfData<'_>) -> Vec<String> {
    data.warnings().iter().map(ToString::to_string).collect()
}
