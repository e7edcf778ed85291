//! SPE bytes to packets and records, beside the cost of just reading the bytes.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use hwtrace_spe::{Packets, Record, Records};
use hwtrace_testkit::{Simulation, op};

const RECORDS: usize = 100_000;
/// A core may align its records, with padding between them.
const ALIGNMENT: usize = 64;

fn main() {
    let simulation =
        Simulation { records: RECORDS, context_packets: true, ..Simulation::default() };
    let records: Vec<Record> = simulation.run().1.iter().map(|truth| truth.record).collect();
    let aligned = |&record: &Record| {
        let mut bytes = op::encode([record]);
        bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        bytes
    };
    let mut criterion = Criterion::default().configure_from_args();
    decoding(&mut criterion, "spe aligned", &records.iter().flat_map(aligned).collect::<Vec<_>>());
    decoding(&mut criterion, "spe packed", &op::encode(records));
    criterion.final_summary();
}

fn decoding(criterion: &mut Criterion, name: &str, trace: &[u8]) {
    assert_eq!(Records::new(trace).flatten().count(), RECORDS);
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Bytes(trace.len() as u64));
    group.bench_function("sum of the bytes", |bencher| {
        let add = |sum: u64, &word| sum.wrapping_add(u64::from_le_bytes(word));
        bencher.iter(|| black_box(trace).as_chunks().0.iter().fold(0, add));
    });
    group.bench_function("packets", |bencher| {
        bencher
            .iter(|| Packets::new(black_box(trace)).for_each(|span| _ = black_box(span.packet())));
    });
    group.bench_function("records", |bencher| {
        bencher.iter(|| Records::new(black_box(trace)).for_each(|record| _ = black_box(&record)));
    });
    group.finish();
}
