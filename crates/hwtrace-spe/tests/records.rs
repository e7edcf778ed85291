//! Which records and errors a stream gives, sound or damaged.

mod common;

use hwtrace_spe::ErrorKind::{BadPacket, CutRecord};
use hwtrace_spe::*;
use hwtrace_time::Counter;

type Outcome = Result<Record, (ErrorKind, u64)>;

const LEN: u64 = 23;
const OPERATION: usize = 9;
const TIMESTAMP: usize = 14;

/// A record of `LEN` bytes, whose payloads hold no byte that is a header.
fn load(n: u8) -> (Record, Vec<u8>) {
    let record = Record::default()
        .with_pc(CodeAddress::new(0x1000 + 4 * u64::from(n), 0))
        .with_operation(Operation::LOAD)
        .with_total_latency(7)
        .with_counter(Counter(0x0a00 + 4 * u64::from(n)));
    let mut bytes = Vec::new();
    record.encode(&mut bytes);
    (record, bytes)
}

/// Decodes the joined parts, and checks that no split in two makes a difference.
fn decode(parts: &[&[u8]]) -> Vec<Outcome> {
    let bytes = parts.concat();
    let results: Vec<_> = Records::new(&bytes).collect();
    let mut decoder = Decoder::new();
    for split in 0..=bytes.len() {
        assert_eq!(common::decode(&mut decoder, [&bytes[..split], &bytes[split..]]), results);
    }
    results.iter().map(|result| result.map_err(|error| (error.kind(), error.offset()))).collect()
}

#[test]
fn every_packet_lands_in_its_field() {
    let address = |header, low| [header, low, 0, 0, 0, 0, 0, 0, 0x80];
    let results = decode(&[
        &[0x49, 0x01, 0x52, 0x02, 0x10, 0x53, 0x04, 0x03],
        &[0x98, 30, 0, 0x99, 20, 0, 0x20, 0x9a, 10, 0],
        &[0x64, 41, 0, 0, 0, 0x65, 42, 0, 0, 0],
        &[0xb0, 0xb1, 0xb2, 0xb3, 0xb4].map(|header| address(header, header & 7)).concat(),
        &[0x71, 99, 0, 0, 0, 0, 0, 0, 0],
    ]);
    let [Ok(record)] = results[..] else { panic!("{results:?}") };
    assert_eq!(record.operation(), Some(Operation::STORE));
    assert_eq!(record.events().map(|events| events.bits()), Some(0x1002));
    assert_eq!(record.data_source(), Some(DataSource(0x304)));
    assert_eq!(record.total_latency(), Some(30));
    assert_eq!(record.issue_latency(), Some(20));
    assert_eq!(record.translation_latency(), Some(10));
    assert_eq!((record.context_el1(), record.context_el2()), (Some(41), Some(42)));
    assert_eq!(record.pc(), Some(CodeAddress::new(0, 0)));
    assert_eq!(record.target(), Some(CodeAddress::new(1, 0)));
    assert_eq!(record.data_address(), Some(DataAddress::new(2).with_tag(0x80)));
    assert_eq!(record.physical_address(), Some(PhysicalAddress::new(3)));
    assert_eq!(record.previous_target(), Some(CodeAddress::new(4, 0)));
    assert_eq!(record.counter(), Some(Counter(99)));
}

#[test]
fn zero_is_not_absence() {
    let results = decode(&[&[0x98, 0, 0, 0x01]]);
    let [Ok(record)] = results[..] else { panic!("{results:?}") };
    assert_eq!((record.total_latency(), record.issue_latency()), (Some(0), None));
    assert_eq!((record.pc(), record.counter()), (None, None));
}

#[test]
fn a_repeated_packet_overwrites() {
    let expected = Record::default().with_events(Events::RETIRED);
    assert_eq!(decode(&[&[0x52, 0xff, 0xff, 0x42, 0x02, 0x01]]), [Ok(expected)]);
}

#[test]
fn unknown_indices_are_skipped() {
    let (record, bytes) = load(1);
    let unknown = common::encode(&[
        Packet::UnknownAddress { index: 16, payload: 0x0171_b001 },
        Packet::UnknownAddress { index: 6, payload: 1 },
        Packet::UnknownCounter { index: 8, payload: 0x7171 },
        Packet::UnknownContext { index: 2, payload: 1 },
    ]);
    assert_eq!(decode(&[&bytes[..TIMESTAMP], &unknown, &bytes[TIMESTAMP..]]), [Ok(record)]);
}

#[test]
fn padding_and_lone_terminators_give_nothing() {
    let (record, bytes) = load(1);
    assert_eq!(decode(&[&[0, 0x01], &bytes[TIMESTAMP..], &bytes, &[0; 40]]), [Ok(record)]);
    assert_eq!(decode(&[&bytes, &[0x23, 0x00, 0xff]]), [Ok(record)]);
    assert_eq!(decode(&[&[0, 0x22, 0, 0xff, 0xff, 0xff, 0xff, 0xff], &bytes]), [Ok(record)]);
}

#[test]
fn a_bad_packet_costs_its_own_record_alone() {
    let [(first, before), (_, bytes), (last, after)] = [1, 2, 3].map(load);
    let damage: [(usize, &[u8]); 5] = [
        (0, &[0xff; 9]),
        (OPERATION, &[0xff, 0xff]),
        (OPERATION, &[0x4b, 0x00]),
        (OPERATION, &[0x20, 0x02]),
        (TIMESTAMP, &[0xff]),
    ];
    for (at, junk) in damage {
        let results = decode(&[&before, &bytes[..at], junk, &bytes[at + junk.len()..], &after]);
        assert_eq!(results, [Ok(first), Err((BadPacket, LEN + at as u64)), Ok(last)]);
    }
}

#[test]
fn a_long_run_of_junk_is_one_error() {
    let (record, bytes) = load(1);
    let junk = [0xff; 300];
    assert_eq!(decode(&[&junk]), [Err((BadPacket, 0))]);
    assert_eq!(decode(&[&bytes[..OPERATION], &junk, &bytes]), [Err((BadPacket, 9)), Ok(record)]);
}

#[test]
fn a_second_pc_begins_a_new_record() {
    let [(_, cut), (record, _)] = [1, 2].map(load);
    let bare = Record::default().with_pc(record.pc().unwrap());
    let next = common::encode(&bare.packets().collect::<Vec<_>>());
    assert_eq!(decode(&[&[0, 0], &cut[..TIMESTAMP], &next]), [Err((CutRecord, 2)), Ok(bare)]);
}

#[test]
fn the_end_may_cut_a_record_anywhere() {
    let (record, bytes) = load(1);
    for len in 1..bytes.len() {
        let results = decode(&[&bytes, &[0], &bytes[..len]]);
        assert_eq!(results, [Ok(record), Err((CutRecord, LEN + 1))]);
    }
}

#[test]
fn errors_say_where() {
    let text = |bytes| Records::new(bytes).next().unwrap().unwrap_err().to_string();
    assert_eq!(text(&[0, 0xff]), "bad SPE packet at offset 0x1");
    assert_eq!(text(&[0, 0x49]), "unfinished SPE record at offset 0x1");
}

#[test]
fn a_lone_timestamp_is_never_taken_for_the_next_records() {
    let record = Record::default().with_pc(CodeAddress::new(0x1000, 0));
    let mut bytes = vec![0x71, 9, 0, 0, 0, 0, 0, 0, 0];
    record.encode(&mut bytes);
    // Often enough for the decoder to try to learn their layout.
    assert_eq!(Vec::from_iter(Records::new(&bytes.repeat(100))), [Ok(record); 100]);
}
