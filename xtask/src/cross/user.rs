//! Runs every test under qemu-user.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Run;
use super::apt::{Apt, SUITE};
use super::build::{self, Kind, Program};
use super::report::{Findings, tests_run};

/// Mistakes of byte order and word size show in the first few cases, and emulation is slow.
const PROPTEST_CASES: &str = "16";
/// The status of `timeout` when the time is up.
const TIMED_OUT: i32 = 124;

pub(super) fn test(
    run: &Run<'_>,
    emulator: &str,
    programs: &[Program],
    findings: &mut Findings,
) -> Result<()> {
    let emulator = fetch(run, emulator)?;
    let mut total = 0;
    for program in programs.iter().filter(|program| program.kind == Kind::Test) {
        println!("-- {}", program.label);
        let start = Instant::now();
        let output = command(run, &emulator, program, programs).output()?;
        let seconds = start.elapsed().as_secs();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let (count, outcome) = (tests_run(&stdout), outcome(output.status));
        print!("{stderr}");
        if outcome.is_err() {
            println!("{stdout}");
        }
        if count > 0 || outcome.is_err() {
            // The harness counts a test that skipped itself as passed.
            let skips = stderr.lines().filter(|line| line.starts_with("skipped "));
            let skipped = skips.collect::<BTreeSet<_>>().len();
            let tally = format!("{count} run, {skipped} of them skipped, {seconds} s");
            findings.check(format!("{} ({tally})", program.label), outcome);
        }
        total += count;
    }
    ensure!(total > 0, "no test ran");
    Ok(())
}

/// Debian's emulators are static, so one can be taken out of the package and run anywhere.
fn fetch(run: &Run<'_>, emulator: &str) -> Result<PathBuf> {
    let folder = run.folders.cached(&format!("{SUITE}-{emulator}"), |folder| {
        let package = run.folders.scratch().join("qemu-user");
        Apt::for_host(run)?.unpack(&["qemu-user"], &package)?;
        fs::copy(package.join("usr/bin").join(emulator), folder.join(emulator))?;
        Ok(run.shell.remove_path(package)?)
    })?;
    Ok(folder.join(emulator))
}

fn command(run: &Run<'_>, emulator: &Path, program: &Program, programs: &[Program]) -> Command {
    let _as_cargo_does = run.shell.push_dir(&program.package_folder);
    let (limit, path) = (run.options.time_limit.to_string(), &program.path);
    cmd!(run.shell, "timeout --foreground --kill-after=5 {limit} {emulator} {path}")
        .args(&run.options.filter)
        .env("CARGO_MANIFEST_DIR", &program.package_folder)
        .envs(build::hwtrace(programs).map(|command| ("HWTRACE_BIN", &command.path)))
        .env("HWTRACE_RUNNER", emulator)
        .env("HWTRACE_REQUIRE", "")
        .env("PROPTEST_CASES", env::var_os("PROPTEST_CASES").unwrap_or(PROPTEST_CASES.into()))
        // One backtrace takes seconds under emulation.
        .env("RUST_BACKTRACE", "0")
        .into()
}

fn outcome(status: ExitStatus) -> Result<()> {
    ensure!(status.code() != Some(TIMED_OUT), "stopped at the time limit");
    ensure!(status.success(), "{status}");
    Ok(())
}
