//! Each filter, alone and with others.

use hwtrace::abi::{AuxFlags, SampleType};
use hwtrace::spe::{Events, Midr, OperationKind};
use hwtrace::{Cpu, Filter, Pid, Tid, Time, Unmatched};
use hwtrace_testkit::{Program, Setup, Story, op};

use crate::support::*;

/// Five SPE records, whose latencies are their times, and then a sample of weight 35.
fn recording() -> Opened {
    let (kernel, ip) = (Program::kernel(0, &["idle", "schedule"]), BIAS + 0x1000);
    let mut story = Story::new(Setup::default().sampling("cycles:u", 1000, SampleType::WEIGHT));
    story.map_kernel(&kernel).map(SERVER, &program("serve")).map(CLIENT, &program("ask"));
    story.name(SERVER, "server").name(WORKER, "worker").name(CLIENT, "client");
    for (time, cpu, tid, record) in [
        (10, 0, 10, op::load(ip, 0x8000).with_events(Events::L1D_REFILL | Events::LLC_MISS)),
        (20, 1, 11, op::store(ip, 0x8000).with_events(Events::L1D_REFILL)),
        (30, 0, 20, op::branch(ip, ip).with_events(Events::MISPREDICTED)),
        (40, 1, 10, op::load(kernel.address("schedule"), 0x8000)),
        (50, 2, 99, op::other(ip)),
    ] {
        story.at(time.into()).on(cpu).spe(record.with_context_el1(tid).with_total_latency(time));
    }
    story.at(35).name(SERVER, "renamed");
    story.at(60).on(1).sample_with("cycles:u", CLIENT, ip, |sample| sample.weight = Some(35));
    open(story.finish())
}

#[track_caller]
fn check(recording: &Opened, filter: Filter, expected: &str) {
    let query = recording.query().filter(filter);
    assert_eq!(outline(query.rows()), expected);
    let folded = query.fold(|| 0, |count, _| *count += 1, |a, b| a + b);
    assert_eq!(folded, expected.split_whitespace().count());
}

#[test]
fn by_process_thread_and_cpu() {
    let recording = recording();
    check(&recording, Filter::new(), "10 20 30 40 50 sample");
    check(&recording, Filter::new().pids([Pid(10)]), "10 20 40");
    check(&recording, Filter::new().pids([Pid(20), Pid(99)]), "30 sample");
    check(&recording, Filter::new().tids([Tid(11), Tid(99)]), "20 50");
    check(&recording, Filter::new().cpus([Cpu(1)]).cpus([Cpu(2)]), "20 40 50 sample");
}

#[test]
fn by_the_name_that_a_thread_had_then() {
    let recording = recording();
    check(&recording, Filter::new().comms(["server"]), "10");
    check(&recording, Filter::new().comms(["renamed", "client"]), "30 40 sample");
    check(&recording, Filter::new().comms(["serve"]), "");
}

#[test]
fn by_a_binarys_path_or_file_name() {
    let recording = recording();
    check(&recording, Filter::new().dsos(["/bin/serve"]), "10 20");
    check(&recording, Filter::new().dsos(["ask", "[kernel.kallsyms]"]), "30 40 sample");
    check(&recording, Filter::new().dsos(["erve"]), "");
}

#[test]
fn by_a_recorded_event_or_an_spe_event() {
    let recording = recording();
    check(&recording, Filter::new().events(["arm_spe_0"]), "10 20 30 40 50");
    check(&recording, Filter::new().events(["cycles:u"]), "sample");
    check(&recording, Filter::new().events(["l1d-refill"]), "10 20");
    check(&recording, Filter::new().events(["cycles", "llc-miss", "mispredicted"]), "10 30 sample");
    check(&recording, Filter::new().events(["cycle"]), "");
}

#[test]
fn by_an_event_that_only_some_cores_have() {
    let cores = vec![Midr::NEOVERSE_N1, Midr::NEOVERSE_V1];
    let mut story = Story::new(Setup { cores, ..Setup::default() });
    for (time, cpu, bits) in [(10, 0, 1 << 12), (20, 1, 1 << 12), (30, 0, 0)] {
        let load = op::load(BIAS, 8).with_events(Events::from_bits_retain(bits));
        story.at(time.into()).on(cpu).spe(load.with_total_latency(time));
    }
    let (recording, filter) = (open(story.finish()), Filter::new().events(["late-prefetch"]));
    assert_eq!(filter.unmatched(&recording), []);
    check(&recording, filter, "10");
}

#[test]
fn by_operation_and_latency() {
    let recording = recording();
    check(&recording, Filter::new().ops([OperationKind::Load]), "10 40");
    check(&recording, Filter::new().ops([OperationKind::Store, OperationKind::Other]), "20 50");
    check(&recording, Filter::new().min_latency(30), "30 40 50 sample");
    check(&recording, Filter::new().min_latency(36), "40 50");
}

#[test]
fn by_time_with_any_bounds() {
    let recording = recording();
    check(&recording, Filter::new().time(Time(20)..=Time(40)), "20 30 40");
    check(&recording, Filter::new().time(Time(20)..Time(40)), "20 30");
    check(&recording, Filter::new().time(Time(41)..), "50 sample");
}

#[test]
fn a_row_must_pass_every_kind_of_test() {
    let loads = Filter::new().ops([OperationKind::Load]);
    check(&recording(), loads.pids([Pid(10)]).cpus([Cpu(1), Cpu(2)]), "40");
}

#[test]
fn an_unknown_value_matches_nothing() {
    let mut story = Story::new(Setup { timestamps: false, ..Setup::default() });
    story.following(SERVER).spe(work());
    let recording = open(story.finish());
    check(&recording, Filter::new().tids([SERVER.tid]), "?");
    check(&recording, Filter::new().min_latency(0), "");
    check(&recording, Filter::new().time(..), "");
    check(&recording, Filter::new().cpus([Cpu(0)]), "");
}

#[test]
fn a_gap_stays_unless_its_cpu_or_time_rules_it_out() {
    let mut story = Story::default();
    write_numbered(story.on(0), [1]).drain(AuxFlags::TRUNCATED);
    write_numbered(story.on(1), [2]).trace(&[0xff]);
    let recording = open(story.finish());
    check(&recording, Filter::new().pids([Pid(5)]), "truncated bad-packet");
    check(&recording, Filter::new().cpus([Cpu(0)]), "1 truncated");
    check(&recording, Filter::new().time(Time(1001)..), "2 bad-packet");
}

#[test]
fn names_that_the_recording_lacks_are_listed() {
    let filter = Filter::new().comms(["worker", "wroker"]).dsos(["ask", "libz.so"]);
    let filter = filter.events(["cycles", "llc-miss", "faults"]);
    assert_eq!(
        filter.unmatched(&recording()),
        [Unmatched::Comm("wroker"), Unmatched::Dso("libz.so"), Unmatched::Event("faults")]
    );
}

#[test]
fn a_window_of_time_skips_the_pieces_outside_it_and_is_not_misled_by_one_bad_time() {
    let mut story = Story::default();
    for first in (1..=60).step_by(10) {
        // Damage shows only in the pieces that are decoded. Piece 31 starts with a time far off.
        if first == 31 {
            story.at(900_000).spe(numbered(99));
        }
        write_numbered(&mut story, first..first + 10).trace(&[0xff]).drain(SOUND);
    }
    let recording = open(story.finish());
    let query =
        recording.query().piece_rows(1).filter(Filter::new().time(Time(29_000)..=Time(32_000)));
    let numbers = query.rows().filter_map(|row| row.as_spe()?.total_latency());
    assert_eq!(numbers.collect::<Vec<_>>(), [29, 30, 31, 32]);
    let gaps = |query: hwtrace::Query<'_>| {
        query.fold(|| 0, |sum, row| *sum += row.as_gap().iter().count(), |a, b| a + b)
    };
    assert_eq!((gaps(query), gaps(recording.query())), (2, 6));
}
