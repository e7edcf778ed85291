//! `hwtrace archive`.

use std::fs;

use hwtrace_testkit::demo;

use crate::support::*;

#[test]
fn a_recording_reads_the_same_from_its_archive() {
    let disk = demo().write();
    assert_eq!(run(&disk, "archive --symfs symfs -o kept").quiet(), "");
    let rows = run(&disk, "script --lines --symfs symfs").quiet();
    fs::remove_dir_all(disk.symfs()).unwrap();
    assert_eq!(run(&disk, "script --lines --symfs kept").quiet(), rows);
    assert_ne!(run(&disk, "script --lines").out, rows);
}

#[test]
fn what_is_missing_is_named_and_fails_a_strict_archive() {
    let disk = demo().write();
    for (words, code) in [("archive -o one", 0), ("archive --strict -o two", 1)] {
        let outcome = run(&disk, words);
        assert_eq!(outcome.code, Some(code));
        assert!(outcome.err.contains("not found"), "{}", outcome.err);
    }
}

#[test]
fn it_replaces_nothing() {
    let disk = demo().write();
    run(&disk, "archive --symfs symfs -o symfs").assert_fails_with(&["symfs", "not empty"]);
    run(&disk, "archive --symfs symfs -o perf.data").assert_fails_with(&["the recording itself"]);
    assert_eq!(fs::read_dir(disk.directory()).unwrap().count(), 2);
}

#[test]
fn bare_trace_names_no_binaries() {
    let disk = demo().write();
    put(&disk, "trace.bin", [0, 1, 2, 3]);
    run(&disk, "archive --raw spe trace.bin -o out")
        .assert_fails_with(&["only a recording names binaries"]);
    assert!(!disk.directory().join("out").exists());
}
