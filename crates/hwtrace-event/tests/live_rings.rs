//! Real records through the data ring.

#![cfg(target_os = "linux")]

mod common;

use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use common::{open, rename, spin, until};
use hwtrace_abi::{AttrFlags, Body, Record, RecordType, SampleType};
use hwtrace_event::{AttrBuilder, DataRing, ErrorKind, Event, poll};

fn renames() -> AttrBuilder {
    AttrBuilder::dummy().flags(AttrFlags::COMM)
}

/// The numbers that the thread took as names.
fn names(event: &Event, ring: &mut DataRing) -> Vec<usize> {
    let batch = ring.read().unwrap();
    let number = |raw| match Record::parse(&raw, event.attr()).unwrap().body {
        Body::Comm(comm) => Some(str::from_utf8(comm.name).unwrap().parse().unwrap()),
        _ => None,
    };
    batch.records().filter_map(number).collect()
}

#[test]
fn records_survive_many_laps() {
    let Some(event) = open(renames()) else { return };
    let mut ring = event.map_data(1).unwrap();
    // Records of 24 bytes do not divide the ring, so some lie across its end.
    for first in (0..ring.size() / 4).step_by(50) {
        (first..first + 50).for_each(rename);
        assert_eq!(names(&event, &mut ring), Vec::from_iter(first..first + 50));
    }
    assert_eq!(ring.lost(), 0);
}

#[test]
fn what_does_not_fit_is_counted() {
    let Some(event) = open(renames()) else { return };
    let mut ring = event.map_data(1).unwrap();
    let written = ring.size() / 8;
    (0..written).for_each(rename);
    let kept = names(&event, &mut ring);
    assert!(kept.len() < written && kept.iter().copied().eq(0..kept.len()));
    rename(written);
    assert_eq!(names(&event, &mut ring), [written]);
    assert_eq!(ring.lost(), (written - kept.len()) as u64);
}

#[test]
fn a_paused_ring_loses_records() {
    let Some(event) = open(renames()) else { return };
    let mut ring = event.map_data(1).unwrap();
    for (name, is_paused) in [(1, true), (2, false)] {
        event.pause_output(is_paused).unwrap();
        rename(name);
    }
    assert_eq!((names(&event, &mut ring), ring.lost()), (vec![2], 1));
}

#[test]
fn events_share_a_ring_which_has_one_reader() {
    let (Some(owner), Some(guest)) = (open(AttrBuilder::dummy()), open(renames())) else { return };
    assert_eq!(owner.map_aux(1).unwrap_err().kind(), ErrorKind::Invalid);
    let mut ring = owner.map_data(1).unwrap();
    guest.set_output(&owner).unwrap();
    rename(7);
    assert_eq!(names(&guest, &mut ring), [7]);
    for event in [&owner, &guest] {
        assert_eq!(event.map_data(1).unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(owner.map_aux(1).unwrap_err().kind(), ErrorKind::Unsupported);
    drop(ring);
    assert_eq!(owner.map_data(100_000).unwrap().size(), 128 << 10);
}

#[test]
fn poll_sees_the_watermark_and_the_end_of_the_thread() {
    let state = |event: &Event| poll([event.as_fd()], Some(Duration::from_millis(10))).unwrap()[0];
    let worker = thread::Builder::new().name(thread::current().name().unwrap().into());
    let worker = worker.spawn(move || {
        let event = open(renames().watermark(1))?;
        let ring = event.map_data(1).unwrap();
        assert_eq!(state(&event), Default::default());
        rename(1);
        until(|| state(&event).is_readable());
        Some((event, ring))
    });
    let Some((event, mut ring)) = worker.unwrap().join().unwrap() else { return };
    until(|| state(&event).is_hung_up());
    assert_eq!(names(&event, &mut ring), [1]);
}

#[test]
fn refresh_allows_so_many_samples_at_the_new_period() {
    let attr = AttrBuilder::cpu_clock().disabled().period(1 << 50).sample(SampleType::IP);
    let Some(event) = open(attr) else { return };
    let mut ring = event.map_data(1).unwrap();
    event.set_period(2_000_000).unwrap();
    event.refresh(3).unwrap();
    let mut samples = 0;
    until(|| {
        let before = event.read().unwrap();
        spin(10);
        samples +=
            ring.read().unwrap().records().filter(|r| r.kind() == RecordType::SAMPLE).count();
        samples > 0 && event.read().unwrap() == before
    });
    assert_eq!(samples, 3);
}
