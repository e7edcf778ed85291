//! Triggers, address filters and streams of trace, on the stand-ins.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{env, fs};

use hwtrace::Recording;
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
    let options = ["--snapshot-on", &format!("{MODULE}right"), "--max-snapshots", "1"];
    let said = record_loops(&bench, &options, "left@0,right@1");
    assert_eq!(said.matches("snapshot: a call by thread").count(), 1, "{said}");
    assert!(functions(&bench.open()).contains("left"));
    bench.keep("flight-etm", "dump", "PERF_RECORD_AUXTRACE size");
}

#[test]
fn an_ordinary_user_can_trigger_on_a_call_but_only_root_can_time_one() {
    let Some(bench) = spe::stand_in() else { return };
    let _level = Setting::paranoid("2");
    let program = env::var("HWTRACE_BIN").unwrap();
    let words = |trigger| format!("record -N -e arm_spe//u -c 1024 -S {trigger} {program} probe");
    let slow = words("--snapshot-on main --longer-than 1us");
    let output = bench.unprivileged(":", &slow, "").output().unwrap();
    assert!(output.stdout.is_empty() && expect(1, output).contains("with a uprobe"));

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
    record_loops(&bench, &["--filter", &filter], "left@0");
    assert_eq!(functions(&bench.open()), ["leaf".to_owned()].into());

    let mut command = bench.command("record -e cs_etm//u", "");
    command.args(["--filter", &[&filter[..]; 5].join(","), "true"]);
    assert_refused(command, 2, &["10 comparators", "has 8"]);
}

#[test]
fn a_pipe_gets_trace_long_before_a_ring_fills_and_loses_none() {
    // No ring reaches its watermark in the time that a test has.
    let both_cpus = format!("taskset 1 sh -c '{ENDLESS}' & taskset 2 sh -c '{ENDLESS}'");
    for options in ["arm_spe//u -c 65536 -a", "arm_spe//u -c 65536", "cs_etm//u -a", "cs_etm//u"] {
        let Some(bench) = spe::stand_in() else { return };
        fs::write(BRANCHES, "0,0").unwrap();
        let mut command =
            bench.command(&format!("record -N -o - -m ,16M -e {options}"), &both_cpus);
        let mut recorder = command.stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let (mut pipe, mut bytes) = (recorder.stdout.take().unwrap(), Vec::new());
        let mut buffer = vec![0; 64 << 10];
        wait_until("trace has come again and again", || {
            let length = pipe.read(&mut buffer).unwrap();
            bytes.extend(&buffer[..length]);
            Recording::from_bytes(&bytes).is_ok_and(|it| it.data().aux_chunks().len() >= 12)
        });
        kill(Pid::from_raw(-recorder.id().cast_signed()), Signal::SIGTERM).unwrap();
        pipe.read_to_end(&mut bytes).unwrap();
        recorder.wait().unwrap();

        fs::write(bench.path("perf.data"), bytes).unwrap();
        let rows = bench.json("script");
        let is_traced =
            |row: &&serde_json::Value| row["kind"] != "gap" && row["type"] != "trace-start";
        let written: u64 = spe::written().into_iter().chain(loops::branches()).sum();
        assert_eq!(rows.iter().filter(is_traced).count() as u64, written, "{options}");
    }
}
