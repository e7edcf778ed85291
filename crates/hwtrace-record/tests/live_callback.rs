//! Recording to a callback, and of regions, on a real kernel.

#![cfg(target_os = "linux")]

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::io;

use hwtrace_abi::{Endian, RawRecord, RecordType};
use hwtrace_record::event::{AttrBuilder, Event, Target, current_thread, page_size};
use hwtrace_record::{Error, Recorder, Regions};
use hwtrace_testkit::live::{self, Need};

const PIPE_HEADER: usize = 16;
/// Its records fill the smallest ring many times over.
const FAULTS: usize = 2000;

/// Samples each page fault in user space.
fn recorder() -> Option<Recorder> {
    let attr = AttrBuilder::page_faults().user_only().build();
    live::or_skip(Need::Events, Event::open(&attr, Target::ThisThread))?;
    Some(Recorder::new().events("page-faults/period=1/u"))
}

/// Each block is too large for the allocator to keep, and so is mapped afresh.
fn fault(times: usize) {
    (0..times).for_each(|_| black_box(vec![0u8; 64 << 20])[0] = 1);
}

fn kinds(mut bytes: &[u8]) -> Vec<RecordType> {
    let mut kinds = Vec::new();
    while !bytes.is_empty() {
        let record = RawRecord::parse(bytes, Endian::NATIVE).unwrap();
        kinds.push(record.kind());
        bytes = &bytes[record.size()..];
    }
    kinds
}

#[test]
fn rounds_go_on_while_the_program_is_quiet() {
    let Some(recorder) = recorder() else { return };
    let bytes = RefCell::new(Vec::with_capacity(1 << 20));
    let ready = recorder.threads([current_thread()]).open().unwrap();
    let take = |new: &[u8]| io::Write::write_all(&mut *bytes.borrow_mut(), new);
    let mut session = ready.start_callback(take).unwrap();
    fault(1);
    let has_settled = (0..300).any(|_| {
        session.step().unwrap();
        let kinds = kinds(&bytes.borrow()[PIPE_HEADER..]);
        kinds.contains(&RecordType::SAMPLE) && kinds.ends_with(&[RecordType::FINISHED_ROUND; 3])
    });
    assert!(has_settled);
}

#[test]
fn a_slow_callback_causes_counted_loss() {
    let Some(recorder) = recorder() else { return };
    let (is_slow, mut bytes) = (Cell::new(false), Vec::new());
    let ready = recorder.threads([current_thread()]).data_size(page_size()).open().unwrap();
    let take = |new: &[u8]| {
        fault(if is_slow.take() { FAULTS } else { 0 });
        io::Write::write_all(&mut bytes, new)
    };
    let mut session = ready.start_callback(take).unwrap();
    is_slow.set(true);
    while is_slow.get() {
        session.step().unwrap();
    }
    session.step().unwrap();
    fault(1);
    let (_, summary) = session.finish().unwrap();
    assert!(summary.lost_records > 0 && summary.samples + summary.lost_records > FAULTS as u64);
    assert!(kinds(&bytes[PIPE_HEADER..]).contains(&RecordType::LOST));
}

#[test]
fn a_callback_that_fails_ends_the_recording_and_is_not_called_again() {
    let Some(recorder) = recorder() else { return };
    let (ready, mut calls) = (recorder.threads([current_thread()]).open().unwrap(), 0);
    let take = |_: &[u8]| {
        calls += 1;
        Err("no room")
    };
    let error = ready.start_callback(take).unwrap_err();
    assert!(matches!(&error, Error::Output(cause) if cause.to_string() == "no room"), "{error}");
    assert_eq!(calls, 1);
}

#[test]
fn only_what_lies_within_regions_is_recorded() {
    let Some(recorder) = recorder() else { return };
    let (mut regions, mut before) = (Regions::open(recorder).unwrap(), 0);
    for header in [PIPE_HEADER, 0] {
        fault(300);
        regions.start().unwrap();
        fault(20);
        let kinds = kinds(&regions.stop().unwrap()[header..]);
        let samples = kinds.iter().filter(|&&kind| kind == RecordType::SAMPLE).count() as u64;
        assert!((20..300).contains(&samples), "{samples}");
        assert_eq!(regions.summary().samples, before + samples);
        before += samples;
    }
}
