//! The choice of a CoreSight sink, on the stand-in devices. Each sink counts what it is sent.

use std::fs;

use hwtrace::Cpu;
use hwtrace_testkit::live::{self, Need};

use crate::refusals::{assert_refused, finding};
use crate::support::*;

/// A shell that runs on each CPU in turn.
const ON_BOTH_CPUS: &str = "taskset -p 1 $$ >/dev/null; taskset -p 2 $$ >/dev/null; sleep 0.01";
/// The sinks that both CPUs reach, each under its three names.
const SINKS: [[&str; 3]; 3] = [
    ["tmc_etb0", "20010000.etb", "0x20010000"],
    ["tmc_etr0", "20070000.etr", "0x20070000"],
    ["tmc_etr1", "20080000.etr", "0x20080000"],
];

pub(crate) fn stand_in() -> Option<Bench> {
    let module = fs::metadata("/sys/module/cs_standin");
    live::or_skip(Need::CoreSight, module.map_err(|_| "the stand-in sinks are not loaded"))?;
    Bench::guest()
}

fn id_of(sink: &str) -> u32 {
    let text = fs::read_to_string(format!("/sys/bus/event_source/devices/cs_etm/sinks/{sink}"));
    u32::from_str_radix(text.unwrap().trim().trim_start_matches("0x"), 16).unwrap()
}

/// The bytes that each sink has had from each CPU.
fn received() -> [[u64; 2]; 3] {
    SINKS.map(|[sink, ..]| {
        let text =
            fs::read_to_string(format!("/sys/bus/coresight/devices/{sink}/received")).unwrap();
        let (first, second) = text.trim().split_once(',').unwrap();
        [first, second].map(|bytes| bytes.parse().unwrap())
    })
}

/// Records on both CPUs, and requires that the file has all their trace, and that only this sink
/// had any. Gives what was said.
#[track_caller]
fn assert_goes_to(sink: &str, bench: &Bench, options: &str) -> String {
    let before = received();
    let said =
        expect(0, bench.command(&format!("record {options}"), ON_BOTH_CPUS).output().unwrap());
    let (after, recording, info) = (received(), bench.open(), bench.json("info"));
    let trace = recording.data().coresight_trace().unwrap();
    for (cpu, id) in [(0, 0x10), (1, 0x12)] {
        let source = trace.source(Cpu(cpu as u32)).unwrap();
        assert_eq!((source.trace_id, source.sink), (id, Some(id_of(sink))));
        let stream = info.iter().find(|row| row["kind"] == "stream" && row["cpu"] == cpu).unwrap();
        let expected =
            SINKS.map(|[name, ..]| if name == sink { stream["bytes"].as_u64() } else { Some(0) });
        assert_eq!(
            [0, 1, 2].map(|it| Some(after[it][cpu] - before[it][cpu])),
            expected,
            "{options}"
        );
    }
    said
}

/// Has perf find both CPUs' tracers, with these settings.
fn keep_metadata(bench: &Bench, name: &str, settings: &str) {
    let tracer = |(cpu, id)| {
        format!(
            "Magic number 4040404040404040 CPU {cpu} NR_TRC_PARAMS 8 TRCCONFIGR {settings} \
             TRCTRACEIDR {id} TRCIDR0 28000ea1 TRCIDR1 4100f423 TRCIDR2 20001088 TRCIDR8 0 \
             TRCAUTHSTATUS cc\n"
        )
    };
    bench.keep(name, "dump", &[(0, 10), (1, 12)].map(tracer).concat());
}

#[test]
fn each_sink_gets_the_trace_of_both_cpus_under_each_of_its_names() {
    let Some(bench) = stand_in() else { return };
    for [sink, hardware_name, address] in SINKS {
        for name in [sink, hardware_name, address] {
            let said = assert_goes_to(sink, &bench, &format!("-e cs_etm/@{name}/u"));
            let note = format!("sink {sink} ({hardware_name}, at {address}), chosen by its id in");
            assert!(said.contains(&note), "{said}");
        }
        keep_metadata(&bench, &format!("coresight-{sink}"), "840");
    }
}

#[test]
fn every_kind_of_recording_reaches_the_sink() {
    let Some(bench) = stand_in() else { return };
    for (name, terms, options, settings) in [
        ("system", "cycacc,retstack", "-a", "1850"),
        ("per-thread", "branch_broadcast", "--per-thread", "808"),
        ("untimed", "branch_broadcast", "--per-thread --no-timestamp", "8"),
        ("snapshot", "timestamp=0", "-S", "40"),
    ] {
        assert_goes_to("tmc_etr1", &bench, &format!("-e cs_etm/@tmc_etr1,{terms}/ {options}"));
        assert_eq!(bench.open().data().coresight_info().unwrap().is_snapshot, options == "-S");
        keep_metadata(&bench, &format!("coresight-{name}"), settings);
    }
    let by_id = format!("-e cs_etm/sinkid={}/u", id_of("tmc_etb0"));
    assert_goes_to("tmc_etb0", &bench, &by_id);
    assert_goes_to("tmc_etr0", &bench, "-e cs_etm//u");
}

#[test]
fn snapshots_of_a_wrapped_ring_repeat_nothing() {
    const RING_BYTES: usize = 4096;
    let Some(bench) = stand_in() else { return };
    // Each sleep stops the trace, and so costs two frames to start it again.
    let laps = "i=0; while [ $((i += 1)) -lt 140 ]; do usleep 100; done";
    let script = format!("{laps}; kill -USR2 $PPID; sleep 1");
    let recording = bench.record("-e cs_etm/@tmc_etr1/u -S -m ,1 --per-thread", &script);
    let [first, second] = recording.data().aux_chunks() else { panic!("not two snapshots") };
    assert_eq!(recording.data().trace(first).len(), RING_BYTES);
    assert_eq!(second.offset, first.offset + RING_BYTES as u64);
}

#[test]
fn a_sink_that_cannot_be_used_is_refused_with_the_cause() {
    let Some(bench) = stand_in() else { return };
    let refused = |terms: &str, code, phrases: &[&str]| {
        assert_refused(bench.command(&format!("record -e cs_etm/{terms}/u"), ":"), code, phrases);
    };
    for name in ["tmc_etr2", "20090000.etr", "0x20090000"] {
        refused(&format!("@{name}"), 1, &["no path from any CPU to tmc_etr2", "choose tmc_etb0"]);
    }
    refused("@tmc_etr9", 1, &["there is no sink `tmc_etr9`", "tmc_etr1 (20080000.etr"]);
    refused("sinkid=0x1234", 1, &["no sink has the id 0x1234"]);
    refused("@funnel0", 1, &["`funnel0` is not a sink"]);
    refused("@tmc_etr0,@tmc_etr1", 2, &["names several sinks"]);
    assert!(!bench.path("perf.data").exists());
}

#[test]
fn sysfs_takes_a_sink_only_once_a_source_is_enabled_too() {
    let Some(bench) = stand_in() else { return };
    let _sink = Setting::new("/sys/bus/coresight/devices/tmc_etb0/enable_sink", "1");
    assert_goes_to("tmc_etr1", &bench, "-e cs_etm/@tmc_etr1/u");
    let _source = Setting::new("/sys/bus/coresight/devices/etm1/enable_source", "1");
    let record = |sink| bench.command(&format!("record -e cs_etm/@{sink}/u"), ":");
    assert_refused(record("tmc_etb0"), 1, &["sink tmc_etb0", "in use", "etm1/enable_source"]);
    assert_refused(record("tmc_etr1"), 1, &["the tracer of CPU 1 is in use"]);
}

#[test]
fn probe_shows_the_topology() {
    let Some(bench) = stand_in() else { return };
    let found = |subject| finding(bench.command("probe --format jsonl", ""), subject);
    let (sink, id) = ("CoreSight sink, 20080000.etr, address 0x20080000", id_of("tmc_etr1"));
    assert_eq!(found("tmc_etr1"), format!("present: {sink}, id {id:#x}, reached from CPUs 0-1"));
    assert!(found("cs_etm").starts_with("yes: "));
    assert!(found("tmc_etr2").starts_with("no: ") && found("tmc_etr2").contains("no path"));
    assert!(found("etm1").ends_with("CPU 1, 22140000.etm, address 0x22140000, feeds funnel0"));
    assert!(found("replicator0").ends_with("feeds tmc_etb0 tmc_etr0 tmc_etr1"));
}
