//! Folding on many threads.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};

use hwtrace::abi::{AuxFlags, SampleType};
use hwtrace::{Query, Row};
use hwtrace_testkit::{Setup, Simulation, Story};

use crate::support::*;

fn on_threads(recording: &Opened, threads: usize) -> Query<'_> {
    recording.query().threads(NonZeroUsize::new(threads).unwrap())
}

/// Every row must have its own time.
#[track_caller]
fn assert_fold_gives_the_rows(recording: &Opened, count: usize) {
    let expected: Vec<Row> = recording.rows().collect();
    assert_eq!(expected.len(), count);
    for threads in [1, 2, 8] {
        let query = on_threads(recording, threads);
        let mut rows = query.fold(Vec::new, |rows, row| rows.push(*row), |a, b| [a, b].concat());
        rows.sort_by_key(Row::time);
        assert!(rows == expected, "{threads} threads");
    }
}

#[test]
fn a_fold_sees_the_same_rows_however_the_trace_is_shared_out() {
    let recording = open(Simulation { cpus: 2, records: 40_000, ..Simulation::default() }.run().0);
    assert!(recording.buffers().iter().all(|buffer| buffer.bytes() > 768 << 10));
    assert_fold_gives_the_rows(&recording, 40_000);
}

#[test]
fn a_fold_sees_samples_and_gaps_too() {
    let mut story = Story::new(Setup::default().sampling("cycles", 1000, SampleType::empty()));
    (0..9000).for_each(|step| _ = story.at(2 * step + 1).sample("cycles", SERVER, step));
    write_numbered(&mut story, 1..=3).at(3002).drain(AuxFlags::TRUNCATED).at(3004).lose_records(1);
    assert_fold_gives_the_rows(&open(story.finish()), 9005);
}

#[test]
fn a_fold_stops_at_the_first_error() {
    let recording = open(Simulation::default().run().0);
    for threads in [1, 3] {
        let steps = AtomicUsize::new(0);
        let step = |_: &mut (), _: &Row| match steps.fetch_add(1, Ordering::Relaxed) {
            ..10 => Ok(()),
            _ => Err("enough"),
        };
        assert_eq!(
            on_threads(&recording, threads).try_fold(|| (), step, |(), ()| ()),
            Err("enough")
        );
        assert!((11..=10 + threads).contains(&steps.into_inner()));
    }
}

#[test]
fn one_threads_error_is_the_folds_though_the_others_succeed() {
    let (recorded, truths) = Simulation::default().run();
    let (recording, culprit) = (open(recorded), truths[4000].time);
    let step =
        |_: &mut (), row: &Row| if row.time() == Some(culprit) { Err(culprit) } else { Ok(()) };
    assert_eq!(on_threads(&recording, 8).try_fold(|| (), step, |(), ()| ()), Err(culprit));
}

fn thread_ids(query: &Query<'_>) -> Vec<ThreadId> {
    query.fold_items(0..2, || vec![thread::current().id()], |_, _| (), |a, b| [a, b].concat())
}

#[test]
fn a_query_and_its_clones_keep_their_threads() {
    let recording = open(Story::default().finish());
    let query = on_threads(&recording, 2);
    let ids = thread_ids(&query);
    assert_ne!(ids[0], ids[1]);
    assert_eq!([thread_ids(&query), thread_ids(&query.clone())], [ids.clone(), ids]);
}

#[test]
fn a_fold_may_run_within_another() {
    let recording = open(Story::default().finish());
    let query = on_threads(&recording, 2);
    let step = |sum: &mut usize, _| *sum += thread_ids(&query).len();
    assert_eq!(query.fold_items(0..5, || 0, step, |a, b| a + b), 10);
}

#[test]
fn rows_are_the_same_after_their_pages_are_evicted() {
    // Pages go in steps of 16 MiB.
    let recording = open(Simulation { records: 450_000, ..Simulation::default() }.run().0);
    assert!(recording.data().maps().any(|map| map.len() > 16 << 20));
    let before = Vec::from_iter(recording.rows());
    on_threads(&recording, 2).evict();
    assert!(recording.rows().eq(before));
}
