//! Exit codes, and what goes to standard error.

use std::io::{BufRead, BufReader};

use hwtrace::abi::AuxFlags;
use hwtrace_testkit::{Container, Setup, Simulation, Story, demo, op};

use crate::support::*;

#[test]
fn gaps_are_summed_up_and_fail_only_under_strict() {
    let mut story = Story::default();
    story.at(100).spe(op::other(0x1000)).drain(AuxFlags::TRUNCATED).lose_records(4);
    let (lossy, sound) = (story.finish().write(), demo().write());
    for command in ["info", "dump", "script", "report --by function"] {
        let lenient = run(&lossy, command);
        assert_eq!(lenient.code, Some(0));
        assert_eq!(lenient.err, "hwtrace: 2 gaps: 1 truncated, 1 lost-records (4 lost)\n");
        let strict = format!("{command} --strict --symfs symfs");
        assert_eq!(run(&lossy, &strict), Outcome { code: Some(1), ..lenient });
        assert_ne!(run(&sound, &strict).quiet(), "");
    }
}

#[test]
fn a_killed_recording_is_read_with_a_warning() {
    let setup = Setup { container: Container::Killed, ..Setup::default() };
    let disk = Simulation { records: 100, setup, ..Simulation::default() }.run().0.write();
    let outcome = run(&disk, "script --symfs symfs");
    assert_eq!((outcome.code, outcome.out.lines().count()), (Some(0), 101));
    assert!(outcome.err.starts_with("hwtrace: warning: the recording was never finished"));
    assert!(outcome.err.ends_with("hwtrace: 1 gap: 1 cut-file\n"));
}

#[test]
fn a_missing_binary_is_one_warning_and_no_gap() {
    let outcome = run(&demo().without_file("/bin/server").write(), "script --strict --symfs symfs");
    assert_eq!((outcome.code, outcome.err.lines().count()), (Some(0), 1));
    assert!(outcome.err.contains("warning: no symbols") && outcome.err.contains("bin/server"));
    assert!(
        outcome.out.lines().any(|it| it.contains("[unknown]+0x") && it.contains("(/bin/server)"))
    );
}

#[test]
fn wrong_usage_is_exit_2_and_names_the_culprit() {
    let disk = demo().write();
    for (words, culprit) in [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("script --format xml", "jsonl"),
        ("script -j 0", "--threads"),
        ("script perf.data -i perf.data", "--input"),
        ("script --top 3", "--top"),
        ("script --op jump", "jump"),
        ("script --pid server", "--pid"),
        ("script --cpu 3-1", "--cpu"),
        ("script --time 5", "START,END"),
        ("script --time 6,5", "ends before"),
        ("script --elf app@0xzz", "0xzz"),
        ("report --by colour", "function"),
    ] {
        let outcome = run(&disk, words);
        assert_eq!((outcome.code, outcome.out.as_str()), (Some(2), ""), "{words}");
        assert!(outcome.err.contains(culprit), "{words}: {}", outcome.err);
    }
}

#[test]
fn help_and_version_succeed() {
    let disk = demo().write();
    assert!(run(&disk, "report --help").quiet().contains("--min-latency"));
    assert_eq!(run(&disk, "--version").quiet(), format!("hwtrace {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_reader_that_leaves_early_ends_the_command_quietly() {
    // Each output is many times what a pipe holds, so the command must meet the closed end.
    let disk = Simulation { records: 20_000, ..Simulation::default() }.run().0.write();
    for words in ["script -j 1", "script -j 8 --format csv", "dump"] {
        let mut child = command(&disk, &format!("{words} --symfs symfs")).spawn().unwrap();
        let head = BufReader::new(child.stdout.take().unwrap()).lines().take(3).count();
        assert_eq!(head, 3);
        assert_eq!(Outcome::from(child.wait_with_output().unwrap()).quiet(), "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let disk = demo().write();
    for words in ["info", "dump", "script", "report"] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = command(&disk, &format!("{words} --symfs symfs")).stdout(full).output();
        Outcome::from(output.unwrap()).assert_fails_with(&["cannot write the output"]);
    }
}
