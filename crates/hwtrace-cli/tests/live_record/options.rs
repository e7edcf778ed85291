//! perf's options for what a sample holds, when it is taken, and how it is stored.

use std::collections::BTreeMap;
use std::fs;
use std::time::SystemTime;

use hwtrace::Recording;
use hwtrace::abi::SampleType;
use hwtrace_testkit::live::{self, Need};

use crate::refusals::assert_refused;
use crate::support::*;

fn times(recording: &Recording<'_>) -> Vec<u64> {
    recording.rows().map(|row| row.time().unwrap().0).collect()
}

#[test]
fn compressed_weighted_and_precise_samples_are_read_by_perf_too() {
    let Some(bench) = Bench::new() else { return };
    let words = "record -e cpu-clock:uP -F 1000 -z3 -W --call-graph dwarf";
    assert!(expect(0, bench.command(words, BUSY).output().unwrap()).contains("gives no weights"));
    let recording = bench.open();
    assert_shell_is_attributed(&recording);
    assert_eq!((recording.data().warnings(), gap_reasons(&recording)), (&[][..], vec![]));
    let attr = &recording.data().events()[0].attr;
    assert!(attr.sample_type.intersects(SampleType::WEIGHT | SampleType::WEIGHT_STRUCT));
    assert_eq!((attr.precise_ip, recording.data().is_compressed()), (3, true));
    bench.assert_perf_counts("perf.data", "compressed", recording.rows().count());
}

#[test]
fn a_compressed_pipe_and_a_killed_compressed_file_can_be_read() {
    let Some(bench) = Bench::new().filter(|_| !live::is_promised(Need::Guest)) else { return };
    let mut recorder = bench.start("-e cpu-clock -z", ENDLESS);
    wait_until("there are samples", || bench.rows_so_far() > 10);
    recorder.signal_group("KILL");
    recorder.code();
    assert_shell_is_attributed(&bench.open());

    let pipe = bench.command("record -e cpu-clock -z -o -", BUSY).output().unwrap().stdout;
    fs::write(bench.path("pipe"), &pipe).unwrap();
    let recording = Recording::from_bytes(&pipe).unwrap();
    assert_shell_is_attributed(&recording);
    bench.assert_perf_counts("pipe", "compressed-pipe", recording.rows().count());
}

#[test]
fn delayed_samples_have_the_chosen_clock_and_the_earlier_mappings() {
    let Some(bench) = Bench::new() else { return };
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let start = now();
    let mut recorder = bench.start("-e cpu-clock:u -F 500 -k CLOCK_REALTIME -D 400", ENDLESS);
    wait_until("there are samples", || bench.rows_so_far() > 10);
    recorder.signal_group("TERM");
    recorder.code();
    let (recording, allowed) = (bench.open(), start + 400_000_000..now());
    assert_shell_is_attributed(&recording);
    assert!(times(&recording).iter().all(|time| allowed.contains(time)));
    assert_eq!(recording.data().metadata().wall_clock.unwrap().clockid, 0);
    bench.assert_perf_counts("perf.data", "delayed", recording.rows().count());
}

#[test]
fn the_last_window_ends_the_recording() {
    let Some(bench) = Bench::new() else { return };
    let busy = Background::shell(ENDLESS);
    let words = format!("-e cpu-clock:u -F 500 -D 0-100,300-400 -p {}", busy.id());
    let mut recorder = bench.start(&words, "");
    assert_eq!(recorder.code(), Some(0));
    assert_eq!(bench.open().data().warnings(), []);
    assert_refused(bench.command("record -D 30-40,10-20", ":"), 2, &["before the next"]);
}

#[test]
fn a_groups_leader_reads_its_members() {
    let Some(bench) = Bench::new() else { return };
    let recording = bench.record("-e {cpu-clock,page-faults,task-clock}:Su -F 500", BUSY);
    let mut moves = BTreeMap::<_, usize>::new();
    for row in recording.rows() {
        assert_eq!(recording.event_of(&row), Some(0));
        for count in recording.counts(row.as_sample().unwrap()).filter(|it| it.period() > 0) {
            *moves.entry(count.event()).or_default() += 1;
        }
    }
    assert_eq!(Vec::from_iter(moves.keys().copied()), [0, 1, 2]);

    // Before 6.12, perf takes the counters of all a task's heirs for one.
    let recording = bench.record("-e {cpu-clock,task-clock}:Su -F 500 --per-thread", BUSY);
    let moved = |row: hwtrace::Row| {
        recording.counts(row.as_sample().unwrap()).filter(|it| it.period() > 0).count()
    };
    bench.assert_perf_counts("perf.data", "group", recording.rows().map(moved).sum());
}

#[test]
fn what_the_hardware_cannot_serve_fails_before_the_command_runs() {
    let Some(bench) = Bench::new() else { return };
    let refused = |options, code, phrases: &[&str]| {
        assert_refused(bench.command(&format!("record {options}"), ": > ran"), code, phrases);
    };
    refused("-e cpu-clock:u -b", 1, &["branch stacks", "software event"]);
    refused("-e cpu-clock:u -j any_call,u", 1, &["branch stacks", "LBR"]);
    refused("-e cpu-clock:u --call-graph lbr", 1, &["call stacks", "LBR"]);
    refused("-e cpu-clock:u --call-graph lbr -b", 2, &["not both"]);
    refused("--switch-output -o -", 2, &["cannot rotate"]);
    refused("-e cpu-clock:u --switch-output -o /dev/null", 2, &["cannot rotate"]);
    if live::is_promised(Need::Counters) && live::is_promised(Need::Guest) {
        refused("-e cycles -b", 1, &["branch stacks", "this PMU"]);
        refused("-e cycles -k tai", 1, &["interrupt", "monotonic"]);
    }
    if live::is_promised(Need::Spe) {
        refused("-e arm_spe// -k mono", 2, &["perf's own clock"]);
    }
    assert!(!bench.path("ran").exists() && !bench.path("perf.data").exists());
}
