//! The ways into a recording, and files that end badly.

use hwtrace::{GapReason, Recording, Row, Warning, data};
use hwtrace_testkit::{Container, Setup, Story, demo};

use crate::support::*;

fn story(container: Container) -> Story {
    Story::new(Setup { container, ..Setup::default() })
}

#[test]
fn a_path_bytes_and_a_stream_give_the_same_rows() {
    let (bytes, path) = (demo().bytes(), demo().write());
    let rows = |recording: Recording<'_>| recording.rows().collect::<Vec<Row>>();
    let expected = rows(Recording::open(&path).unwrap());
    assert_eq!(expected.len(), 400);
    assert_eq!(rows(Recording::from_bytes(&bytes).unwrap()), expected);
    assert_eq!(rows(Recording::from_reader(&bytes[..]).unwrap()), expected);
}

#[test]
fn threads_can_share_a_recording() {
    let recording = open(demo());
    let [one, other] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| places(&recording))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(one, places(&open(demo())));
    assert_eq!(one, other);
}

#[test]
fn a_killed_recording_has_all_its_records_and_then_a_gap() {
    let mut story = story(Container::Killed);
    write_numbered(&mut story, 1..=3).drain(SOUND);
    let end = story.offset();
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "1 2 3 cut-file");
    assert_eq!(gaps(&recording), [(GapReason::CutFile, Some(end))]);
    assert!(matches!(recording.warnings()[..], [Warning::Data(data::Warning::Unfinished(_))]));
}

#[test]
fn a_file_cut_anywhere_in_its_trace_gives_just_the_whole_records() {
    for container in [Container::File, Container::Pipe, Container::Killed] {
        let mut story = story(container);
        write_numbered(&mut story, 1..=2).drain(SOUND);
        write_numbered(&mut story, 3..=6).report(SOUND);
        let trace = story.trace_offset() as usize;
        story.copy(usize::MAX);
        let bytes = story.finish().bytes();
        for kept in 0..4 * RECORD_SIZE {
            let recording = Recording::from_bytes(&bytes[..trace + kept]).unwrap();
            let numbers = operations(&recording).into_iter().map(|row| row.total_latency());
            let whole = 2 + (kept / RECORD_SIZE) as u16;
            assert!(numbers.eq((1..=whole).map(Some)), "{container:?}, {kept} bytes");
            let cut = (GapReason::CutFile, Some((trace + kept) as u64));
            assert_eq!(gaps(&recording).last(), Some(&cut), "{container:?}, {kept} bytes");
        }
    }
}

#[test]
fn text_after_a_pipes_last_record_is_a_warning_and_no_gap() {
    let mut story = story(Container::Pipe);
    write_numbered(&mut story, 1..=2);
    let bytes = [&story.finish().bytes(), &b"[ recorder: wrote 0.001 MB to - ]\n"[..]].concat();
    let recording = Recording::from_bytes(&bytes).unwrap();
    assert_eq!(outline(recording.rows()), "1 2");
    assert!(matches!(recording.warnings()[..], [Warning::Data(data::Warning::TrailingBytes(_))]));
}

#[test]
fn a_recording_of_nothing_has_no_rows() {
    let recording = open(Story::default().finish());
    assert_eq!((recording.rows().count(), recording.time_span()), (0, None));
    assert_eq!(recording.query().fold(|| 0, |count, _| *count += 1, |a, b| a + b), 0);
}
