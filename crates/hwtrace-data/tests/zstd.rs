//! Compressed records.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::Warning;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

/// A block with no literals and one match, which repeats the last 32 bytes.
const REPEAT_LAST_SAMPLE: [u8; 10] = [7 << 3 | 2 << 1, 0, 0, 0, 1, 0x54, 0, 5, 29, 0x23];

#[test]
fn one_unfinished_stream_may_be_split_anywhere() {
    for e in BOTH {
        let records = samples(e, 1..5);
        let stream = bytes![e;
            FRAME, raw_block(&records[..45]), raw_block(&records[45..]), REPEAT_LAST_SAMPLE,
        ];
        for at in 0..=stream.len() {
            let (head, tail) = stream.split_at(at);
            let between = bytes![e; record(e, 68, &[]), samples(e, 0..1), auxtrace(e, &[1; 8])];
            let first = bytes![e; record(e, 81, head), between, compressed2(e, tail)];
            let second = bytes![e; compressed2(e, head), between, record(e, 81, tail)];
            for data in [file(e, &first, &[]), pipe(e, &second)].map(sound) {
                assert_eq!((ips(&data), data.is_compressed()), (vec![0, 1, 2, 3, 4, 4], true));
                assert_eq!(data.entries().last().unwrap().position().file_offset(), None);
            }
        }
    }
}

#[test]
fn finished_frames_may_follow_one_another() {
    let e = Endian::Little;
    let frame = |ips| compress_to_vec(&samples(e, ips)[..], CompressionLevel::Fastest);
    let stream = [frame(0..9000), frame(9000..9010)].concat();
    let records: Vec<u8> = stream.chunks(1001).flat_map(|piece| compressed2(e, piece)).collect();
    assert_eq!(ips(&sound(file(e, &records, &[]))), range(0..9010));
}

#[test]
fn a_cut_stream_yields_its_whole_blocks() {
    let e = Endian::Little;
    let (whole, last) = (compressed(e, &samples(e, 0..3)), raw_block(&samples(e, 3..5)));
    for length in 1..last.len() {
        let data = open(pipe(e, &bytes![e; whole, record(e, 81, &last[..length])]));
        assert_eq!(ips(&data), range(0..3));
        assert!(matches!(data.warnings(), [Warning::Decompression { .. }]), "{length}");
    }
}

#[test]
fn a_stream_that_ends_within_a_record_is_cut() {
    let e = Endian::Big;
    let data = open(pipe(e, &compressed(e, &samples(e, 0..3)[..90])));
    assert_eq!(ips(&data), range(0..2));
    assert_eq!(warnings(&data), ["the recording is cut off at byte 64 of the unpacked records"]);
}

#[test]
fn a_lost_piece_ends_the_stream_rather_than_invent_records() {
    let e = Endian::Little;
    let lost = compressed2(e, &raw_block(&samples(e, 2..3)));
    // The whole record, or only the length within it.
    for ruined in [0..lost.len(), 14..16] {
        let mut lost = lost.clone();
        lost[ruined].fill(0xff);
        let later = vec![compressed2(e, &REPEAT_LAST_SAMPLE); 3];
        let records = bytes![e; compressed(e, &samples(e, 1..2)), lost, later, samples(e, 0..1)];
        let data = open(file(e, &records, &[]));
        assert_eq!(ips(&data), [0, 1]);
        assert!(matches!(data.warnings(), [.., Warning::Decompression { .. }]));
    }
}

#[test]
fn bytes_that_are_not_zstd_cost_only_the_compressed_records() {
    let e = Endian::Little;
    let huge_window = [0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 0, 0, 0];
    for stream in [&b"not zstd at all"[..], &huge_window] {
        let data = open(file(e, &bytes![e; record(e, 81, stream), samples(e, 0..2)], &[]));
        assert_eq!(ips(&data), range(0..2));
        assert!(matches!(data.warnings(), [Warning::Decompression { .. }]));
    }
}

#[test]
fn compression_does_not_nest() {
    let e = Endian::Little;
    let inner = bytes![e; samples(e, 0..1), compressed(e, &samples(e, 1..2))];
    assert_eq!(ips(&open(pipe(e, &compressed(e, &inner)))), [0]);
}
