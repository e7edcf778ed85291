//! What cannot be read at all gets one line that names the file and the cause.

#[macro_use]
mod common;

use std::{fs, io};

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::{ErrorKind, PerfData};

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let line = PerfData::open(&file).unwrap_err().to_string();
    assert!(line.starts_with(&format!("{}: ", file.path().display())), "{line}");
    assert!(line.contains(cause) && !line.contains('\n'), "{line}");
}

#[test]
fn other_files() {
    assert_refused(b"", "it is empty");
    assert_refused(b"ls 42 [001] 12.5: cycles\n", "not a perf.data: it is text");
    assert_refused(b"\x7fELF\x02\x01\x01", "an ELF binary");
    assert_refused(b"\x1f\x8b\x08", "cannot unpack it with gzip: it is cut off");
    assert_refused(b"PERFFILE\x68", "perf 3.2 and older");
    assert_refused(&[0; 200], "does not start with `PERFILE2`");
}

#[test]
fn damaged_headers() {
    for e in BOTH {
        let with = |offset: usize, word: u64| {
            let mut bytes = file(e, &samples(e, 1..3), &[]);
            bytes[offset..][..8].copy_from_slice(&word.lay(e));
            bytes
        };
        assert_refused(&magic(e)[..5], "`magic` is cut off");
        assert_refused(&with(8, 17), "`header size` has the impossible value 17");
        assert_refused(&with(16, 0), "`attr size`");
        assert_refused(&with(16, u64::MAX), "`attr size`");
        assert_refused(&with(32, u64::MAX), "at byte 104 is damaged: the field `attrs`");
        assert_refused(&with(32, 0), "no events");
        assert_refused(&with(40, 0), "`data offset`");
        assert_refused(&pipe(e, &[])[..16], "no events");
    }
}

#[test]
fn directories_and_missing_files() {
    let directory = tempfile::tempdir().unwrap();
    let error = PerfData::open(&directory).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NotPerfDirectory), "{error}");
    assert_eq!(error.path(), Some(directory.path()));

    let main = directory.path().join("data");
    let error = PerfData::open(&main).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Io(io) if io.kind() == io::ErrorKind::NotFound));
    assert_eq!(error.path(), Some(&*main));

    fs::write(&main, pipe(Endian::Big, &[]).split_off(1)).unwrap();
    let error = PerfData::open(&directory).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NotPerfData(_)), "{error}");
    assert_eq!(error.path(), Some(&*main));
}

#[test]
fn an_endless_stream_of_something_else_is_refused_at_once() {
    let error = PerfData::from_reader(io::repeat(b'y')).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NotPerfData(_)), "{error}");
}
