//! Who may read an export, what it may replace, and files that change while they are read.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};

use hwtrace_testkit::{OnDisk, Program, Story, Task, demo, op, pt, specimen};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

/// The command, after some shell commands such as `umask`.
fn after(setup: &str, disk: &OnDisk, words: &str) -> Command {
    let (inner, mut shell) = (command(disk, words), Command::new("sh"));
    shell.args(["-c", &format!("{setup}; exec \"$@\""), "sh"]).arg(inner.get_program());
    shell.args(inner.get_args()).current_dir(disk.directory());
    shell
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn names(disk: &OnDisk) -> Vec<String> {
    let entries = fs::read_dir(disk.directory()).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A zstd frame that stores the bytes.
fn in_zstd(bytes: &[u8]) -> Vec<u8> {
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 7 << 3];
    for block in bytes.chunks(1 << 16) {
        frame.extend(&((block.len() as u32) << 3).to_le_bytes()[..3]);
        frame.extend(block);
    }
    frame.extend([1, 0, 0]);
    frame
}

#[test]
fn an_export_is_no_more_readable_than_its_recording() {
    let disk = demo().write();
    let out = disk.directory().join("out");
    for (setup, input, recording, expected) in [
        (":", "perf.data", 0o600, 0o600),
        (":", "perf.data", 0o640, 0o600),
        (":", "perf.data", 0o644, 0o644),
        ("umask 077", "perf.data", 0o644, 0o600),
        (": > out", "perf.data", 0o600, 0o600),
        (": > out; chmod 640 out", "perf.data", 0o644, 0o640),
        ("exec < perf.data", "-", 0o600, 0o600),
        ("exec < perf.data", "-", 0o644, 0o644),
        ("mkfifo pipe; cat perf.data > pipe & :", "pipe", 0o644, 0o600),
    ] {
        set_mode(&disk, recording);
        let words = format!("export {input} --symfs symfs --to folded -o out");
        let output = after(&format!("umask 022; {setup}"), &disk, &words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(mode(&out), expected, "{setup}, {recording:o}");
        fs::remove_file(&out).unwrap();
    }
}

#[test]
fn a_folder_of_a_private_recording_is_private_with_all_its_files() {
    let disk = specimen::coresight().write();
    set_mode(&disk, 0o600);
    for (setup, name) in [("umask 022", "new"), ("umask 022; mkdir empty", "empty")] {
        let words = format!("export --symfs symfs --to opencsd -o {name}");
        assert!(after(setup, &disk, &words).output().unwrap().status.success());
        let folder = disk.directory().join(name);
        let files = fs::read_dir(&folder).unwrap().map(|entry| mode(entry.unwrap().path()));
        assert_eq!((mode(&folder), files.max()), (0o700, Some(0o600)));
    }
}

#[test]
fn no_name_or_descriptor_lets_an_export_replace_its_input() {
    let recorded = demo();
    let (disk, bytes) = (recorded.write(), recorded.bytes());
    symlink("perf.data", disk.directory().join("soft")).unwrap();
    fs::hard_link(&disk, disk.directory().join("hard")).unwrap();
    put(&disk, "wrapped", in_zstd(&bytes));
    for (setup, input, output) in [
        (":", "perf.data", "soft"),
        (":", "soft", "perf.data"),
        (":", "perf.data", "hard"),
        (":", "wrapped", "wrapped"),
        ("exec < perf.data", "-", "perf.data"),
        ("exec < perf.data", "/dev/stdin", "soft"),
        ("exec >> perf.data", "perf.data", "-"),
    ] {
        let words = format!("export {input} --to folded -o {output}");
        let outcome = Outcome::from(after(setup, &disk, &words).output().unwrap());
        outcome.assert_fails_with(&["the recording itself"]);
    }
    for name in ["perf.data", "wrapped"] {
        let contents = fs::read(disk.directory().join(name)).unwrap();
        run_piped(&disk, &format!("export - --to folded -o {name}"), &contents)
            .assert_fails_with(&["the recording itself"]);
    }
    assert!(fs::read(&disk).unwrap() == bytes);

    put(&disk, "kallsyms", "ffff800080000000 T _text\n");
    run(&disk, "export --kallsyms kallsyms --to folded -o ./kallsyms")
        .assert_fails_with(&["one of the export's inputs"]);
}

/// An export that has begun to write, and cannot end until more of its log is read.
fn held_export() -> (OnDisk, Child) {
    let usual = pt::Simulation::default();
    let disk = pt::Simulation { instructions: 60_000, time_slice: 20, ..usual }.run().recorded;
    let disk = disk.write();
    put(&disk, "out", "the last export");
    let mut child = command(&disk, "export -v --symfs symfs --to folded -o out").spawn().unwrap();
    while !names(&disk)[0].starts_with(".hwtrace-") {
        child.stderr.as_mut().unwrap().read_exact(&mut [0; 1024]).unwrap();
    }
    (disk, child)
}

#[track_caller]
fn assert_nothing_is_left(disk: &OnDisk) {
    assert_eq!(names(disk), ["out", "perf.data", "symfs"]);
    assert_eq!(fs::read(disk.directory().join("out")).unwrap(), b"the last export");
}

#[test]
fn an_export_that_a_signal_ends_leaves_nothing() {
    // A shell may have left SIGINT ignored for a job in the background, and nohup SIGHUP.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u128::from_str_radix(ignored.trim(), 16).unwrap() << 1;
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    for signal in signals.into_iter().filter(|&signal| ignored >> signal as i32 & 1 == 0) {
        let (disk, mut child) = held_export();
        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        assert_nothing_is_left(&disk);
    }
}

#[test]
fn a_folder_that_passes_the_limit_on_files_leaves_nothing() {
    let disk = specimen::coresight().write();
    let before = names(&disk);
    // SIGXFSZ ends it or, where that is ignored, the failed write does.
    for setup in ["ulimit -c 0; ulimit -f 0", "trap '' XFSZ; ulimit -f 0"] {
        let output = after(setup, &disk, "export --to opencsd -o out").output().unwrap();
        assert!(!output.status.success());
        assert_eq!(names(&disk), before);
    }
}

#[test]
fn an_export_of_a_recording_that_changed_is_not_kept() {
    let (disk, child) = held_export();
    File::create(&disk).unwrap();
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.err.ends_with("perf.data: it was shortened while being read\n"));
    assert_nothing_is_left(&disk);
}

/// Runs `script`, and acts once it has begun to write more rows than a pipe holds.
fn script_during(act: impl FnOnce(&OnDisk)) -> Outcome {
    let (mut story, task) = (Story::default(), Task::process(7));
    let app = Program::new("/app", 0, &["main"]);
    story.exec(task, "app").map(task, &app).at(10).switch(Task::IDLE, task);
    for time in 20..30_000 {
        story.at(time).spe(op::other(app.address("main")));
    }
    let disk = story.finish().write();
    let mut child = command(&disk, "script --symfs symfs -j 2").spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    act(&disk);
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_recording_or_a_binary_that_is_copied_over_is_an_error() {
    for name in ["perf.data", "symfs/app"] {
        for (length, cause) in [(10, "shortened"), (8 << 20, "overwritten")] {
            let Outcome { code, err, .. } = script_during(|disk| put(disk, name, vec![1; length]));
            assert_eq!((code, err.lines().count()), (Some(1), 1), "{err}");
            // The reader may look, or fault, while the file is empty.
            let has_cause = err.contains(cause) || err.contains("shortened");
            assert!(err.contains(name) && has_cause, "{err}");
        }
    }
}

#[test]
fn a_recording_or_a_binary_that_is_replaced_is_read_to_its_end() {
    let rows = script_during(|disk| {
        for name in ["perf.data", "symfs/app"] {
            put(disk, "new", "another");
            fs::rename(disk.directory().join("new"), disk.directory().join(name)).unwrap();
        }
    });
    assert_eq!(rows.quiet().matches(" main").count(), 30_000 - 20);
}

#[test]
fn a_wrapped_recording_gives_the_same_rows() {
    let recorded = demo();
    let (disk, wrapped) = (recorded.write(), in_zstd(&recorded.bytes()));
    put(&disk, "perf.data.zst", &wrapped);
    let plain = run(&disk, "script --symfs symfs");
    assert_eq!(run(&disk, "script --symfs symfs perf.data.zst"), plain);
    assert_eq!(run_piped(&disk, "script --symfs symfs -", &wrapped), plain);
}
