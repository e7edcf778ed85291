//! The CPU time of `record` beside that of `perf record`, with the same options.
//!
//! Both sample this process while it works, so the workload's time is no part of theirs.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Options;
use crate::race::{BASELINE, duration};

const INPUT: &str = "this benchmark";
const SECONDS: &str = "3";
const CHOICES: [&str; 8] = [
    "-F 4000",
    "-F 20000 -g -z",
    "--call-graph dwarf",
    "--call-graph dwarf -z",
    "-a",
    "-a -z",
    "-a -z -N",
    "-a --switch-output=1s -N",
];

/// Prints a line of the table for each choice of options that `is_wanted`.
pub(crate) fn run(options: &Options, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let (peer, program) = match &options.baseline {
        Some(baseline) => (BASELINE, baseline.as_path()),
        None => ("perf", Path::new("perf")),
    };
    for choice in CHOICES {
        let name = format!("{INPUT} | `record {choice}`, CPU time");
        if !is_wanted(&name) {
            continue;
        }
        std::fs::create_dir_all(&options.inputs)?;
        let home = tempfile::tempdir_in(&options.inputs)?;
        let mut times = [Vec::new(), Vec::new()];
        // The first run fills each tool's cache of binaries.
        for _ in 0..=options.runs {
            for (times, tool) in times.iter_mut().zip([&*options.hwtrace, program]) {
                match cpu_time(tool, choice, home.path()) {
                    Ok(time) => times.push(time),
                    Err(why) => {
                        eprintln!("skipped the recorders: {why}");
                        return Ok(());
                    }
                }
            }
        }
        let [ours, theirs] = times.map(|mut times| {
            times[1..].sort_unstable();
            times[1 + options.runs as usize / 2].as_secs_f64()
        });
        let times = [ours, theirs].map(duration).join(" | ");
        println!("| {name} | {peer} | {times} | {:.2} | | |", theirs / ours);
    }
    Ok(())
}

fn cpu_time(tool: &Path, choice: &str, home: &Path) -> Result<Duration> {
    let (output, before) = (tempfile::tempdir_in(home)?, children_time()?);
    let mut command = Command::new(tool);
    command.args(["record", "-e", "cpu-clock"]).args(choice.split(' '));
    if !choice.starts_with("-a") {
        command.args(["-p", &process::id().to_string()]);
    }
    command.arg("-o").arg(output.path().join("perf.data")).args(["--", "sleep", SECONDS]);
    let mut recorder = command.env("HOME", home).stderr(Stdio::null()).spawn()?;
    let status = loop {
        match recorder.try_wait()? {
            Some(status) => break status,
            None => work(),
        }
    };
    ensure!(status.success(), "{} record {choice} ended with {status}", tool.display());
    Ok(children_time()? - before)
}

/// Some milliseconds of allocating, formatting and comparing, so that the stacks vary.
fn work() {
    let names = (0..10_000).map(|_| (format!("{:e}", fastrand::f64()), fastrand::u64(..)));
    black_box(BTreeMap::from_iter(names));
}

fn children_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(micros.try_into()?))
}
