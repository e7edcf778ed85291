//! A real JIT compiler, named from its jitdump with no option.

use std::fs;
use std::process::Command;

use hwtrace::{Finder, Recording};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

/// It spins in compiled code for about as many tenths of a second as its argument says.
const SCRIPT: &str = "\
function hotLoop(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}
let total = 0;
for (let round = 0; round < 100 * process.argv[2]; round++) total ^= hotLoop(1e6);
";

fn bench() -> Option<Bench> {
    live::or_skip(Need::Node, Command::new("node").arg("--version").output())?;
    Bench::new().inspect(|bench| fs::write(bench.path("hot.js"), SCRIPT).unwrap())
}

/// How many samples lie in the loop's line, and how many of those have a stack back into C++.
fn in_the_loop(recording: &Recording<'_>) -> [usize; 2] {
    let (mut stacks, mut counts) = (recording.stacks(), [0; 2]);
    for row in recording.rows() {
        let Some(source) = recording.locate(row.ip()).and_then(|it| it.source()) else { continue };
        if source.function().is_some_and(|name| name.contains("hotLoop"))
            && source.file().is_some_and(|file| file.ends_with("/hot.js"))
            && source.line() == Some(3)
        {
            let stack = row.as_sample().and_then(|sample| stacks.of(sample));
            let frames = stack.iter().flat_map(|stack| stack.frames());
            let mut callers = frames.filter_map(|frame| recording.symbol(frame.lookup_address()));
            counts[0] += 1;
            counts[1] += usize::from(callers.any(|it| it.name().starts_with("node::")));
        }
    }
    counts
}

#[test]
fn node_has_names_lines_and_stacks_here_and_from_its_archive() {
    let Some(bench) = bench() else { return };
    let options = "-e cpu-clock:u -F 499 --call-graph dwarf";
    let recording = bench.record(options, "exec node --perf-prof hot.js 5");
    let [samples, unwound] = in_the_loop(&recording);
    assert!(samples > 20 && unwound * 10 > samples * 9, "{unwound} of {samples}");
    expect(0, bench.command("archive -o kept", "").output().unwrap());
    let archived = bench.open().with_finder(hwtrace::Finder::new().symfs(bench.path("kept")));
    assert_eq!(in_the_loop(&archived), [samples, unwound]);
    assert!(recording.data().metadata().wall_clock.unwrap().monotonic_nanos.is_some());

    expect(0, bench.command("archive perf.data -o binaries", "").output().unwrap());
    let archived = bench.open().with_finder(Finder::new().symfs(bench.path("binaries")));
    assert_eq!(in_the_loop(&archived), [samples, unwound]);
}
