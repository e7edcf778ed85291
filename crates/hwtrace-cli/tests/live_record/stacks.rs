//! Call stacks of a known tree of calls, which this program itself makes when it is run again.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hwtrace::abi::AttrFlags;
use hwtrace::unwind::End;
use hwtrace::{Recording, StackEnd};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

const IS_WORKLOAD: &str = "HWTRACE_TEST_WORKLOAD";

#[inline(never)]
fn leaf(mut turns: u32) -> u32 {
    while black_box(turns) > 0 {
        turns -= 1;
    }
    turns
}

#[inline(never)]
fn recurse(depth: u32) -> u32 {
    black_box(if depth == 0 { leaf(200_000) } else { recurse(depth - 1) })
}

#[inline(never)]
fn in_handler() {
    black_box(leaf(black_box(200_001)));
}

#[inline(never)]
fn raiser() {
    black_box(signal_hook::low_level::raise(signal_hook::consts::SIGUSR1)).unwrap();
}

/// Its time goes to the vDSO, or to the kernel.
#[inline(never)]
fn clock_watcher() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1) {}
}

#[inline(never)]
fn tree() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1500) {
        black_box(recurse(black_box(2)));
        raiser();
        clock_watcher();
    }
}

#[allow(unsafe_code, reason = "only a real handler has a signal frame")]
fn run_workload() {
    // SAFETY: the handler only counts, in its own variables.
    unsafe { signal_hook::low_level::register(signal_hook::consts::SIGUSR1, in_handler) }.unwrap();
    tree();
}

/// The tree's functions in each stack that has any, outermost first.
fn paths(recording: &Recording<'_>) -> Vec<(String, StackEnd)> {
    const KNOWN: [&str; 6] = ["tree", "recurse", "raiser", "in_handler", "clock_watcher", "leaf"];
    let mut stacks = recording.stacks();
    let path = |row: hwtrace::Row| {
        let stack = stacks.of(row.as_sample()?)?;
        let symbols =
            stack.frames().iter().rev().filter_map(|it| recording.symbol(it.lookup_address()));
        let names = symbols.filter_map(|it| it.name().strip_prefix("live_record::stacks::"));
        let names: Vec<_> = names.filter(|name| KNOWN.contains(name)).collect();
        (!names.is_empty()).then(|| (names.join(" "), stack.end()))
    };
    recording.rows().filter_map(path).collect()
}

#[test]
fn an_ordinary_user_can_record_either_kind_of_stack() {
    let Some(bench) = Bench::new() else { return };
    for graph in ["fp", "dwarf"] {
        // Root can be that user only in a guest, where the command lies within everybody's reach.
        let words = format!("record -e cpu-clock:u -F 200 --call-graph {graph}");
        let is_guest = live::is_promised(Need::Guest);
        let _level = is_guest.then(|| Setting::paranoid("2"));
        let mut command = if is_guest {
            bench.unprivileged(":", &words, BUSY)
        } else {
            bench.command(&words, BUSY)
        };
        expect(0, command.output().unwrap());

        let recording = bench.open();
        let attr = &recording.data().events()[0].attr;
        assert!(attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL));
        let mut stacks = recording.stacks();
        assert!(recording.rows().any(|row| row.as_sample().and_then(|it| stacks.of(it)).is_some()));
        bench.keep_for_perf(&format!("user-{graph}"), recording.rows().count());
    }
}

#[test]
fn a_known_call_tree_is_unwound_to_its_root() {
    if std::env::var_os(IS_WORKLOAD).is_some() {
        return run_workload();
    }
    let Some(bench) = Bench::new() else { return };
    let mut command = bench.command("record -e cpu-clock -F 200 --call-graph dwarf,32768 --", "");
    command.arg(std::env::current_exe().unwrap()).env(IS_WORKLOAD, "1");
    expect(
        0,
        command
            .args(["--exact", "stacks::a_known_call_tree_is_unwound_to_its_root"])
            .output()
            .unwrap(),
    );

    let paths = paths(&bench.open());
    let branches =
        ["tree recurse recurse recurse leaf", "tree raiser in_handler leaf", "tree clock_watcher"];
    for branch in branches {
        assert!(paths.iter().any(|it| it.0 == branch), "no sample is in {branch}: {paths:?}");
    }
    let is_right = |(path, end): &&(String, StackEnd)| {
        *end == StackEnd::Unwound(End::Root) && branches.iter().any(|it| it.starts_with(path))
    };
    let wrong: Vec<_> = paths.iter().filter(|it| !is_right(it)).collect();
    eprintln!("{} of {} stacks are whole and right", paths.len() - wrong.len(), paths.len());
    // The kernel cannot always copy a stack, and `sigreturn` restores registers one by one.
    assert!(wrong.len() * 20 <= paths.len(), "{wrong:?}");
}

const BRANCHING: &str = "
    volatile int sink;
    void leaf(int turns) { while (turns--) sink++; }
    void recurse(int depth) { if (depth) recurse(depth - 1); leaf(100000); }
    void relay(void) { leaf(300000); recurse(1); }
    int main(void) { for (int i = 0; i < 100; i++) { recurse(3); relay(); } }";

#[test]
fn inclusive_shares_are_those_of_perfs_children() {
    let Some(bench) = Bench::new().filter(|_| !live::is_promised(Need::Guest)) else { return };
    let [source, program] = ["branching.c", "branching"].map(|name| bench.path(name));
    std::fs::write(&source, BRANCHING).unwrap();
    let mut cc = std::process::Command::new("cc");
    cc.args(["-O0", "-fno-omit-frame-pointer", "-o"]).args([&program, &source]);
    let Some(built) = live::or_skip(Need::Compiler, cc.output()) else { return };
    expect(0, built);
    bench
        .record("-e cpu-clock:u -c 200000 --call-graph fp", &format!("exec {}", program.display()));

    let mut perf = std::process::Command::new("perf");
    perf.args("report --children --stdio -g none --sort symbol -i".split(' '));
    let output = perf.arg(bench.path("perf.data")).output();
    let Some(output) = live::or_skip(Need::Perf, output) else { return };
    let (theirs, ours) =
        (String::from_utf8_lossy(&output.stdout), bench.json("report --by function"));
    let total: u64 = ours.iter().map(|row| row["period"].as_u64().unwrap()).sum();
    for name in ["main", "relay", "recurse", "leaf"] {
        let is_its = |row: &&serde_json::Value| {
            row["symbol"] == name && row["dso"] == program.to_str().unwrap()
        };
        let inclusive = ours.iter().find(is_its).unwrap()["inclusive"].as_u64().unwrap();
        let share = 100.0 * inclusive as f64 / total as f64;
        let lines = theirs.lines().filter(|line| line.split_whitespace().nth(3) == Some(name));
        let mut shares =
            lines.map(|line| line.split('%').next().unwrap().trim().parse::<f64>().unwrap());
        assert!(shares.any(|it| (it - share).abs() <= 0.01), "{name} has {share}%:\n{theirs}");
    }
}
