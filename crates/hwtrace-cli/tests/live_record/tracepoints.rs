//! Tracepoints. Where tracefs is not mounted, it is mounted for the recorder alone, or in a guest.

use std::process::Command;

use hwtrace::Recording;
use hwtrace::abi::Body;
use hwtrace::data::FieldValue;
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

const MOUNT: &str =
    "cd /sys/kernel/tracing; [ -d events ] || mount -t tracefs none $PWD; cd $OLDPWD";

/// Runs the recorder, and gives its standard output. `None` if tracefs cannot be had.
fn record(bench: &Bench, options: &str, script: &str) -> Option<Vec<u8>> {
    let unshared = |mut inner: Command| {
        if live::is_promised(Need::Guest) {
            return inner.output();
        }
        let mut command = Command::new("unshare");
        command.arg("-m").arg(inner.get_program()).args(inner.get_args());
        command.current_dir(bench.path("")).env("HOME", bench.home()).output()
    };
    let probe =
        bench.limited(&format!("{MOUNT}; exec test -d /sys/kernel/tracing/events/sched"), "", "");
    if !unshared(probe).is_ok_and(|output| output.status.success()) {
        live::skip(Need::Guest, "tracefs cannot be mounted");
        return None;
    }
    let output = unshared(bench.limited(MOUNT, &format!("record {options}"), script)).unwrap();
    expect(0, output.clone());
    Some(output.stdout)
}

/// Each sample's period, and the value of one of its fields.
fn samples<'a>(recording: &'a Recording<'_>, field: &str) -> Vec<(Option<u64>, FieldValue<'a>)> {
    let data = recording.data();
    let field = data.metadata().tracepoint(&data.events()[0].attr).unwrap().field(field).unwrap();
    let sample = |entry: hwtrace::data::Entry<'a>| match data.parse(entry.raw()).ok()?.body {
        Body::Sample(sample) => Some((sample.period, field.value(sample.raw.unwrap()).unwrap())),
        _ => None,
    };
    data.entries().filter_map(sample).collect()
}

#[test]
fn a_hit_that_counts_many_events_is_one_sample_with_that_period() {
    let Some(bench) = Bench::system_wide() else { return };
    let Some(_) = record(&bench, "-e sched:sched_stat_runtime", BUSY) else { return };
    let recording = bench.open();
    let samples = samples(&recording, "runtime");
    assert!(samples.len() > 1);
    for (period, runtime) in samples {
        assert_eq!(period.map(FieldValue::Unsigned), Some(runtime));
    }
    bench.keep_for_perf("tracepoint", recording.rows().count());
}

#[test]
fn both_forms_have_the_fields_for_us_and_for_perf() {
    let Some(bench) = Bench::system_wide() else { return };
    // Not `sched_process_exit`, which some kernels reach only after ending the task's events.
    let (event, forks_once) = ("-e sched:sched_process_fork", "(:); :");
    let Some(pipe) = record(&bench, &format!("{event} -o -"), forks_once) else { return };
    std::fs::write(bench.path("pipe.data"), pipe).unwrap();
    record(&bench, event, forks_once);
    for name in ["perf.data", "pipe.data"] {
        let recording = Recording::open(bench.path(name)).unwrap();
        assert_eq!(samples(&recording, "parent_comm"), [(Some(1), FieldValue::Text(b"sh"))]);
        if live::is_promised(Need::Guest) {
            continue;
        }
        let perf = Command::new("perf").args(["script", "-i"]).arg(bench.path(name)).output();
        let Some(perf) = live::or_skip(Need::Perf, perf) else { continue };
        let text = String::from_utf8_lossy(&perf.stdout);
        assert!(text.contains("sched:sched_process_fork: comm=sh pid="), "{name}: {perf:?}");
        assert!(!String::from_utf8_lossy(&perf.stderr).contains("Error"), "{name}: {perf:?}");
    }
}
