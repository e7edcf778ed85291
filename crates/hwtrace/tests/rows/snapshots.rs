//! Copies of a ring that overwrites itself.

use std::ops::RangeInclusive;

use hwtrace::spe::Record;
use hwtrace::{GapReason, Recording};
use hwtrace_testkit::{Simulation, Story, op};

use crate::support::*;

/// The outline of a ring of this size that is copied after each of these records.
fn snapshots(ring_size: usize, after: &[u16]) -> String {
    let (mut story, mut written) = (Story::default(), 0);
    for &last in after {
        write_numbered(&mut story, written + 1..=last).snapshot(ring_size);
        written = last;
    }
    let recording = open(story.finish());
    assert!(recording.buffers()[0].is_snapshot());
    outline(recording.rows())
}

fn numbers(range: RangeInclusive<u16>) -> String {
    range.map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn snapshots_of_a_ring_that_has_not_wrapped_give_each_record_once() {
    assert_eq!(snapshots(100 * RECORD_SIZE, &[3, 7, 7, 60, 90]), numbers(1..=90));
}

#[test]
fn snapshots_that_overlap_after_a_wrap_give_each_record_once() {
    assert_eq!(snapshots(10 * RECORD_SIZE, &[7, 12, 12, 21, 23]), numbers(1..=23));
    assert_eq!(snapshots(100 * RECORD_SIZE, &[130, 150, 249]), numbers(31..=249));
}

#[test]
fn an_overlap_may_begin_inside_a_record_and_padding_is_no_part_of_it() {
    for extra in 1..RECORD_SIZE {
        let outline = snapshots(10 * RECORD_SIZE + extra, &[7, 12, 18, 18, 27]);
        assert_eq!(outline, numbers(1..=27), "{extra} more bytes");
    }
}

#[test]
fn snapshots_that_do_not_overlap_have_a_gap_between_them() {
    let mut story = Story::default();
    write_numbered(&mut story, 1..=2).snapshot(3 * RECORD_SIZE);
    write_numbered(&mut story, 3..=10).snapshot(3 * RECORD_SIZE);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 2 overwritten 8 9 10");
    let second = recording.buffers()[0].chunks()[1].position().unwrap();
    assert_eq!(gaps(&recording), [(GapReason::Overwritten, second.file_offset())]);
}

#[test]
fn a_whole_lap_that_was_overwritten_is_a_gap_though_the_offsets_meet() {
    assert_eq!(snapshots(3 * RECORD_SIZE, &[2, 8]), "1 2 overwritten 6 7 8");
}

#[test]
fn each_cpus_snapshots_overlap_only_their_own() {
    let mut story = Story::default();
    for numbers in [[1, 3], [5, 7]] {
        write_numbered(story.on(0), numbers).snapshot(1024);
        write_numbered(story.on(1), numbers.map(|number| number + 1)).snapshot(1024);
    }
    assert_eq!(outline(open(story.finish()).rows()), numbers(1..=8));
}

#[test]
fn the_end_of_an_overwritten_record_is_neither_a_record_nor_a_gap() {
    let (_, truths) = Simulation { records: 60, ..Simulation::default() }.run();
    let all: Vec<Record> = truths.iter().map(|truth| truth.record).collect();
    assert_eq!(all.len(), 60);
    for written in all.windows(4) {
        let trace = op::encode(written.iter().copied());
        for overwritten in 1..op::encode([written[0]]).len() {
            let mut story = Story::default();
            story.trace(&trace).snapshot(trace.len() - overwritten);
            let bytes = story.finish().bytes();
            let recording = Recording::from_bytes(&bytes).unwrap();
            let found: Vec<_> = operations(&recording).iter().map(|row| *row.record()).collect();
            // Stray bytes may swallow the start of the first whole record, which is then lost too.
            let is_right = found == written[1..] || found == written[2..];
            assert!(is_right, "{overwritten} bytes overwritten: {:?}", found.first());
            assert_eq!(gaps(&recording), [], "{overwritten} bytes overwritten");
        }
    }
}
