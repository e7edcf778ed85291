//! Triggers, address filters, regions and streams of trace, on the stand-ins.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{env, fs};

use hwtrace::{Live, Recording, Row, pt::BranchKind};
use hwtrace_analysis::calls::{Entry, Tracker};
use hwtrace_record::{Recorder, Regions};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::loops::{self, BRANCHES, MODULE};
use crate::refusals::assert_refused;
use crate::support::*;
use crate::{coresight, spe};

/// Records this program as it follows a plan, and gives what was said.
#[track_caller]
fn record_loops(bench: &Bench, options: &[&str], plan: &str) -> String {
    let mut command = bench.command("record -N -e cs_etm//u", "");
    command.args(options).arg(env::current_exe().unwrap()).env(loops::PLAN, plan);
    expect(0, command.output().unwrap())
}

/// The functions that have branches, without the name of the loops' module.
fn functions(recording: &Recording<'_>) -> BTreeSet<String> {
    let branches = recording.rows().filter(|row| row.as_branch().is_some());
    let names = branches.filter_map(|row| Some(recording.locate(row.ip())?.symbol()?.name()));
    names.map(|name| name.trim_start_matches(MODULE).to_owned()).collect()
}

#[test]
fn a_call_keeps_the_trace_that_led_up_to_it_and_no_more_often_than_asked() {
    let Some(bench) = coresight::stand_in() else { return };
    let options = ["--snapshot-on", &format!("{MODULE}pause"), "--max-snapshots", "1"];
    let said = record_loops(&bench, &options, "left@0,pause,pause");
    assert_eq!(said.matches("snapshot: a call by thread").count(), 1, "{said}");
    assert!(functions(&bench.open()).contains("left"));
    bench.keep("flight-etm", "dump", "PERF_RECORD_AUXTRACE size:");
}

#[test]
fn an_ordinary_user_can_trigger_on_a_call_but_only_root_can_time_one() {
    let Some(bench) = spe::stand_in() else { return };
    let _level = Setting::paranoid("2");
    let program = env::var("HWTRACE_BIN").unwrap();
    let words = |trigger| {
        format!("record -N -e arm_spe//u -c 1024 -S {trigger} {program} probe --sysfs /lib")
    };
    let slow = words("--snapshot-on main --longer-than 1us");
    let output = bench.unprivileged(":", &slow, "").output().unwrap();
    assert!(output.stdout.is_empty() && expect(1, output).contains("run as root"));

    for (name, mut command) in [
        ("flight-call", bench.unprivileged("ulimit -l 64", &words("--snapshot-on exit"), "")),
        ("flight-slow-call", bench.command(&slow, "")),
    ] {
        let said = expect(0, command.output().unwrap());
        assert_eq!(said.matches("snapshot: a call by thread").count(), 1, "{said}");
        let operations = bench.open().rows().filter(|row| row.as_spe().is_some()).count();
        assert!(operations > 0, "{said}");
        bench.keep_for_perf(name, operations);
    }

    let never = words("--snapshot-on main --longer-than 1000s");
    let said = expect(0, bench.command(&never, "").output().unwrap());
    assert!(said.contains("no call of `main` fired") && bench.open().rows().count() == 0, "{said}");
}

#[test]
fn a_filter_leaves_only_the_function_that_it_names() {
    let Some(bench) = coresight::stand_in() else { return };
    let filter = format!("filter {MODULE}leaf @ {}", env::current_exe().unwrap().display());
    record_loops(&bench, &["--filter", &filter], "left");
    assert_eq!(functions(&bench.open()), ["leaf".to_owned()].into());

    let mut command = bench.command("record -e cs_etm//u", "");
    command.args(["--filter", &[&filter[..]; 5].join(","), "true"]);
    assert_refused(command, 2, &["10 comparators", "has 8"]);
}

#[test]
fn each_region_has_all_its_own_branches_and_no_others() {
    let Some(_bench) = coresight::stand_in() else { return };
    let mut regions = Regions::open(Recorder::new().events("cs_etm//u")).unwrap();
    let (mut live, traced) = (Live::new(), || loops::branches().iter().sum::<u64>());
    for (function, other) in [("left", "right"), ("right", "left"), ("left", "right")] {
        let before = traced();
        regions.start().unwrap();
        loops::run(function, traced);
        live.push(&regions.stop().unwrap()).unwrap();
        live.flush();

        let (mut seen, mut rows, mut calls) = (BTreeSet::new(), 0, 0);
        while let Some(recording) = live.take() {
            seen.extend(functions(&recording));
            rows += traced_rows(&recording);
            Tracker::new(&recording.query()).for_each(|call, _| {
                let name = call.function().and_then(|it| it.symbol()).unwrap_or_default();
                calls += u32::from(call.entry() == Entry::Call && name.ends_with("::leaf"));
            });
        }
        assert!(seen.contains(function) && !seen.contains(other), "{function}: {seen:?}");
        assert_eq!(rows, traced() - before);
        assert!(calls > 0);
    }
}

/// How many of the rows are of the kinds that the stand-ins count. There must be no gap.
fn traced_rows(recording: &Recording<'_>) -> u64 {
    let is_counted = |row: &Row| {
        assert!(row.as_gap().is_none(), "{row:?}");
        row.as_branch().is_none_or(|branch| branch.kind() != BranchKind::TraceStart)
    };
    recording.rows().filter(is_counted).count() as u64
}

#[test]
fn rows_stream_long_before_a_ring_fills_and_none_is_lost() {
    // No ring reaches its watermark in the time that a test has.
    let both_cpus =
        format!("for i in 1 2; do taskset $i sh -c '{ENDLESS}' & done; sleep 60; kill 0");
    for options in ["arm_spe//u -c 65536 -a", "arm_spe//u -c 65536", "cs_etm//u -a", "cs_etm//u"] {
        let Some(bench) = spe::stand_in() else { return };
        fs::write(BRANCHES, "0,0").unwrap();
        let words = format!("record -N -o - -m ,16M -e {options}");
        let mut command = bench.command(&words, &both_cpus);
        let mut recorder = command.stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let mut counts = Live::new()
            .read(recorder.stdout.take().unwrap())
            .map(|recording| traced_rows(&recording.unwrap()))
            .filter(|&rows| rows > 0);
        let early = Vec::from_iter(counts.by_ref().take(10));
        kill(Pid::from_raw(-recorder.id().cast_signed()), Signal::SIGTERM).unwrap();
        let rows: u64 = counts.chain(early.iter().copied()).sum();
        recorder.wait().unwrap();
        assert_eq!(early.len(), 10, "{options}");
        let written: u64 = spe::written().into_iter().chain(loops::branches()).sum();
        assert_eq!(rows, written, "{options}");
    }
}
