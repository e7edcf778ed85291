//! From a recording to rows that have their times, threads and mappings.

use std::hint::black_box;
use std::num::NonZeroUsize;

use criterion::{BenchmarkId, Criterion, Throughput};
use hwtrace::{Finder, Recording, Row, Timeline};
use hwtrace_testkit::{Simulation, Truth};

const RECORDS: usize = 200_000;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for cpus in [4, 64] {
        let (recorded, truths) =
            Simulation { cpus, records: RECORDS, ..Simulation::default() }.run();
        let disk = recorded.write();
        let finder = Finder::new().symfs(disk.symfs());
        let recording = Recording::open(&disk).unwrap().with_finder(finder);
        assert_eq!(recording.rows().count(), RECORDS);

        building(&mut criterion, cpus, &recording);
        lookups(&mut criterion, cpus, &recording, &truths);
        rows(&mut criterion, cpus, &recording);
    }
    criterion.final_summary();
}

fn id(name: &str, cpus: u32) -> BenchmarkId {
    BenchmarkId::new(name, format!("{cpus} CPUs"))
}

fn building(criterion: &mut Criterion, cpus: u32, recording: &Recording<'_>) {
    let data = recording.data();
    let entries = data.entries().filter(|entry| entry.raw().kind().is_kernel());
    let records: Vec<_> = entries.map(|entry| data.parse(entry.raw()).unwrap()).collect();

    let mut group = criterion.benchmark_group("timeline");
    group.throughput(Throughput::Elements(records.len() as u64));
    group.bench_function(id("build", cpus), |bencher| {
        bencher.iter(|| {
            let mut builder = Timeline::builder();
            records.iter().for_each(|record| builder.push(record));
            builder.build()
        });
    });
    group.finish();
}

fn lookups(criterion: &mut Criterion, cpus: u32, recording: &Recording<'_>, truths: &[Truth]) {
    let timeline = recording.timeline();
    let ips: Vec<_> = recording.rows().filter_map(|row| row.ip()).collect();

    let mut group = criterion.benchmark_group("lookup");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function(id("thread on a CPU", cpus), |bencher| {
        bencher.iter(|| {
            truths.iter().for_each(|it| _ = black_box(timeline.thread_on(it.cpu, it.time)))
        });
    });
    group.bench_function(id("mapping", cpus), |bencher| {
        bencher.iter(|| ips.iter().for_each(|&ip| _ = black_box(timeline.mapping(ip))));
    });
    group.bench_function(id("symbol", cpus), |bencher| {
        bencher.iter(|| ips.iter().for_each(|&ip| _ = black_box(recording.symbol(ip))));
    });
    group.finish();
}

fn rows(criterion: &mut Criterion, cpus: u32, recording: &Recording<'_>) {
    // Without this, the compiler could leave out the attribution that is to be measured.
    let consume = |row: &Row| _ = black_box(row);

    let mut group = criterion.benchmark_group("rows");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function(id("in order", cpus), |bencher| {
        bencher.iter(|| recording.rows().for_each(|row| consume(&row)));
    });
    let alone = recording.query().threads(NonZeroUsize::MIN);
    for (name, query) in [("fold on one thread", alone), ("fold on all cores", recording.query())] {
        group.bench_function(id(name, cpus), |bencher| {
            bencher.iter(|| query.fold(|| (), |(), row| consume(row), |(), ()| ()));
        });
    }
    group.finish();
}
