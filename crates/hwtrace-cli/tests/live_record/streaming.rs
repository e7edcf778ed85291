//! `record -o - | script -`, with a copy kept of the bytes that passed between the two.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};

use hwtrace_testkit::live::{self, Need};
use serde_json::Value;

use crate::support::*;

/// A shell that is busy until the file `stop` appears, or the directory goes.
const UNTIL_STOPPED: &str = ": > go; while [ -e go ] && [ ! -e stop ]; do :; done";

pub(crate) struct Pipeline<'b> {
    bench: &'b Bench,
    recorder: Child,
    script: Child,
    tee: JoinHandle<()>,
    output: BufReader<ChildStdout>,
    rows: Vec<Value>,
}

impl<'b> Pipeline<'b> {
    pub(crate) fn start(bench: &'b Bench, options: &str) -> Self {
        Self::from(bench, bench.command(&format!("record {options} -o -"), UNTIL_STOPPED))
    }

    fn from(bench: &'b Bench, mut record: Command) -> Self {
        let record = record.stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut recorder = record.spawn().unwrap();
        let mut script = bench.command("script - --format jsonl", "");
        let mut script = script.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut from, mut to) = (recorder.stdout.take().unwrap(), script.stdin.take().unwrap());
        let mut copy = File::create(bench.path("perf.data")).unwrap();
        let tee = thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from.read(&mut buffer).unwrap() {
                copy.write_all(&buffer[..length]).unwrap();
                if to.write_all(&buffer[..length]).is_err() {
                    return;
                }
            }
        });
        let output = BufReader::new(script.stdout.take().unwrap());
        Self { bench, recorder, script, tee, output, rows: Vec::new() }
    }

    /// Reads rows until so many of a kind are the shell's, which is still running.
    pub(crate) fn await_rows(&mut self, kind: &str, mut count: usize) {
        while count > 0 {
            let mut line = String::new();
            assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "the stream has ended");
            let row: Value = serde_json::from_str(&line).unwrap();
            count -= usize::from(row["kind"] == kind && row["comm"] == "sh");
            self.rows.push(row);
        }
        assert!(self.recorder.try_wait().unwrap().is_none());
    }

    /// Ends the shell, and requires the rows of the same bytes as a file. Gives those.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Vec<Value> {
        File::create(self.bench.path("stop")).unwrap();
        let rest = self.output.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        self.rows.extend::<Vec<Value>>(rest.collect());
        assert!(self.script.wait().unwrap().success());
        self.recorder.wait().unwrap();
        self.tee.join().unwrap();

        // On a busy machine, a record may miss its round. That changes the order, and gives a gap.
        let sorted = |rows: &[Value]| {
            let rows = rows.iter().filter(|row| row["reason"] != "late");
            let mut rows = Vec::from_iter(rows.map(Value::to_string));
            rows.sort_unstable();
            rows
        };
        let (ours, theirs) = (sorted(&self.rows), sorted(&self.bench.json("script")));
        let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
        assert_eq!((difference, ours.len()), (None, theirs.len()));
        self.rows
    }
}

fn samples(rows: &[Value]) -> usize {
    rows.iter().filter(|row| row["kind"] == "sample").count()
}

#[test]
fn samples_are_printed_as_the_command_runs_and_perf_reads_the_same() {
    for (name, options) in [("streamed", ""), ("streamed-packed", "-z")] {
        let Some(bench) = Bench::new() else { return };
        let mut pipeline = Pipeline::start(&bench, &format!("-e cpu-clock:u -F 500 {options}"));
        pipeline.await_rows("sample", 100);
        let rows = pipeline.finish();
        bench.assert_perf_counts("perf.data", name, samples(&rows));
    }
}

#[test]
fn perfs_own_stream_is_read_as_it_comes() {
    for options in [&[][..], &["-z"]] {
        let Some(bench) = Bench::new().filter(|_| !live::is_promised(Need::Guest)) else { return };
        if live::or_skip(Need::Perf, Command::new("perf").arg("--version").output()).is_none() {
            return;
        }
        // perf empties a ring only once that is half full, so the rings are small.
        let mut perf = Command::new("perf");
        perf.args("record -e cpu-clock:u -F 1000 -m 2 -N -o -".split(' ')).args(options);
        perf.args(["--", "sh", "-c", UNTIL_STOPPED]).current_dir(bench.path(""));
        let mut pipeline = Pipeline::from(&bench, perf);
        pipeline.await_rows("sample", 100);
        assert!(samples(&pipeline.finish()) >= 100);
    }
}

#[test]
fn killing_the_recorder_loses_no_row_that_it_had_written() {
    let Some(bench) = Bench::new() else { return };
    let mut pipeline = Pipeline::start(&bench, "-e cpu-clock:u -F 500");
    pipeline.await_rows("sample", 20);
    pipeline.recorder.kill().unwrap();
    assert!(samples(&pipeline.finish()) >= 20);
}

#[test]
fn killing_the_reader_ends_the_recorder_and_leaves_true_rows() {
    let Some(bench) = Bench::new() else { return };
    let mut pipeline = Pipeline::start(&bench, "-e cpu-clock:u -F 500");
    pipeline.await_rows("sample", 20);
    pipeline.script.kill().unwrap();
    pipeline.script.wait().unwrap();
    wait_until("the recorder ends", || pipeline.recorder.try_wait().unwrap().is_some());
    pipeline.tee.join().unwrap();
    let all = bench.json("script");
    assert!(pipeline.rows.iter().all(|row| row["reason"] == "late" || all.contains(row)));
}

#[test]
fn an_interval_ends_while_the_program_is_quiet() {
    for (name, options) in [("quiet", ""), ("quiet-packed", "-z -k monotonic")] {
        let Some(bench) = Bench::new() else { return };
        let words = format!("record -e page-faults:u -c 1 {options} -o -");
        let mut record = bench.command(&words, "read line; :");
        let record = record.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut recorder = record.spawn().unwrap();
        let mut tee = Command::new("tee");
        tee.arg(bench.path("perf.data")).stdin(recorder.stdout.take().unwrap());
        let mut tee = tee.stdout(Stdio::piped()).spawn().unwrap();
        let mut report = bench.command("report --interval 1 --by thread -", "");
        report.stdin(tee.stdout.take().unwrap()).stderr(Stdio::null());
        let tables = bench.path("tables");
        let mut report = report.stdout(File::create(&tables).unwrap()).spawn().unwrap();

        wait_until("a table comes", || std::fs::read_to_string(&tables).unwrap().contains('%'));
        // Waiting closes the shell's input.
        for child in [&mut recorder, &mut tee, &mut report] {
            assert!(child.wait().unwrap().success());
        }
        let rows = bench.json("script");
        assert_eq!(samples(&rows), rows.len());
        bench.assert_perf_counts("perf.data", name, rows.len());
    }
}
