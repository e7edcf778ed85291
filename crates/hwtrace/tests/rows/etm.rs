//! Simulated machines under CoreSight, beside their truth.

use std::collections::{BTreeMap, BTreeSet};

use hwtrace::etm::flow::BranchKind;
use hwtrace::{Address, BranchRow, Cpu, Filter, GapReason, Query, Recording, Row, Tid, Time};
use hwtrace_testkit::etm::{
    Branch, Hardware, Isa, Options, Outcome, Program, RAW, Scope, Simulation, Sink,
    TIMESTAMP_PERIOD, ThreadId, frames,
};

use crate::support::{SOUND, folded, in_order, open, sorted, split_everywhere, uncut};

const SCOPES: [Scope; 4] = [Scope::Tasks, Scope::Threads, Scope::Cpus, Scope::CpusAndKernel];
/// The child that a simulation forks.
const CHILD: Tid = Tid(103);

/// Each scope with each sink, each way to name a thread, and each kind of clock.
fn simulations() -> impl Iterator<Item = Simulation> + Clone {
    (0..72).map(|seed| {
        let digit = |unit: u64, base: u64| (seed / unit % base) as usize;
        let (scope, sink) = (SCOPES[digit(1, 4)], [Sink::Shared, Sink::Trbe][digit(4, 2)]);
        let thread_id = [ThreadId::ContextId, ThreadId::Vmid, ThreadId::None][digit(8, 3)];
        let (timestamps, has_virtual_timestamps) = (digit(24, 3) < 2, digit(24, 3) == 0);
        let options = Options {
            thread_id,
            timestamps,
            is_ete: sink == Sink::Trbe,
            return_stack: seed % 3 == 0,
            speculation: if seed % 5 == 0 { 8 } else { 0 },
            cycle_counts: seed % 7 == 0,
            merges_addresses: true,
            sync_bytes: 100,
            ..Options::default()
        };
        let (cpus, reports_ids) = (2, seed % 5 % 2 == 0);
        let hardware =
            Hardware { cpus, sink, reports_ids, has_virtual_timestamps, ..Hardware::new(options) };
        // With neither ids nor times, only a capture of one turn has a known thread.
        let turns = if thread_id == ThreadId::None && !has_virtual_timestamps { 1 } else { 3 };
        let usual = Simulation { seed, scope, hardware, turns, ..Simulation::default() };
        Simulation { forks: true, instructions: 12_000, time_slice: 1000, ..usual }
    })
}

pub(crate) fn branch(row: &BranchRow) -> Branch {
    let [ip, target] = [row.ip(), row.target()].map(|address| address.map(Address::value));
    Branch { kind: row.kind(), ip, target, instructions: row.instructions(), stops: row.stops() }
}

fn on_cpu(rows: &[Row], cpu: u32) -> impl Iterator<Item = &BranchRow> {
    rows.iter().filter_map(Row::as_branch).filter(move |row| row.cpu() == Some(Cpu(cpu)))
}

/// Requires that an address is named by the binary that ran there.
fn check_place(
    recording: &Recording<'_>,
    outcome: &Outcome,
    tid: Tid,
    address: Address,
) -> &'static str {
    let (index, name) = match address.value() {
        0xffff_0000_0000_0000.. => (3, "[kernel.kallsyms]"),
        0x1_0000_0000.. => (2, "late"),
        _ if tid.0.is_multiple_of(2) || tid == CHILD => (0, "even"),
        _ => (1, "odd"),
    };
    let location = recording.locate(address).unwrap();
    let start = outcome.binaries[index].address(location.symbol().unwrap().name());
    assert!(location.file().name().ends_with(name), "{location:?} is not in {name}");
    assert_eq!(start + location.offset().unwrap(), address.value());
    name
}

#[test]
fn every_branch_has_its_thread_its_time_and_its_symbol() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let recording = open(outcome.recorded.clone());
        let rows: Vec<Row> = recording.rows().collect();
        assert_eq!(rows.iter().find_map(Row::as_gap), None, "{simulation:?}");
        assert!(rows.is_sorted_by_key(Row::time), "{simulation:?}");
        let is_timeless =
            simulation.scope == Scope::Threads && !simulation.hardware.options.timestamps;
        for (cpu, truth) in (0..).zip(&outcome.branches) {
            assert_eq!(on_cpu(&rows, cpu).count(), truth.len(), "{simulation:?}");
            for (row, &(time, tid, expected)) in on_cpu(&rows, cpu).zip(truth) {
                assert_eq!(
                    (branch(row), row.tid()),
                    (expected, Some(tid)),
                    "at {time} in {simulation:?}"
                );
                let most = if simulation.hardware.has_virtual_timestamps {
                    2 * TIMESTAMP_PERIOD
                } else {
                    30_000
                };
                let is_near = row.time().map(|ours| (time.0..time.0 + most).contains(&ours.0));
                assert_eq!(
                    is_near,
                    (!is_timeless).then_some(true),
                    "{row:?} at {time} in {simulation:?}"
                );
                assert_eq!(row.counter().is_some(), simulation.hardware.options.timestamps);
                for address in row.ip().into_iter().chain(row.target()) {
                    let name = check_place(&recording, &outcome, tid, address);
                    if !address.is_kernel() && row.ip().is_none_or(|ip| !ip.is_kernel()) {
                        assert_eq!(
                            recording.thread_name(row.thread()),
                            Some(name),
                            "{simulation:?}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn a_thread_that_moves_between_cpus_keeps_its_order() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let mut truth = outcome.branches.concat();
        truth.sort_by_key(|&(time, ..)| time);
        let truth = truth.into_iter().filter(|it| it.1 == Tid(100)).map(|it| it.2);
        let recording = open(outcome.recorded);
        let rows = recording.query().filter(Filter::new().tids([Tid(100)])).rows();
        assert!(rows.map(|row| branch(row.as_branch().unwrap())).eq(truth), "{simulation:?}");
    }
}

#[test]
fn with_neither_ids_nor_times_a_shared_capture_is_given_to_no_thread() {
    let hardware = Hardware { cpus: 2, ..Hardware::new(Options::default()) };
    for scope in [Scope::Tasks, Scope::Cpus] {
        let simulation = Simulation { scope, hardware, processes: 4, ..Simulation::default() };
        let rows = Vec::from_iter(open(simulation.run().recorded).rows());
        let is_missing =
            |row: &Row| row.as_gap().is_some_and(|it| it.reason() == GapReason::MissingCode);
        assert!(!rows.is_empty() && rows.iter().all(|row| is_missing(row) && row.tid().is_none()));
    }
}

/// Sinks that wrap, and snapshots.
fn lossy() -> impl Iterator<Item = Simulation> {
    simulations().filter(|it| it.hardware.options.thread_id != ThreadId::None).map(|it| {
        let is_snapshot = it.hardware.sink == Sink::Trbe || it.seed % 3 == 0;
        let (hardware, sink_bytes) = (Hardware { is_snapshot, ..it.hardware }, [400, 1 << 20]);
        let sink_bytes = sink_bytes[usize::from(is_snapshot)];
        Simulation {
            hardware,
            sink_bytes,
            instructions: 50_000,
            time_slice: 3000,
            forks: false,
            ..it
        }
    })
}

#[test]
fn what_is_left_of_a_buffer_that_wrapped_is_true_and_each_hole_is_a_gap() {
    for simulation in lossy() {
        let outcome = simulation.run();
        let rows = Vec::from_iter(open(outcome.recorded).rows());
        let reasons =
            BTreeSet::from_iter(rows.iter().filter_map(Row::as_gap).map(|it| it.reason()));
        let is_expected = |it: &_| matches!(it, GapReason::Overwritten | GapReason::NoAsync);
        assert!(
            !reasons.is_empty() && reasons.iter().all(is_expected),
            "{reasons:?}: {simulation:?}"
        );
        assert!(rows.iter().filter_map(Row::as_branch).count() > 100, "{simulation:?}");
        for (cpu, truth) in (0..).zip(&outcome.branches) {
            let mut truth =
                truth.iter().map(|&(_, tid, it)| (Some(tid), it.kind, it.ip, it.target));
            for row in on_cpu(&rows, cpu).filter(|row| row.kind() != BranchKind::TraceStart) {
                let Branch { kind, ip, target, .. } = branch(row);
                assert!(truth.any(|it| it == (row.tid(), kind, ip, target)), "{simulation:?}");
            }
        }
    }
}

type Counts = BTreeMap<(Option<BranchKind>, Option<u64>, Option<u64>), u64>;

fn edge_counts(query: &Query<'_>) -> Counts {
    let edges =
        query.fold_edges(Vec::new, |all, it| all.push(*it), |_, _| {}, |a, b| [a, b].concat());
    let mut counts = Counts::new();
    for edge in edges {
        let [ip, target] = [edge.ip(), edge.target()].map(|it| it.map(Address::value));
        *counts.entry((edge.kind(), ip, target)).or_default() += edge.count();
    }
    counts
}

/// Requires that pieces of this size, on three threads, change no row and no count.
#[track_caller]
pub(crate) fn assert_cuts_change_nothing(
    recording: &Recording<'_>,
    size: usize,
    case: impl std::fmt::Debug,
) {
    let (rows, split) =
        (Vec::from_iter(uncut(recording)), split_everywhere(recording).piece_rows(size));
    assert!(!rows.is_empty(), "{case:?}");
    let ours = in_order(&split);
    assert_eq!(ours.iter().zip(&rows).find(|(one, other)| one != other), None, "{case:?}");
    assert_eq!(ours.len(), rows.len(), "{case:?}");
    let mut counts = edge_counts(&split);
    assert!(counts == edge_counts(&recording.query().piece_rows(usize::MAX)), "{case:?}");
    for Branch { kind, ip, target, .. } in rows.iter().filter_map(Row::as_branch).map(branch) {
        *counts.get_mut(&(Some(kind), ip, target)).unwrap() -= 1;
    }
    assert!(counts.iter().all(|(key, &left)| key.0.is_none() || left == 0), "{case:?}");
}

#[test]
fn cuts_change_nothing_even_with_missing_code() {
    for (simulation, size) in simulations().zip([1, 1, 150, 1, 2000].into_iter().cycle()) {
        let recorded = simulation.run().recorded;
        let recorded =
            if simulation.seed % 3 == 1 { recorded.without_file("/usr/bin/odd") } else { recorded };
        assert_cuts_change_nothing(&open(recorded), size, simulation);
    }
}

#[test]
fn nor_among_barriers_and_snapshots() {
    for simulation in lossy().step_by(3) {
        assert_cuts_change_nothing(&open(simulation.run().recorded), 1, simulation);
    }
}

#[test]
fn nor_in_damaged_trace_or_wrong_code() {
    for seed in 60..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [timestamps, return_stack, is_ete, filters] = [(); 4].map(|()| rng.bool());
        let (speculation, thread_id) =
            (8 * rng.u32(..2), [ThreadId::None, ThreadId::ContextId][rng.usize(..2)]);
        let usual = Options { sync_bytes: 60, source_addresses: is_ete, ..Options::default() };
        let options =
            Options { timestamps, return_stack, is_ete, filters, speculation, thread_id, ..usual };
        let [program, other] = [seed, seed + 1].map(Program::random);
        let run = program.run_with(options, seed, 6000);
        let mut trace = run.trace().to_vec();
        for _ in 0..trace.len() / 50 {
            let at = rng.usize(..trace.len());
            trace[at] = rng.choice([0, 0x70, 0x04, 0x06, trace[at] ^ 1, trace[at] ^ 0x80]).unwrap();
        }
        let owner = if seed % 5 == 0 { other.run_with(options, seed, 6000) } else { run };
        let recording = open(match is_ete {
            true => owner.recorded_with(&trace, RAW),
            false => {
                owner.recorded_with(&frames(Hardware::new(options).trace_id(0), &trace), SOUND)
            }
        });
        assert!(recording.rows().any(|row| row.as_gap().is_some()));
        assert_cuts_change_nothing(&recording, 1, (seed, options));
    }
}

#[test]
fn one_capture_is_shared_among_threads() {
    let program = Program::random(1);
    let recording = open(program.run(1, 100_000).recorded());
    let values = |query: Query<'_>| query.fold(|| 1, |_, _| {}, |a, b| a + b);
    assert_eq!(values(split_everywhere(&recording)), 3);
    assert_eq!(values(split_everywhere(&recording).piece_rows(usize::MAX)), 1);
}

#[test]
fn skipping_to_a_window_of_time_loses_none_of_its_rows() {
    for simulation in simulations().filter(|it| it.hardware.options.timestamps) {
        let recording = open(Simulation { turns: 1, ..simulation.clone() }.run().recorded);
        let all: Vec<Row> = recording.rows().collect();
        let time = |tenths: usize| all[all.len() * tenths / 10].time().unwrap();
        let window = time(6)..Time(time(7).0 + 1);
        let query = split_everywhere(&recording).filter(Filter::new().time(window.clone()));
        let expected =
            Vec::from_iter(all.iter().copied().filter(|row| window.contains(&row.time().unwrap())));
        assert!(query.rows().eq(expected.iter().copied()), "{simulation:?}");
        assert_eq!(folded(&query).len(), expected.len(), "{simulation:?}");
    }
}

#[test]
fn aarch32_and_armv9_programs_are_followed_in_their_files() {
    for isa in [Isa::Aarch32, Isa::Armv9] {
        let (program, is_ete) = (Program::assemble(isa, 3, 60), isa == Isa::Armv9);
        let options = Options { is_ete, return_stack: true, sync_bytes: 100, ..Options::default() };
        let run = program.run_with(options, 2, 40_000);
        let recording = open(run.recorded());
        let rows = Vec::from_iter(recording.rows());
        assert!(on_cpu(&rows, 0).map(branch).eq(run.branches().iter().copied()), "{isa:?}");
        assert_eq!(rows.iter().any(|row| matches!(row, Row::PtWrite(_))), is_ete);
        assert!(sorted(folded(&split_everywhere(&recording))) == sorted(rows), "{isa:?}");
    }
}
