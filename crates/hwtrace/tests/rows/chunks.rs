//! Records at the edges of chunks, where padding stands between their bytes.

use hwtrace::GapReason;
use hwtrace::abi::AuxFlags;
use hwtrace_testkit::Story;

use crate::support::*;

#[test]
fn a_record_may_span_two_chunks_at_any_byte() {
    for first in 1..3 * RECORD_SIZE {
        let mut story = Story::default();
        write_numbered(&mut story, 1..=3).report(SOUND).copy(first).copy(usize::MAX);
        let recording = open(story.finish());
        assert_eq!(outline(recording.rows()), "1 2 3", "split at {first}");
        assert_eq!(times(&recording), [1000, 2000, 3000].map(Some), "split at {first}");
    }
}

#[test]
fn a_record_may_span_many_chunks_with_another_cpus_between() {
    let mut story = Story::default();
    write_numbered(story.on(0), [1, 3]).report(SOUND);
    write_numbered(story.on(1), [2, 4]).report(SOUND);
    for _ in 0..(2 * RECORD_SIZE).div_ceil(3) {
        story.on(0).copy(3).on(1).copy(3);
    }
    assert_eq!(outline(open(story.finish()).rows()), "1 2 3 4");
}

#[test]
fn one_chunk_may_hold_the_trace_of_many_aux_records() {
    let mut story = Story::default();
    write_numbered(&mut story, 1..=2).report(SOUND).report(SOUND);
    write_numbered(&mut story, [3]).report(AuxFlags::TRUNCATED);
    write_numbered(&mut story, 4..=5).drain(SOUND);
    assert_eq!(outline(open(story.finish()).rows()), "1 2 3 truncated 4 5");
}

#[test]
fn padding_does_not_complete_a_cut_timestamp() {
    let lost = AuxFlags::TRUNCATED | AuxFlags::PARTIAL;
    for (flags, gap) in [(lost, "truncated"), (SOUND, "cut-record")] {
        for missing in 1..=8 {
            for (later, tail) in [(None, ""), (Some(3), " 3")] {
                let mut story = Story::default();
                write_numbered(&mut story, 1..=2).cut(missing).drain(flags);
                write_numbered(&mut story, later);
                let outline = outline(open(story.finish()).rows());
                assert_eq!(outline, format!("1 {gap}{tail}"), "{missing} bytes missing");
            }
        }
    }
}

#[test]
fn a_bad_packets_offset_allows_for_the_chunks_before_it() {
    let mut story = Story::default();
    write_numbered(&mut story, [1]).trace(&[0xff, 0x01]);
    write_numbered(&mut story, [2]).report(SOUND).copy(RECORD_SIZE - 5);
    let bad_byte = story.trace_offset() + 5;
    story.copy(usize::MAX);
    assert_eq!(gaps(&open(story.finish())), [(GapReason::BadPacket, Some(bad_byte))]);
}
