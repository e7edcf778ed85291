//! Each loss is one gap, with its reason and its place, and decoding goes on.

use hwtrace::GapReason::{self, BadPacket, BadRecord, CutRecord, MissingTrace};
use hwtrace::abi::{AuxFlags, Body, LostSamples, Misc, RecordType};
use hwtrace::{Cpu, Gap, Row, Time};
use hwtrace_testkit::{Story, Task, op};

use crate::support::*;

/// A header that begins no packet.
const BAD: u8 = 0xff;

fn only_gap(recording: &Opened) -> Gap {
    let mut gaps =
        recording.rows().filter_map(|row| if let Row::Gap(gap) = row { Some(gap) } else { None });
    let gap = gaps.next().unwrap();
    assert_eq!(gaps.next(), None);
    gap
}

#[test]
fn a_truncated_buffer_is_a_gap_even_if_its_bytes_decode() {
    let mut story = Story::default();
    write_numbered(story.on(3), 1..=2);
    let aux = story.offset();
    story.at(2500).drain(AuxFlags::TRUNCATED);
    write_numbered(&mut story, [3]);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 2 truncated 3");
    let gap = only_gap(&recording);
    assert_eq!((gap.time(), gap.cpu(), gap.count()), (Some(Time(2500)), Some(Cpu(3)), None));
    assert_eq!(gap.file_offset(), Some(aux));
    assert_eq!(recording.known_gaps().collect::<Vec<_>>(), [gap]);
}

#[test]
fn a_partial_record_is_not_joined_to_the_next() {
    for missing in 1..RECORD_SIZE {
        let mut story = Story::default();
        write_numbered(&mut story, 1..=2).cut(missing);
        story.report(AuxFlags::TRUNCATED | AuxFlags::PARTIAL);
        write_numbered(&mut story, 3..=4);
        assert_eq!(outline(open(story.finish()).rows()), "1 truncated 3 4", "{missing} missing");
    }
}

#[test]
fn a_truncation_with_no_bytes_is_a_gap_with_or_without_a_buffer() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).drain(SOUND).at(1100).report(AuxFlags::TRUNCATED);
    write_numbered(&mut story, [2]).drain(SOUND).on(1).at(2100).report(AuxFlags::TRUNCATED);
    assert_eq!(outline(open(story.finish()).rows()), "1 truncated 2 truncated");
}

#[test]
fn a_per_thread_buffer_gets_its_own_truncations() {
    let mut story = Story::default();
    write_numbered(story.following(SERVER), [1, 3]).drain(SOUND);
    write_numbered(story.following(CLIENT), [2, 4]).cut(3).drain(AuxFlags::TRUNCATED);
    assert_eq!(outline(open(story.finish()).rows()), "1 2 3 truncated");
}

#[test]
fn a_collision_is_counted_but_is_no_gap() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).drain(AuxFlags::COLLISION);
    write_numbered(&mut story, [2]);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 2");
    assert_eq!(recording.buffers()[0].flagged(AuxFlags::COLLISION), 1);
}

#[test]
fn lost_records_come_at_their_time_with_their_count() {
    let mut story = Story::default();
    write_numbered(&mut story, 1..=2).drain(SOUND);
    let lost = story.offset();
    story.on(1).at(1500).lose_records(42);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 lost-records 2");
    let gap = only_gap(&recording);
    assert_eq!((gap.count(), gap.cpu(), gap.file_offset()), (Some(42), Some(Cpu(1)), Some(lost)));
}

#[test]
fn lost_samples_are_a_gap_unless_there_are_none_or_a_filter_dropped_them() {
    let lost = |count| Body::LostSamples(LostSamples { count });
    let mut story = Story::default();
    story.at(100).record(Task::NONE, Misc::empty(), lost(0));
    story.record(Task::NONE, Misc::LOST_SAMPLES_BPF, lost(5));
    let offset = story.offset();
    story.record(Task::NONE, Misc::empty(), lost(7));
    let gap = only_gap(&open(story.finish()));
    assert_eq!((gap.reason(), gap.count()), (GapReason::LostSamples, Some(7)));
    assert_eq!(gap.file_offset(), Some(offset));
}

#[test]
fn a_bad_packet_costs_its_record_and_no_other() {
    let mut story = Story::default();
    let mut damaged = op::encode([story.at(2000).stamp(numbered(2))]);
    damaged.splice(9..9, [BAD, BAD]);
    write_numbered(&mut story, [1]).trace(&damaged);
    write_numbered(&mut story, [3]).report(SOUND);
    let bad_byte = story.trace_offset() + RECORD_SIZE as u64 + 9;
    story.copy(usize::MAX);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 bad-packet 3");
    assert_eq!(gaps(&recording), [(BadPacket, Some(bad_byte))]);
}

#[test]
fn the_rest_of_a_damaged_record_is_not_a_record() {
    let mut story = Story::default();
    let store = op::store(0x40_1000, 0x7f00_1000).with_total_latency(2);
    let mut damaged = op::encode([story.at(2000).stamp(store)]);
    // Without its header, the payload that means "store" reads as an END packet.
    damaged[9] = BAD;
    write_numbered(&mut story, [1]).trace(&damaged);
    write_numbered(&mut story, [3]);
    assert_eq!(outline(open(story.finish()).rows()), "1 bad-packet 3");
}

#[test]
fn a_record_that_lacks_its_end_is_a_gap_at_its_start() {
    let mut story = Story::default();
    write_numbered(&mut story, 1..=2).cut(9);
    write_numbered(&mut story, [3]).report(SOUND);
    let start = story.trace_offset() + RECORD_SIZE as u64;
    story.copy(usize::MAX);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 cut-record 3");
    assert_eq!(gaps(&recording), [(CutRecord, Some(start))]);
}

#[test]
fn trace_that_is_missing_between_two_chunks_is_a_gap() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).drain(SOUND);
    write_numbered(&mut story, [2]).report(SOUND).skip();
    write_numbered(&mut story, [3]).report(SOUND);
    let resumed = story.trace_offset();
    story.copy(usize::MAX);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 missing-trace 3");
    assert_eq!(gaps(&recording), [(MissingTrace, Some(resumed))]);
}

#[test]
fn trace_that_is_missing_before_the_first_chunk_is_a_gap() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).report(SOUND).skip();
    write_numbered(&mut story, [2]);
    assert_eq!(outline(open(story.finish()).rows()), "missing-trace 2");
}

#[test]
fn trace_that_was_never_copied_is_a_gap_at_its_aux_record() {
    for cpu in [0, 1] {
        let mut story = Story::default();
        write_numbered(&mut story, [1]).drain(SOUND);
        let aux = story.offset();
        write_numbered(story.on(cpu), [2]).report(SOUND);
        let recording = open(story.finish());
        assert_eq!(outline(recording.rows()), "1 missing-trace");
        assert_eq!(gaps(&recording), [(MissingTrace, Some(aux))]);
    }
}

#[test]
fn a_side_band_record_that_is_too_short_is_a_gap() {
    let mut story = Story::default();
    let offset = story.offset();
    story.record(SERVER, Misc::empty(), Body::Other(RecordType::MMAP2, &[0; 8]));
    write_numbered(&mut story, [1]);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 bad-record");
    assert_eq!(gaps(&recording), [(BadRecord, Some(offset))]);
}

#[test]
fn a_partial_aux_record_is_a_gap_that_hides_no_other() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).drain(AuxFlags::PARTIAL);
    write_numbered(&mut story, [2]).drain(AuxFlags::PARTIAL);
    write_numbered(&mut story, [3]).skip();
    write_numbered(&mut story, [4]);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 partial 2 missing-trace partial 4");
    assert_eq!(recording.known_gaps().count(), 2);
}
