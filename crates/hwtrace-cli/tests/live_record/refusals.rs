//! Errors that name the cause and the cure, and `probe`, which says the same ahead of time.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

#[track_caller]
pub(crate) fn assert_refused(mut command: Command, code: i32, phrases: &[&str]) {
    let said = expect(code, command.output().unwrap());
    assert!(
        said.lines().count() == 1 && phrases.iter().all(|phrase| said.contains(phrase)),
        "{said}"
    );
}

/// The status and the detail of one finding.
pub(crate) fn finding(mut probe: Command, subject: &str) -> String {
    let output = probe.output().unwrap();
    let mut rows = str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let row = rows.find(|row| row["subject"] == subject).unwrap();
    format!("{}: {}", row["status"].as_str().unwrap(), row["detail"].as_str().unwrap())
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let Some(bench) = Bench::new() else { return };
    assert_refused(
        bench.command("record -e cpu-clock -S", ":"),
        2,
        &["snapshots need hardware trace"],
    );
    assert_refused(bench.command("record -e cpu-clock -C 60000", ":"), 2, &["60000", "online"]);
    assert_refused(bench.command("record -e cpu-clock/bogus=1/", ":"), 2, &["bogus", "period"]);
    assert_refused(bench.command("record -e cpu-clock/period=0/", ":"), 2, &["no samples"]);
    assert_refused(
        bench.command("record -e cpu-clock -p 4194305", ""),
        1,
        &["no process", "4194305"],
    );
    assert_refused(
        bench.command("record -e cpu-clock:u -F 999999999", ":"),
        1,
        &["perf_event_max_sample_rate"],
    );
}

#[test]
fn a_missing_pmu_is_explained_alike_by_record_and_probe() {
    let Some(bench) = Bench::new() else { return };
    let family = if cfg!(target_arch = "aarch64") { "intel_pt" } else { "arm_spe" };
    let foretold = finding(bench.command("probe --format jsonl", ""), family);
    assert_refused(
        bench.command(&format!("record -e {family}//"), ":"),
        1,
        &[foretold.strip_prefix("no: ").unwrap()],
    );
    assert!(finding(bench.command("probe --format jsonl", ""), "cpu-clock").starts_with("yes"));
}

#[test]
fn probe_lists_the_trace_hardware_of_a_copied_sysfs() {
    let Some(bench) = Bench::new() else { return };
    let pmu = bench.path("sys/bus/event_source/devices/arm_spe_0");
    fs::create_dir_all(pmu.join("format")).unwrap();
    for (name, text) in [("type", "9"), ("cpumask", "0-63"), ("format/jitter", "config:16")] {
        fs::write(pmu.join(name), text).unwrap();
    }
    let found = finding(bench.command("probe --sysfs sys --format jsonl", ""), "arm_spe_0");
    assert_eq!(found, "present: on CPUs 0-63, with the terms jitter");
}

#[test]
fn the_soft_limit_on_files_is_raised_and_the_hard_one_is_named() {
    let Some(bench) = Bench::new() else { return };
    let record = format!("record -e {}", ["cpu-clock:u"; 24].join(","));
    expect(0, bench.limited("ulimit -S -n 20", &record, ":").output().unwrap());
    assert_refused(
        bench.limited("ulimit -n 20", &record, ":"),
        1,
        &["too many open files", "ulimit -n"],
    );
}

#[test]
fn paranoia_is_named_with_the_level_that_is_needed() {
    let Some(bench) = Bench::guest() else { return };
    let _level = Setting::paranoid("2");
    let user = |words, script| bench.unprivileged(":", words, script);
    assert_refused(user("record -e cpu-clock -a", ":"), 1, &["perf_event_paranoid=0"]);
    assert_refused(user("record -e cpu-clock:k", ":"), 1, &["perf_event_paranoid=1"]);
    assert!(
        finding(user("probe --format jsonl", ""), "system-wide").contains("perf_event_paranoid=0")
    );

    assert!(
        expect(0, user("record -e cpu-clock -F 500", BUSY).output().unwrap())
            .contains("user space only")
    );
    assert_eq!(bench.open().event_names()[0], "cpu-clock:u");
    assert_shell_is_attributed(&bench.open());
}

#[test]
fn the_limit_on_locked_memory_is_named() {
    let Some(bench) = Bench::guest() else { return };
    let _level = Setting::paranoid("2");
    let greedy = bench.unprivileged("ulimit -l 64", "record -e cpu-clock:u -m 16M", ":");
    assert_refused(greedy, 1, &["perf_event_mlock_kb", "RLIMIT_MEMLOCK (64 KiB)"]);
}
