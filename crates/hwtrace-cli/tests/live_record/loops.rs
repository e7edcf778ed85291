//! A workload of known A64 loops, which this program itself runs when it is started again.
//!
//! It keeps a log of which thread was in which loop, where and when.

use std::arch::naked_asm;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use hwtrace::Counter;
use hwtrace_record::event::{current_thread, raw_counter};

use crate::support::Bench;

pub(crate) const PLAN: &str = "HWTRACE_TEST_LOOPS";
const LOG: &str = "loops.log";
const TURNS_AT_A_TIME: u64 = 100_000;
/// A busy host thins the trace, so a spin lasts until its CPU has traced this many: about a page.
const BRANCHES_OF_A_SPIN: u64 = 640;
/// Leaving the CPU lets a sink be emptied.
const PAUSE: Duration = Duration::from_millis(10);

/// How many taken branches and interrupts each CPU has traced.
pub(crate) const BRANCHES: &str = "/sys/module/cs_standin/parameters/branches";

/// How the names of the loops' functions start.
pub(crate) const MODULE: &str = "live_record::loops::";

/// The edges that `left` takes on its turns: from, to and type.
pub(crate) const EDGES_OF_LEFT: [&str; 4] = [
    "leaf+0 leaf+8 conditional",
    "leaf+8 left+8 return",
    "left+12 left+4 conditional",
    "left+4 leaf+0 call",
];

#[unsafe(naked)]
extern "C" fn leaf(turn: u64) {
    naked_asm!("tbz x0, #0, 2f", "add x1, x0, #1", "2: ret")
}

/// The stand-in tracer can follow all of these instructions.
macro_rules! spinner {
    ($name:ident) => {
        #[unsafe(naked)]
        extern "C" fn $name(turns: u64) {
            naked_asm!("add x2, x30, #0", "2: bl {}", "subs x0, x0, #1", "b.ne 2b", "ret x2", sym leaf)
        }
    };
}
spinner!(left);
spinner!(right);

/// One stay of a thread in a loop.
#[derive(Debug)]
pub(crate) struct Spin {
    pub(crate) function: String,
    pub(crate) cpu: u64,
    pub(crate) pid: u64,
    pub(crate) tid: u64,
    pub(crate) span: [Counter; 2],
}

/// A shell command that follows a plan. `left@0,right@1+left@1` has two threads, of which the
/// first spins on CPU 0 and then on CPU 1. A spin with no CPU starts no process, and is not logged.
pub(crate) fn command(plan: &str) -> String {
    format!("{PLAN}={plan} exec {}", env::current_exe().unwrap().display())
}

pub(crate) fn branches() -> Vec<u64> {
    let text = fs::read_to_string(BRANCHES).unwrap();
    text.trim().split(',').map(|count| count.parse().unwrap()).collect()
}

/// Empties the log.
pub(crate) fn take_log(bench: &Bench) -> Vec<Spin> {
    let log = fs::read_to_string(bench.path(LOG)).unwrap();
    fs::remove_file(bench.path(LOG)).unwrap();
    let spin = |line: &str| {
        let (function, numbers) = line.split_once(' ').unwrap();
        let numbers = Vec::from_iter(numbers.split(' ').map(|it| it.parse().unwrap()));
        let [cpu, pid, tid, start, end] = numbers[..] else { panic!("{line}") };
        Spin { function: function.into(), cpu, pid, tid, span: [start, end].map(Counter) }
    };
    log.lines().map(spin).collect()
}

/// Tests run on threads of their own, but `--per-thread` follows only a command's first.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = follow_plan;

extern "C" fn follow_plan() {
    let Ok(plan) = env::var(PLAN) else { return };
    let mut threads = plan.split('+').map(|spins| || spins.split(',').for_each(spin));
    let first = threads.next().unwrap();
    thread::scope(|scope| {
        threads.for_each(|work| drop(scope.spawn(work)));
        first();
    });
    process::exit(0);
}

/// Runs a loop until enough of it has been traced.
pub(crate) fn run(function: &str, traced: impl Fn() -> u64) {
    let (run, enough) =
        (if function == "left" { left } else { right }, traced() + BRANCHES_OF_A_SPIN);
    let start = Instant::now();
    while traced() < enough {
        assert!(start.elapsed() < Duration::from_secs(120), "`{function}` is not being traced");
        run(TURNS_AT_A_TIME);
    }
}

/// A step that waits for no trace, so that a trigger may end the tracing.
#[inline(never)]
fn pause() {
    thread::sleep(20 * PAUSE);
}

fn spin(step: &str) {
    if step == "pause" {
        return pause();
    } else if !step.contains('@') {
        return run(step, || branches().iter().sum());
    }
    let ((function, cpu), tid) = (step.split_once('@').unwrap(), current_thread());
    let cpu: usize = cpu.parse().unwrap();
    let mask = (1 << cpu).to_string();
    let moved = Command::new("taskset").args(["-p", &mask, &tid.to_string()]).output();
    assert!(moved.unwrap().status.success());

    thread::sleep(PAUSE);
    let start = raw_counter().unwrap().0;
    run(function, || branches()[cpu]);
    let end = raw_counter().unwrap().0;
    thread::sleep(PAUSE);

    let line = format!("{function} {cpu} {} {tid} {start} {end}\n", process::id());
    let log = fs::File::options().create(true).append(true).open(LOG);
    log.unwrap().write_all(line.as_bytes()).unwrap();
}
