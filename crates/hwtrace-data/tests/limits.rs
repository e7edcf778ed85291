//! Floods of anything leave memory bounded.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::{ErrorKind, PerfData, Warning};

const E: Endian = Endian::Little;

#[test]
fn a_flood_of_one_warning_does_not_hide_another() {
    let unknown: Vec<_> =
        (0..500).map(|kind| bytes![E; record(E, 1000 + kind, &[]), record(E, 79, &[])]).collect();
    let data = open(killed(E, &unknown.concat()));
    assert_eq!(data.warnings().len(), 100 + 100 + 2);
    assert!(matches!(data.warnings(), [.., Warning::More, Warning::Unfinished(_)]));
}

#[test]
fn reading_resumes_only_so_often() {
    let stretch = bytes![E; vec![record(E, 68, &[]); 3], [0xffu8; 8]];
    let data = open(file(E, &stretch.repeat(100_010), &[]));
    assert_eq!((data.entries().count(), data.warnings().len()), (3 * 100_001, 102));
    assert!(warnings(&data).iter().any(|it| it.contains("limit of 100000 damaged places")));
}

#[test]
fn packed_tool_records_are_taken_in_only_up_to_a_limit() {
    let block = raw_block(&auxtrace(E, &[]).repeat(1000));
    let blocks = record(E, 81, &block).repeat(100);
    let last = record(E, 81, &raw_block(&samples(E, 0..1)));
    let data = open(pipe(E, &[compressed(E, &[]), blocks, last].concat()));
    assert_eq!((data.aux_chunks().len(), ips(&data)), ((4 << 20) / 48, vec![0]));
    assert!(matches!(data.warnings(), [Warning::TooManyToolRecords(_)]));
}

#[test]
fn a_zstd_bomb_is_cut_short() {
    // One chunk of trace, which 4-byte blocks fill with 128 KiB each.
    let mut chunk = auxtrace(E, &[]);
    chunk[8..16].copy_from_slice(&(1u64 << 30).lay(E));
    let blocks = record(E, 81, &[2, 0, 0x10, 0].repeat(4096));
    let data = open(pipe(E, &[compressed(E, &chunk), blocks].concat()));
    assert!((256 << 20..290 << 20).contains(&data.trace(&data.aux_chunks()[0]).len()));
    assert!(warnings(&data)[0].contains("limit of 2048 times"), "{:?}", data.warnings());
}

#[test]
fn a_wrapper_is_held_to_the_same_limit() {
    let mut chunk = auxtrace(E, &[]);
    chunk[8..16].copy_from_slice(&(1u64 << 30).lay(E));
    let data = open(bytes![E; FRAME, raw_block(&pipe(E, &chunk)), [2u8, 0, 0x10, 0].repeat(4096)]);
    assert!((256 << 20..290 << 20).contains(&data.trace(&data.aux_chunks()[0]).len()));
    assert!(warnings(&data)[0].contains("limit of 2048 times"), "{:?}", data.warnings());
}

#[test]
fn a_long_list_is_refused_even_if_its_items_are_there() {
    let count = (1 << 18) + 1;
    let counted = [(count as u32).lay(E), vec![0; 8 * count]].concat();
    for section in [(16, counted), (129, b"k\0\0".repeat(count)), (132, vec![0; 4 * count])] {
        let data = open(file(E, &[], &[section]));
        assert!(warnings(&data)[0].ends_with("more than the limit of 262144 items"));
    }
}

#[test]
fn sizes_in_the_header_are_not_trusted_for_fitting_in_the_file() {
    let with = |offset: usize| {
        let mut bytes = file(E, &samples(E, 0..1), &[]);
        bytes[offset..][..8].copy_from_slice(&(9u64 << 20).lay(E));
        bytes.resize(10 << 20, 0);
        PerfData::from_vec(bytes)
    };
    assert_eq!(with(176).unwrap().warnings(), [Warning::BadIds(0)]);
    let error = with(32).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Header { .. }));
    assert!(error.to_string().ends_with("the limit of 65536 events"), "{error}");
}
