//! `record`, and then `script` and `report`, on the stand-in tracers' ETMv4.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeInclusive;

use hwtrace::Recording;
use serde_json::Value;

use crate::coresight::stand_in;
use crate::loops::{self, BRANCHES, EDGES_OF_LEFT, MODULE, Spin};
use crate::support::*;

const ON_EACH_CPU: &str = "left@0,right@1";

/// A recording, what `script` prints of it, and what really ran.
struct Traced {
    what: String,
    recording: Recording<'static>,
    rows: Vec<Value>,
    spins: Vec<Spin>,
}

impl Traced {
    #[track_caller]
    fn record(bench: &Bench, options: &str, script: &str) -> Self {
        fs::write(BRANCHES, "0,0").unwrap();
        let recording = bench.record(&format!("-e {options}"), script);
        let (rows, spins) = (bench.json("script"), loops::take_log(bench));
        Self { what: options.into(), recording, rows, spins }
    }

    fn gaps(&self) -> BTreeSet<&str> {
        self.rows.iter().filter_map(|row| row["reason"].as_str()).collect()
    }

    fn has_timestamps(&self) -> bool {
        let tracer = &self.recording.data().coresight_info().unwrap().tracers[0];
        tracer.register("TRCCONFIGR").unwrap() & 1 << 11 != 0
    }

    /// Requires the truth about every spin, no gap, and every branch that the tracers wrote.
    ///
    /// Without timestamps, trace from just before an exec is read against the new program, which
    /// here has the same addresses. So then only the loops must be free of gaps.
    #[track_caller]
    fn assert_exact(&self) {
        assert_eq!(self.true_spins().len(), self.spins.len(), "{}", self.what);
        let is_timed = self.has_timestamps();
        let gaps = self.rows.iter().filter(|row| row["kind"] == "gap");
        let gaps = Vec::from_iter(gaps.filter(|gap| is_timed || !may_precede_exec(gap)));
        assert!(gaps.is_empty(), "{}: {gaps:?}", self.what);
        if is_timed {
            let branches = self.rows.iter().filter(|row| row["type"] != "trace-start");
            let count = |cpu| branches.clone().filter(|row| row["cpu"] == cpu).count() as u64;
            assert_eq!(loops::branches(), [0, 1].map(count), "{}", self.what);
        }
    }

    /// Requires that each row in a loop is of a spin that ran. Gives the indices of those.
    #[track_caller]
    fn true_spins(&self) -> BTreeSet<usize> {
        let span = self.recording.time_span().map(|(first, last)| first.0..=last.0);
        let clock = self.has_timestamps().then(|| self.recording.conversion().unwrap());
        let mut seen = BTreeSet::new();
        for row in &self.rows {
            let Some(function) = function(&row["symbol"]) else { continue };
            let time = row["time"].as_u64();
            let is_within = |span: &RangeInclusive<u64>| time.is_some_and(|it| span.contains(&it));
            assert!(span.as_ref().map_or(time.is_none(), is_within), "{}: {row}", self.what);
            let is_true = |spin: &Spin| {
                let times = clock.map(|clock| spin.span.map(|counter| clock.time(counter).0));
                (function == "leaf" || function == spin.function)
                    && [&row["cpu"], &row["pid"], &row["tid"]]
                        == [spin.cpu, spin.pid, spin.tid].each_ref()
                    && times.is_none_or(|[start, end]| is_within(&(start..=end)))
            };
            let Some(spin) = self.spins.iter().position(is_true) else {
                panic!("{}: {row} is in none of {:?}", self.what, self.spins)
            };
            seen.extend((function != "leaf").then_some(spin));
        }
        seen
    }
}

fn function(symbol: &Value) -> Option<&str> {
    symbol.as_str()?.strip_prefix(MODULE).filter(|name| ["left", "right", "leaf"].contains(name))
}

fn may_precede_exec(gap: &Value) -> bool {
    gap["reason"] == "mismatch" && function(&gap["symbol"]).is_none()
}

/// Two processes and three threads, which take turns on both CPUs, and a shell that has other code
/// at the same addresses.
fn crowd() -> String {
    let [first, second] = ["left@0,right@1+right@0", "left@1"].map(loops::command);
    format!("({first}) & ({second}) & i=0; while [ $((i += 1)) -lt 300 ]; do :; done; wait")
}

#[test]
fn reports_rank_the_loop_its_thread_and_its_edges() {
    let Some(bench) = stand_in() else { return };
    let traced = Traced::record(&bench, "cs_etm//u", &loops::command("left@1"));
    traced.assert_exact();

    let functions = bench.json("report --by function");
    let busiest = BTreeSet::from_iter(functions[..2].iter().map(|row| function(&row["symbol"])));
    assert_eq!(busiest, [Some("leaf"), Some("left")].into());
    assert_eq!(bench.json("report --by thread")[0]["tid"], traced.spins[0].tid);

    let mut in_script = BTreeMap::<_, u64>::new();
    for row in &traced.rows {
        *in_script
            .entry([&row["ip"], &row["target"], &row["type"]].map(Value::as_str))
            .or_default() += 1;
    }
    let edges = bench.json("report --by edge");
    let describe = |edge: &Value| {
        assert_eq!(
            edge["count"],
            in_script[&["ip", "target", "type"].map(|key| edge[key].as_str())]
        );
        let [from, to] = ["symbol", "target_symbol"].map(|key| function(&edge[key]).unwrap());
        let kind = edge["type"].as_str().unwrap();
        format!("{from}+{} {to}+{} {kind}", edge["offset"], edge["target_offset"])
    };
    let busiest = BTreeSet::from_iter(edges[..EDGES_OF_LEFT.len()].iter().map(describe));
    assert_eq!(Vec::from_iter(busiest), EDGES_OF_LEFT);
}

#[test]
fn processes_that_share_cpus_are_told_apart_by_context_ids_or_by_switches() {
    let Some(bench) = stand_in() else { return };
    for scope in ["", "-a"] {
        for terms in ["", "contextid=0", "timestamp=0"] {
            Traced::record(&bench, &format!("cs_etm/{terms}/u {scope}"), &crowd()).assert_exact();
        }
    }
}

#[test]
fn with_neither_ids_nor_timestamps_a_thread_is_right_or_unknown() {
    let Some(bench) = stand_in() else { return };
    let event = "cs_etm/contextid=0,timestamp=0/u";
    let alone = Traced::record(&bench, event, &loops::command(ON_EACH_CPU));
    assert!(!alone.true_spins().is_empty());
    for traced in [alone, Traced::record(&bench, event, &crowd())] {
        traced.true_spins();
        for gap in traced.rows.iter().filter(|row| row["kind"] == "gap") {
            assert!(gap["reason"] == "missing-code" || may_precede_exec(gap), "{gap}");
        }
    }
}

#[test]
fn one_thread_is_followed_from_cpu_to_cpu() {
    let Some(bench) = stand_in() else { return };
    for event in ["cs_etm//u", "cs_etm/contextid/u", "cs_etm//u --no-timestamp"] {
        let options = format!("{event} --per-thread");
        let traced = Traced::record(&bench, &options, &loops::command(ON_EACH_CPU));
        traced.assert_exact();
        let mut order = Vec::from_iter(traced.rows.iter().filter_map(|it| function(&it["symbol"])));
        order.retain(|&name| name != "leaf");
        order.dedup();
        assert_eq!(order, ["left", "right"], "{options}");
    }
}

#[test]
fn the_return_stack_and_branch_broadcast_change_no_branch() {
    let Some(bench) = stand_in() else { return };
    for term in ["retstack", "branch_broadcast"] {
        Traced::record(&bench, &format!("cs_etm/{term}/u"), &loops::command("left@0"))
            .assert_exact();
    }
}

#[test]
fn a_snapshot_has_the_last_of_the_trace() {
    let Some(bench) = stand_in() else { return };
    let script = loops::command(ON_EACH_CPU);
    Traced::record(&bench, "cs_etm//u -S", &script).assert_exact();

    let script = loops::command("left@0,right@0,right@0,right@0");
    for rings in ["", "--per-thread"] {
        let traced = Traced::record(&bench, &format!("cs_etm//u -S -m ,1 {rings}"), &script);
        let seen = traced.true_spins();
        assert!(!seen.contains(&0) && seen.contains(&3), "{rings}: {seen:?}");
        assert!(
            traced.gaps().is_subset(&["overwritten", "no-async"].into()),
            "{:?}",
            traced.gaps()
        );
    }
}

#[test]
fn trace_that_overflows_the_ring_is_a_gap_and_tracing_goes_on() {
    let Some(bench) = stand_in() else { return };
    let [first, second] = ["left@0,left@0", "right@1"].map(loops::command);
    let script = format!("kill -STOP $PPID; ({first}); kill -CONT $PPID; sleep 0.5; {second}");
    for scope in ["", "-a"] {
        let traced = Traced::record(&bench, &format!("cs_etm//u -m ,1 {scope}"), &script);
        assert!(traced.true_spins().contains(&2), "{scope}");
        let (gaps, losses) = (traced.gaps(), ["truncated", "overwritten", "no-async"].into());
        assert!(gaps.contains("truncated") && gaps.is_subset(&losses), "{gaps:?}");
    }
}

#[test]
fn each_file_of_a_rotation_has_the_trace_of_its_own_time() {
    let Some(bench) = stand_in() else { return };
    let [first, second] = ["left@0", "right@0"].map(loops::command);
    let switch = "kill -USR2 $PPID; until [ -e perf.data.2* ]; do sleep 0.1; done";
    let script = format!("({first}); {switch}; {second}");
    expect(0, bench.command("record -e cs_etm//u --switch-output", &script).output().unwrap());
    let (mut spins, mut seen) = (loops::take_log(&bench), Vec::new());
    for what in bench.rotated() {
        let recording = Recording::open(bench.path(&what)).unwrap();
        let traced = Traced { rows: bench.json(&format!("script {what}")), what, recording, spins };
        assert_eq!(traced.gaps(), [].into());
        seen.push(traced.true_spins());
        spins = traced.spins;
    }
    assert_eq!(seen, [[0].into(), [1].into()]);
}

#[test]
fn a_stream_gives_branches_while_the_command_runs() {
    for event in ["cs_etm/timestamp=1/u", "cs_etm/timestamp=0/u"] {
        let Some(bench) = stand_in() else { return };
        let mut pipeline = crate::streaming::Pipeline::start(&bench, &format!("-e {event}"));
        pipeline.await_rows("branch", 500);
        pipeline.finish();
    }
}
