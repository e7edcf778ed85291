//! The file, pipe and directory forms.

#[macro_use]
mod common;

use std::fs;

use common::*;
use hwtrace_abi::{Cpu, Endian, EventId, Tid};
use hwtrace_data::{Descriptor, Feature, Form, PerfData, Warning};

#[test]
fn a_file_opens_from_a_path_a_stream_and_a_slice() {
    for e in BOTH {
        let bytes = file(e, &samples(e, 1..4), &[]);
        let path = tempfile::NamedTempFile::new().unwrap();
        fs::write(&path, &bytes).unwrap();
        for data in
            [PerfData::open(&path), PerfData::from_reader(&bytes[..]), PerfData::from_bytes(&bytes)]
        {
            let data = data.unwrap();
            assert_eq!((data.form(), data.endian(), data.is_compressed()), (Form::File, e, false));
            assert_eq!((ips(&data), data.warnings()), (range(1..4), &[][..]));
            assert_eq!(data.events()[0].ids, [EventId(77)]);
            assert_eq!(data.events()[0].display_name(data.metadata()), "cpu-clock");
        }
    }
}

#[test]
fn records_are_borrowed_and_can_be_found_again() {
    let e = Endian::Little;
    let bytes = file(e, &samples(e, 1..4), &[]);
    let data = PerfData::from_bytes(&bytes).unwrap();
    let second = data.entries().nth(1).unwrap();
    assert_eq!(second.position().file_offset(), Some((DATA + SAMPLE_SIZE) as u64));
    assert_eq!(second.raw().body().as_ptr(), bytes[DATA + SAMPLE_SIZE + 8..].as_ptr());
    assert!(
        data.entries_from(second.position())
            .map(|entry| *entry.raw())
            .eq(data.entries().skip(1).map(|entry| *entry.raw()))
    );
}

#[test]
fn the_old_header_has_no_feature_map_and_attrs_may_come_last() {
    for e in BOTH {
        let data = sound(bytes![e;
            magic(e), [72u64, 80, 136, 80, 72, 64, 0, 0], samples(e, 1..3), attr(e, FIELDS), [0u64, 0],
        ]);
        assert_eq!((ips(&data), data.features().count()), (range(1..3), 0));
    }
}

#[test]
fn a_pipe_carries_its_header_in_unaligned_records() {
    for e in BOTH {
        let headers = bytes![e; b"header_page\0", 0u64, b"header_event\0", 0u64];
        let tracing = bytes![e; b"\x17\x08Dtracing0.5\0\0\x08", 0u32, headers, [0u8; 19]];
        let data = sound(pipe(
            e,
            &bytes![e;
                record(e, 80, &bytes![e; 3u64, string(e, "host")]),
                record(e, 80, &bytes![e; 32u64]),
                record(e, 66, &bytes![e; 80u32]), tracing,
                record(e, 78, &bytes![e; [2u64, 77], b"renamed\0"]),
                record(e, 67, &bytes![e; u32::MAX, [7u8; 20], [0u8; 4], b"/a\0\0"]),
                record(e, 69, &bytes![e; [1, 77, 2, 3, u64::MAX], [0u64, 0]]),
                samples(e, 1..4),
            ],
        ));
        assert_eq!((data.form(), ips(&data)), (Form::Pipe, range(1..4)));
        assert_eq!(data.features().collect::<Vec<_>>(), [Feature::TRACING_DATA, Feature::HOSTNAME]);
        assert_eq!(data.feature(Feature::TRACING_DATA).unwrap().rest(), tracing);
        assert_eq!(data.metadata().hostname.as_deref(), Some("host"));
        assert_eq!(data.metadata().build_ids[0].path, b"/a");
        assert_eq!(data.events()[0].name.as_deref(), Some("renamed"));
        let descriptor = Descriptor::new(EventId(77), 2, Some(Cpu(3)), None::<Tid>);
        assert_eq!(data.descriptor(EventId(77)), Some(&descriptor));
    }
}

#[test]
fn each_record_is_read_in_its_own_events_layout() {
    for e in BOTH {
        let with_time = record(e, 64, &bytes![e; attr(e, 0x1_0004), 78u64]);
        let sample = |id: u64| record(e, 9, &bytes![e; [id, 5, 0]]);
        let data = sound(pipe(e, &bytes![e; with_time, [77, 78, 0, 79].map(sample)]));
        let found = data.entries().skip(2).map(|entry| {
            let is_timed = data.parse(entry.raw()).ok().map(|record| record.origin.time.is_some());
            (data.event_index(entry.raw()), is_timed)
        });
        let (first, second) = ((Some(0), Some(false)), (Some(1), Some(true)));
        assert_eq!(found.collect::<Vec<_>>(), [first, second, first, (None, None)]);
    }
}

fn directory(files: &[(&str, Vec<u8>)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}

#[test]
fn each_thread_file_has_its_own_records_and_zstd_stream() {
    for e in BOTH {
        let directory = directory(&[
            ("data", file(e, &samples(e, 0..1), &[(24, bytes![e; 1u64])])),
            ("data.0", compressed(e, &samples(e, 1..3))),
            ("data.1", Vec::new()),
            ("data.2", compressed(e, &samples(e, 3..4))),
            ("data.10", samples(e, 4..7)[..70].to_vec()),
            ("data.old", b"something else".to_vec()),
        ]);
        let data = PerfData::open(&directory).unwrap();
        assert_eq!((data.form(), ips(&data)), (Form::Directory, range(0..6)));
        assert_eq!(warnings(&data), ["the recording is cut off at byte 64 of data.10"]);

        let alone = PerfData::open(directory.path().join("data")).unwrap();
        assert_eq!(alone.warnings(), [Warning::NoThreadFiles]);
    }
}

#[test]
fn a_kcore_directory_is_found_beside_the_data() {
    let e = Endian::Little;
    let directory = directory(&[
        ("data", file(e, &samples(e, 1..3), &[])),
        ("kcore_dir/kallsyms", b"1 T _text\n".to_vec()),
    ]);
    let data = PerfData::open(&directory).unwrap();
    assert_eq!((ips(&data), data.warnings()), (range(1..3), &[][..]));
    assert_eq!(fs::read(data.kcore_dir().unwrap().join("kallsyms")).unwrap(), b"1 T _text\n");
}
