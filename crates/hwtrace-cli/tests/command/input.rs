//! Where the recording comes from, and what is said if it is none.

use hwtrace_testkit::{Container, Program, Setup, Simulation, demo, op};
use serde_json::json;

use crate::support::*;

const COMMANDS: [&str; 4] = ["info", "dump", "script", "report --by function"];

#[test]
fn the_file_is_perf_data_unless_it_is_named_or_piped() {
    let (here, other) = (demo().write(), Simulation::default().run().0.write());
    put(&other, "demo.data", demo().bytes());
    for command in COMMANDS {
        let words = |file| format!("{command} {file} --symfs symfs");
        let expected = run(&here, &words("")).quiet();
        assert_ne!(run(&other, &words("")).quiet(), expected);
        assert_eq!(run(&other, &words("demo.data")).quiet(), expected);
        assert_eq!(run(&other, &words("-i demo.data")).quiet(), expected);
        assert_eq!(run_piped(&other, &words("-"), &demo().bytes()).quiet(), expected);
    }
}

#[test]
fn all_of_a_piped_recording_is_read() {
    let setup = Setup { container: Container::Pipe, ..Setup::default() };
    let piped = Simulation { setup, ..Simulation::default() }.run().0.bytes();
    let disk = Simulation::default().run().0.write();
    let script = run_piped(&disk, "script -i - --symfs symfs", &piped).quiet();
    assert_eq!(script.lines().count(), 5000);
    assert!(script == run(&disk, "script --symfs symfs").quiet());
}

#[test]
fn what_is_no_recording_gets_one_line_with_its_name_and_the_cause() {
    let disk = demo().write();
    put(&disk, "empty", "");
    put(&disk, "notes.txt", "These are notes, and there is no recording among them.\n");
    put(&disk, "stub", &demo().bytes()[..40]);
    for command in COMMANDS {
        for (file, cause) in [
            ("empty", "it is empty"),
            ("notes.txt", "not a perf.data"),
            ("symfs/bin/server", "not a perf.data"),
            ("symfs", "directory"),
            ("stub", "header"),
            ("absent", "os error 2"),
        ] {
            let outcome = run(&disk, &format!("{command} {file}"));
            outcome.assert_fails_with(&[&format!("hwtrace: {file}: "), cause]);
        }
    }
    run_piped(&disk, "script -", b"").assert_fails_with(&["standard input", "empty"]);
}

#[test]
fn a_files_name_cannot_break_the_line() {
    let disk = demo().write();
    let outcome = Outcome::from(command(&disk, "info").arg("two\nlines\x1b[2J").output().unwrap());
    outcome.assert_fails_with(&[r"two\nlines\u{1b}[2J"]);
}

#[test]
fn bare_trace_is_named_by_the_elf_files_given() {
    let app = Program::new("app", 0, &["main", "work"]);
    let library = Program::new("lib@2.so", 0x7f00_0000, &["copy"]);
    let trace = op::encode([app.address("work") + 4, library.address("copy")].map(op::other));
    let disk = demo().write();
    put(&disk, "trace.bin", &trace);
    put(&disk, "app", app.elf().bytes());
    put(&disk, "lib@2.so", library.elf().bytes());

    let words = |file| {
        format!("script {file} --raw spe --elf app --elf lib@2.so@0x7f000000 --format jsonl")
    };
    for outcome in [run(&disk, &words("trace.bin")), run_piped(&disk, &words("-"), &trace)] {
        let describe = |row: serde_json::Value| json!([row["dso"], row["symbol"], row["offset"]]);
        let places: Vec<_> = outcome.rows().into_iter().map(describe).collect();
        assert_eq!(places, [json!(["app", "work", 4]), json!(["lib@2.so", "copy", 0])]);
    }
    assert!(run(&disk, "dump --raw spe trace.bin").quiet().contains("PC 0x1104 el0"));
    run(&disk, "script --raw spe trace.bin --elf absent").assert_fails_with(&["absent"]);
    run(&disk, "script --raw spe perf.data").assert_fails_with(&["perf.data", "not bare trace"]);
}
