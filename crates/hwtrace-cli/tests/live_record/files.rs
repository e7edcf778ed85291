//! How a recording ends, and what becomes of its file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use hwtrace::{GapReason, Recording};

use crate::support::*;

#[test]
fn the_commands_status_is_passed_on() {
    let Some(bench) = Bench::new() else { return };
    expect(7, bench.command("record -e cpu-clock", "exit 7").output().unwrap());
    expect(137, bench.command("record -e cpu-clock", "kill -KILL $$").output().unwrap());
    assert_eq!(bench.open().data().warnings(), []);
}

#[test]
fn the_file_is_private_and_the_one_before_is_kept() {
    let Some(bench) = Bench::new() else { return };
    fs::write(bench.path("perf.data"), "earlier").unwrap();
    bench.record("-e cpu-clock", ":");
    assert_eq!(fs::read(bench.path("perf.data.old")).unwrap(), b"earlier");
    assert_eq!(fs::metadata(bench.path("perf.data")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_earlier_directory_is_kept_too_and_never_replaced() {
    let Some(bench) = Bench::new() else { return };
    fs::create_dir(bench.path("perf.data")).unwrap();
    fs::write(bench.path("perf.data/data"), "earlier").unwrap();
    fs::write(bench.path("perf.data.old"), "earliest").unwrap();
    bench.record("-e cpu-clock", ":");
    let said = expect(1, bench.command("record -e cpu-clock", ": > ran").output().unwrap());
    assert!(said.contains("perf.data.old is in the way") && !bench.path("ran").exists(), "{said}");
    assert_eq!(fs::read(bench.path("perf.data.old/data")).unwrap(), b"earlier");
}

#[test]
fn a_link_to_standard_output_is_written_through_and_stays() {
    let Some(bench) = Bench::new() else { return };
    symlink("/proc/self/fd/1", bench.path("stdout")).unwrap();
    let mut command = bench.command("record -e cpu-clock -o stdout", "echo hello");
    command.stdout(fs::File::create(bench.path("perf.data")).unwrap());
    assert!(expect(0, command.output().unwrap()).contains("hello\n"));
    assert!(bench.path("stdout").is_symlink());
    assert_eq!(bench.open().data().warnings(), []);
}

#[test]
fn a_recording_that_cannot_start_touches_no_file_and_runs_nothing() {
    let Some(bench) = Bench::new() else { return };
    fs::write(bench.path("perf.data"), "earlier").unwrap();
    let said = expect(127, bench.command("record -e cpu-clock -- ./absent", "").output().unwrap());
    assert!(said.contains("./absent"), "{said}");
    expect(2, bench.command("record -e cpu-clokc", ": > ran").output().unwrap());
    let said =
        expect(1, bench.command("record -e cpu-clock -o absent/x", ": > ran").output().unwrap());
    assert!(said.contains("cannot create absent/x"), "{said}");
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 1);
    assert_eq!(fs::read(bench.path("perf.data")).unwrap(), b"earlier");
}

#[test]
fn a_pipe_takes_the_recording_and_not_the_commands_output() {
    let Some(bench) = Bench::new() else { return };
    let output = bench
        .command("record -e cpu-clock -F 1000 -o -", &format!("echo hello; {BUSY}"))
        .output()
        .unwrap();
    let recording = Recording::from_bytes(&output.stdout).unwrap();
    assert_shell_is_attributed(&recording);
    assert_eq!(recording.data().warnings(), []);
    assert!(expect(0, output.clone()).contains("hello\n"));
}

#[test]
fn ctrl_c_finishes_the_file() {
    let Some(bench) = Bench::new() else { return };
    let mut recorder = bench.start("-e cpu-clock -F 1000", ENDLESS);
    wait_until("there are samples", || bench.rows_so_far() > 20);
    recorder.signal_group("INT");
    // A shell in the background may have been told to ignore SIGINT. It then gets SIGTERM.
    assert!(matches!(recorder.code(), Some(130 | 143)));
    assert_eq!(bench.open().data().warnings(), []);
    assert_shell_is_attributed(&bench.open());
}

#[test]
fn sigterm_finishes_the_file_and_ends_the_command() {
    let Some(bench) = Bench::new() else { return };
    let mut recorder = bench.start("-e cpu-clock -F 1000", ENDLESS);
    recorder.signal("TERM");
    assert_eq!(recorder.code(), Some(143));
    assert_eq!(bench.open().data().warnings(), []);
}

#[test]
fn what_was_written_before_sigkill_decodes() {
    let Some(bench) = Bench::new() else { return };
    let mut recorder = bench.start("-e cpu-clock -F 1000", ENDLESS);
    wait_until("there are samples", || bench.rows_so_far() > 50);
    recorder.signal_group("KILL");
    assert_eq!(recorder.code(), None);
    assert_shell_is_attributed(&bench.open());
    assert_eq!(gap_reasons(&bench.open()), [GapReason::CutFile]);
}

#[test]
fn what_was_written_before_the_disk_filled_decodes() {
    let Some(bench) = Bench::new() else { return };
    let output = bench.limited("ulimit -f 40", "record -e cpu-clock:u -F 1000", ENDLESS).output();
    assert!(expect(1, output.unwrap()).contains("cannot write the recording"));
    assert_shell_is_attributed(&bench.open());
    assert_eq!(gap_reasons(&bench.open()), [GapReason::CutFile]);
}
