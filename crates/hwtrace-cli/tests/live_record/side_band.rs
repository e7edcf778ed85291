//! Mappings that are made where nothing is recorded: on another CPU, or by another thread.

use std::sync::mpsc;
use std::{fs, thread};

use hwtrace_record::event::{AttrBuilder, Event, Sysfs, Target, current_thread};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

#[test]
fn a_program_that_was_loaded_on_another_cpu_has_its_mappings() {
    let Some(bench) = Bench::system_wide() else { return };
    let [sampled, other, ..] = Sysfs::new().online_cpus().unwrap()[..] else {
        return live::skip(Need::Guest, "there is only one CPU");
    };
    let [to, from] = [sampled, other].map(|cpu| 1u64 << cpu.0);
    fs::write(bench.path("moves"), format!("echo $$ > pid; taskset -p {to:x} $$; {BUSY}")).unwrap();
    let options = format!("-e cpu-clock:u -F 1000 -C {sampled}");
    let recording = bench.record(&options, &format!("taskset {from:x} sh moves; :"));
    let pid = fs::read_to_string(bench.path("pid")).unwrap().trim().parse().ok();
    let rows: Vec<_> = recording.rows().filter(|row| row.pid() == pid).collect();
    // Until `taskset` has moved it, the process may run anywhere.
    let is_taskset = |row: &hwtrace::Row| recording.thread_name(row.thread()) == Some("taskset");
    let rows = rows.rsplit(is_taskset).next().unwrap();
    assert!(!rows.is_empty());
    for row in rows {
        assert_eq!((row.cpu(), recording.thread_name(row.thread())), (Some(sampled), Some("sh")));
        assert!(recording.timeline().mapping(row.ip().unwrap()).is_some());
    }
}

#[test]
fn a_thread_has_the_mappings_that_its_siblings_make_and_its_end_ends_the_recording() {
    let Some(bench) = Bench::new() else { return };
    for rings in ["", "--per-thread"] {
        let ((started, tid), (stop, stopped)) = (mpsc::channel(), mpsc::channel::<()>());
        thread::spawn(move || _ = (started.send(current_thread()), stopped.recv()));
        _ = fs::remove_file(bench.path("perf.data"));
        let options = format!("-e cpu-clock:u -d {rings} -t {}", tid.recv().unwrap());
        let mut recorder = bench.start(&options, "");

        // An event's page is a mapping that nothing else in this process has now.
        let event = Event::open(&AttrBuilder::dummy().user_only().build(), Target::ThisThread);
        drop((event.unwrap().page().unwrap(), stop));
        assert_eq!(recorder.code(), Some(0));
        let recording = bench.open();
        let mut files = recording.timeline().files().iter();
        assert!(files.any(|file| file.name().contains("perf_event")), "{rings}");
    }
}
