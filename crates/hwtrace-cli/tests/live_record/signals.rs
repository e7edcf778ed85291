//! Signals that the caller ignores.

use std::fs;

use hwtrace::abi::Body;

use crate::support::*;

const SHOW_IGNORED: &str = "grep SigIgn /proc/self/status";

/// The ordinary signals in that line. The C library does as it likes with the next two.
fn ignored(line: &[u8]) -> u128 {
    let mask = str::from_utf8(line).unwrap().strip_prefix("SigIgn:").unwrap().trim();
    u128::from_str_radix(mask, 16).unwrap() & 0x7fff_ffff
}

#[test]
fn an_ignored_hang_up_or_sigterm_does_not_end_the_recording() {
    let Some(bench) = Bench::new() else { return };
    let script = "kill -HUP $PPID $$; kill -TERM $PPID $$; sleep 0.3; /bin/sh -c : ; exit 7";
    expect(7, bench.limited("trap '' HUP TERM", "record -e cpu-clock", script).output().unwrap());
    let recording = bench.open();
    let data = recording.data();
    let bodies = data.entries().filter_map(|entry| Some(data.parse(entry.raw()).ok()?.body));
    let shells = bodies.filter(|body| matches!(body, Body::Comm(comm) if comm.name == b"sh"));
    assert!(shells.count() >= 2, "the last shell was not recorded");
}

#[test]
fn a_script_can_still_end_its_background_recording_with_sigint() {
    let Some(bench) = Bench::new() else { return };
    let script = "kill -INT $PPID; exec sleep 30";
    expect(143, bench.limited("trap '' INT", "record -e cpu-clock", script).output().unwrap());
}

#[test]
fn the_command_ignores_what_it_would_without_the_recorder() {
    let Some(bench) = Bench::new() else { return };
    for setup in [":", "trap '' HUP INT QUIT PIPE USR2 XFSZ"] {
        let setup = format!("{setup}; {SHOW_IGNORED} > alone");
        let words = format!("record -e cpu-clock -- {SHOW_IGNORED}");
        let output = bench.limited(&setup, &words, "").output().unwrap();
        assert_eq!(ignored(&output.stdout), ignored(&fs::read(bench.path("alone")).unwrap()));
    }
}

#[test]
#[allow(unsafe_code, reason = "shells do not pass on an ignored SIGCHLD")]
fn an_ignored_sigchld_does_not_lose_the_commands_end() {
    use nix::libc::{SIG_IGN, SIGCHLD, signal};
    use std::os::unix::process::CommandExt;

    let Some(bench) = Bench::new() else { return };
    let mut command = bench.command("record -e cpu-clock", "exit 7");
    let ignore = || {
        // SAFETY: it installs no handler.
        unsafe { signal(SIGCHLD, SIG_IGN) };
        Ok(())
    };
    // SAFETY: `signal` is async-signal-safe.
    expect(7, unsafe { command.pre_exec(ignore) }.output().unwrap());
}
