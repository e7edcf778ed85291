//! Arm SPE, on the stand-in driver. It counts the records that it writes, and numbers each.

use std::collections::BTreeMap;
use std::fs;

use hwtrace::{GapReason, Recording, SpeRow};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

const WRITTEN: &str = "/sys/module/spe_standin/parameters/written";
const CONTEXT: &str = "/sys/module/spe_standin/parameters/context";

pub(crate) fn stand_in() -> Option<Bench> {
    live::or_skip(
        Need::Spe,
        fs::metadata(WRITTEN).map_err(|_| "the stand-in SPE driver is not loaded"),
    )?;
    let bench = Bench::guest()?;
    fs::write(WRITTEN, "0,0").unwrap();
    Some(bench)
}

/// How many records the driver has written on each CPU.
pub(crate) fn written() -> Vec<u64> {
    fs::read_to_string(WRITTEN)
        .unwrap()
        .trim()
        .split(',')
        .map(|count| count.parse().unwrap())
        .collect()
}

fn operations(recording: &Recording<'_>) -> Vec<SpeRow> {
    recording.rows().filter_map(|row| row.as_spe().copied()).collect()
}

/// The serial numbers of each CPU's records, in the order of the rows.
fn serials(recording: &Recording<'_>) -> BTreeMap<usize, Vec<u64>> {
    let mut serials = BTreeMap::<_, Vec<_>>::new();
    for op in operations(recording) {
        let mark = op.data_address().or(op.target()).unwrap().value();
        serials.entry((mark >> 32 & 0xff) as usize).or_default().push(mark & 0xffff_ffff);
    }
    serials
}

/// Requires each record that the driver wrote, once and in order, and has perf count them too.
#[track_caller]
fn assert_exact(bench: &Bench, recording: &Recording<'_>, name: &str) {
    assert_has_all_that_was_written(recording);
    bench.keep_for_perf(name, operations(recording).len());
}

#[track_caller]
fn assert_has_all_that_was_written(recording: &Recording<'_>) {
    let counts = written().into_iter().enumerate().filter(|&(_, count)| count > 0);
    assert_eq!(
        serials(recording),
        counts.map(|(cpu, count)| (cpu, (0..count).collect())).collect()
    );
    assert!(operations(recording).iter().all(|op| op.time().is_some()));
    assert_shell_is_attributed(recording);
}

/// The driver puts the true process and thread in each physical address.
#[track_caller]
fn assert_true_threads(recording: &Recording<'_>) {
    for op in operations(recording) {
        let truth = op.record().physical_address().unwrap().address();
        let ids =
            op.pid().zip(op.tid()).map(|(pid, tid)| u64::from(pid.0) << 24 | u64::from(tid.0));
        assert_eq!(ids, Some(truth), "{op:?}");
    }
}

#[test]
fn a_command_has_exactly_the_records_that_were_written() {
    let Some(bench) = stand_in() else { return };
    let recording = bench.record("-e arm_spe//", BUSY);
    assert_exact(&bench, &recording, "spe-command");
    assert_eq!(gap_reasons(&recording), []);
    assert_eq!(recording.data().aux_info().unwrap().words.len(), 2);
    assert!(recording.buffers().iter().all(|buffer| buffer.midr().is_some()));
}

#[test]
fn the_whole_system_has_exactly_the_records_that_were_written() {
    let Some(bench) = stand_in() else { return };
    let recording = bench.record("-e arm_spe// -a", BUSY);
    assert_exact(&bench, &recording, "spe-system");
    assert_eq!(gap_reasons(&recording), []);
}

#[test]
fn one_thread_has_exactly_the_records_that_were_written() {
    // perf fails on context packets in a timed buffer that belongs to no CPU.
    for (name, context, option) in
        [("spe-per-thread", "0", ""), ("spe-untimed", "1", "--no-timestamp")]
    {
        let Some(bench) = stand_in() else { return };
        let _context = Setting::new(CONTEXT, context);
        let recording = bench.record(&format!("-e arm_spe// --per-thread {option}"), BUSY);
        assert_exact(&bench, &recording, name);
        assert_eq!(
            recording.buffers().iter().map(|buffer| buffer.cpu()).collect::<Vec<_>>(),
            [None]
        );
    }
}

#[test]
fn one_threads_records_have_the_name_and_mappings_of_their_own_moment() {
    let Some(bench) = stand_in() else { return };
    let script = format!("trap 'exec /bin/sleep 0' ALRM; (sleep 0.5; kill -ALRM $$) & {ENDLESS}");
    let recording = bench.record("-e arm_spe// --per-thread", &script);
    assert_has_all_that_was_written(&recording);
    let is_shell = |row: &hwtrace::Row| recording.thread_name(row.thread()) == Some("sh");
    assert!(recording.rows().filter(is_shell).count() * 2 > operations(&recording).len());
}

#[test]
fn a_chosen_cpu_has_exactly_the_records_that_were_written() {
    let Some(bench) = stand_in() else { return };
    fs::write(bench.path("moves"), format!("taskset -p 2 $$; {BUSY}")).unwrap();
    let recording = bench.record("-e arm_spe// -C 1", "taskset 1 sh moves");
    assert_exact(&bench, &recording, "spe-one-cpu");
    assert_eq!(recording.buffers().len(), 1);
}

#[test]
fn a_ring_that_wraps_loses_nothing() {
    let Some(bench) = stand_in() else { return };
    let mut recorder = bench.start("-e arm_spe// -c 2048 -m ,8", ENDLESS);
    wait_until("a ring has wrapped twice", || {
        written().iter().any(|&records| records * 64 > 2 * 8 * 4096)
    });
    recorder.signal("TERM");
    recorder.code();
    assert_exact(&bench, &bench.open(), "spe-wrapped");
}

#[test]
fn tracing_resumes_after_an_overflow() {
    for (name, target) in [("spe-overflow-system", "-a"), ("spe-overflow-command", "")] {
        let Some(bench) = stand_in() else { return };
        let mut recorder = bench.start(&format!("-e arm_spe// -c 1024 -m ,4 {target}"), ENDLESS);
        recorder.signal("STOP");
        let mut stalled = Vec::new();
        wait_until("the rings are full", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::mem::replace(&mut stalled, written()) == stalled
        });
        recorder.signal("CONT");
        let has_resumed = |(now, before): (&u64, &u64)| *now > before + 300;
        wait_until("more than a ringful has come since", || {
            let now = written();
            let resumed =
                now.iter().zip(&stalled).take(2).filter(|&pair| has_resumed(pair)).count();
            resumed >= if target.is_empty() { 1 } else { 2 }
        });
        recorder.signal("TERM");
        recorder.code();
        assert_exact(&bench, &bench.open(), name);
        assert_eq!(gap_reasons(&bench.open()), [GapReason::Truncated]);
    }
}

#[test]
fn an_ordinary_user_can_trace_within_the_default_limits() {
    let Some(bench) = stand_in() else { return };
    let _level = Setting::paranoid("2");
    expect(0, bench.unprivileged("ulimit -l 64", "record -e arm_spe//", BUSY).output().unwrap());
    let recording = bench.open();
    assert_exact(&bench, &recording, "spe-user");
    assert!(operations(&recording).iter().all(|op| op.ip().is_some_and(|ip| !ip.is_kernel())));
}

#[test]
fn switches_name_the_thread_where_context_packets_do_not() {
    for target in ["", "-a"] {
        let Some(bench) = stand_in() else { return };
        let _context = Setting::new(CONTEXT, "0");
        let three_shells =
            format!("for i in 1 2; do ({ENDLESS}) & all=\"$all $!\"; done; sleep 0.6; kill $all");
        let recording = bench.record(&format!("-e arm_spe/pa_enable=1/u {target}"), &three_shells);
        assert_shell_is_attributed(&recording);
        assert_true_threads(&recording);
    }
}

#[test]
fn snapshots_are_taken_on_a_signal_and_at_the_end() {
    let Some(bench) = stand_in() else { return };
    let mut recorder = bench.start("-e arm_spe// -c 1024 -S -m ,4 --per-thread", ENDLESS);
    let total = || written().iter().sum::<u64>();
    wait_until("the ring has wrapped", || total() > 300);
    assert_eq!(bench.rows_so_far(), 0);
    recorder.signal("USR2");
    wait_until("there is a snapshot", || bench.rows_so_far() > 0);
    let then = total();
    wait_until("that has been overwritten", || total() > then + 300);
    recorder.signal("TERM");
    recorder.code();

    let recording = bench.open();
    assert_eq!(operations(&recording).len(), 2 * 4 * 4096 / 64);
    assert!(serials(&recording).values().all(|serials| serials.is_sorted_by(|a, b| a < b)));
    assert_eq!(gap_reasons(&recording), [GapReason::Overwritten]);
}

#[test]
fn a_pmu_in_use_is_named() {
    let Some(bench) = stand_in() else { return };
    let _first = bench.start("-e arm_spe// -a", "");
    let said =
        expect(1, bench.command("record -e arm_spe// -a -o second.data", ":").output().unwrap());
    assert!(said.contains("in use"), "{said}");
}

#[test]
fn each_file_of_a_rotation_has_its_own_records_and_knows_their_threads() {
    let Some(bench) = stand_in() else { return };
    let _context = Setting::new(CONTEXT, "0");
    let mut recorder = bench.start("-e arm_spe/pa_enable=1/u -a -z -N --switch-output", ENDLESS);
    for files in 1..=2 {
        let before: u64 = written().iter().sum();
        wait_until("there is trace", || written().iter().sum::<u64>() > before + 50);
        recorder.signal("USR2");
        wait_until("a file is complete", || bench.rotated().len() == files);
    }
    recorder.signal_group("TERM");
    recorder.code();

    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (number, name) in bench.rotated().iter().enumerate() {
        let recording = Recording::open(bench.path(name)).unwrap();
        assert_eq!(gap_reasons(&recording), []);
        assert_true_threads(&recording);
        serials(&recording)
            .into_iter()
            .for_each(|(cpu, it)| all.entry(cpu).or_default().extend(it));
        if number == 1 {
            assert_shell_is_attributed(&recording);
            bench.assert_perf_counts(name, "spe-rotated", operations(&recording).len());
        }
    }
    let counts = written().into_iter().enumerate().filter(|&(_, count)| count > 0);
    assert_eq!(all, counts.map(|(cpu, count)| (cpu, (0..count).collect())).collect());
}

#[test]
fn a_stream_gives_each_record_while_the_command_runs() {
    let Some(bench) = stand_in() else { return };
    let mut pipeline = crate::streaming::Pipeline::start(&bench, "-e arm_spe//u");
    pipeline.await_rows("spe", 300);
    let rows = pipeline.finish();
    let records = rows.iter().filter(|row| row["kind"] == "spe").count();
    assert_eq!(records as u64, written().iter().sum::<u64>());
}
