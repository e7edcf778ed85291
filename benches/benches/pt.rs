//! Intel PT bytes to packets, edges and counts.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use hwtrace::pt::Packets;
use hwtrace::pt::flow::{EdgeCounts, Edges};
use hwtrace_testkit::pt::{Options, Program};

const INSTRUCTIONS: usize = 2_000_000;

fn main() {
    let (mut criterion, program) =
        (Criterion::default().configure_from_args(), Program::with_functions(1, 500));
    let usual = Options { psb_bytes: 16 << 10, ..Options::default() };
    let spelt_out = Options { compresses_returns: false, mtc: false, ..usual };
    for (name, options) in [
        ("pt", usual),
        ("pt noretcomp", spelt_out),
        ("pt cyc", Options { cyc: true, ..usual }),
        ("pt fuzzer", Options::fuzzer()),
    ] {
        let run = program.run_with(options, 1, INSTRUCTIONS);
        let (trace, image, config) = (run.trace(), run.image(), options.config());
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(trace.len() as u64));
        group.bench_function("packets", |bencher| {
            bencher
                .iter(|| Packets::new(black_box(trace)).filter_map(|span| span.packet()).count());
        });
        group.bench_function("edges, code not yet decoded", |bencher| {
            bencher.iter(|| {
                Edges::new(config, trace, &image).map(|it| it.unwrap().instructions()).sum::<u32>()
            });
        });
        let mut counts = EdgeCounts::new();
        group.bench_function("counts", |bencher| {
            bencher.iter(|| counts.add(config, trace, &image, |error| panic!("{error}")));
        });
        group.finish();
    }
    criterion.final_summary();
}
