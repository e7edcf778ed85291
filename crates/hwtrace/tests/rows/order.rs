//! Rows in time order, however they are cut up and shared among threads.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use hwtrace::abi::SampleType;
use hwtrace::{Batch, Cpu, Filter, Row};
use hwtrace_testkit::{Setup, Simulation, Story};
use proptest::prelude::*;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Act {
    Operation,
    Sample,
    Drain,
}

fn act() -> impl Strategy<Value = Act> {
    prop_oneof![6 => Just(Act::Operation), 3 => Just(Act::Sample), 1 => Just(Act::Drain)]
}

fn number_of(row: &Row) -> u64 {
    row.as_spe().map_or_else(|| row.ip().unwrap().value(), |op| op.total_latency().unwrap().into())
}

proptest! {
    /// Times may tie, run back, or leap ahead as a damaged one does.
    #[test]
    fn buffers_merge_by_their_greatest_time_so_far_and_samples_by_their_own(
        acts in prop::collection::vec((act(), 0..3u32, prop_oneof![30 => 0..4u64, 1 => 0..400u64]), 0..400),
        threads in 1..5usize,
        piece in 1..60usize,
    ) {
        let mut story = Story::new(Setup::default().sampling("cycles", 1000, SampleType::empty()));
        let (mut expected, mut greatest) = (Vec::new(), [0; 3]);
        for (number, (act, cpu, jitter)) in (1..).zip(acts) {
            let time = 1000 * (1 + u64::from(number) / 4 + jitter);
            story.on(cpu).at(time);
            match act {
                Act::Operation => {
                    story.spe(numbered(number));
                    greatest[cpu as usize] = time.max(greatest[cpu as usize]);
                    expected.push((greatest[cpu as usize], cpu, u64::from(number)));
                }
                Act::Sample => {
                    story.sample("cycles", SERVER, number.into());
                    expected.push((time, u32::MAX, number.into()));
                }
                Act::Drain => _ = story.drain(SOUND),
            }
        }
        expected.sort_unstable();
        let recording = open(story.finish());
        let rows = Vec::from_iter(uncut(&recording));
        prop_assert!(rows.iter().map(number_of).eq(expected.iter().map(|it| it.2)));

        let query = recording.query().threads(NonZeroUsize::new(threads).unwrap()).piece_rows(piece);
        prop_assert_eq!(&in_order(&query), &rows);
        prop_assert_eq!(&Vec::from_iter(query.rows()), &rows);
        let kept = Vec::from_iter(rows.into_iter().filter(|row| row.cpu() == Some(Cpu(1))));
        prop_assert_eq!(in_order(&query.filter(Filter::new().cpus([Cpu(1)]))), kept);
    }
}

#[test]
fn many_cpus_merge_alike_on_any_number_of_threads() {
    let recording = open(Simulation { cpus: 40, records: 60_000, ..Simulation::default() }.run().0);
    let expected = Vec::from_iter(uncut(&recording));
    assert_eq!(expected.len(), 60_000);
    for threads in [1, 2, 9] {
        let query = recording.query().threads(NonZeroUsize::new(threads).unwrap());
        assert!(in_order(&query) == expected, "{threads} threads");
    }
}

#[test]
fn nothing_reaches_a_sink_after_it_fails() {
    let recording = open(Simulation::default().run().0);
    let (query, mut calls) = (recording.query().piece_rows(50), 0);
    let outcome = query.threads(NonZeroUsize::new(4).unwrap()).map_ordered(
        50,
        || (),
        |(), _, (): &mut ()| {},
        |_, ()| {
            calls += 1;
            if calls < 7 { Ok(()) } else { Err("full") }
        },
    );
    assert_eq!((outcome, calls), (Err("full"), 7));
}

/// Maps on four threads. The first window calls `stalled`, once the others have had every chance to
/// run ahead. Gives the most windows that were ever mapped and had yet to reach the sink.
fn lead_over_a_stalled_thread(stalled: impl Fn() + Sync) -> usize {
    let recording = open(Simulation { cpus: 40, records: 20_000, ..Simulation::default() }.run().0);
    let query = recording.query().threads(NonZeroUsize::new(4).unwrap()).piece_rows(2000);
    let [mapped, sunk, lead] = [0; 3].map(AtomicUsize::new);
    let map = |(): &mut (), _: &Batch<'_>, (): &mut ()| {
        let number = mapped.fetch_add(1, SeqCst);
        lead.fetch_max((number + 1).saturating_sub(sunk.load(SeqCst)), SeqCst);
        if number == 0 {
            while mapped.load(SeqCst) < 7 {
                thread::yield_now();
            }
            (0..200).for_each(|_| thread::yield_now());
            stalled();
        }
    };
    let sink = |_: &Batch<'_>, (): &mut ()| Ok::<_, ()>(_ = sunk.fetch_add(1, SeqCst));
    query.map_ordered(10, || (), map, sink).unwrap();
    assert!(sunk.into_inner() > 1000);
    lead.into_inner()
}

#[test]
fn few_windows_wait_for_a_stalled_thread() {
    assert!(lead_over_a_stalled_thread(|| ()) <= 10);
}

#[test]
#[should_panic = "in the map"]
fn no_thread_waits_for_one_that_panicked() {
    lead_over_a_stalled_thread(|| panic!("in the map"));
}
