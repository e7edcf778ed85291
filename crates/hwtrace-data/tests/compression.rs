//! Compressed records, as the writer makes them.

use std::io::Cursor;

use hwtrace_abi::{Attr, Endian, Misc, RawRecord, RecordType};
use hwtrace_data::{Event, Header, PerfData, Writer};
use proptest::prelude::*;

/// Writes each body as a record, and gives the file. A round ends after every `round` of them.
fn compress(bodies: &[Vec<u8>], round: usize) -> Vec<u8> {
    let mut header = Header::new(vec![Event::new(Attr::default())]);
    header.is_compressed = true;
    let mut writer = Writer::file(Cursor::new(Vec::new()), header).unwrap();
    for bodies in bodies.chunks(round) {
        for body in bodies {
            let mut bytes = Vec::new();
            let record = RawRecord::new(RecordType::SAMPLE, Misc::empty(), body, Endian::NATIVE);
            record.encode(&mut bytes).unwrap();
            writer.records(&bytes).unwrap();
        }
        writer.finish_round().unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[track_caller]
fn assert_holds(file: &[u8], bodies: &[Vec<u8>]) {
    let data = PerfData::from_bytes(file).unwrap();
    assert_eq!(data.warnings(), []);
    // perf 7 refuses any other size.
    assert!(data.entries().all(|entry| entry.raw().size() % 8 == 0));
    let samples = data.entries().filter(|entry| entry.raw().kind() == RecordType::SAMPLE);
    assert!(samples.map(|entry| entry.raw().body()).eq(bodies));
}

/// Bodies that each differ from the last in one byte of every `spacing`, at random.
fn drifting(count: usize, words: usize, spacing: usize, mut seed: u64) -> Vec<Vec<u8>> {
    let mut random = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize
    };
    let mut body = vec![0; 8 * words];
    let next = |_| {
        for _ in 0..body.len().div_ceil(spacing) {
            body[random() % (8 * words)] = random() as u8;
        }
        body.clone()
    };
    (0..count).map(next).collect()
}

#[test]
fn a_long_round_of_similar_records_shrinks() {
    let bodies = drifting(200, 1030, 200, 1);
    let file = compress(&bodies, usize::MAX);
    assert_holds(&file, &bodies);
    assert!(file.len() < 200 * 8 * 1030 / 20, "{}", file.len());
}

#[test]
fn the_largest_records_fit_whether_they_are_noise_or_zeros() {
    let mut bodies = drifting(12, 8190, 1, 2).split_off(9);
    bodies.splice(1..1, [vec![0; 8 * 8190], vec![0; 8 * 8190]]);
    assert_holds(&compress(&bodies, 4), &bodies);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases.min(64), ..ProptestConfig::default() })]

    #[test]
    fn every_record_comes_back(
        count in 1..200usize, words in 1..150usize, sparsity in 0..11usize, round in 1..200usize, seed: u64,
    ) {
        let bodies = drifting(count, words, 1usize << sparsity, seed);
        assert_holds(&compress(&bodies, round), &bodies);
    }
}
