//! Files as people really have them. Each either works, or gets a message that names the cause.

use hwtrace_testkit::{Clock, OnDisk, Program, Setup, Story, Task, demo, op, specimen};
use serde_json::Value;

use crate::support::*;

const TASK: Task = Task::process(7);

fn app() -> Program {
    Program::new("app", 0, &["main"])
}

/// One operation in the `main` of [`app`], which was mapped from `path` by a thread named alike.
fn running(path: &[u8]) -> OnDisk {
    let (mut story, text) = (Story::default(), app().elf().text());
    story.name(TASK, &path[1..path.len().min(16)]);
    story.map_range(TASK, path, text.address - text.offset..text.address + text.length);
    story.at(10).switch(Task::IDLE, TASK).at(20).spe(op::other(app().address("main")));
    story.finish().write()
}

/// The first row of a run that succeeds, and its warnings.
fn first_row(disk: &OnDisk, options: &str) -> (Value, String) {
    let outcome = run(disk, &format!("script --symfs symfs --format jsonl {options}"));
    assert_eq!(outcome.code, Some(0), "{}", outcome.err);
    (serde_json::from_str(outcome.out.lines().next().unwrap()).unwrap(), outcome.err)
}

#[test]
fn a_packed_recording_or_perfs_text_is_named_for_what_it_is() {
    let disk = demo().write();
    for (contents, cause) in [
        (&b"\x1f\x8b\x08\x08\0\0\0\0\0\x03perf.data\0"[..], "with gzip: it is cut off"),
        (b"\xfd7zXZ\0\0\x04\xe6\xd6\xb4\x46", "with xz: it is cut off"),
        (b"\x28\xb5\x2f\xfd\x64\x10\x20", "with zstd: it is cut off"),
        (b"BZh91AY&SY", "`bzcat`"),
        (b"          server    42 [001]    12.500000:          1 l1d-access: ", "it is text"),
        ("     données    42 [001]    12.500000: ".as_bytes(), "it is text"),
        (b"caf\xe9 42 12.5: cycles:\r\n", "it is text"),
        (b"\n0x1a8 [0x38]: event: 79\n.\n. ... raw event: size 56 bytes\n", "it is text"),
        (b"\x1b[34m.\x1b[m\n\x1b[34m. ... raw event: size 56 bytes\n", "it is text"),
    ] {
        put(&disk, "given", contents);
        run(&disk, "script given").assert_fails_with(&["given", cause]);
        run_piped(&disk, "script -", contents).assert_fails_with(&["standard input", cause]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn names_may_have_spaces_and_bytes_that_are_not_utf8() {
    use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

    let name = OsStr::from_bytes(b"my caf\xe9");
    let disk = running(b"/my caf\xe9");
    fs::write(disk.symfs().join(name), app().elf().bytes()).unwrap();
    let (row, warnings) = first_row(&disk, "");
    assert_eq!([&row["comm"], &row["dso"]], ["my caf\u{fffd}", "/my caf\u{fffd}"]);
    assert_eq!((row["symbol"].as_str(), &*warnings), (Some("main"), ""));

    fs::rename(&disk, disk.directory().join(name)).unwrap();
    let output = command(&disk, "script --symfs symfs --format jsonl").arg(name).output().unwrap();
    assert_eq!(Outcome::from(output).rows(), [row]);
}

#[test]
fn a_deleted_binary_is_asked_for_and_its_copy_is_used() {
    let disk = running(b"/no-such-app (deleted)");
    let outcome = run(&disk, "script");
    assert!(outcome.code == Some(0) && outcome.err.contains("deleted while in use"), "{outcome:?}");
    put(&disk, "symfs/no-such-app", app().elf().bytes());
    assert_eq!(first_row(&disk, "").0["symbol"], "main");
}

#[test]
#[cfg(target_os = "linux")]
fn a_fifo_or_a_device_that_is_named_as_a_binary_is_not_opened() {
    use std::sync::mpsc;
    use std::{fs, os::unix::fs::symlink, thread};

    let disk = running(b"/app");
    let path = disk.symfs().join("app");
    let assert_refused = || {
        let (row, warnings) = first_row(&disk, "");
        assert!(row["symbol"].is_null() && warnings.contains("not a regular file"), "{warnings}");
    };
    symlink("/dev/null", &path).unwrap();
    assert_refused();

    fs::remove_file(&path).unwrap();
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    // A writer waits for a reader, and keeps one from waiting for ever.
    let ((opened, openings), fifo) = (mpsc::channel(), path.clone());
    thread::spawn(move || fs::File::create(fifo).map(|_writer| opened.send(())));
    assert_refused();
    assert!(openings.try_recv().is_err());
}

#[test]
fn kallsyms_may_have_been_through_windows_but_not_have_hidden_addresses() {
    let kernel = Program::kernel(0, &["schedule"]);
    let (mut story, start) = (Story::default(), kernel.address("_text"));
    story.map_kernel(&kernel).at(20).spe(op::other(start + 0x14));
    let disk = story.finish().without_file("/vmlinux").write();
    let listing = |text: u64, next| format!("{text:016x} T _text\r\n{next:016x} T schedule\r\n");

    put(&disk, "kallsyms", format!("\u{feff}{}", listing(start, start + 0x10)));
    assert_eq!(first_row(&disk, "--kallsyms kallsyms").0["symbol"], "schedule");
    put(&disk, "kallsyms", listing(0, 0));
    let warnings = run(&disk, "script --kallsyms kallsyms").err;
    assert!(warnings.contains("kptr_restrict"), "{warnings}");
}

#[test]
fn spe_on_another_clock_keeps_its_rows_and_names_the_option() {
    let disk = specimen::spe(Setup { clock: Clock::Monotonic, ..Setup::default() }).write();
    let (row, warnings) = first_row(&disk, "");
    assert!(row["ip"] == "0x101054" && row["time"].is_null(), "{row}");
    assert!(warnings.contains("record without -k"), "{warnings}");
}
