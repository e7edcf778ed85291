//! The writer, against the reader that the other tests hold to bytes laid out by hand.

#[macro_use]
mod common;

use std::io::{Cursor, ErrorKind};

use common::*;
use hwtrace_abi::{Endian, EventId};
use hwtrace_data::{Descriptor, Feature, Form, Group, Warning, Writer};

#[test]
fn everything_comes_back() {
    for (e, form) in BOTH.into_iter().flat_map(|e| [(e, Form::File), (e, Form::Pipe)]) {
        let (data, mut header) = (sound(written::recording(form, e)), written::header(e));
        if form == Form::Pipe {
            let m = &mut header.metadata;
            (m.cache_line_size, m.elf_machine, m.properties) = Default::default();
        }
        assert_eq!((data.form(), data.endian()), (form, e));
        assert_eq!((data.events(), data.metadata()), (&header.events[..], &header.metadata));
        assert_eq!(data.conversion(), Some(written::conversion()));
        assert_eq!(data.descriptor(EventId(11)), Some(&written::descriptor()));
        assert_eq!(data.trace(&data.aux_chunks()[0]), bytes![e; written::TRACE, 0u16]);
        let records = data.entries().map(|entry| *entry.raw()).filter(|raw| raw.kind().is_kernel());
        let records =
            records.map(|raw| (data.event_index(&raw).unwrap(), data.parse(&raw).unwrap()));
        assert_eq!(records.collect::<Vec<_>>(), written::records());
        // perf 7 refuses any other size.
        assert!(data.entries().all(|entry| entry.raw().size() % 8 == 0));
    }
}

#[test]
fn a_file_has_the_smallest_attrs_and_an_index_of_its_trace() {
    let e = Endian::Big;
    let bytes = written::recording(Form::File, e);
    assert_eq!(bytes[..24], bytes![e; b"2ELIFREP", [104u64, 112 + 16]]);
    let data = sound(bytes);
    let offset = data.aux_chunks()[0].position().unwrap().file_offset().unwrap() - 48;
    assert_eq!(data.feature(Feature::AUXTRACE).unwrap().rest(), bytes![e; [1, offset, 48]]);
}

#[test]
fn an_unfinished_file_says_so() {
    for is_filled in [false, true] {
        let mut out = Cursor::new(Vec::new());
        let mut writer = Writer::file(&mut out, written::header(Endian::Little)).unwrap();
        if is_filled {
            written::fill(&mut writer);
        }
        let data = open(out.into_inner());
        assert!(matches!(data.warnings(), [Warning::Unfinished(_)]), "{:?}", data.warnings());
        assert_eq!(ips(&data).len(), usize::from(is_filled));
    }
}

#[test]
fn early_metadata_serves_an_unfinished_file_and_is_no_record_of_a_finished_one() {
    let (e, mut out) = (Endian::Big, Cursor::new(Vec::new()));
    written::fill(&mut Writer::file_with_early_metadata(&mut out, written::header(e)).unwrap());
    let (killed, header) = (open(out.into_inner()), written::header(e));
    assert!(matches!(killed.warnings(), [Warning::Unfinished(_)]), "{:?}", killed.warnings());
    assert_eq!(
        (killed.events(), &killed.metadata().hostname),
        (&header.events[..], &header.metadata.hostname)
    );

    let mut writer = Writer::file_with_early_metadata(Cursor::new(Vec::new()), header).unwrap();
    written::fill(&mut writer);
    let finished = sound(writer.finish().unwrap().into_inner());
    let plain = sound(written::recording(Form::File, e));
    assert_eq!(finished.metadata(), plain.metadata());
    assert_eq!(finished.entries().count(), plain.entries().count());
}

#[test]
fn a_file_takes_metadata_until_it_is_finished() {
    let mut writer = Writer::file(Cursor::new(Vec::new()), written::header(Endian::Big)).unwrap();
    let mut group = Group::default();
    (group.name, group.members) = ("pair".into(), 2);
    writer.metadata_mut().groups.push(group.clone());
    let out = writer.finish().unwrap();
    assert_eq!(out.position(), out.get_ref().len() as u64);
    assert_eq!(sound(out.into_inner()).metadata().groups, [group]);
}

#[test]
fn long_lists_do_not_fail_a_pipe() {
    let mut header = written::header(Endian::Little);
    header.metadata.command_line = vec!["word".into(); 1000];
    let mut writer = Writer::pipe(Vec::new(), header).unwrap();
    let descriptors: Vec<_> =
        (0..5000).map(|id| Descriptor::new(EventId(id), 0, None, None)).collect();
    writer.descriptors(&descriptors).unwrap();
    let data = sound(writer.finish().unwrap());
    assert!(data.metadata().command_line.is_empty() && data.metadata().hostname.is_some());
    assert!(descriptors.iter().all(|entry| data.descriptor(entry.id) == Some(entry)));
}

#[test]
fn a_record_needs_an_event() {
    let mut writer = Writer::pipe(Vec::new(), written::header(Endian::Little)).unwrap();
    assert_eq!(
        writer.record(2, &written::records()[0].1).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}
