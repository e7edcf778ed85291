//! The pipe form, read as it arrives.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::{PerfData, Pipe, Warning};

/// A block with no literals and one match, which repeats the last 32 bytes.
const REPEAT_LAST_SAMPLE: [u8; 10] = [7 << 3 | 2 << 1, 0, 0, 0, 1, 0x54, 0, 5, 29, 0x23];

fn read(bytes: &[u8], size: usize, ends: bool) -> PerfData<'static> {
    let (mut pipe, mut records) = (Pipe::new(), Vec::new());
    for bytes in bytes.chunks(size) {
        pipe.push(bytes, |record| records.push(record)).unwrap();
    }
    if ends {
        pipe.end(|record| records.push(record)).unwrap();
    }
    PerfData::from_records(&records, pipe.take_warnings())
}

#[test]
fn a_frame_that_never_ends_gives_each_round_and_keeps_its_window() {
    for e in BOTH {
        let (round, repeat) = (record(e, 68, &[]), record(e, 81, &REPEAT_LAST_SAMPLE));
        let records =
            bytes![e; compressed(e, &samples(e, 1..4)), round, repeat, round, repeat, round];
        for size in [1, 9, 4096] {
            let data = read(&pipe(e, &records), size, false);
            assert_eq!((ips(&data), data.warnings()), (vec![1, 2, 3, 3, 3], &[][..]));
        }
    }
}

#[test]
fn damage_breaks_the_compressed_stream_only_if_that_goes_on() {
    let e = Endian::Little;
    let (first, text) = (compressed(e, &samples(e, 1..4)), b"[ perf record: Woken up 1 times ]\n");
    let later = record(e, 81, &raw_block(&samples(e, 4..5)[..29])).repeat(4);
    for size in [1, 4096] {
        let data = read(&pipe(e, &bytes![e; first, text.to_vec()]), size, true);
        assert_eq!(ips(&data), [1, 2, 3]);
        assert!(matches!(data.warnings(), [Warning::TrailingBytes(_)]));

        let data = read(&pipe(e, &bytes![e; first, text.to_vec(), later]), size, true);
        assert_eq!(ips(&data), [1, 2, 3]);
        assert!(matches!(
            data.warnings(),
            [Warning::Damaged { .. }, Warning::Decompression { .. }]
        ));
    }
}
