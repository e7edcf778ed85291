//! `--switch-output`.

use std::fs;

use hwtrace::{Recording, Row};

use crate::support::*;

/// Sends the signal once the open file has rows, and waits for the next file.
pub(crate) fn switch(bench: &Bench, recorder: &Background) -> String {
    let before = bench.rotated();
    wait_until("there are rows", || bench.rows_so_far() > 5);
    recorder.signal("USR2");
    wait_until("the file is complete", || bench.rotated().last() > before.last());
    wait_until("the next has begun", || bench.path("perf.data").exists());
    bench.rotated().pop().unwrap()
}

#[test]
fn each_file_names_the_rows_of_processes_that_started_earlier() {
    let Some(bench) = Bench::new() else { return };
    // The busy shell has lost its parent.
    let script = format!("(sh -c '{ENDLESS}' &); sleep 600");
    let mut recorder = bench.start("-e cpu-clock:u -F 500 -z --switch-output", &script);
    (0..2).for_each(|_| _ = switch(&bench, &recorder));
    wait_until("there are rows", || bench.rows_so_far() > 5);
    recorder.signal_group("TERM");
    recorder.code();

    assert!(bench.rotated().len() == 3 && !bench.path("perf.data").exists());
    let mut last = None;
    for (number, name) in bench.rotated().iter().enumerate() {
        let recording = Recording::open(bench.path(name)).unwrap();
        assert_shell_is_attributed(&recording);
        assert_eq!((recording.data().warnings(), gap_reasons(&recording)), (&[][..], vec![]));
        assert!(recording.data().metadata().build_ids.iter().any(|it| it.path.starts_with(b"/")));
        let times: Vec<_> = recording.rows().map(|row| row.time()).collect();
        assert!(times.last() > Some(&std::mem::replace(&mut last, *times.last().unwrap())));
        bench.assert_perf_counts(name, &format!("rotated-{number}"), times.len());
    }
}

#[test]
fn no_sample_or_name_is_lost_while_programs_come_and_go() {
    let Some(bench) = Bench::new() else { return };
    let script = "i=0; while [ $i -lt 30 ]; do /bin/sh -c 'sleep 0'; i=$((i + 1)); done";
    let words = "record -e page-faults:u -c 1 --switch-output=1B";
    let said = expect(0, bench.command(words, script).output().unwrap());
    let mut samples = 0;
    for name in bench.rotated() {
        let recording = Recording::open(bench.path(&name)).unwrap();
        for row in recording.rows() {
            let mapping = recording.timeline().mapping(row.ip().unwrap());
            assert!(mapping.is_some() && recording.thread_name(row.thread()).is_some(), "{row:?}");
            samples += 1;
        }
    }
    assert!(said.contains(&format!(": {samples} samples\n")), "{samples}: {said}");
}

#[test]
fn counters_start_anew_in_each_file() {
    let Some(bench) = Bench::new() else { return };
    let options = "-e {cpu-clock,page-faults}:Su -F 500 --per-thread --switch-output";
    let mut recorder = bench.start(options, &format!(": > started; {ENDLESS}"));
    wait_until("the shell has started", || bench.path("started").exists());
    let rows = bench.rows_so_far();
    wait_until("its faults have been read", || bench.rows_so_far() > rows + 5);
    let [first, second] = [(); 2].map(|()| {
        let recording = Recording::open(bench.path(&switch(&bench, &recorder))).unwrap();
        let faults = |row: Row| recording.counts(row.as_sample()?).nth(1).map(|it| it.period());
        recording.rows().filter_map(faults).sum::<u64>()
    });
    assert!(second < first / 2, "{first} {second}");
    recorder.signal_group("TERM");
    recorder.code();
}

#[test]
fn only_files_of_this_run_are_deleted() {
    let Some(bench) = Bench::new() else { return };
    let earlier = "perf.data.2001010100000000";
    fs::write(bench.path(earlier), "earlier").unwrap();
    let options = "-e cpu-clock:u -F 500 --switch-output=signal --switch-max-files 1";
    let mut recorder = bench.start(options, ENDLESS);
    let replaced = switch(&bench, &recorder);
    fs::remove_file(bench.path(&replaced)).unwrap();
    fs::write(bench.path(&replaced), "the user's").unwrap();
    let ours = switch(&bench, &recorder);
    recorder.signal_group("TERM");
    recorder.code();
    let left = bench.rotated();
    assert!(left.len() == 3 && left[..2] == [earlier, &replaced] && left[2] > ours, "{left:?}");
}

#[test]
fn a_file_is_completed_when_its_time_is_up() {
    let Some(bench) = Bench::new() else { return };
    let mut recorder = bench.start("-e cpu-clock:u --switch-output=1s", "sleep 600");
    wait_until("a file is complete", || !bench.rotated().is_empty());
    recorder.signal_group("TERM");
    recorder.code();
    for name in bench.rotated() {
        assert_eq!(Recording::open(bench.path(&name)).unwrap().data().warnings(), []);
    }
}
