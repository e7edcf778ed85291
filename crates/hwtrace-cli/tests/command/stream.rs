//! `script -` and `report --interval`, on the pipe form as it comes.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::thread;

use hwtrace_testkit::{OnDisk, Simulation, demo, etm, pt, streamed};

use crate::support::*;

/// A recording in rounds of some microseconds, which is also left in `piped.data`.
fn piped(recorded: &hwtrace_testkit::Recorded) -> (OnDisk, Vec<u8>) {
    let (disk, bytes) = (recorded.write(), streamed(&recorded.bytes(), 2000));
    put(&disk, "piped.data", &bytes);
    (disk, bytes)
}

/// With nowhere to put a temporary file.
fn start(disk: &OnDisk, words: &str) -> Child {
    command(disk, words).env("TMPDIR", "/nonexistent").stdin(Stdio::piped()).spawn().unwrap()
}

#[test]
fn rows_come_while_the_input_is_open_and_are_those_of_the_file() {
    for recorded in [Simulation::default().run().0, pt::demo(), etm::demo()] {
        let (disk, bytes) = piped(&recorded);
        let words = |file| format!("script {file} --format csv --symfs symfs");
        let mut child = start(&disk, &words("-"));
        let (mut input, mut text) = (child.stdin.take().unwrap(), String::new());
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let (first, rest) = bytes.split_at(bytes.len() * 3 / 4);
        thread::scope(|scope| {
            let writer = scope.spawn(move || input.write_all(first).map(|()| input));
            (0..3).for_each(|_| assert_ne!(output.read_line(&mut text).unwrap(), 0));
            scope.spawn(|| writer.join().unwrap().unwrap().write_all(rest).unwrap());
            output.read_to_string(&mut text).unwrap();
        });
        Outcome::from(child.wait_with_output().unwrap()).quiet();
        assert!(text == run(&disk, &words("piped.data")).quiet());
    }
}

#[test]
fn a_filter_that_keeps_nothing_of_a_stream_is_told_of_once() {
    for recorded in [Simulation::default().run().0, pt::demo()] {
        let (disk, bytes) = piped(&recorded);
        let script = |filter| format!("script - --format csv --symfs symfs {filter}");
        assert_ne!(run_piped(&disk, &script("--time 0,"), &bytes).quiet(), "");
        let said = run_piped(&disk, &script("--pid 7654321"), &bytes).err;
        assert!(said.starts_with("hwtrace: no row ") && said.lines().count() == 1, "{said}");

        // The header shows that a first part has been read, before the stream ends.
        let mut child = start(&disk, &script("--pid 7654321"));
        let (mut input, (first, rest)) =
            (child.stdin.take().unwrap(), bytes.split_at(bytes.len() * 3 / 4));
        input.write_all(first).unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        input.write_all(rest).unwrap();
        drop(input);
        let said = Outcome::from(child.wait_with_output().unwrap()).err;
        assert_eq!(said, "hwtrace: no row of the stream passes the filters\n");
    }
}

#[test]
fn a_stream_that_breaks_off_gives_what_the_cut_file_does() {
    let (disk, bytes) = piped(&demo());
    for length in [bytes.len() / 2, bytes.len() - 3] {
        put(&disk, "cut.data", &bytes[..length]);
        let outcome = run_piped(&disk, "script - --symfs symfs", &bytes[..length]);
        assert!(outcome.err.contains("cut off"), "{}", outcome.err);
        assert_eq!(outcome, run(&disk, "script cut.data --symfs symfs"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_ends_the_reader_once_it_has_printed_what_it_was_handed() {
    use std::os::unix::process::ExitStatusExt;

    use nix::sys::signal::{Signal, kill};

    let (disk, bytes) = piped(&demo());
    let mut child = start(&disk, "script - --symfs symfs");
    let (mut input, mut text) = (child.stdin.take().unwrap(), String::new());
    let mut output = BufReader::new(child.stdout.take().unwrap());
    input.write_all(&bytes).unwrap();
    output.read_line(&mut text).unwrap();
    kill(nix::unistd::Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    output.read_to_string(&mut text).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    assert!(text == run(&disk, "script piped.data --symfs symfs").quiet());
}

#[test]
fn each_interval_gets_the_table_of_its_own_rows() {
    let (disk, bytes) = piped(&demo());
    let rows = run(&disk, "script --format jsonl --symfs symfs").rows();
    let times = Vec::from_iter(rows.iter().map(|row| row["time"].as_u64().unwrap()));
    let nanos = (times[times.len() - 1] - times[0]) / 5;
    let words = |format| format!("report - --interval {nanos}ns --by thread --format {format}");

    let tables = run_piped(&disk, &words("jsonl"), &bytes).rows();
    let intervals = Vec::from_iter(
        tables.chunk_by(|one, other| one["interval_start"] == other["interval_start"]),
    );
    let (mut rest, count) = (&times[..], intervals.len());
    for table in intervals {
        let [start, end] =
            ["interval_start", "interval_end"].map(|it| table[0][it].as_u64().unwrap());
        let samples: u64 = table.iter().map(|row| row["samples"].as_u64().unwrap()).sum();
        let own = rest.split_off(..samples as usize).unwrap();
        assert!(own.iter().all(|time| (start..=end).contains(time)));
        assert!(end - start == nanos || rest.is_empty());
    }
    assert!(rest.is_empty() && count >= 5);

    let csv = run_piped(&disk, &words("csv"), &bytes).quiet();
    assert!(csv.starts_with("interval_start,interval_end,"));
    assert_eq!(csv.lines().count(), 1 + tables.len());
    assert!(run_piped(&disk, &words("text"), &bytes).out.matches(" s to ").count() >= count);
}

#[test]
fn intervals_need_a_length_and_the_pipe_form() {
    let disk = demo().write();
    run(&disk, "report --interval 1").assert_fails_with(&["perf.data", "pipe form"]);
    assert_eq!(run(&disk, "report --interval 0 -").code, Some(2));
}

#[test]
fn a_name_that_no_part_has_is_warned_of_once() {
    let (disk, bytes) = piped(&demo());
    let said = run_piped(&disk, "script - --comm server,sever --symfs symfs", &bytes).err;
    assert_eq!(said, "hwtrace: warning: the recording has no thread named `sever`\n");
}
