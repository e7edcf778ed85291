//! Counter values to times, and back.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use hwtrace_testkit::Simulation;
use hwtrace_time::{Conversion, Counter};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    conversion(&mut criterion);
    criterion.final_summary();
}

fn conversion(criterion: &mut Criterion) {
    let (_, truths) = Simulation { records: 4096, ..Simulation::default() }.run();
    let counters: Vec<_> = truths.iter().filter_map(|truth| truth.record.counter()).collect();
    let times: Vec<_> = truths.iter().map(|truth| truth.time).collect();
    // 19.2 MHz, whose tick is no whole number of nanoseconds.
    let full = Conversion::new(21, 109_226_667, 5_000_000_000).unwrap();
    let short = full.with_short_counter(Counter(1), (1 << 56) - 1).unwrap();

    let mut group = criterion.benchmark_group("time");
    group.throughput(Throughput::Elements(truths.len() as u64));
    for (name, conversion) in [("counter to time", full), ("short counter to time", short)] {
        group.bench_function(name, |bencher| {
            let conversion = black_box(conversion);
            bencher.iter(|| {
                black_box(&counters).iter().fold(0, |all, &it| all ^ conversion.time(it).0)
            });
        });
    }
    group.bench_function("time to counter", |bencher| {
        let conversion = black_box(full);
        bencher
            .iter(|| black_box(&times).iter().fold(0, |all, &it| all ^ conversion.counter(it).0));
    });
    group.finish();
}
